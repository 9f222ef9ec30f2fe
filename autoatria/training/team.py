"""The processes that train one network together under `torchrun`. Alone, each method does the plain thing."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, distributed, nn

from autoatria import console
from autoatria.errors import UserError
from autoatria.runtime.gpus import usable_gpus

# A host that vanishes without closing its connections is given up on after this long.
_STEP_TIMEOUT = timedelta(minutes=5)
_LEAD_TIMEOUT = timedelta(hours=6)


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1
    # For waiting on what the first rank does alone, such as scoring a fold.
    patient_group: Any = None

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def by_lead[Result](self, work: Callable[[], Result]) -> Result:
        """The first rank does the work. Every rank gets its result, or its error."""
        if self.size == 1:
            return work()
        outcome: list[Any] = [None]
        if self.leads:
            try:
                outcome[0] = work()
            except UserError as error:
                outcome[0] = error
        distributed.broadcast_object_list(outcome, 0, self.patient_group, torch.device("cpu"))
        if isinstance(outcome[0], UserError):
            raise outcome[0]
        return outcome[0]

    def highest(self, *values: float) -> list[float]:
        """Give each value's maximum over the ranks. It goes through the CPU, so no GPU waits for it."""
        if self.size == 1:
            return list(values)
        tensor = torch.tensor(values, dtype=torch.float64)
        distributed.all_reduce(tensor, distributed.ReduceOp.MAX)
        return tensor.tolist()

    def pool(self, sums: Tensor) -> Tensor:
        """Add sums over the ranks. The gradient is scaled up by the factor that DDP's average divides by."""
        if self.size == 1:
            return sums
        total = sums.detach().clone()
        distributed.all_reduce(total)
        return total + self.size * (sums - sums.detach())

    def share(self, network: nn.Module) -> nn.Module:
        return network if self.size == 1 else nn.parallel.DistributedDataParallel(network)


ALONE = Team()


def local_gpu() -> str | None:
    """Under `torchrun`, each process on a machine takes a GPU of its own."""
    rank = os.environ.get("LOCAL_RANK")
    return f"cuda:{rank}" if rank and usable_gpus() else None


@contextmanager
def joined(on_gpu: bool) -> Iterator[Team]:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield ALONE
        return
    rank = int(os.environ["RANK"])
    console.terminal.quiet = rank > 0
    try:
        distributed.init_process_group("cpu:gloo,cuda:nccl" if on_gpu else "gloo", timeout=_STEP_TIMEOUT)
        yield Team(rank, distributed.get_world_size(), distributed.new_group(backend="gloo", timeout=_LEAD_TIMEOUT))
    except RuntimeError as error:
        # gloo has no exception class of its own.
        if not (isinstance(error, distributed.DistError) or "gloo" in str(error)):
            raise
        cause = f"another rank died or is out of reach ({str(error).splitlines()[0].split('] ', 1)[-1][:160]})"
        remedy = "Its own log has the cause. The same command resumes from the last checkpoint."
        raise UserError(f"rank {rank}", cause, remedy) from error
    distributed.destroy_process_group()
