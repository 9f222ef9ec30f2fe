"""The contour loss of Jia et al. 2018."""

import torch
from torch import Tensor
from torch.nn import functional

from autoatria.training.losses.comparison import Comparison

_REWARD = 1.8
_REACH = 12


def loss(comparison: Comparison) -> Tensor:
    """Measure the predicted edges' distance in voxels from the reference contour, less a reward for lying on it.

    It is divided by the reference's own edge strength, so that the size of a structure has no say.
    """
    found, expected = _sobel_edges(comparison.foreground), _sobel_edges(comparison.target)
    distance = _contour_distance(comparison.target > 0.5)
    cost, scale = comparison.sums((distance - _REWARD) * found, expected)
    return (cost / scale.clamp(min=1) * (scale > 0)).mean()


def _sobel_edges(shares: Tensor) -> Tensor:
    padded = functional.pad(shares, (1,) * 6, mode="replicate")
    total = torch.zeros_like(shares)
    for across in (2, 3, 4):
        edge = padded
        for axis in (2, 3, 4):
            before, here, after = (edge.narrow(axis, start, edge.shape[axis] - 2) for start in range(3))
            edge = after - before if axis == across else before + 2 * here + after
        total = total + edge.abs()
    return total


@torch.no_grad()
def _contour_distance(inside: Tensor) -> Tensor:
    """Measure the voxels to the structure's outermost layer, exactly up to a reach and as a constant past it."""
    outside = (~inside).float()
    is_contour = inside & (functional.max_pool3d(outside, 3, 1, 1) > 0)
    squared = torch.where(is_contour, 0.0, float(_REACH**2))
    for axis in (2, 3, 4):
        nearest, size = squared.clone(), squared.shape[axis]
        for gap in range(1, min(_REACH, size)):
            for to, start in ((0, gap), (gap, 0)):
                nearest.narrow(axis, to, size - gap).clamp_(max=squared.narrow(axis, start, size - gap) + gap**2)
        squared = nearest
    return squared.sqrt()
