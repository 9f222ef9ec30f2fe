"""Scoring a fold's whole cascade on the scans that it never trained on, each on its own grid."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from autoatria import console
from autoatria.evaluation.metrics import Score, score_masks
from autoatria.geometry.grid import Grid
from autoatria.inference.cascade import Cascade
from autoatria.inference.model import FoldName, ModelFolder
from autoatria.planning.cache import Cache
from autoatria.planning.fingerprint import CasePrint
from autoatria.storage import Stored


class Validation(Stored):
    scores: list[Score]
    # How far the cuboid's centre lay from that of the reference's bounding box, where one was placed.
    locator_error_mm: dict[str, float]


def validation_path(model: ModelFolder, fold: FoldName) -> Path:
    return model.fold(fold) / "validation.json"


def validate(cascade: Cascade, cache: Cache, cases: Sequence[CasePrint]) -> Validation:
    scores, errors = [], {}
    with console.progress("Scoring") as report:
        for done, case in enumerate(cases, 1):
            result, reference = cascade.segment(cache.scan(case)), cache.read(case, "mask")
            predicted = np.zeros(case.shape, result.labels.dtype)
            predicted[result.box.slices] = result.labels
            grid = Grid.of(case.shape, case.spacing, np.eye(3))
            scores += score_masks(case.name, predicted, reference, grid, cascade.plan.names)
            if cascade.locator and case.bounds and result.centre_mm is not None:
                errors[case.name] = float(np.linalg.norm(result.centre_mm - case.box.centre * case.spacing))
            report(done / len(cases), case.name)
    return Validation(scores=scores, locator_error_mm=errors)
