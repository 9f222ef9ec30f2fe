"""The `train` command."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from autoatria import console
from autoatria.cluster import Slurm, run_array
from autoatria.commands.cross_validation import cross_validate, score_fold
from autoatria.commands.spread import spread_folds
from autoatria.errors import UserError, is_out_of_memory
from autoatria.models.folder import ModelFolder
from autoatria.models.manifest import FoldName, StageName
from autoatria.planning.sources import DatasetFiles
from autoatria.planning.work import Prepared, WorkFolder
from autoatria.runtime.device import Device
from autoatria.runtime.gpus import auto_device, usable_gpus
from autoatria.score import Score
from autoatria.storage import is_locked, locked
from autoatria.training.fold import discard_fold, train_fold
from autoatria.training.recipe import Recipe
from autoatria.training.stage import TrainingJob
from autoatria.training.team import ALONE, Team, joined, local_gpu

_PLAN_AGAIN = "Run plan_and_preprocess again."
_TRIAL_S, _TRIAL_STEPS = 300, 1000


def train_folds(what: str, work: WorkFolder, recipe: Recipe) -> list[Score]:
    """Train or resume the folds, and give the validation scores of every finished fold in the work folder."""
    prepared = work.load()
    _check_cache(work, prepared)
    stages = [name for name in prepared.plan.stages if what in ("cascade", name)]
    if not stages:
        raise UserError(work.plan, "this plan has no locator", "Train 'cascade' or 'roi'.")
    if recipe.source and ModelFolder.find(recipe.source).root.resolve() == work.model.resolve():
        raise UserError(recipe.source, "a model can't start from itself", "Plan into another folder with -w.")
    folds, devices = _folds(recipe, prepared), _devices(recipe)
    if not recipe.slurm.enabled and min(len(folds), len(devices)) == 1:
        device = Device.choose(devices[0], recipe.precision)
        with joined(device.is_gpu) as team:
            _train_here(TrainingJob(work, prepared, recipe, device, team), folds, stages)
            return team.by_lead(lambda: cross_validate(work, prepared))

    if recipe.overwrite:
        _discard(work, folds, stages, ALONE)
    # A piece that is started again must resume, not overwrite itself.
    piece = recipe.replace(overwrite=False, slurm=Slurm())
    if recipe.slurm.enabled:
        pieces = [partial(train_folds, what, work, piece.replace(fold=[fold])) for fold in folds]
        run_array(recipe.slurm, work.root / "slurm", "train", pieces)
    else:
        spread_folds(what, work, piece, folds, devices)
    return cross_validate(work, prepared)


def _devices(recipe: Recipe) -> list[str]:
    if recipe.slurm.enabled or recipe.device not in (["auto"], ["cuda"]):
        return recipe.device
    if gpus := [own] if (own := local_gpu()) else usable_gpus():
        return gpus
    # A CPU in place of a GPU that should have worked would train a far worse model, which only a trial can afford.
    is_trial = (recipe.budget or math.inf) <= _TRIAL_S or (recipe.steps or math.inf) <= _TRIAL_STEPS
    return [auto_device(may_fall_back=is_trial)] if recipe.device == ["auto"] else recipe.device


def _train_here(job: TrainingJob, folds: list[FoldName], stages: list[StageName]) -> None:
    work, recipe, team = job.work, job.recipe, job.team
    length = f"{recipe.steps} steps" if recipe.steps else f"a budget of {console.duration(job.budget)}"
    if recipe.roi.epochs and not (recipe.steps or recipe.budget):
        length = f"up to {recipe.roi.epochs} epochs, which may take days on a CPU (budget= limits it),"
    ranks = f" in each of {team.size} processes" * (team.size > 1)
    console.say(f"Training fold {', '.join(map(str, folds))} on {job.device}{ranks}, with {length} a fold.")
    if recipe.overwrite:
        _discard(work, folds, stages, team)
    for fold in folds:
        with _claim(work, fold, team), job.device.training():
            team.by_lead(partial(_check_plan, work, job.prepared))
            try:
                train_fold(job, fold, stages)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                remedy = "Free the device, or set a smaller batch_size or roi.width with overwrite=true."
                raise UserError(job.device, "its memory ran out", remedy) from error
            team.by_lead(partial(score_fold, job, fold))


def _discard(work: WorkFolder, folds: list[FoldName], stages: list[StageName], team: Team) -> None:
    """Discard them all at once, so that a new budget gets a new size if no other fold holds the old one."""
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
    sources = DatasetFiles.load(work.sources)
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
