"""A stage's files: its checkpoint while it trains, then its weights and history."""

from dataclasses import dataclass
from pathlib import Path

from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from autoatria.errors import reading
from autoatria.storage import write_bytes
from autoatria.training.history import History

Tensors = dict[str, Tensor]
_BEST = "best/"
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

    def load_checkpoint(self) -> tuple[Tensors, Tensors]:
        """The learner's state, and the best weights so far if the recipe keeps any."""
        with reading(self.checkpoint, "checkpoint", _DAMAGED):
            state = load_file(self.checkpoint)
        best = {name.removeprefix(_BEST): state.pop(name).clone() for name in list(state) if name.startswith(_BEST)}
        return state, best

    def save_checkpoint(self, state: Tensors, best: Tensors, history: History) -> None:
        tensors = state | {_BEST + name: tensor for name, tensor in best.items()}
        write_bytes(self.checkpoint, save(tensors, {"history": history.model_dump_json()}))

    def finish(self, weights: Tensors, history: History) -> None:
        history.save(self.history)
        write_bytes(self.weights, save(weights))
        self.checkpoint.unlink(missing_ok=True)

    def discard(self) -> None:
        for path in (self.weights, self.checkpoint, self.history):
            path.unlink(missing_ok=True)
