"""Scan to mask: locate, segment a cuboid, grow it if it clips, return to the scan's grid, clean up."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from autoatria.geometry.box import Box
from autoatria.geometry.resample import resample
from autoatria.inference.cleanup import clean_up
from autoatria.inference.ensemble import Ensemble
from autoatria.inference.locate import is_far_larger, locate, search
from autoatria.inference.model import FoldName, ModelFolder
from autoatria.networks.device import Device
from autoatria.planning.plan import Plan
from autoatria.planning.preprocess import Scan, network_input

# Networks grow timid near their window's edge, so coming this close counts as being clipped.
_EDGE_VOXELS = 2


@dataclass(frozen=True)
class Segmentation:
    """`labels` fills `box` of the scan's voxels, in LPS order; the rest is background."""

    labels: np.ndarray
    box: Box
    # The centre of the first cuboid, in millimetres from the scan's corner.
    centre_mm: np.ndarray | None
    flags: tuple[str, ...]


@dataclass(frozen=True)
class Cascade:
    plan: Plan
    locator: Ensemble | None
    roi: Ensemble

    @classmethod
    def load(cls, model: ModelFolder, folds: Sequence[FoldName], device: Device, tta: bool = False) -> "Cascade":
        manifest = model.load_manifest()
        stages = {
            name: Ensemble(
                stage.grid,
                [device.place(model.load_network(manifest, fold, name)) for fold in folds],
                device,
                tta and name == "roi",
            )
            for name, stage in manifest.stages.items()
        }
        return cls(manifest.plan, stages.get("locator"), stages["roi"])

    def segment(self, scan: Scan, given: Box | None = None) -> Segmentation:
        """`given`, a box of the scan's voxels, stands in for the locator."""
        spacing = self.roi.grid.spacing
        found = given.scaled(scan.spacing / spacing) if given else self._find(scan)
        classes, box = np.zeros((1, 1, 1), np.uint8), Box.whole((1, 1, 1))
        if found:
            classes, box = self._on_scan_grid(scan, *self._unclipped(scan, found))
        labels = np.array([0, *self.plan.names], np.min_scalar_type(max(self.plan.names)))[classes]
        return Segmentation(labels, box, found.centre * spacing if found else None, self._flags(scan, classes))

    def _find(self, scan: Scan) -> Box | None:
        """On the ROI network's lattice."""
        extent = scan.extent(self.roi.grid.spacing)
        if not self.locator and np.less_equal(extent.shape, self.roi.grid.shape).all():
            return extent
        finder = self.locator or self.roi
        box = locate(search(scan, self.plan, finder), self.plan, float(np.prod(finder.grid.spacing)) / 1000)
        return box and box.scaled(np.divide(finder.grid.spacing, self.roi.grid.spacing))

    def _unclipped(self, scan: Scan, found: Box) -> tuple[np.ndarray, Box]:
        """Probabilities over the part of the scan that a window covers, grown until nothing is cut off."""
        grid = self.roi.grid
        extent = scan.extent(grid.spacing)
        cuboid = Box.around(found.centre, grid.shape)
        window = cuboid | found
        growth = np.maximum(np.array(grid.shape) // 4, 1)
        while True:
            window = window.padded_to(grid.multiple)
            inside = window & extent
            probabilities = self.roi.tiled(
                window,
                np.multiply(grid.shape, 2).tolist(),
                lambda tile: network_input(scan, self.plan.channels, grid.spacing, tile, cuboid),
            )[:, *inside.within(window)]
            body = Box.bounding(clean_up(_likeliest(probabilities), self.plan.structures))
            if body is None:
                return probabilities, inside
            body = body.shifted(inside.low)
            below = (body.low - window.low < _EDGE_VOXELS) & (window.low > extent.low)
            above = (window.high - body.high < _EDGE_VOXELS) & (window.high < extent.high)
            if not (below.any() or above.any()):
                near = body.grown(_EDGE_VOXELS, _EDGE_VOXELS) & inside
                return probabilities[:, *near.within(inside)], near
            window = window.grown(below * growth, above * growth)
            growth = growth * 2

    def _on_scan_grid(self, scan: Scan, probabilities: np.ndarray, region: Box) -> tuple[np.ndarray, Box]:
        step = scan.spacing / self.roi.grid.spacing
        box = region.scaled(1 / step) & Box.whole(scan.shape)
        planes = (resample(plane, step, box, start=region.low) for plane in probabilities)
        return clean_up(_likeliest(planes), self.plan.structures), box

    def _flags(self, scan: Scan, classes: np.ndarray) -> tuple[str, ...]:
        flags = []
        if is_far_larger(scan, self.plan):
            flags.append(
                "The field of view is far larger than any in training, so it was searched in tiles: "
                "check the mask, and set spacing= if the header's is wrong."
            )
        if missing := [s.name for index, s in enumerate(self.plan.structures, 1) if not (classes == index).any()]:
            flags.append(
                f"Nothing was found of {', '.join(missing)}: check that the scan shows it, "
                "and set spacing= or orientation= if the header's are wrong."
            )
        return tuple(flags)


def _likeliest(planes: Iterable[np.ndarray]) -> np.ndarray:
    """An argmax that holds one class at a time."""
    remaining = iter(planes)
    best = next(remaining).copy()
    classes = np.zeros(best.shape, np.uint8)
    for index, plane in enumerate(remaining, 1):
        classes[plane > best] = index
        np.maximum(best, plane, out=best)
    return classes
