"""The residual U-Net of Jia et al. 2018, whose three finest decoder levels are summed into one output."""

import torch
from torch import Tensor, nn

from autoatria.networks.layers import Conv, repeated
from autoatria.networks.spec import Layout

_CUBE, _POINT = (3, 3, 3), (1, 1, 1)
_DROPOUT = 0.3
_SUPERVISED_LEVELS = 3


def _activation(width: int) -> list[nn.Module]:
    return [nn.InstanceNorm3d(width, affine=True), nn.LeakyReLU(0.01)]


def _unit(inputs: int, outputs: int, kernel: tuple[int, ...], stride: tuple[int, ...] = _POINT) -> nn.Module:
    return nn.Sequential(Conv(inputs, outputs, kernel, stride, bias=False), *_activation(outputs))


class EncoderLevel(nn.Module):
    def __init__(self, inputs: int, width: int, stride: tuple[int, ...], extra: int) -> None:
        super().__init__()
        self.enter = Conv(inputs, width, _CUBE, stride, bias=False)
        first, *others = ([*_activation(width), Conv(width, width, _CUBE, bias=False)] for _ in range(2 + extra))
        self.block = nn.Sequential(*first, nn.Dropout3d(_DROPOUT), *(layer for own in others for layer in own))
        self.leave = nn.Sequential(*_activation(width))

    def forward(self, x: Tensor) -> Tensor:
        x = self.enter(x)
        return self.leave(x + self.block(x))


class Network(nn.Module):
    last_layers = ("up.0.", "decoder.0.", "head.")

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.strides = layout.strides
        widths = [layout.width * 2**level for level in range(len(layout.strides) + 1)]
        self.encoder = nn.ModuleList(
            EncoderLevel(inputs, width, stride, layout.extra_convolutions)
            for inputs, width, stride in zip([layout.channels, *widths], widths, [_POINT, *layout.strides])
        )
        self.up = nn.ModuleList(_unit(2 * width, width, _CUBE) for width in widths[:-1])
        self.decoder = nn.ModuleList(
            nn.Sequential(_unit(2 * width, 2 * width, _CUBE), _unit(2 * width, width, _POINT)) for width in widths[:-1]
        )
        self.head = nn.ModuleList(Conv(width, layout.classes, _POINT) for width in widths[:-1][:_SUPERVISED_LEVELS])

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for encoder in self.encoder:
            x = encoder(x)
            skips.append(x)
        summed = None
        for level in reversed(range(len(self.decoder))):
            x = self.up[level](repeated(x, self.strides[level]))
            x = self.decoder[level](torch.cat([x, skips[level]], 1))
            if level < len(self.head):
                summed = self.head[level](x) + (0 if summed is None else repeated(summed, self.strides[level]))
        assert summed is not None
        return summed
