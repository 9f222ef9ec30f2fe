"""One stage's networks, averaged over folds, over test-time views and over overlapping tiles."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from autoatria.geometry.box import Box
from autoatria.geometry.resample import Engine, in_slabs
from autoatria.models.folder import ModelFolder
from autoatria.models.manifest import FoldName, NetworkName
from autoatria.planning.plan import Stage
from autoatria.runtime.choice import Network, Runtime

# Test-time views. Shifts change how voxels fall into the strided cells; mirroring would swap left and right.
_SHIFTS = ((0, 0, 0), (1, 1, 1), (-1, 2, -2), (2, -1, -1), (-2, -2, 1))
_SPACE = (1, 2, 3)


@dataclass(frozen=True)
class Ensemble:
    grid: Stage
    networks: Sequence[Network]
    engine: Engine = in_slabs
    tta: bool = False
    # How many folds run side by side. They are summed in order, so this changes no result.
    threads: int = 1
    # Which of the networks' classes are the plan's structures, if the networks know others too.
    classes: list[int] | None = None

    @classmethod
    def load(
        cls, model: ModelFolder, folds: Sequence[FoldName], name: NetworkName, runtime: Runtime, threads: int = 1
    ) -> "Ensemble":
        manifest = model.load_manifest()
        threads = threads if runtime.is_single_threaded else 1
        networks = [runtime.load(model, manifest, fold, name) for fold in folds]
        return cls(manifest.networks[name].grid, networks, runtime.engine, threads=threads)

    def first_fold(self) -> "Ensemble":
        return replace(self, networks=self.networks[:1], tta=False)

    def probabilities(self, image: np.ndarray) -> np.ndarray:
        """Give the mean over folds of each class's probability, then the mean of its square."""
        total = None
        for own in _in_order(partial(self._of_one_fold, image), self.networks, self.threads):
            if total is None:
                total = np.empty((2, *own.shape), np.float32)
                total[0] = own
                np.square(own, out=total[1])
            else:
                total[0] += own
                total[1] += np.square(own, out=own)
        assert total is not None
        if len(self.networks) > 1:
            total /= len(self.networks)
        return total

    def _of_one_fold(self, image: np.ndarray, network: Network) -> np.ndarray:
        mean = _softmax(network(image))
        if self.tta:
            for shift in _SHIFTS[1:]:
                mean += np.roll(_softmax(network(np.roll(image, shift, _SPACE))), [-step for step in shift], _SPACE)
            mean /= len(_SHIFTS)
        if self.classes:
            mean = np.concatenate([1 - mean[self.classes].sum(axis=0, keepdims=True), mean[self.classes]])
        return mean

    def tiled(self, window: Box, largest: Sequence[int], image_of: Callable[[Box], np.ndarray]) -> np.ndarray:
        """Give `probabilities` over `window`, from passes of at most `largest` voxels along each axis."""
        tile = np.minimum(window.shape, largest)
        if tuple(tile) == window.shape:
            return self.probabilities(image_of(window))
        # A tile knows least about its own border.
        ramps = np.ix_(*(np.hanning(size + 2)[1:-1].astype(np.float32) for size in tile))
        weight = ramps[0] * ramps[1] * ramps[2]
        total = None
        for box in _tiles(window, tile):
            part = self.probabilities(image_of(box)) * weight
            total = np.zeros((*part.shape[:2], *window.shape), np.float32) if total is None else total
            total[:, :, *box.within(window)] += part
        assert total is not None
        return total / total[0].sum(axis=0)


def _in_order[Item, Answer](work: Callable[[Item], Answer], items: Sequence[Item], threads: int) -> Iterator[Answer]:
    if min(threads, len(items)) < 2:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(work, items)


def _softmax(logits: np.ndarray) -> np.ndarray:
    logits -= logits.max(axis=0)
    np.exp(logits, out=logits)
    logits /= logits.sum(axis=0)
    return logits


def _tiles(window: Box, tile: np.ndarray) -> Iterator[Box]:
    slack = np.subtract(window.shape, tile)
    starts = [np.linspace(0, room, math.ceil(2 * room / size) + 1).round() for room, size in zip(slack, tile)]
    for start in product(*starts):
        yield Box.whole(tile).shifted(window.low + np.array(start, int))
