"""Missing the inside of a structure's narrow parts, such as its veins. They hold too little volume for Dice to care."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from autoatria.training.losses.comparison import SMOOTH, Comparison, thinned

# The blur's deviation, in radii of a ball with the structure's volume.
_BLUR = 0.28
# That blur finds no more than the first share of a structure in a limb, and at least the second in its body.
_IN_A_LIMB, _IN_THE_BODY = 0.28, 0.42
_WHOLE_VOXEL = 0.95


def loss(comparison: Comparison) -> Tensor:
    """At a weight of 1, a voxel that is missed inside a limb costs as much again as it does in the Dice loss."""
    whole = comparison.target if comparison.whole_target is None else comparison.whole_target.clamp(min=0)
    # A limb's edge gets no weight, so limbs grow longer and no thicker.
    inside = thinned(narrowness(whole), comparison.every) * (comparison.target > _WHOLE_VOXEL)
    missed, expected = comparison.sums(inside * (1 - comparison.foreground), comparison.target)
    return (missed / (2 * expected + SMOOTH) * comparison.weights).mean()


@torch.no_grad()
def narrowness(shares: Tensor) -> Tensor:
    """Give 1 where a structure is narrow for its size, and 0 in its body, for each sample and structure."""
    # Half the resolution is enough to tell.
    bulk = functional.avg_pool3d(shares, 2, ceil_mode=True)
    deviation = _BLUR * (bulk.sum((2, 3, 4)) * 3 / (4 * math.pi)).clamp(min=1) ** (1 / 3)
    for size in bulk.shape[2:]:
        places = torch.arange(size, device=bulk.device)
        blur = torch.exp(-0.5 * ((places[:, None] - places) / deviation[..., None, None]).square().clamp(max=30))
        # Each turn blurs the first axis and makes it the last.
        bulk = (bulk.flatten(3).mT @ (blur / blur.sum(2, keepdim=True))).unflatten(2, bulk.shape[3:])
    narrow = ((_IN_THE_BODY - bulk) / (_IN_THE_BODY - _IN_A_LIMB)).clamp_(0, 1)
    return functional.interpolate(narrow, shares.shape[2:])
