"""Layers that the architectures share."""

from collections.abc import Iterator
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights


class Conv(nn.Conv3d):
    """This convolution keeps the size, or divides it by the stride."""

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
        if not x.is_cpu or torch.jit.is_tracing():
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
    # Not by `interpolate`: once compiled for a CPU in bfloat16, its gradient is read before it is written.
    cells = x.permute(0, 2, 3, 4, 1)[:, :, None, :, None, :, None]
    cells = cells.expand(-1, -1, stride[0], -1, stride[1], -1, stride[2], -1)
    return cells.flatten(5, 6).flatten(3, 4).flatten(1, 2).permute(0, 4, 1, 2, 3)


def batch_norms_after_convolutions(network: nn.Module) -> Iterator[tuple[nn.Conv3d, nn.BatchNorm3d]]:
    for sequence in [module for module in network.modules() if isinstance(module, nn.Sequential)]:
        for conv, norm in pairwise(sequence):
            if isinstance(conv, nn.Conv3d) and isinstance(norm, nn.BatchNorm3d):
                yield conv, norm


def without_batch_norm(network: nn.Module) -> nn.Module:
    """Make each batch norm that follows a convolution part of that convolution's weights, for prediction."""
    names = {module: name for name, module in network.named_modules()}
    for conv, norm in [*batch_norms_after_convolutions(network)]:
        statistics = norm.get_buffer("running_mean"), norm.get_buffer("running_var"), norm.eps
        conv.weight, conv.bias = fuse_conv_bn_weights(conv.weight, conv.bias, *statistics, norm.weight, norm.bias)
        network.set_submodule(names[norm], nn.Identity())
    return network
