"""Each case as one stage sees it: image channels, then each structure's share of every voxel."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from autoatria.geometry.box import Box
from autoatria.geometry.resample import resample
from autoatria.networks.device import Device
from autoatria.planning.cache import Cache
from autoatria.planning.fingerprint import CasePrint
from autoatria.planning.plan import Plan, Stage
from autoatria.planning.preprocess import network_input
from autoatria.storage import digest, locked

# Around the cuboid, as a share of it, for rotated and shifted samples to draw on.
_SURROUNDINGS = 0.2
_DEVICE_MEMORY_SHARE = 0.3


@dataclass(frozen=True)
class Example:
    """Boxes are on the stage's lattice."""

    case: CasePrint
    stored: Box
    structures: Box
    # What the network would be shown in prediction: the cuboid, or the whole scan.
    focus: Box


class Examples:
    """Built once from the cache and kept in it. On a GPU they stay on the device while there is room."""

    def __init__(
        self,
        cache: Cache,
        cases: Sequence[CasePrint],
        plan: Plan,
        grid: Stage,
        whole_scans: bool,
        device: Device,
    ) -> None:
        self.cache, self.plan, self.grid, self.whole_scans, self.device = (
            cache,
            plan,
            grid,
            whole_scans,
            device,
        )
        self.items = [self._example(case) for case in cases]
        self._name = f"stage_{digest(grid.spacing, grid.shape, whole_scans, plan.channels, [*plan.names])}"
        self._resident: dict[str, torch.Tensor] = {}
        self._room = torch.cuda.mem_get_info(device.where)[0] * _DEVICE_MEMORY_SHARE if device.is_gpu else 0

    def crop(self, example: Example, box: Box) -> torch.Tensor:
        """Float32 channels over `box`, which lies inside `example.stored`."""
        region = (slice(None), *box.within(example.stored))
        if (resident := self._resident.get(example.case.key)) is not None:
            return resident[region].float()
        if not self.cache.has(example.case, self._name):
            with locked(self.cache.folder / ".lock"):
                self.cache.write(example.case, self._name, self._build(example))
        stored = self.cache.read(example.case, self._name)
        if stored.nbytes < self._room:
            self._room -= stored.nbytes
            self._resident[example.case.key] = torch.from_numpy(np.array(stored)).to(self.device.where)
        return torch.from_numpy(np.array(stored[region])).to(self.device.where, non_blocking=True).float()

    def _example(self, case: CasePrint) -> Example:
        factor = np.divide(case.spacing, self.grid.spacing)
        extent, structures = Box.whole(case.shape).scaled(factor), case.box.scaled(factor)
        if self.whole_scans:
            return Example(case, extent, structures, extent)
        cuboid = Box.around((structures if self.plan.locator else extent).centre, self.grid.shape)
        extra = np.ceil(np.multiply(self.grid.shape, _SURROUNDINGS)).astype(int)
        return Example(case, (cuboid | structures).grown(extra, extra) & extent, structures, cuboid)

    def _build(self, example: Example) -> np.ndarray:
        scan, mask = self.cache.scan(example.case), self.cache.read(example.case, "mask")
        image = network_input(scan, self.plan.channels, self.grid.spacing, example.stored, example.focus)
        shares = [
            resample(mask, self.grid.spacing / scan.spacing, example.stored, convert=partial(np.equal, label))
            for label in self.plan.names
        ]
        return torch.from_numpy(np.stack([*image, *shares])).half().numpy()
