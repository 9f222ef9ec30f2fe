"""A stage's files: its checkpoint while it trains, then its weights and history."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from autoatria.errors import blaming_file
from autoatria.models.history import History
from autoatria.models.weights import packed, read_arrays, read_notes
from autoatria.storage import write_bytes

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
        """Load that of the finished stage, or as far as its checkpoint got."""
        if self.weights.exists():
            return History.load(self.history)
        if not self.checkpoint.exists():
            return None
        with blaming_file(self.checkpoint, "checkpoint", _DAMAGED):
            return History.model_validate_json(read_notes(self.checkpoint)["history"])

    def load_checkpoint(self) -> tuple[Tensors, Tensors]:
        """Load the learner's state, and the best weights so far if the recipe keeps any."""
        with blaming_file(self.checkpoint, "checkpoint", _DAMAGED):
            state = {name: torch.from_numpy(array) for name, array in read_arrays(self.checkpoint).items()}
        best = {name.removeprefix(_BEST): state.pop(name) for name in list(state) if name.startswith(_BEST)}
        return state, best

    def save_checkpoint(self, state: Tensors, best: Tensors, history: History) -> None:
        tensors = state | {_BEST + name: tensor for name, tensor in best.items()}
        write_bytes(self.checkpoint, packed(_arrays(tensors), {"history": history.model_dump_json()}))

    def finish(self, weights: Tensors, history: History) -> None:
        history.save(self.history)
        write_bytes(self.weights, packed(_arrays(weights)))
        self.checkpoint.unlink(missing_ok=True)

    def discard(self) -> None:
        for path in (self.weights, self.checkpoint, self.history):
            path.unlink(missing_ok=True)


def _arrays(tensors: Tensors) -> dict[str, np.ndarray]:
    return {name: tensor.numpy() for name, tensor in tensors.items()}
