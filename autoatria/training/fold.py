"""Training one fold: size the networks if they are not sized yet, then run each unfinished stage."""

import time
from collections.abc import Sequence

from autoatria import console
from autoatria.errors import UserError
from autoatria.geometry.grid import triple
from autoatria.models.folder import ModelFolder
from autoatria.models.history import History
from autoatria.models.manifest import FoldName, Manifest, SizedStage, StageName, TrainedOn
from autoatria.planning.duplicates import seen_before, sketches
from autoatria.storage import is_locked, locked, write_bytes
from autoatria.training import sizing
from autoatria.training.checkpoint import StageFiles
from autoatria.training.stage import StageRun, TrainingJob
from autoatria.training.validation import validation_path

_NOT_LEARNED = 0.05


def train_fold(job: TrainingJob, fold: FoldName, stages: Sequence[StageName]) -> None:
    started, team = time.monotonic(), job.team
    runs = [StageRun(job, fold, name) for name in stages]
    histories = team.by_lead(lambda: [run.earlier_history() for run in runs])
    finished = team.by_lead(lambda: [run.files.weights.exists() for run in runs])
    fresh = [name for name, history in zip(stages, histories) if not history]
    manifest = team.by_lead(lambda: _manifest(job, fold, fresh))
    if not all(finished):
        team.by_lead(lambda: _record_training_scans(runs[-1]))
        team.by_lead(lambda: _keep_wide_locator(runs[-1], manifest))
        if not histories[-1]:
            team.by_lead(lambda: _inherit_quality(runs[-1]))
    # Setting up is paid for by the last stage, which has the most time.
    setting_up = time.monotonic() - started
    for run, history, is_finished in zip(runs, histories, finished):
        if is_finished:
            console.say(f"{run.title}: already trained.")
        else:
            started = time.monotonic() - setting_up * (run is runs[-1])
            _report(run, run.loop(manifest.stages[run.name], history).run(started))


def discard_fold(model: ModelFolder, fold: FoldName, stages: Sequence[StageName]) -> None:
    validation_path(model, fold).unlink(missing_ok=True)
    for name in stages:
        StageFiles(model.weights(fold, name)).discard()
    if {*model.fold(fold).glob("*.safetensors")} <= {model.weights(fold, "wide_locator")}:
        model.weights(fold, "wide_locator").unlink(missing_ok=True)
        model.trained_on(fold).unlink(missing_ok=True)
        model.inherited_quality(fold).unlink(missing_ok=True)


def _manifest(job: TrainingJob, fold: FoldName, fresh: Sequence[StageName]) -> Manifest:
    """The first training fixes the size, so that folds and resumed runs match."""
    model, prepared, own_lock = job.model, job.prepared, job.work.lock(f"fold_{fold}")
    runs = {name: StageRun(job, fold, name) for name in prepared.plan.stages}
    with locked(job.work.lock("size")):
        others_running = any(is_locked(lock) for lock in own_lock.parent.glob("fold_*") if lock != own_lock)
        if model.manifest.exists() and (model.has_weights() or others_running):
            manifest = model.load_manifest()
            if change := manifest.differs_from(prepared):
                remedy = f"Undo the change ({model.manifest} holds the old plan), or plan into another folder with -w."
                raise UserError(job.work.root, f"its model was trained before {change} changed", remedy)
            # Only the stages that begin now have yet to get their networks.
            for name in fresh:
                _check_size(runs[name], manifest.stages[name])
            return manifest
        stages = {name: _size(run) for name, run in runs.items()}
        source = runs["roi"].source
        kept = source and source.wide_locator(prepared.plan)
        manifest = Manifest(
            plan=prepared.plan, data_digest=prepared.data_digest, stages=stages, wide_locator=kept[0] if kept else None
        )
        # They were made of the networks that the old manifest had.
        for stale in (model.quality, *model.root.glob("*.onnx")):
            stale.unlink(missing_ok=True)
        manifest.save(model.manifest)
        return manifest


def _options(run: StageRun, is_gpu: bool) -> list[SizedStage]:
    planned, recipe = run.job.prepared.plan.stages[run.name], run.recipe
    if inherited := run.source and run.source.inherited(run.name, planned):
        return [inherited.replace(batch_size=recipe.batch_size or 2)]
    return sizing.candidates(planned, recipe, is_gpu)


def _check_size(run: StageRun, fixed: SizedStage) -> None:
    asked, recipe = _options(run, is_gpu=False)[-1], run.recipe
    is_inherited = run.order.source is not None
    width = asked.network.width if recipe.width or is_inherited else fixed.network.width
    grid = asked.grid if recipe.coarsen or is_inherited else fixed.grid
    # A folder begun from an earlier release's bundled model keeps its grid, as long as today's weights fit that.
    fits = (asked.grid.kernels, asked.grid.strides[0]) == (fixed.grid.kernels, fixed.grid.strides[0])
    if fits and run.source and run.source.is_bundled:
        grid = fixed.grid
    batch_size = recipe.batch_size or fixed.batch_size
    if fixed != SizedStage(grid=grid, network=asked.network.replace(width=width), batch_size=batch_size):
        cause = f"its {run.name} is already fixed as {_describe(fixed)}"
        raise UserError(run.job.work.root, cause, "Plan into another folder with -w to train another network.")


def _size(run: StageRun) -> SizedStage:
    is_gpu, planned = run.job.device.is_gpu, run.job.prepared.plan.stages[run.name]
    options = _options(run, is_gpu)
    if run.order.seconds:
        with console.working(f"Timing the {run.name} on this device"):
            sized = sizing.size_for_time(options, run.order.seconds, run.step_time, run.windows)
    else:
        sized = sizing.size_for_steps(options, is_gpu)
    inherited = ", as in the model that it starts from, whatever width= and coarsen= say" * bool(run.order.source)
    console.say(f"Sized the {run.name}: {_describe(sized)}{inherited}.")
    if sized.grid != planned and not (inherited or run.recipe.coarsen):
        console.say(
            f"That is coarser than the planned {triple(planned.spacing)} mm, to get enough steps from this "
            "device. Probabilities are brought back to each scan's grid. coarsen=1 keeps full resolution."
        )
    return sized


def _keep_wide_locator(run: StageRun, manifest: Manifest) -> None:
    kept = run.source and run.source.wide_locator(manifest.plan)
    if kept and kept[0] == manifest.wide_locator:
        write_bytes(run.job.model.weights(run.fold, "wide_locator"), kept[1].read_bytes())
        console.say(f"Fold {run.fold} keeps its source's locator as it is, for scans far larger than these.")


def _inherit_quality(run: StageRun) -> None:
    if run.source and (quality := run.source.quality(run.job.prepared.plan)):
        quality.save(run.job.model.inherited_quality(run.fold))


def _record_training_scans(run: StageRun) -> None:
    """Note what the fold learns from, so that a score on any of those scans can be marked as such."""
    prepared, cache, path = run.job.prepared, run.job.work.cache, run.job.model.trained_on(run.fold)
    earlier = run.source.sketches() if run.source else []
    if earlier and (cases := prepared.validation_cases(run.fold)):
        seen = seen_before(sketches(cache.signatures(cases)), earlier)
        if names := [case.name for case, is_seen in zip(cases, seen) if is_seen]:
            console.warn(
                f"The model that this starts from trained on {', '.join(names)}, which fold {run.fold} validates on. "
                "Their scores will be too high."
            )
    scans = [case for case in prepared.training_cases(run.fold) if not case.is_painted]
    own = sketches(cache.signatures(scans)) if scans else []
    kept = TrainedOn.load(path).sketches if path.exists() else []
    TrainedOn(sketches=sorted({*earlier, *own, *kept})).save(path)


def _report(run: StageRun, history: History) -> None:
    length = f"{history.steps} steps in {console.duration(history.seconds)}"
    kept = f", keeping the best of {len(history.epochs)} epochs on the inner split" * bool(history.epochs)
    console.say(f"{run.title}: {length}, loss {history.curve[-1].loss:.3f}{kept}.")
    for index, structure in enumerate(run.job.prepared.plan.structures):
        if max(point.soft_dice[index] for point in history.curve) < _NOT_LEARNED:
            console.warn(
                f"{run.title}: the Dice of {structure.name} stayed at zero. The run was too short, "
                "or the structure is too small or too rare: raise budget=, and check its masks."
            )


def _describe(sized: SizedStage) -> str:
    network = sized.network
    return f"{network.architecture} network of width {network.width} on {sized.grid}, batch {sized.batch_size}"
