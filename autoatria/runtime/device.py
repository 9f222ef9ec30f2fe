"""Choosing where networks run, and in what precision."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

import numpy as np
import torch

from autoatria.errors import CommandError
from autoatria.geometry.resample import Engine, Limits, in_slabs
from autoatria.runtime.gpus import auto_device, fault_of


@dataclass(frozen=True)
class Device:
    where: torch.device
    dtype: torch.dtype

    @classmethod
    def choose(cls, name: str = "auto", precision: str = "auto") -> "Device":
        if name == "auto":
            name = auto_device()
        device = torch.device(name)
        if device.type == "cuda" and (fault := fault_of(device.index or 0)):
            raise CommandError(f"device={name}", fault.cause, fault.remedy)
        if device.type == "mps" and not torch.backends.mps.is_available():
            raise CommandError("device=mps", f"PyTorch {torch.__version__} finds no Apple GPU", "Set device=cpu.")
        if device.type == "cuda" and device.index is not None:
            torch.cuda.set_device(device)
        return cls(device, _fastest_dtype(device) if precision == "auto" else getattr(torch, precision))

    @property
    def is_gpu(self) -> bool:
        """Apple's GPU shares the CPU's memory and is sized as one, so only CUDA counts."""
        return self.where.type == "cuda"

    def autocast(self) -> AbstractContextManager[object]:
        if self.dtype != torch.float32:
            return torch.autocast(self.where.type, self.dtype)
        return _with_cudnn("allow_tf32", False) if self.is_gpu else nullcontext()

    @contextmanager
    def training(self) -> Iterator[None]:
        """Let cuDNN time its algorithms, and keep it from rounding float32 to TF32 in the gradients too."""
        with _with_cudnn("benchmark", True), self.autocast() if self.dtype == torch.float32 else nullcontext():
            yield

    @property
    def engine(self) -> Engine:
        return self.resample_here if self.is_gpu else in_slabs

    def resample_here(self, source: np.ndarray, matrices: Sequence[np.ndarray], limits: Limits | None) -> np.ndarray:
        """Resample on this device, to which the voxels are sent as they are stored."""
        values = torch.from_numpy(np.require(source, requirements=("C", "W"))).to(self.where)
        if limits:
            low, high = limits
            values = values.double() if values.element_size() > 2 and values.dtype != torch.float32 else values.float()
            values = ((values - low) / (high - low)).clamp_(0, 1)
        outer, middle, inner = (torch.from_numpy(matrix).to(self.where) for matrix in matrices)
        return torch.tensordot(outer, middle @ (values.float() @ inner.T), 1).cpu().numpy()

    def place[Module: torch.nn.Module](self, network: Module) -> Module:
        # Apple's kernels don't take channels-last in 3D.
        layout = torch.contiguous_format if self.where.type == "mps" else torch.channels_last_3d
        return network.to(self.where, memory_format=layout)  # type: ignore[call-overload]

    def free_bytes(self) -> int:
        """Count a GPU's free memory, with what PyTorch holds but does not use."""
        if not self.is_gpu:
            return 0
        idle = torch.cuda.memory_reserved(self.where) - torch.cuda.memory_allocated(self.where)
        return torch.cuda.mem_get_info(self.where)[0] + idle

    def synchronize(self) -> None:
        if self.is_gpu:
            torch.cuda.synchronize(self.where)
        elif self.where.type == "mps":
            torch.mps.synchronize()

    def __str__(self) -> str:
        name = "Apple GPU" if self.where.type == "mps" else f"CPU, {torch.get_num_threads()} threads"
        name = torch.cuda.get_device_name(self.where) if self.is_gpu else name
        return f"{name}, {str(self.dtype).removeprefix('torch.')}"


@contextmanager
def _with_cudnn(setting: str, value: bool) -> Iterator[None]:
    """Give the calling program its own setting back afterwards."""
    before = getattr(torch.backends.cudnn, setting)
    setattr(torch.backends.cudnn, setting, value)
    try:
        yield
    finally:
        setattr(torch.backends.cudnn, setting, before)


def _fastest_dtype(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16
    # Without these instructions bfloat16 is emulated, and slower than float32.
    has_instructions = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16")
    return torch.bfloat16 if has_instructions and torch.backends.mkldnn.is_available() else torch.float32
