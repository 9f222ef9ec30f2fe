"""V-Net (Milletari et al. 2016), as Xia et al. 2018 used it."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from autoatria.networks.layers import Conv
from autoatria.networks.spec import Layout

_KERNEL = (5, 5, 5)


def _activated(convolution: nn.Module, width: int) -> nn.Module:
    return nn.Sequential(convolution, nn.BatchNorm3d(width), nn.PReLU(width))


def _convolutions(inputs: int, width: int, count: int) -> nn.Module:
    sizes = pairwise([inputs] + [width] * count)
    return nn.Sequential(*(_activated(Conv(before, after, _KERNEL, bias=False), after) for before, after in sizes))


class Network(nn.Module):
    last_layers = ("up.0.", "decoder.0.", "head.")

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        widths = [layout.width * 2**level for level in range(len(layout.strides) + 1)]
        counts = [1 + (level > 0) + layout.extra_convolutions for level in range(len(widths))]
        steps = list(zip(widths, widths[1:], layout.strides))
        self.encoder = nn.ModuleList(map(_convolutions, [layout.channels, *widths[1:]], widths, counts))
        self.down = nn.ModuleList(
            _activated(nn.Conv3d(fine, coarse, s, s, bias=False), coarse) for fine, coarse, s in steps
        )
        self.up = nn.ModuleList(
            _activated(nn.ConvTranspose3d(coarse, fine, s, s, bias=False), fine) for fine, coarse, s in steps
        )
        self.decoder = nn.ModuleList(
            _convolutions(2 * width, width, count) for width, count in zip(widths[:-1], counts)
        )
        self.head = Conv(widths[0], layout.classes, (1, 1, 1))
        for module in self.modules():
            if isinstance(module, nn.Conv3d | nn.ConvTranspose3d):
                nn.init.kaiming_normal_(module.weight)

    def forward(self, x: Tensor) -> Tensor:
        # The image has fewer channels than the first level, so it is added to each of them.
        skips = [self.encoder[0](x) + x.mean(1, keepdim=True)]
        for down, convolutions in zip(self.down, self.encoder[1:]):
            x = down(skips[-1])
            skips.append(x + convolutions(x))
        x = skips.pop()
        for level in reversed(range(len(skips))):
            x = self.up[level](x)
            x = x + self.decoder[level](torch.cat([x, skips[level]], 1))
        return self.head(x)
