"""Scan to mask: locate, segment a cuboid, grow it if it clips, return to the scan's grid, clean up."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from autoatria.flags import Flag
from autoatria.geometry.box import Box
from autoatria.geometry.resample import resample
from autoatria.models.folder import ModelFolder
from autoatria.models.manifest import FoldName
from autoatria.planning.plan import Plan, Stage, Structure
from autoatria.quality.limits import Quality, is_far_larger, mask_flags, scan_notes
from autoatria.quality.readings import ensemble_readings, locator_readings, shape_readings
from autoatria.result import Readings, Result
from autoatria.runtime.choice import Runtime
from autoatria.scans.location import Location
from autoatria.scans.network_input import network_input
from autoatria.scans.scan import Scan
from autoatria.segmentation import lge
from autoatria.segmentation.cleanup import clean_up
from autoatria.segmentation.ensemble import Ensemble
from autoatria.segmentation.locate import locate
from autoatria.settings import Millimetres

# Networks grow timid near their window's edge, so coming this close counts as being clipped.
_EDGE_VOXELS = 2
# This much more is kept of the extra structures, which show where the main ones open.
_NEIGHBOUR_VOXELS = 2
_AIR_HU = -700
# In cuboids along each axis.
_CLOSE_CROP = 1.5


@dataclass(frozen=True)
class Cascade:
    """A cascade is one model with its networks loaded."""

    plan: Plan
    locator: Ensemble | None
    roi: Ensemble
    quality: Quality | None = None
    # The locator that fine-tuning kept, and the largest field of view that it knows.
    wide: tuple[Ensemble, Millimetres] | None = None
    # Whether its window takes in the extra structures too.
    takes_extras: bool = False
    # Whether the scans are LGE. None leaves that to be recognised. It matters only if the plan has an offset for them.
    is_lge: bool | None = None

    @classmethod
    def load(
        cls, model: ModelFolder, folds: Sequence[FoldName], runtime: Runtime, tta: bool = False, threads: int = 1
    ) -> "Cascade":
        manifest, wide = model.load_manifest(), None
        stages = {name: Ensemble.load(model, folds, name, runtime, threads) for name in manifest.stages}
        if manifest.wide_locator and (own := [fold for fold in folds if model.weights(fold, "wide_locator").exists()]):
            kept = Ensemble.load(model, own, "wide_locator", runtime, threads)
            wide = replace(kept, classes=manifest.wide_locator.classes), manifest.wide_locator.largest_scan_mm
        return cls(manifest.plan, stages.get("locator"), replace(stages["roi"], tta=tta), model.load_quality(), wide)

    @property
    def sought(self) -> dict[int, Structure]:
        """These are the structures that it must find whole, each under its class in the networks' output."""
        return dict(enumerate(self.plan.structures, 1)) if self.takes_extras else self.plan.main

    def suited_to(self, scan: Scan) -> "Cascade":
        """Put the kept locator in charge of a scan that is far larger than any that the model was fine-tuned on."""
        if not (self.wide and is_far_larger(scan.size_mm, self.plan)):
            return self
        locator, largest_mm = self.wide
        return replace(self, plan=self.plan.replace(largest_scan_mm=largest_mm), locator=locator, wide=None)

    def first_fold(self) -> "Cascade":
        """Make a quick stand-in, for comparing ways to read one scan."""
        locator, wide = self.locator and self.locator.first_fold(), self.wide
        return replace(self, locator=locator, roi=self.roi.first_fold(), wide=wide and (wide[0].first_fold(), wide[1]))

    def segment(self, scan: Scan, given: Location | None = None) -> Result:
        """Segment a scan in the geometry that it has. `given` stands in for the locator."""
        seen = scan.equalised() if self.plan.clahe else scan
        return replace(self.suited_to(scan)._segment(seen, given), scan=scan)

    def _segment(self, scan: Scan, given: Location | None) -> Result:
        grid = self.roi.grid.fitted(scan.spacing, scan.shape)
        found = extent = scan.extent(grid.spacing)
        centre = extent.centre
        location = given
        if not given and (self.locator or np.greater(extent.shape, grid.shape).any()):
            location = locate(scan, self.plan, self.locator or self.roi)
        # The locator needs surroundings. The ROI network can take in a closely cropped scan without its help.
        is_small = np.less_equal(extent.shape, np.multiply(grid.shape, _CLOSE_CROP)).all()
        is_unplaced = self.locator and location and is_small and not location.classes.any()
        if location and not is_unplaced:
            main = self._among(location, self.plan.main, given)
            box, centre_mm = (
                self._among(location, self.sought, given).box(grid.spacing),
                main.centre_mm(self.plan.centre),
            )
            if box is None or centre_mm is None:
                nothing = Result.of_mask(scan, self.plan.labels, np.zeros((1, 1, 1), np.uint8))
                return self._judged(replace(nothing, confidence=np.ones((1, 1, 1)), location=location))
            found, centre = box, centre_mm / grid.spacing

        probabilities, image, region, readings = self._unclipped(scan, grid, Box.around(centre, grid.shape), found)
        notes: tuple[Flag, ...] = ()
        if (offset_mm := self.plan.lge_offset_mm) and self._takes_for_lge(scan, image, probabilities, grid):
            probabilities = lge.drawn_in(probabilities, self.plan.main, offset_mm, grid.spacing)
            notes = (Flag.of("lge_offset", offset_mm=offset_mm),)
        step = scan.spacing / grid.spacing
        box = region.scaled(1 / step) & Box.whole(scan.shape)
        classes, confidence = _likeliest(
            resample(plane, step, box, start=region.low, engine=self.roi.engine) for plane in probabilities
        )
        classes = clean_up(classes, self.plan.structures)
        for index, name in ((index, own.name) for index, own in self.sought.items()):
            if not (inside := classes == index).any():
                del readings[name]
                continue
            readings[name] |= shape_readings(inside, box, scan)
            if self.locator and location and not given:
                readings[name] |= locator_readings(inside, box, scan, location, index)
        labels = np.array([0, *self.plan.names], np.min_scalar_type(max(self.plan.names)))[classes]
        result = Result(scan, self.plan.labels, labels, box, confidence, location, readings=readings)
        return self._judged(result).with_remarks(*notes)

    def _takes_for_lge(self, scan: Scan, image: np.ndarray, probabilities: np.ndarray, grid: Stage) -> bool:
        if self.is_lge is not None:
            return self.is_lge
        # Only CT goes this far below zero, and calcium makes its walls bright too.
        is_ct = scan.limits[0][0] < _AIR_HU
        return not is_ct and lge.looks_like_lge(image, probabilities[min(self.plan.main)], grid.spacing)

    @staticmethod
    def _among(location: Location, structures: dict[int, Structure], given: Location | None) -> Location:
        """A reference that is given holds the structures' labels, where the locator gives their classes."""
        return location.of_only([own.label for own in structures.values()] if given else structures)

    def _judged(self, result: Result) -> Result:
        scan, sought, quality = result.scan, self.sought.values(), self.quality
        flags = (*scan.flags, *scan_notes(scan, self.plan, quality), *mask_flags(sought, result.readings, quality))
        expected = quality.expected_dice(sought, result.readings) if quality else {}
        return replace(result, remarks=flags, expected_dice=expected)

    def _unclipped(
        self, scan: Scan, grid: Stage, cuboid: Box, found: Box
    ) -> tuple[np.ndarray, np.ndarray, Box, Readings]:
        """Give probabilities and the first channel around the structures, from a window grown until it clips none."""
        extent, window = scan.extent(grid.spacing), cuboid | found
        growth = np.maximum(np.array(grid.shape) // 4, 1)
        while True:
            window = window.padded_to(grid.multiple)
            inside = window & extent
            image = network_input(scan, self.plan.channels, grid.spacing, window, cuboid, self.roi.engine)
            moments = self.roi.tiled(
                Box.whole(window.shape), np.multiply(grid.shape, 2).tolist(), partial(_part_of, image)
            )
            mean, mean_square = moments[:, :, *inside.within(window)]
            classes = clean_up(_likeliest(mean)[0], self.plan.structures)
            body = Box.bounding(np.isin(classes, [*self.sought]))
            near = body.shifted(inside.low).grown(_EDGE_VOXELS, _EDGE_VOXELS) if body else inside
            below = (near.low < window.low) & (window.low > extent.low)
            above = (near.high > window.high) & (window.high < extent.high)
            if not (below.any() or above.any()):
                break
            window = window.grown(below * growth, above * growth)
            growth = growth * 2
        readings = {
            own.name: ensemble_readings(mean[index], mean_square[index], len(self.roi.networks))
            for index, own in self.sought.items()
        }
        margin = _NEIGHBOUR_VOXELS if len(self.sought) < len(self.plan.structures) else 0
        region = near.grown(margin, margin) & inside
        return mean[:, *region.within(inside)], image[0][region.within(window)], region, readings


def _part_of(image: np.ndarray, tile: Box) -> np.ndarray:
    return image[:, *tile.slices]


def _likeliest(planes: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Give each voxel's likeliest class and its probability, holding one class at a time."""
    remaining = iter(planes)
    best = next(remaining).copy()
    classes = np.zeros(best.shape, np.uint8)
    for index, plane in enumerate(remaining, 1):
        classes[plane > best] = index
        np.maximum(best, plane, out=best)
    return classes, best
