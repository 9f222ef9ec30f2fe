"""`train`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from statistics import fmean

import numpy as np
import torch

from autoatria import console
from autoatria.cluster import Slurm, run_array
from autoatria.errors import UserError
from autoatria.evaluation.metrics import Score
from autoatria.inference.cascade import Cascade
from autoatria.inference.model import FoldName, ModelFolder, StageName
from autoatria.jobs.spread import spread_folds
from autoatria.networks.device import Device, reuse_freed_memory
from autoatria.planning.sources import Sources
from autoatria.planning.work import Prepared, WorkFolder
from autoatria.reporting.tables import show_scores, write_scores
from autoatria.storage import is_locked, locked
from autoatria.training.checkpoint import StageFiles
from autoatria.training.fold import discard_fold, planned_stages, train_fold
from autoatria.training.recipe import Recipe
from autoatria.training.stage import Setting
from autoatria.training.team import ALONE, Team, joined, local_gpu
from autoatria.training.validation import Validation, validate, validation_path

_PLAN_AGAIN = "Run plan_and_preprocess again."


def train_folds(what: str, work: WorkFolder, recipe: Recipe) -> list[Score]:
    """Returns the validation scores of every finished fold in the work folder."""
    prepared = work.load()
    _check_cache(work, prepared)
    stages = [name for name in planned_stages(prepared.plan) if what in ("cascade", name)]
    if not stages:
        raise UserError(work.plan, "this plan has no locator", "Train 'cascade' or 'roi'.")
    if recipe.source and ModelFolder.find(recipe.source).root.resolve() == work.model.resolve():
        raise UserError(recipe.source, "a model can't start from itself", "Plan into another folder with -w.")
    folds, devices = _folds(recipe, prepared), _devices(recipe)
    if not recipe.slurm.enabled and min(len(folds), len(devices)) == 1:
        device = Device.choose(devices[0], recipe.precision)
        with joined(device.is_gpu) as team:
            _train_here(Setting(work, prepared, recipe, device, team), folds, stages)
            return team.by_lead(lambda: _cross_validate(work, prepared))

    if recipe.overwrite:
        _discard(work, folds, stages, ALONE)
    # A piece that is started again must resume, not overwrite itself.
    piece = recipe.replace(overwrite=False, slurm=Slurm())
    if recipe.slurm.enabled:
        pieces = [partial(train_folds, what, work, piece.replace(fold=[fold])) for fold in folds]
        run_array(recipe.slurm, work.root / "slurm", "train", pieces)
    else:
        spread_folds(what, work, piece, folds, devices)
    return _cross_validate(work, prepared)


def _devices(recipe: Recipe) -> list[str]:
    if recipe.device not in (["auto"], ["cuda"]):
        return recipe.device
    every_gpu = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return [own] if (own := local_gpu()) else every_gpu or recipe.device


def _train_here(setting: Setting, folds: list[FoldName], stages: list[StageName]) -> None:
    work, recipe, team = setting.work, setting.recipe, setting.team
    length = f"{recipe.steps} steps" if recipe.steps else f"a budget of {console.duration(setting.budget)}"
    if recipe.roi.epochs and not (recipe.steps or recipe.budget):
        length = f"up to {recipe.roi.epochs} epochs, which may take days on a CPU (budget= limits it),"
    ranks = f" in each of {team.size} processes" * (team.size > 1)
    console.say(f"Training fold {', '.join(map(str, folds))} on {setting.device}{ranks}, with {length} a fold.")
    reuse_freed_memory()
    torch.backends.cudnn.benchmark = True
    if recipe.overwrite:
        _discard(work, folds, stages, team)
    for fold in folds:
        with _claim(work, fold, team):
            team.by_lead(partial(_check_plan, work, setting.prepared))
            try:
                train_fold(setting, fold, stages)
            except torch.OutOfMemoryError as error:
                remedy = "Free the device, or set a smaller batch_size or roi.width with overwrite=true."
                raise UserError(setting.device, "its memory ran out", remedy) from error
            team.by_lead(partial(_score, setting, fold))


def _discard(work: WorkFolder, folds: list[FoldName], stages: list[StageName], team: Team) -> None:
    """All at once, so that a new budget gets a new size if no other fold holds the old one."""
    for fold in folds:
        with _claim(work, fold, team):
            team.by_lead(partial(discard_fold, ModelFolder(work.model), fold, stages))


@contextmanager
def _claim(work: WorkFolder, fold: FoldName, team: Team) -> Iterator[None]:
    busy = UserError(work.root, f"another command is working on fold {fold}", "Pick another fold with fold=.")
    with ExitStack() as stack:
        team.by_lead(lambda: stack.enter_context(locked(work.lock(f"fold_{fold}"), busy)))
        yield


def _check_plan(work: WorkFolder, prepared: Prepared) -> None:
    if is_locked(work.lock("plan")) or work.load().data_digest != prepared.data_digest:
        raise UserError(work.root, "it is being planned anew", "Train once that has ended.")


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


def _score(setting: Setting, fold: FoldName) -> None:
    model = setting.model
    _save_curves(setting, fold)
    if fold not in model.finished_folds():
        console.say(f"Fold {fold} will be scored once its other stage is trained.")
        return
    if fold == "all":
        console.say("fold=all trains on every case, so there is nothing to score it on.")
        return
    path = validation_path(model, fold)
    if not path.exists():
        cascade = Cascade.load(model, [fold], setting.device)
        validate(cascade, setting.work.cache, setting.prepared.validation_cases(fold)).save(path)
    result = Validation.load(path)
    show_scores("The whole cascade on the fold's validation scans:", {f"fold {fold}": result.scores})
    placements = result.placements.values()
    if offsets := [placement.offset_mm for placement in placements if placement.offset_mm]:
        errors = ", ".join(f"{error:.1f}" for error in np.abs(offsets).mean(axis=0))
        console.say(
            f"The locator's Dice is {fmean(placement.dice for placement in placements):.3f}. It missed the "
            f"{setting.prepared.plan.centre.replace('box', 'centre')} by a mean of {errors} mm along the three axes."
        )


def _save_curves(setting: Setting, fold: FoldName) -> None:
    from autoatria.reporting.curves import draw_curves

    plan = setting.prepared.plan
    curves: dict[str, np.ndarray] = {
        name: np.array([(point.seconds, point.loss, *point.soft_dice) for point in history.curve])
        for name in planned_stages(plan)
        if (history := StageFiles(setting.model.weights(fold, name)).load_history())
    }
    draw_curves(setting.model.fold(fold) / "learning_curves.png", curves, [*plan.names.values()])


def _cross_validate(work: WorkFolder, prepared: Prepared) -> list[Score]:
    paths = [validation_path(ModelFolder(work.model), fold) for fold in range(len(prepared.splits.folds))]
    with locked(work.lock("scores")):
        folds = {f"fold {fold}": Validation.load(path).scores for fold, path in enumerate(paths) if path.exists()}
        if scores := [score for own in folds.values() for score in own]:
            write_scores(work.model, scores)
    if scores and len(folds) == len(paths):
        show_scores(f"Cross-validation (each case is in {work.model / 'metrics.csv'}):", folds | {"all": scores})
    return scores
