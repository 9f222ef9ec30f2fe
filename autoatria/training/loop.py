"""The training loop of one stage of one fold."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch

from autoatria import console
from autoatria.errors import UserError
from autoatria.models.history import CurvePoint, Epoch, History
from autoatria.training.checkpoint import StageFiles, Tensors
from autoatria.training.interrupts import Interrupts
from autoatria.training.learner import Learner
from autoatria.training.monitor import judge
from autoatria.training.optimiser import rate_factor
from autoatria.training.sampler import Sampler

CHECKPOINT_INTERVAL_S = 30.0
_CURVE_POINTS = 100
_REPORT_INTERVAL_S = 0.5


@dataclass
class Loop:
    title: str
    learner: Learner
    sampler: Sampler
    # The inner split, if the recipe has one, scored every `epoch_steps`.
    held_out: Sampler | None
    epoch_steps: int
    files: StageFiles
    history: History
    # Samplers that come before `sampler`, in order, each with the share of the run at which it ends.
    early: Sequence[tuple[float, Sampler]] = ()
    best: Tensors = field(default_factory=dict)
    recent: list[torch.Tensor] = field(default_factory=list)

    def run(self, started: float) -> History:
        """Carry on from the history until its order is met. The clock has been running since `started`."""
        team, recipe, steps = self.learner.team, self.learner.recipe, self.history.steps
        if steps:
            state, self.best = self.files.load_checkpoint()
            self.learner.restore(state)
            console.say(f"{self.title}: resuming at step {steps}.")
        origin = started - self.history.seconds
        (seconds,) = team.highest(time.monotonic() - origin)
        saved = reported = seconds
        progress = self.history.progress(steps, seconds)
        # The schedule spans the time that is left after setting up, so that its warm-up is never skipped.
        setting_up = 0.0 if steps else min(progress, 0.99)
        verdict = judge(self.history.epochs, recipe.monitor)
        with console.progress(self.title, progress) as report, Interrupts() as interrupts:
            while not steps or (progress < 1 and not verdict.stop):
                scheduled = min((progress - setting_up) / (1 - setting_up), 1)
                rate = verdict.rate * rate_factor(scheduled, recipe.optimiser)
                if recipe.optimiser.fixed_norms and progress >= 1 - recipe.optimiser.fixed_norms:
                    self.learner.fix_norms()
                sampler = next((own for end, own in self.early if scheduled < end), self.sampler)
                self.recent.append(self.learner.step(*sampler.batch(steps), rate))
                steps += 1
                # Ranks go by one clock, or their rates and their last steps would differ.
                seconds, interrupted = team.highest(time.monotonic() - origin, len(interrupts.pending))
                before, progress = progress, self.history.progress(steps, seconds)
                must_save = interrupted or seconds - saved > CHECKPOINT_INTERVAL_S
                ends_epoch = self.held_out and (steps % self.epoch_steps == 0 or progress >= 1)
                if (
                    must_save
                    or ends_epoch
                    or progress >= 1
                    or int(progress * _CURVE_POINTS) > int(before * _CURVE_POINTS)
                ):
                    self._record(steps, seconds)
                if self.held_out and ends_epoch:
                    self._assess(self.held_out, steps)
                    verdict = judge(self.history.epochs, recipe.monitor)
                    self.best = self.learner.weights() if verdict.latest_is_best else self.best
                if must_save:
                    if team.leads:
                        self.files.save_checkpoint(self.learner.state(), self.best, self.history)
                    saved = seconds
                    interrupts.deliver()
                if self.history.curve and seconds - reported > _REPORT_INTERVAL_S:
                    report(progress, f"step {steps}, loss {self.history.curve[-1].loss:.3f}")
                    reported = seconds
        team.by_lead(lambda: self.files.finish(self.best or self.learner.weights(), self.history))
        return self.history

    def _record(self, step: int, seconds: float) -> None:
        means = torch.stack(self.recent).mean(0)
        self.recent.clear()
        norms = torch.stack([tensor.float().norm() for tensor in self.learner.network.state_dict().values()])
        if not (means.isfinite().all() and norms.isfinite().all()):
            remedy = (
                "Any earlier checkpoint is kept. Try precision=float32, "
                "or start again with a lower optimiser.learning_rate and overwrite=true."
            )
            raise UserError(self.title, f"the loss or the weights became NaN or infinite by step {step}", remedy)
        loss, *soft_dice = means.tolist()
        point = CurvePoint(step=step, seconds=round(seconds, 2), loss=loss, soft_dice=soft_dice)
        self.history = self.history.replace(steps=step, seconds=seconds, curve=[*self.history.curve, point])

    def _assess(self, held_out: Sampler, step: int) -> None:
        loss, dice = self.learner.team.by_lead(lambda: self.learner.assess(held_out.unchanged()))
        self.history = self.history.replace(epochs=[*self.history.epochs, Epoch(step=step, loss=loss, dice=dice)])
