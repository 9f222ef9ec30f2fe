"""Scan to mask: locate, segment a cuboid, grow it if it clips, return to the scan's grid, clean up."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from autoatria.geometry.box import Box
from autoatria.geometry.resample import resample
from autoatria.inference.cleanup import clean_up
from autoatria.inference.ensemble import Ensemble
from autoatria.inference.locate import Location, is_far_larger, locate
from autoatria.inference.model import FoldName, ModelFolder
from autoatria.inference.segmentation import Segmentation
from autoatria.networks.device import Device
from autoatria.planning.plan import Plan, Stage
from autoatria.planning.preprocess import Scan, network_input

# Networks grow timid near their window's edge, so coming this close counts as being clipped.
_EDGE_VOXELS = 2


@dataclass(frozen=True)
class Cascade:
    plan: Plan
    locator: Ensemble | None
    roi: Ensemble

    @classmethod
    def load(cls, model: ModelFolder, folds: Sequence[FoldName], device: Device, tta: bool = False) -> "Cascade":
        manifest = model.load_manifest()
        stages = {name: Ensemble.load(model, folds, name, device, tta and name == "roi") for name in manifest.stages}
        return cls(manifest.plan, stages.get("locator"), stages["roi"])

    def segment(self, scan: Scan, given: Location | None = None) -> Segmentation:
        """`given` stands in for the locator."""
        grid = self.roi.grid.fitted(scan.spacing, scan.shape)
        found = extent = scan.extent(grid.spacing)
        centre = extent.centre
        location = given
        if not given and (self.locator or np.greater(extent.shape, grid.shape).any()):
            location = locate(scan, self.plan, self.locator or self.roi)
        if location:
            box, centre_mm = location.box(grid.spacing), location.centre_mm(self.plan)
            if box is None or centre_mm is None:
                nothing = np.zeros((1, 1, 1), np.uint8)
                return self._result(scan, nothing, np.ones((1, 1, 1)), Box.whole(nothing.shape), location)
            found, centre = box, centre_mm / grid.spacing

        probabilities, region = self._unclipped(scan, grid, Box.around(centre, grid.shape), found)
        step = scan.spacing / grid.spacing
        box = region.scaled(1 / step) & Box.whole(scan.shape)
        classes, confidence = _likeliest(
            resample(plane, step, box, start=region.low, engine=self.roi.device.engine) for plane in probabilities
        )
        return self._result(scan, clean_up(classes, self.plan.structures), confidence, box, location)

    def _unclipped(self, scan: Scan, grid: Stage, cuboid: Box, found: Box) -> tuple[np.ndarray, Box]:
        """Probabilities around the structures, from a window that is grown until it cuts off none."""
        extent, window = scan.extent(grid.spacing), cuboid | found
        growth = np.maximum(np.array(grid.shape) // 4, 1)

        def image_of(tile: Box) -> np.ndarray:
            return network_input(scan, self.plan.channels, grid.spacing, tile, cuboid, self.roi.device.engine)

        while True:
            window = window.padded_to(grid.multiple)
            inside = window & extent
            probabilities = self.roi.tiled(window, np.multiply(grid.shape, 2).tolist(), image_of)
            probabilities = probabilities[:, *inside.within(window)]
            body = Box.bounding(clean_up(_likeliest(probabilities)[0], self.plan.structures))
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

    def _result(
        self, scan: Scan, classes: np.ndarray, confidence: np.ndarray, box: Box, location: Location | None
    ) -> Segmentation:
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
        labels = np.array([0, *self.plan.names], np.min_scalar_type(max(self.plan.names)))[classes]
        return Segmentation(labels, confidence, box, tuple(flags), location)


def _likeliest(planes: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each voxel's likeliest class and its probability, holding one class at a time."""
    remaining = iter(planes)
    best = next(remaining).copy()
    classes = np.zeros(best.shape, np.uint8)
    for index, plane in enumerate(remaining, 1):
        classes[plane > best] = index
        np.maximum(best, plane, out=best)
    return classes, best
