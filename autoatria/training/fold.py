"""Training one fold: size the networks if they are not sized yet, then run each stage that is not finished."""

import math
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from autoatria import console
from autoatria.errors import UserError
from autoatria.inference.model import FoldName, Manifest, ModelFolder, SizedStage, StageName
from autoatria.networks.device import Device
from autoatria.planning.fingerprint import CasePrint
from autoatria.planning.plan import Stage, triple
from autoatria.planning.work import Prepared, WorkFolder
from autoatria.storage import is_locked, locked
from autoatria.training import sizing
from autoatria.training.examples import Examples
from autoatria.training.history import History, Order
from autoatria.training.learner import Learner
from autoatria.training.loop import StageFiles, train_stage
from autoatria.training.recipe import Recipe
from autoatria.training.sampler import Sampler
from autoatria.training.validation import validation_path

_DEFAULT_BUDGET_S = {"cpu": 600.0, "cuda": 1200.0}
_GPU_MEMORY_SHARE = 0.6
_NOT_LEARNED = 0.05


@dataclass(frozen=True)
class FoldTrainer:
    work: WorkFolder
    prepared: Prepared
    recipe: Recipe
    device: Device

    @property
    def model(self) -> ModelFolder:
        return ModelFolder(self.work.model)

    @property
    def planned(self) -> dict[StageName, Stage]:
        plan = self.prepared.plan
        return {"locator": plan.locator, "roi": plan.roi} if plan.locator else {"roi": plan.roi}

    @property
    def budget(self) -> float:
        return self.recipe.budget or _DEFAULT_BUDGET_S[self.device.where.type]

    def train(self, fold: FoldName, stages: Sequence[StageName]) -> None:
        started = time.monotonic()
        histories = {name: self._earlier_run(fold, name) for name in stages}
        manifest = self._manifest(fold)
        # Sizing is paid for by the last stage, which has the most time.
        sizing_time = time.monotonic() - started
        for name in stages:
            files, title = StageFiles(self.model.weights(fold, name)), f"Fold {fold}, {name}"
            if files.weights.exists():
                console.say(f"{title}: already trained.")
                continue
            started = time.monotonic() - sizing_time * (name == stages[-1])
            learner, sampler = self._set_up(name, manifest.stages[name], fold, self._training_cases(fold))
            history = histories[name] or History(order=self._order(name), device=str(self.device))
            history = train_stage(title, learner, sampler, files, history, started)
            self._report(title, history)

    def _order(self, name: StageName) -> Order:
        share = self.recipe.locator_share if "locator" in self.planned else 0
        share = share if name == "locator" else 1 - share
        steps = self.recipe.steps and max(round(self.recipe.steps * share), 1)
        seconds = None if steps else round(self.budget * share, 3)
        return Order(seconds=seconds, steps=steps, seed=self.recipe.seed, recipe=self.recipe.stage(name))

    def _earlier_run(self, fold: FoldName, name: StageName) -> History | None:
        history = StageFiles(self.model.weights(fold, name)).load_history()
        if history and history.order != self._order(name):
            old = history.order
            length = f"{old.steps} steps" if old.steps else console.duration(old.seconds or 0)
            remedy = "Repeat those settings, name other folds with fold=, or set overwrite=true to train it anew."
            raise UserError(
                self.model.fold(fold),
                f"its {name} was begun with other settings or another budget ({length} for that stage)",
                remedy,
            )
        return history

    def discard(self, fold: FoldName, stages: Sequence[StageName]) -> None:
        folder = self.model.fold(fold)
        validation_path(self.model, fold).unlink(missing_ok=True)
        for name in stages:
            files = StageFiles(self.model.weights(fold, name))
            for path in (files.weights, files.checkpoint, files.history):
                path.unlink(missing_ok=True)
        if folder.exists() and not any(folder.glob("*.safetensors")):
            shutil.rmtree(folder)

    def _training_cases(self, fold: FoldName) -> list[CasePrint]:
        cases = self.prepared.fingerprint.cases
        return (
            cases if fold == "all" else [case for case in cases if case.name in self.prepared.splits.folds[fold].train]
        )

    def _set_up(
        self, name: StageName, sized: SizedStage, fold: FoldName, cases: Sequence[CasePrint]
    ) -> tuple[Learner, Sampler]:
        plan, recipe = self.prepared.plan, self.recipe.stage(name)
        seed = (self.recipe.seed, 0 if fold == "all" else fold + 1, int(name == "roi"))
        torch.manual_seed(hash(seed) % 2**32)
        examples = Examples(self.work.cache, cases, plan, sized.grid, name == "locator", self.device)
        return Learner(sized.build(plan), recipe, self.device), Sampler(examples, recipe, seed)

    def _manifest(self, fold: FoldName) -> Manifest:
        """The first training fixes the size, so that folds and resumed runs match."""
        with locked(self.work.lock("size")):
            if self.model.manifest.exists() and (self.model.has_weights() or self._others_running(fold)):
                manifest = self.model.load_manifest()
                self._check_size(manifest)
                return manifest
            stages = {name: self._size(name, planned) for name, planned in self.planned.items()}
            manifest = Manifest(plan=self.prepared.plan, data_digest=self.prepared.data_digest, stages=stages)
            manifest.save(self.model.manifest)
            return manifest

    def _others_running(self, fold: FoldName) -> bool:
        own = self.work.lock(f"fold_{fold}")
        return any(is_locked(lock) for lock in own.parent.glob("fold_*") if lock != own)

    def _check_size(self, manifest: Manifest) -> None:
        if change := manifest.differs_from(self.prepared):
            remedy = (
                f"Undo the change (the model's plan is in {self.model.manifest}), or plan into another folder with -w."
            )
            raise UserError(self.work.root, f"its model was trained before {change} changed", remedy)
        for name, fixed in manifest.stages.items():
            recipe = self.recipe.stage(name)
            asked = sizing.candidates(self.planned[name], recipe, is_gpu=False)[-1]
            if (
                recipe.architecture != fixed.network.architecture
                or recipe.width not in (None, fixed.network.width)
                or (recipe.coarsen and asked.grid != fixed.grid)
            ):
                cause = f"its {name} is already fixed as {_describe(fixed)}"
                raise UserError(self.work.root, cause, "Plan into another folder with -w to train another network.")

    def _size(self, name: StageName, planned: Stage) -> SizedStage:
        options = sizing.candidates(planned, self.recipe.stage(name), self.device.is_gpu)
        if seconds := self._order(name).seconds:
            sized = sizing.size_for_time(options, seconds, lambda option: self._step_time(name, option))
        else:
            sized = sizing.size_for_steps(options, self.device.is_gpu)
        console.say(f"Sized the {name}: {_describe(sized)}.")
        if sized.grid != planned:
            console.say(
                f"That is coarser than the planned {triple(planned.spacing)} mm, to get enough steps from this "
                "device. Probabilities are brought back to each scan's grid. roi.coarsen=1 keeps full resolution."
            )
        return sized

    def _step_time(self, name: StageName, option: SizedStage) -> float:
        learner, sampler = self._set_up(name, option, "all", self.prepared.fingerprint.cases[:1])

        def step() -> None:
            learner.step(*sampler.batch(0), rate=0)
            self.device.synchronize()

        try:
            seconds = sizing.fastest_of(step)
        except torch.OutOfMemoryError:
            return math.inf
        if self.device.is_gpu:
            total = torch.cuda.mem_get_info(self.device.where)[1]
            if torch.cuda.max_memory_allocated(self.device.where) > _GPU_MEMORY_SHARE * total:
                return math.inf
        return seconds

    def _report(self, title: str, history: History) -> None:
        last = history.curve[-1]
        console.say(f"{title}: {history.steps} steps in {console.duration(history.seconds)}, loss {last.loss:.3f}.")
        for index, structure in enumerate(self.prepared.plan.structures):
            if max(point.soft_dice[index] for point in history.curve) < _NOT_LEARNED:
                console.warn(
                    f"{title}: the Dice of {structure.name} stayed at zero. The run was too short, "
                    "or the structure is too small or too rare: raise budget=, and check its masks."
                )


def _describe(sized: SizedStage) -> str:
    return f"{sized.network.architecture} network of width {sized.network.width} on {sized.grid}"
