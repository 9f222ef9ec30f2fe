"""What a work folder says of its trained folds: scores, the calibration of its flags, and a report."""

import math
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np

from autoatria import console
from autoatria.models.folder import ModelFolder
from autoatria.models.history import History
from autoatria.models.manifest import FoldName
from autoatria.planning.duplicates import seen_before, sketches
from autoatria.planning.work import Prepared, WorkFolder
from autoatria.reporting.curves import draw_curves
from autoatria.reporting.score_page import save_comparison, write_score_page
from autoatria.reporting.tables import show_scores, write_scores
from autoatria.runtime.graphs import missing_graphs
from autoatria.runtime.with_torch import TorchRuntime
from autoatria.score import Score, counted
from autoatria.segmentation.cascade import Cascade
from autoatria.storage import locked, write_bytes
from autoatria.training.checkpoint import StageFiles
from autoatria.training.stage import TrainingJob
from autoatria.training.trials import damaged_trials, learn_quality
from autoatria.training.validation import Validation, validate, validation_path

# How many of its training scans `fold=all` is tried on.
_TRIED_FOR_CALIBRATION = 20


def score_fold(job: TrainingJob, fold: FoldName) -> None:
    model, work, plan = job.model, job.work, job.prepared.plan
    curves: dict[str, np.ndarray] = {
        name: np.array([(point.seconds, point.loss, *point.soft_dice) for point in history.curve])
        for name in plan.stages
        if (history := StageFiles(model.weights(fold, name)).load_history())
    }
    draw_curves(_curves_path(model, fold), curves, [*plan.names.values()])
    is_finished = fold in model.finished_folds()
    if is_finished and not (path := validation_path(model, fold)).exists():
        _try_out(job, fold).save(path)
    if not is_finished:
        console.say(f"Fold {fold} will be scored once its other stage is trained.")
    elif fold == "all":
        console.say("fold=all trains on every case, so there is nothing to score it on.")
    else:
        _show_fold(fold, validations(work, job.prepared)[fold], plan.centre)
    with locked(work.lock("summary")):
        for graph_path, graph in missing_graphs(model, fold) if is_finished else ():
            write_bytes(graph_path, graph)
        _write_summary(work, job.prepared)


def cross_validate(work: WorkFolder, prepared: Prepared) -> list[Score]:
    """Give the scores of every finished fold, and print them once all folds are."""
    folds = {f"fold {fold}": result.scores for fold, result in validations(work, prepared).items()}
    scores = [score for own in folds.values() for score in own]
    if scores and len(folds) == len(prepared.splits.folds):
        show_scores("Cross-validation:", folds | {"all": scores})
    if scores:
        console.say(f"Each case is in {work.model / 'metrics.csv'} and {work.report}.")
    return counted(scores)


def validations(work: WorkFolder, prepared: Prepared) -> dict[int, Validation]:
    """Load each scored fold's results, and mark the scores of scans that a model it started from had learned."""
    model, results = ModelFolder(work.model), {}
    for fold in range(len(prepared.splits.folds)):
        if (path := validation_path(model, fold)).exists():
            result, cases = Validation.load(path), prepared.validation_cases(fold)
            seen = seen_before(sketches(work.cache.signatures(cases)), model.sketches([fold]))
            leaked = {case.name for case, is_seen in zip(cases, seen) if is_seen}
            drawn = {case.name: case.model_drawn for case in cases}
            scores = [
                own.replace(trained_on=own.case in leaked, model_drawn=drawn.get(own.case, "")) for own in result.scores
            ]
            results[fold] = result.replace(scores=scores)
    return results


def _try_out(job: TrainingJob, fold: FoldName) -> Validation:
    cascade, cache = Cascade.load(job.model, [fold], TorchRuntime(job.device)), job.work.cache
    cases, show = job.prepared.validation_cases(fold), partial(save_comparison, job.work.pictures)
    if fold == "all":
        cases = [case for case in job.prepared.training_cases(fold) if not case.is_painted]
        cases = cases[:: math.ceil(len(cases) / _TRIED_FOR_CALIBRATION) or 1]
    result = validate(cascade, cache, cases, show=None if fold == "all" else show)
    steps = History.load(job.model.history(fold, "roi")).steps
    return result.replace(damaged=damaged_trials(cascade, cache, cases, steps))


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
    model, results = ModelFolder(work.model), validations(work, prepared)
    learn_quality(model, prepared).save(model.quality)
    if scores := [score for result in results.values() for score in result.scores]:
        write_scores(model.root, scores)
        facts = [f"Model: {work.root.resolve().name}, {len(results)} of {len(prepared.splits.folds)} folds."]
        if not any(score.trained_on for score in scores):
            facts.append("Each scan is segmented by the fold that never trained on it.")
        curves = {f"Learning curves of fold {fold}": _curves_path(model, fold) for fold in results}
        write_score_page(work.report, "Cross-validation", facts, scores, work.pictures, curves)
