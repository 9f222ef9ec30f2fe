"""`train`."""

from contextlib import AbstractContextManager
from statistics import median

import numpy as np
import torch

from autoatria import console
from autoatria.errors import UserError
from autoatria.evaluation.metrics import Score
from autoatria.inference.cascade import Cascade
from autoatria.inference.model import FoldName, StageName
from autoatria.networks.device import Device, reuse_freed_memory
from autoatria.planning.sources import Sources
from autoatria.planning.work import Prepared, WorkFolder
from autoatria.reporting.tables import show_scores, write_scores
from autoatria.storage import is_locked, locked
from autoatria.training.fold import FoldTrainer
from autoatria.training.loop import StageFiles
from autoatria.training.recipe import Recipe
from autoatria.training.validation import Validation, validate, validation_path

_PLAN_AGAIN = "Run plan_and_preprocess again."


def train_folds(what: str, work: WorkFolder, recipe: Recipe) -> list[Score]:
    """Returns the validation scores of every finished fold in the work folder."""
    prepared = work.load()
    _check_cache(work, prepared)
    trainer = FoldTrainer(work, prepared, recipe, Device.choose(recipe.device, recipe.precision))
    stages = [name for name in trainer.planned if what in ("cascade", name)]
    if not stages:
        raise UserError(work.plan, "this plan has no locator", "Train 'cascade' or 'roi'.")
    folds = _folds(recipe, prepared)
    length = f"{recipe.steps} steps" if recipe.steps else f"a budget of {console.duration(trainer.budget)}"
    console.say(f"Training fold {', '.join(map(str, folds))} on {trainer.device}, with {length} a fold.")
    reuse_freed_memory()
    torch.backends.cudnn.benchmark = True
    if recipe.overwrite:
        # All at once, so that a new budget gets a new size if no other fold holds the old one.
        for fold in folds:
            with _claim(work, fold):
                trainer.discard(fold, stages)
    for fold in folds:
        with _claim(work, fold):
            if is_locked(work.lock("plan")) or work.load().data_digest != prepared.data_digest:
                raise UserError(work.root, "it is being planned anew", "Train once that has ended.")
            _train_and_score(trainer, fold, stages)
    return _cross_validate(trainer)


def _claim(work: WorkFolder, fold: FoldName) -> AbstractContextManager[None]:
    busy = UserError(work.root, f"another command is working on fold {fold}", "Pick another fold with fold=.")
    return locked(work.lock(f"fold_{fold}"), busy)


def _check_cache(work: WorkFolder, prepared: Prepared) -> None:
    if not all(map(work.cache.is_whole, prepared.fingerprint.cases)):
        raise UserError(work.cache.folder, "the cache is incomplete", _PLAN_AGAIN)
    sources = Sources.load(work.sources)
    if changed := sources.changed():
        others = f", as have {len(changed) - 1} more files" * (len(changed) > 1)
        raise UserError(changed[0], f"it has changed or gone since planning{others}", _PLAN_AGAIN)
    if added := sources.added():
        console.warn(f"{len(added)} new entries, such as {added[0]}, are not used until you plan again.")


def _folds(recipe: Recipe, prepared: Prepared) -> list[FoldName]:
    count = len(prepared.splits.folds)
    for fold in recipe.fold or ():
        if fold != "all" and fold >= count:
            remedy = f"Use 0 to {count - 1}, or all." if count else "Use fold=all."
            raise UserError(f"fold={fold}", f"this plan has {count} folds", remedy)
    return recipe.fold or [*range(count)] or ["all"]


def _train_and_score(trainer: FoldTrainer, fold: FoldName, stages: list[StageName]) -> None:
    model, prepared = trainer.model, trainer.prepared
    try:
        trainer.train(fold, stages)
    except torch.OutOfMemoryError as error:
        remedy = "Free the device, or set a smaller batch_size or roi.width with overwrite=true."
        raise UserError(trainer.device, "its memory ran out", remedy) from error
    _save_curves(trainer, fold)
    if fold not in model.finished_folds():
        console.say(f"Fold {fold} will be scored once its other stage is trained.")
    elif fold == "all":
        console.say("fold=all trains on every case, so there is nothing to score it on.")
    else:
        if not validation_path(model, fold).exists():
            cases = [case for case in prepared.fingerprint.cases if case.name in prepared.splits.folds[fold].val]
            cascade = Cascade.load(model, [fold], trainer.device)
            validate(cascade, trainer.work.cache, cases).save(validation_path(model, fold))
        result = Validation.load(validation_path(model, fold))
        show_scores("The whole cascade on the fold's validation scans:", {f"fold {fold}": result.scores})
        if errors := result.locator_error_mm.values():
            console.say(
                f"The locator was off by a median of {median(errors):.1f} mm, and at most {max(errors):.1f} mm."
            )


def _save_curves(trainer: FoldTrainer, fold: FoldName) -> None:
    from autoatria.reporting.curves import draw_curves

    curves: dict[str, np.ndarray] = {
        name: np.array([(point.seconds, point.loss, *point.soft_dice) for point in history.curve])
        for name in trainer.planned
        if (history := StageFiles(trainer.model.weights(fold, name)).load_history())
    }
    draw_curves(trainer.model.fold(fold) / "learning_curves.png", curves, [*trainer.prepared.plan.names.values()])


def _cross_validate(trainer: FoldTrainer) -> list[Score]:
    paths = [validation_path(trainer.model, fold) for fold in range(len(trainer.prepared.splits.folds))]
    folds = {f"fold {fold}": Validation.load(path).scores for fold, path in enumerate(paths) if path.exists()}
    scores = [score for own in folds.values() for score in own]
    if scores:
        with locked(trainer.work.lock("scores")):
            write_scores(trainer.model.root, scores)
    if scores and len(folds) == len(paths):
        show_scores(
            f"Cross-validation (each case is in {trainer.model.root / 'metrics.csv'}):",
            folds | {"all": scores},
        )
    return scores
