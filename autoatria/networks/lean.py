"""The default: a residual U-Net that does no convolution at full resolution.

A strided stem halves the grid at once, and the head gives a logit for each voxel of a cell.
"""

import math
from itertools import pairwise, product

import torch
from torch import Tensor, nn

from autoatria.networks.layers import Conv, repeated
from autoatria.networks.spec import Layout

_WIDENING = (1, 3, 6, 8, 8)
_MAX_WIDTH = 320
_BACKGROUND_LOGIT = 2.0
# The length of a filter under PyTorch's own initialisation.
_FILTER_NORM = 3**-0.5


def _unit(inputs: int, outputs: int, kernel: tuple[int, ...], stride: tuple[int, ...] = (1, 1, 1)) -> nn.Module:
    return nn.Sequential(Conv(inputs, outputs, kernel, stride, bias=False), nn.BatchNorm3d(outputs), nn.ReLU(True))


def _start_as_waves(filters: Tensor) -> None:
    """Fill filters with each channel's slowest cosines, in both signs, so that a ReLU after them loses nothing.

    Random filters all answer to a smooth image's brightness, and would have to learn its edges first.
    """
    _, channels, *kernel = filters.shape
    phases = torch.meshgrid([(torch.arange(size) + 0.5) * math.pi / size for size in kernel], indexing="ij")
    slowest_first = sorted(product(*map(range, kernel)), key=lambda cycles: (sum(cycles), max(cycles)))
    for weights, (cycles, channel, sign) in zip(filters, product(slowest_first, range(channels), (1, -1))):
        wave = torch.stack([(count * phase).cos() for count, phase in zip(cycles, phases)]).prod(0)
        weights.zero_()[channel] = sign * _FILTER_NORM * wave / wave.norm()


class Residual(nn.Module):
    def __init__(self, width: int, kernel: tuple[int, ...]) -> None:
        super().__init__()
        self.unit = _unit(width, width, kernel)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.unit(x)


class Network(nn.Module):
    last_layers = ("narrow.0.", "decoder.0.", "head.")

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.strides, self.classes = layout.strides, layout.classes
        widths = [
            min(layout.width * _WIDENING[min(level, len(_WIDENING) - 1)], _MAX_WIDTH)
            for level in range(len(layout.strides))
        ]
        self.encoder = nn.ModuleList()
        for level, (stride, kernel, width) in enumerate(zip(layout.strides, layout.kernels, widths)):
            if level == 0:
                down = _unit(
                    layout.channels,
                    width,
                    tuple(2 * s if s > 1 else k for s, k in zip(stride, kernel)),
                    stride,
                )
            else:
                down = _unit(widths[level - 1], width, tuple(max(k, 2 * s - 1) for s, k in zip(stride, kernel)), stride)
            blocks = 1 + (level > 1) + layout.extra_convolutions
            self.encoder.append(nn.Sequential(down, *(Residual(width, kernel) for _ in range(blocks))))
        self.narrow = nn.ModuleList(Conv(deep, shallow, (1, 1, 1)) for shallow, deep in pairwise(widths))
        self.decoder = nn.ModuleList(Residual(width, kernel) for width, kernel in zip(widths[:-1], layout.kernels))
        self.head = Conv(widths[0], layout.classes * math.prod(layout.strides[0]), layout.kernels[0])
        with torch.no_grad():
            _start_as_waves(self.encoder.get_parameter("0.0.0.weight"))
            # Most voxels are background; starting there saves the first steps.
            self.head.get_parameter("bias").zero_().view(layout.classes, -1)[0] = _BACKGROUND_LOGIT

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for level in self.encoder:
            x = level(x)
            skips.append(x)
        for index in reversed(range(len(self.decoder))):
            x = self.decoder[index](skips[index] + repeated(self.narrow[index](x), self.strides[index + 1]))
        cells = self.head(x).unflatten(1, (self.classes, *self.strides[0]))
        return cells.permute(0, 1, 5, 2, 6, 3, 7, 4).flatten(6, 7).flatten(4, 5).flatten(2, 3)
