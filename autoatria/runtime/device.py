"""Choosing where networks run, and in what precision."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch

from autoatria.errors import UserError
from autoatria.geometry.resample import Engine, Limits, in_slabs

Module = TypeVar("Module", bound=torch.nn.Module)


@dataclass(frozen=True)
class Device:
    where: torch.device
    dtype: torch.dtype

    @classmethod
    def choose(cls, name: str = "auto", precision: str = "auto") -> "Device":
        if name == "auto":
            name = "cuda" if torch.cuda.is_available() else "cpu"
        device = torch.device(name)
        if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
            cause = f"PyTorch {torch.__version__} sees {torch.cuda.device_count()} CUDA devices"
            raise UserError(f"device={name}", cause, "Use device=cpu, or check the driver and the PyTorch build.")
        if device.type == "cuda" and device.index is not None:
            torch.cuda.set_device(device)
        return cls(device, _fastest_dtype(device) if precision == "auto" else getattr(torch, precision))

    @property
    def is_gpu(self) -> bool:
        return self.where.type == "cuda"

    def autocast(self) -> AbstractContextManager[object]:
        return nullcontext() if self.dtype == torch.float32 else torch.autocast(self.where.type, self.dtype)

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

    def place(self, network: Module) -> Module:
        return network.to(self.where, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def free_bytes(self) -> int:
        """Count a GPU's free memory, with what PyTorch holds but does not use."""
        if not self.is_gpu:
            return 0
        idle = torch.cuda.memory_reserved(self.where) - torch.cuda.memory_allocated(self.where)
        return torch.cuda.mem_get_info(self.where)[0] + idle

    def synchronize(self) -> None:
        if self.is_gpu:
            torch.cuda.synchronize(self.where)

    def __str__(self) -> str:
        name = torch.cuda.get_device_name(self.where) if self.is_gpu else f"CPU, {torch.get_num_threads()} threads"
        return f"{name}, {str(self.dtype).removeprefix('torch.')}"


def _fastest_dtype(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16
    # Without these instructions bfloat16 is emulated, and slower than float32.
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32
