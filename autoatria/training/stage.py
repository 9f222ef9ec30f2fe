"""Putting together what one stage of one fold trains with: its order, cases, samplers and learner."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from autoatria import console
from autoatria.datasets.splits import inner_split
from autoatria.errors import UserError
from autoatria.models.folder import ModelFolder
from autoatria.models.history import History, Order
from autoatria.models.manifest import FoldName, SizedStage, StageName
from autoatria.planning.fingerprint import CasePrint
from autoatria.planning.work import Prepared, WorkFolder
from autoatria.runtime.device import Device
from autoatria.runtime.with_torch import TorchRuntime
from autoatria.scans.location import Location
from autoatria.segmentation.ensemble import Ensemble
from autoatria.segmentation.locate import locate
from autoatria.training import sizing
from autoatria.training.checkpoint import StageFiles
from autoatria.training.examples import Examples
from autoatria.training.finetune import StartingModel
from autoatria.training.learner import Learner
from autoatria.training.loop import Loop
from autoatria.training.recipe import Recipe, StageRecipe
from autoatria.training.sampler import Sampler
from autoatria.training.team import ALONE, Team

_DEFAULT_BUDGET_S = {"cpu": 600.0, "mps": 600.0, "cuda": 1200.0}
# Only a long stage earns back the time that compiling takes.
_COMPILE_SECONDS, _COMPILE_STEPS = 300, 20_000
_WINDOWS_ON_A_CPU = 0.7
# The windows of a smaller cuboid would spend most of each step on the optimiser.
_FEWEST_VOXELS_FOR_WINDOWS = 250_000


@dataclass(frozen=True)
class TrainingJob:
    """A job holds what all folds and stages of one command share."""

    work: WorkFolder
    prepared: Prepared
    recipe: Recipe
    device: Device
    team: Team = ALONE

    @property
    def model(self) -> ModelFolder:
        return ModelFolder(self.work.model)

    @property
    def budget(self) -> float:
        return self.recipe.budget or _DEFAULT_BUDGET_S[self.device.where.type]

    @cached_property
    def source(self) -> ModelFolder | None:
        """The model to start from is found once, since an exported model is unpacked."""
        return ModelFolder.find(self.recipe.source) if self.recipe.source else None


@dataclass
class StageRun:
    job: TrainingJob
    fold: FoldName
    name: StageName

    @property
    def title(self) -> str:
        return f"Fold {self.fold}, {self.name}"

    @property
    def files(self) -> StageFiles:
        return StageFiles(self.job.model.weights(self.fold, self.name))

    @property
    def recipe(self) -> StageRecipe:
        return self.job.recipe.stage(self.name)

    @property
    def windows(self) -> float:
        """Small windows get more steps from a CPU's budget. A GPU would take them no faster."""
        if self.name == "locator":
            return 0
        is_large = math.prod(self.job.prepared.plan.roi.shape) >= _FEWEST_VOXELS_FOR_WINDOWS
        usual = _WINDOWS_ON_A_CPU if is_large and self.order.seconds and not self.job.device.is_gpu else 0
        return usual if self.recipe.windows is None else self.recipe.windows

    @cached_property
    def source(self) -> StartingModel | None:
        return StartingModel.of(self.job.source, self.fold) if self.job.source else None

    @cached_property
    def order(self) -> Order:
        whole = self.job.recipe
        share = whole.locator_share if self.job.prepared.plan.locator else 0
        share = share if self.name == "locator" else 1 - share
        steps = whole.steps and max(round(whole.steps * share), 1)
        if self.recipe.epochs and not (whole.steps or whole.budget):
            steps = self.recipe.epochs * self._epoch_steps(self.recipe.batch_size or 2)
        return Order(
            seconds=None if steps else round(self.job.budget * share, 3),
            steps=steps,
            seed=whole.seed,
            recipe=self.recipe.model_dump(mode="json"),
            source=self.source.digest(self.name) if self.source else None,
        )

    @cached_property
    def cases(self) -> tuple[list[CasePrint], list[CasePrint]]:
        """The cases that it learns from come first, then those of its inner split."""
        prepared, share = self.job.prepared, self.recipe.monitor.inner_split
        cases = prepared.training_cases(self.fold)
        if not share:
            return cases, []
        inner = inner_split(
            prepared.splits, [case.name for case in cases], share, self.job.recipe.seed, prepared.fingerprint.unscored
        )
        if inner is None:
            remedy = "Add scans, or set monitor.inner_split=0."
            raise UserError(self.title, "one patient is too few to hold some out for this recipe", remedy)
        return [case for case in cases if case.name in inner.train], [case for case in cases if case.name in inner.val]

    def earlier_history(self) -> History | None:
        history, order = self.files.load_history(), self.order
        if history and history.order.source and self.source and self.source.is_bundled:
            # It may have been begun from an earlier release's.
            order = order.replace(source=history.order.source)
        if history and not history.order.is_repeated_by(order):
            old = history.order
            length = f"{old.steps} steps" if old.steps else console.duration(old.seconds or 0)
            cause = f"its {self.name} was begun with other settings or another budget ({length} for that stage)"
            remedy = "Repeat those settings, name other folds with fold=, or set overwrite=true to train it anew."
            raise UserError(self.files.weights.parent, cause, remedy)
        return history

    def loop(self, sized: SizedStage, history: History | None) -> Loop:
        job = self.job
        torch.manual_seed(hash(self._seed) % 2**32)
        network = sized.build(job.prepared.plan)
        if self.source and self.recipe.tuning == "shallow":
            self.source.freeze(network, self.name, sized, job.prepared.plan)
        # A checkpoint has every weight, so a resumed stage takes none from its source.
        if self.source and not history:
            self.source.load_into(network, self.name, sized, job.prepared.plan, self.title)
        learner = Learner(network, self.recipe, job.device, job.team, job.prepared)
        centre_mm = self._placement(with_locator=True)
        sampler, held_out = (self._sampler(sized, cases, centre_mm, job.team) for cases in self.cases)
        is_long = (self.order.seconds or 0) >= _COMPILE_SECONDS or (self.order.steps or 0) >= _COMPILE_STEPS
        if job.device.is_gpu and is_long if job.recipe.compile == "auto" else job.recipe.compile:
            learner.compile(sampler.batch(0)[0])
        history = history or History(order=self.order, device=str(job.device))
        epoch_steps = self._epoch_steps(sized.batch_size)
        inner = held_out if self.cases[1] else None
        ends = (self.windows * self.recipe.coarse_windows, True), (self.windows, False)
        early = [(end, sampler.windowed(is_coarse)) for end, is_coarse in ends if end]
        return Loop(self.title, learner, sampler, inner, epoch_steps, self.files, history, early)

    def step_time(self, sized: SizedStage) -> float:
        learner = Learner(sized.build(self.job.prepared.plan), self.recipe, self.job.device, data=self.job.prepared)
        sampler = self._sampler(
            sized,
            [*{case.is_painted: case for case in self.cases[0][::-1]}.values()],
            self._placement(with_locator=False),
            ALONE,
        )
        return sizing.time_step(lambda: learner.step(*sampler.batch(0), rate=0), self.job.device)

    @property
    def _seed(self) -> tuple[int, ...]:
        return self.job.recipe.seed, 0 if self.fold == "all" else self.fold + 1, int(self.name == "roi")

    def _epoch_steps(self, batch_size: int) -> int:
        return self.recipe.epoch_steps or math.ceil(len(self.cases[0]) / (batch_size * self.job.team.size))

    def _sampler(
        self,
        sized: SizedStage,
        cases: Sequence[CasePrint],
        centre_mm: Callable[[CasePrint], np.ndarray] | None,
        team: Team,
    ) -> Sampler:
        job = self.job
        examples = Examples(job.work.cache, cases, job.prepared.plan, sized.grid, centre_mm, job.device)
        return Sampler(examples, self.recipe, sized.batch_size, self._seed, team)

    def _placement(self, with_locator: bool) -> Callable[[CasePrint], np.ndarray] | None:
        """Give the function that centres a case's cuboid, in millimetres. The locator has none: it sees whole scans."""
        job, plan, cache = self.job, self.job.prepared.plan, self.job.work.cache
        if self.name == "locator":
            return None
        if not plan.locator:
            return lambda case: case.size_mm / 2
        is_asked = self.recipe.placement == "locator"
        is_trained = job.model.weights(self.fold, "locator").exists()
        if with_locator and is_asked and not is_trained:
            raise UserError(self.title, "this recipe has the locator place its crops", "Train the locator first.")
        is_used = with_locator and is_trained and (is_asked or job.prepared.is_partial)
        finder = Ensemble.load(job.model, [self.fold], "locator", TorchRuntime(job.device)) if is_used else None

        main = [structure.label for structure in plan.main.values()]

        def centre_mm(case: CasePrint) -> np.ndarray:
            centre = None
            # Prediction centres the cuboid on the main structures, and a partly labelled mask may not show where.
            if finder and (is_asked or {*case.unlabelled} & {*main}) and not case.is_painted:
                centre = locate(cache.scan(case), plan, finder).of_only(plan.main).centre_mm(plan.centre)
            if centre is None and plan.centre == "barycentre":
                centre = Location(cache.read(case, "mask"), np.array(case.spacing)).of_only(main).centre_mm(plan.centre)
            return case.box_around(main).centre * case.spacing if centre is None else centre

        return centre_mm
