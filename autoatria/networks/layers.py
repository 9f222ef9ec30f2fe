"""Layers that the architectures share."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Conv(nn.Conv3d):
    """Keeps the size, or divides it by the stride."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: tuple[int, ...],
        stride: tuple[int, ...] = (1, 1, 1),
        bias: bool = True,
    ) -> None:
        padding = tuple((size - 1) // 2 for size in kernel)
        super().__init__(inputs, outputs, kernel, stride, padding, bias=bias)  # type: ignore[arg-type]

    def forward(self, x: Tensor) -> Tensor:
        if not x.is_cpu:
            return super().forward(x)
        if torch.is_autocast_enabled("cpu"):
            if all(size >= kernel for size, kernel in zip(x.shape[2:], self.kernel_size)):
                return super().forward(x)
            # On a map smaller than its kernel, oneDNN's bfloat16 gradient reads memory that it never wrote.
            with torch.autocast("cpu", enabled=False):
                return super().forward(x.float()).to(x.dtype)
        if len(x) == 1 and torch.backends.mkldnn.is_available():
            # For one small float32 input, PyTorch would leave oneDNN for a path many times slower.
            return torch.mkldnn_convolution(x, self.weight, self.bias, self.padding, self.stride, self.dilation, 1)  # type: ignore[arg-type]
        return super().forward(x)


def repeated(x: Tensor, stride: tuple[int, ...]) -> Tensor:
    """Undo a stride by repeating voxels."""
    return functional.interpolate(x, scale_factor=tuple(map(float, stride)))
