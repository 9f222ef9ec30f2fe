"""Calibrating a model: trying each fold on its validation scans, also damaged, and fitting the Dice to expect."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from autoatria import console
from autoatria.geometry.grid import Grid
from autoatria.geometry.resample import resample
from autoatria.models.folder import ModelFolder
from autoatria.planning.cache import Cache
from autoatria.planning.fingerprint import CasePrint
from autoatria.planning.work import Prepared
from autoatria.quality.calibration import Calibration, Trial
from autoatria.quality.limits import Quality
from autoatria.scans.scan import Scan
from autoatria.score import counted
from autoatria.segmentation.cascade import Cascade
from autoatria.training.damage import Specimen, damaged
from autoatria.training.validation import Validation, validation_path

# A trial costs about one training step, so trials add about a thirtieth to a fold's time.
_STEPS_A_TRIAL, _MOST_TRIALS = 30, 200
# With fewer validation scans than this, a fine-tuned model keeps its source's calibration.
_ENOUGH_SCANS = 8


def learn_quality(model: ModelFolder, prepared: Prepared) -> Quality:
    """Fit a calibration for each structure, from the folds that `predict` takes."""
    folds = model.ensemble() if model.finished_folds() else []
    results = [Validation.load(path) for fold in folds if (path := validation_path(model, fold)).exists()]
    # A reference that a model drew and nobody changed says nothing of the error.
    accepted = {case.name for case in prepared.fingerprint.cases if case.model_drawn == "accepted"}
    undamaged, scans = defaultdict(list), set()
    for result in results:
        for score in counted(result.scores):
            if score.case not in accepted:
                readings = result.readings[score.case].get(score.structure, {})
                undamaged[score.structure].append(Trial(structure=score.structure, dice=score.dice, readings=readings))
                scans.add(score.case)
    spoiled = [trial for result in results for trial in result.damaged]
    structures = {
        name: Calibration.fitted(trials, [trial for trial in spoiled if trial.structure == name])
        for name, trials in undamaged.items()
    }
    if folds == ["all"] or len(scans) < _ENOUGH_SCANS:
        for path in filter(Path.exists, map(model.inherited_quality, folds)):
            structures |= Quality.load(path).structures
    spacings = [case.spacing for case in prepared.fingerprint.cases]
    finest, coarsest = (tuple(extreme(spacings, axis=0)) for extreme in (np.min, np.max))
    return Quality(finest_spacing=finest, coarsest_spacing=coarsest, structures=structures)


def damaged_trials(cascade: Cascade, cache: Cache, cases: Sequence[CasePrint], steps: int) -> list[Trial]:
    """Run a number of trials in keeping with the `steps` that the fold trained for."""
    count = min(steps // _STEPS_A_TRIAL, _MOST_TRIALS)
    trials: list[Trial] = []
    with console.progress("Calibrating") as report:
        for place, (case, numbers) in enumerate(zip(cases, np.array_split(np.arange(count), len(cases) or 1))):
            if len(numbers):
                trials += _trials_of(cascade, case, _specimen(cascade, cache, case), numbers.tolist())
            report((place + 1) / len(cases), case.name)
    return trials


def _trials_of(cascade: Cascade, case: CasePrint, whole: Specimen, numbers: Sequence[int]) -> Iterator[Trial]:
    for number in numbers:
        own = damaged(whole, number, np.random.default_rng(number))
        channels = [np.asarray(low + voxels * (high - low)) for voxels, (low, high) in zip(own.image, case.limits)]
        result = cascade.segment(Scan.of(channels, Grid.of(own.mask.shape, own.spacing, np.eye(3))))
        for structure in cascade.plan.main.values():
            if structure.label in case.structures and structure.name in result.readings:
                found = result.labels == structure.label
                shared = np.count_nonzero(found & (own.mask[result.box.slices] == structure.label))
                dice = 2 * shared / (np.count_nonzero(found) + np.count_nonzero(own.mask == structure.label))
                yield Trial(structure=structure.name, dice=dice, readings=result.readings[structure.name])


def _specimen(cascade: Cascade, cache: Cache, case: CasePrint) -> Specimen:
    """Leave out the detail that the network would average away."""
    scan, drawn, grid = cache.scan(case), cache.read(case, "mask"), cascade.roi.grid
    spacing = np.maximum(scan.spacing, grid.spacing) if grid.fit == "resample" else scan.spacing
    step, extent = spacing / scan.spacing, scan.extent(spacing)
    mask = np.zeros(extent.shape, drawn.dtype)
    for structure in cascade.plan.main.values():
        mask[resample(drawn == structure.label, step, extent) >= 0.5] = structure.label
    image = np.stack([resample(voxels, step, extent, limits=own) for voxels, own in zip(scan.channels, scan.limits)])
    return Specimen(image, mask, spacing)
