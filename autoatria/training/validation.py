"""Scoring a fold's whole cascade on the scans that it never trained on, each on its own grid."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from autoatria import console, pipeline
from autoatria.evaluation.metrics import score_masks
from autoatria.geometry.box import Box
from autoatria.geometry.resample import resample
from autoatria.models.folder import ModelFolder
from autoatria.models.manifest import FoldName
from autoatria.planning.cache import Cache
from autoatria.planning.fingerprint import CasePrint
from autoatria.planning.plan import Plan
from autoatria.quality.calibration import Trial
from autoatria.result import Readings
from autoatria.scans.location import Location
from autoatria.scans.scan import Scan
from autoatria.score import Score
from autoatria.segmentation.cascade import Cascade
from autoatria.storage import Record, Stored


class Placement(Record):
    """A placement says how well the locator did on one scan."""

    # On the locator's own grid, over all structures together.
    dice: float
    # From the reference's centre to the cuboid's, along the LPS axes. None if nothing was found.
    offset_mm: tuple[float, float, float] | None


class Validation(Stored):
    scores: list[Score]
    placements: dict[str, Placement]
    readings: dict[str, Readings]
    # The same scans again, each damaged in several ways.
    damaged: list[Trial] = []


def validation_path(model: ModelFolder, fold: FoldName) -> Path:
    """`fold=all` has only its training scans to be tried on. That calibrates it, and is shown as no score."""
    return model.fold(fold) / ("on_training_scans.json" if fold == "all" else "validation.json")


def validate(
    cascade: Cascade,
    cache: Cache,
    cases: Sequence[CasePrint],
    crop_given: bool = False,
    show: Callable[[str, Scan, np.ndarray, np.ndarray], None] | None = None,
) -> Validation:
    """Segment each case as `predict` would, and score it.

    With `crop_given` the reference places the crop, which scores the ROI network alone.
    `show` gets each case's name, scan, prediction and reference.
    """
    # A calibration comes of validation, so any that the model has would make a score depend on the order of the folds.
    cascade = replace(cascade, quality=None)
    scores, placements, readings = [], {}, {}
    with console.progress("Scoring") as report:
        for done, case in enumerate(cases, 1):
            reference = Location(cache.read(case, "mask"), np.array(case.spacing))
            scan = cache.scan(case)
            result = pipeline.segment(scan, [cascade], reference if crop_given else None, extras=True)
            predicted = result.stored_mask()
            if "ignored" in case.layers:
                predicted[cache.read(case, "ignored")] = 0
            names = {label: name for label, name in cascade.plan.names.items() if label not in case.unlabelled}
            predicted[np.isin(predicted, case.unlabelled)] = 0
            scores += score_masks(case.name, predicted, reference.classes, scan.grid, names)
            readings[case.name] = result.readings
            if show:
                show(case.name, scan, predicted, reference.classes)
            if result.location and not (crop_given or result.scan.correction or case.unlabelled):
                placements[case.name] = _placement(result.location, reference, cascade.plan)
            report(done / len(cases), case.name)
    return Validation(scores=scores, placements=placements, readings=readings)


def _placement(found: Location, reference: Location, plan: Plan) -> Placement:
    inside = found.classes > 0
    expected = resample(reference.classes > 0, found.spacing / reference.spacing, Box.whole(inside.shape)) >= 0.5
    centre = found.of_only(plan.main).centre_mm(plan.centre)
    true_centre = reference.of_only([own.label for own in plan.main.values()]).centre_mm(plan.centre)
    return Placement(
        dice=2 * np.count_nonzero(inside & expected) / max(int(inside.sum() + expected.sum()), 1),
        offset_mm=None if centre is None or true_centre is None else tuple(centre - true_centre),
    )
