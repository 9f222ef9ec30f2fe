"""What a work folder says of its trained folds: scores, the limits of the quality flags, and a report."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np

from autoatria import console
from autoatria.evaluation.metrics import Score
from autoatria.inference.cascade import Cascade
from autoatria.inference.model import FoldName, ModelFolder
from autoatria.inference.quality import Quality
from autoatria.planning.work import Prepared, WorkFolder
from autoatria.reporting.curves import draw_curves
from autoatria.reporting.scores import save_comparison, write_score_page
from autoatria.reporting.tables import show_scores, write_scores
from autoatria.storage import locked
from autoatria.training.checkpoint import StageFiles
from autoatria.training.fold import planned_stages
from autoatria.training.stage import Setting
from autoatria.training.validation import Validation, validate, validation_path


def score_fold(setting: Setting, fold: FoldName) -> None:
    model, work, plan = setting.model, setting.work, setting.prepared.plan
    curves: dict[str, np.ndarray] = {
        name: np.array([(point.seconds, point.loss, *point.soft_dice) for point in history.curve])
        for name in planned_stages(plan)
        if (history := StageFiles(model.weights(fold, name)).load_history())
    }
    draw_curves(_curves_path(model, fold), curves, [*plan.names.values()])
    if fold not in model.finished_folds():
        console.say(f"Fold {fold} will be scored once its other stage is trained.")
    elif fold == "all":
        console.say("fold=all trains on every case, so there is nothing to score it on.")
    else:
        if not (path := validation_path(model, fold)).exists():
            cascade, cases = Cascade.load(model, [fold], setting.device), setting.prepared.validation_cases(fold)
            validate(cascade, work.cache, cases, show=partial(save_comparison, work.pictures)).save(path)
        _show_fold(fold, Validation.load(path), plan.centre)
    _write_summary(work, setting.prepared)


def cross_validate(work: WorkFolder, prepared: Prepared) -> list[Score]:
    """The scores of every finished fold. They are printed once all folds are."""
    folds = {f"fold {fold}": result.scores for fold, result in validations(work, prepared).items()}
    scores = [score for own in folds.values() for score in own]
    if scores and len(folds) == len(prepared.splits.folds):
        show_scores("Cross-validation:", folds | {"all": scores})
    if scores:
        console.say(f"Each case is in {work.model / 'metrics.csv'} and {work.report}.")
    return scores


def validations(work: WorkFolder, prepared: Prepared) -> dict[int, Validation]:
    paths = [validation_path(ModelFolder(work.model), fold) for fold in range(len(prepared.splits.folds))]
    return {fold: Validation.load(path) for fold, path in enumerate(paths) if path.exists()}


def learn_quality(prepared: Prepared, results: list[Validation]) -> Quality:
    validated = defaultdict(list)
    for result in results:
        for score in result.scores:
            validated[score.structure].append((score.dice, result.readings[score.case].get(score.structure, {})))
    return Quality.learn([case.spacing for case in prepared.fingerprint.cases], validated)


def _curves_path(model: ModelFolder, fold: FoldName) -> Path:
    return model.fold(fold) / "learning_curves.png"


def _show_fold(fold: int, result: Validation, centre: str) -> None:
    show_scores("The whole cascade on the fold's validation scans:", {f"fold {fold}": result.scores})
    placements = result.placements.values()
    if offsets := [placement.offset_mm for placement in placements if placement.offset_mm]:
        errors = ", ".join(f"{error:.1f}" for error in np.abs(offsets).mean(axis=0))
        console.say(
            f"The locator's Dice is {fmean(placement.dice for placement in placements):.3f}. It missed the "
            f"{centre.replace('box', 'centre')} by a mean of {errors} mm along the three axes."
        )


def _write_summary(work: WorkFolder, prepared: Prepared) -> None:
    model = ModelFolder(work.model)
    with locked(work.lock("summary")):
        results = validations(work, prepared)
        learn_quality(prepared, [*results.values()]).save(model.quality)
        if scores := [score for result in results.values() for score in result.scores]:
            write_scores(model.root, scores)
            facts = [
                f"Model: {work.root.resolve().name}, {len(results)} of {len(prepared.splits.folds)} folds.",
                "Each scan is segmented by the fold that never trained on it.",
            ]
            curves = {f"Learning curves of fold {fold}": _curves_path(model, fold) for fold in results}
            write_score_page(work.report, "Cross-validation", facts, scores, work.pictures, curves)
