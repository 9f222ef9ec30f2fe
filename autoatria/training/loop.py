"""The training loop of one stage of one fold."""

import time
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save

from autoatria import console
from autoatria.errors import UserError, reading
from autoatria.storage import write_bytes
from autoatria.training.history import CurvePoint, History
from autoatria.training.learner import Learner
from autoatria.training.optimiser import rate_factor
from autoatria.training.sampler import Sampler

CHECKPOINT_INTERVAL_S = 30.0
_CURVE_POINTS = 100
_REPORT_INTERVAL_S = 0.5
_DAMAGED = "Delete it, and this stage starts again."


@dataclass(frozen=True)
class StageFiles:
    weights: Path

    @property
    def history(self) -> Path:
        return self.weights.with_suffix(".json")

    @property
    def checkpoint(self) -> Path:
        return self.weights.with_suffix(".checkpoint.safetensors")

    def load_history(self) -> History | None:
        """Of the finished stage, or as far as its checkpoint got."""
        if self.weights.exists():
            return History.load(self.history)
        if not self.checkpoint.exists():
            return None
        with reading(self.checkpoint, "checkpoint", _DAMAGED), safe_open(self.checkpoint, "pt") as file:
            return History.model_validate_json(file.metadata()["history"])


def train_stage(
    title: str, learner: Learner, sampler: Sampler, files: StageFiles, history: History, started: float
) -> History:
    """Carry on from `history` until its order is met. The clock has been running since `started`."""
    if history.steps:
        with reading(files.checkpoint, "checkpoint", _DAMAGED):
            learner.restore(load_file(files.checkpoint))
        console.say(f"{title}: resuming at step {history.steps}.")
    origin = started - history.seconds
    steps, curve = history.steps, list(history.curve)
    recent: list[torch.Tensor] = []
    saved = reported = time.monotonic()
    # The schedule spans the time that is left after setting up, so that its warm-up is never skipped.
    setting_up = 0.0 if steps else min(history.progress(0, saved - origin), 0.99)
    progress = history.progress(steps, saved - origin)
    with console.progress(title, progress) as report:
        while progress < 1 or not steps:
            rate = rate_factor(min((progress - setting_up) / (1 - setting_up), 1), learner.recipe.optimiser)
            recent.append(learner.step(*sampler.batch(steps), rate))
            steps, now = steps + 1, time.monotonic()
            before, progress = progress, history.progress(steps, now - origin)
            is_due = now - saved > CHECKPOINT_INTERVAL_S
            if is_due or progress >= 1 or int(progress * _CURVE_POINTS) > int(before * _CURVE_POINTS):
                curve.append(_curve_point(title, learner, recent, steps, now - origin))
                recent.clear()
                history = history.replace(steps=steps, seconds=now - origin, curve=curve)
            if is_due:
                write_bytes(files.checkpoint, save(learner.state(), {"history": history.model_dump_json()}))
                saved = now
            if curve and now - reported > _REPORT_INTERVAL_S:
                report(progress, f"step {steps}, loss {curve[-1].loss:.3f}")
                reported = now
    history.save(files.history)
    write_bytes(files.weights, save(learner.weights()))
    files.checkpoint.unlink(missing_ok=True)
    return history


def _curve_point(title: str, learner: Learner, recent: list[torch.Tensor], step: int, seconds: float) -> CurvePoint:
    means = torch.stack(recent).mean(0)
    norms = torch.stack([tensor.float().norm() for tensor in learner.network.state_dict().values()])
    if not (means.isfinite().all() and norms.isfinite().all()):
        remedy = (
            "Any earlier checkpoint is kept. Try precision=float32, "
            "or start again with a lower optimiser.learning_rate and overwrite=true."
        )
        raise UserError(title, f"the loss or the weights became NaN or infinite by step {step}", remedy)
    loss, *soft_dice = means.tolist()
    return CurvePoint(step=step, seconds=round(seconds, 2), loss=loss, soft_dice=soft_dice)
