"""Each case as one stage sees it: image channels, each structure's share of every voxel, then any layers."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch

from autoatria.geometry.box import Box
from autoatria.geometry.resample import resample
from autoatria.planning.cache import Cache
from autoatria.planning.fingerprint import CasePrint
from autoatria.planning.plan import Plan, Stage
from autoatria.runtime.device import Device
from autoatria.scans.network_input import network_input
from autoatria.storage import digest, locked

# Around the cuboid, as a share of it, for rotated and shifted samples to draw on.
_SURROUNDINGS = 0.2
_DEVICE_MEMORY_SHARE = 0.3


@dataclass(frozen=True)
class Example:
    """Boxes are on the lattice of `grid`, the stage's grid as fitted to this case."""

    case: CasePrint
    grid: Stage
    stored: Box
    structures: Box
    # Around each of the main structures that it has.
    main: list[Box]
    # What the network would be shown in prediction: the cuboid, or the whole scan.
    focus: Box


class Examples:
    """A stage's examples are built once and kept in the cache. On a GPU they stay on the device while there is room.

    `centre_mm` says where a case's cuboid lies. Without it, examples are whole scans.
    """

    def __init__(
        self,
        cache: Cache,
        cases: Sequence[CasePrint],
        plan: Plan,
        grid: Stage,
        centre_mm: Callable[[CasePrint], np.ndarray] | None,
        device: Device,
    ) -> None:
        self.cache, self.plan, self.grid, self.device = cache, plan, grid, device
        self.whole_scans = centre_mm is None
        self.items = [self._example(case, centre_mm and centre_mm(case)) for case in cases]
        self._resident: dict[str, torch.Tensor] = {}
        self._room = device.free_bytes() * _DEVICE_MEMORY_SHARE

    def crop(self, example: Example, box: Box) -> torch.Tensor:
        """Give float16 channels over `box`, which lies inside `example.stored`."""
        region, key = (slice(None), *box.within(example.stored)), example.case.key
        if key not in self._resident:
            stored = self._stored(example)
            if stored.nbytes > self._room:
                return torch.from_numpy(np.array(stored[region])).to(self.device.where, non_blocking=True)
            self._room -= stored.nbytes
            self._resident[key] = torch.from_numpy(np.array(stored)).to(self.device.where)
        return self._resident[key][region]

    def _example(self, case: CasePrint, centre_mm: np.ndarray | None) -> Example:
        grid = self.grid.fitted(case.spacing, case.shape)
        factor = np.divide(case.spacing, grid.spacing)
        extent, structures = Box.whole(case.shape).scaled(factor), case.box.scaled(factor)
        labels = [own.label for own in self.plan.main.values()]
        main = [case.box_around([label]).scaled(factor) for label in labels if label in case.structures]
        if case.is_painted:
            # Its surroundings are painted too, as far as any sample reaches.
            stored = structures.grown(1, 1) & extent
            focus = Box.around(case.box_around(labels).scaled(factor).centre, grid.shape)
        elif centre_mm is None:
            stored, focus = extent, Box.around(extent.centre, grid.shape) if grid.fit == "crop" else extent
        else:
            focus = Box.around(centre_mm / grid.spacing, grid.shape)
            extra = np.ceil(np.multiply(grid.shape, _SURROUNDINGS)).astype(int)
            stored = (focus | structures).grown(extra, extra) & extent
        return Example(case, grid, stored, structures, main or [structures], focus)

    def _stored(self, example: Example) -> np.ndarray:
        boxes = str((example.stored.slices, example.focus.slices))
        name = f"stage_{digest(example.grid.spacing, boxes, self.plan.channels, [*self.plan.names])}"
        if (stored := self.cache.lookup(example.case, name)) is not None:
            return stored
        with locked(self.cache.folder / example.case.key / ".lock"):
            if self.cache.lookup(example.case, name) is None:
                self.cache.write(example.case, name, self._build(example))
        return self.cache.read(example.case, name)

    def _build(self, example: Example) -> np.ndarray:
        case, spacing, mask = example.case, example.grid.spacing, self.cache.read(example.case, "mask")
        image: Iterable[np.ndarray] = ()
        if not case.is_painted:
            image = network_input(self.cache.scan(case), self.plan.channels, spacing, example.stored, example.focus)
        marks = chain((mask == label for label in self.plan.names), (self.cache.read(case, own) for own in case.layers))
        shares = [resample(marked, np.divide(spacing, case.spacing), example.stored) for marked in marks]
        return torch.from_numpy(np.stack([*image, *shares])).half().numpy()
