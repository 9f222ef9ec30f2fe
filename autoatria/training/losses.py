"""Loss terms. Targets may be partial: each is a structure's share of a voxel."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

from autoatria.training.recipe import LossWeights

_OVER_BATCH_AND_SPACE = (0, 2, 3, 4)
_SMOOTH = 1e-5
_CONTOUR_REWARD = 1.8
_CONTOUR_REACH = 12


@dataclass
class Comparison:
    """What the terms share, each part computed once. `logits` include the background; `target` does not."""

    logits: Tensor
    target: Tensor
    # Adds a sum over this batch to those of the other processes, so that all compute the loss of the joined one.
    pool: Callable[[Tensor], Tensor] = lambda sums: sums

    def sums(self, *parts: Tensor) -> Tensor:
        """Of each part and class."""
        return self.pool(torch.stack([part.sum(_OVER_BATCH_AND_SPACE) for part in parts]))

    @cached_property
    def log_probabilities(self) -> Tensor:
        return self.logits.float().log_softmax(1)

    @cached_property
    def foreground(self) -> Tensor:
        return self.log_probabilities[:, 1:].exp()

    @cached_property
    def shares(self) -> Tensor:
        """The target with its background."""
        return torch.cat([1 - self.target.sum(1, keepdim=True), self.target], 1)

    @cached_property
    def soft_dice(self) -> Tensor:
        """Of each structure over the batch. With whole targets this is 2Σpg / (Σp + Σg).

        Written as a distance, it is best where p = g for partial targets too, so edges keep their position.
        """
        found, expected, apart = self.sums(self.foreground, self.target, (self.foreground - self.target).abs())
        return (found + expected - apart) / (found + expected + _SMOOTH)


def dice(comparison: Comparison) -> Tensor:
    return 1 - comparison.soft_dice.mean()


def squared_dice(comparison: Comparison) -> Tensor:
    found, expected = comparison.foreground, comparison.target
    shared, total = comparison.sums(found * expected, found.square() + expected.square())
    return 1 - (2 * shared / (total + _SMOOTH)).mean()


def cross_entropy(comparison: Comparison) -> Tensor:
    return -(comparison.shares * comparison.log_probabilities).mean() * comparison.shares.shape[1]


def weighted_cross_entropy(comparison: Comparison) -> Tensor:
    """Each class in the batch counts the same, however few its voxels."""
    likelihood, voxels = comparison.sums(comparison.shares * comparison.log_probabilities, comparison.shares)
    return -(likelihood / voxels.clamp(min=1)).sum() / voxels.clamp(max=1).sum()


def contour(comparison: Comparison) -> Tensor:
    """Jia's loss: the predicted edges' distance from the reference contour, less a reward for lying on it.

    It is divided by the reference's own edge strength, so that the size of a structure has no say.
    """
    found, expected = _sobel_edges(comparison.foreground), _sobel_edges(comparison.target)
    distance = _contour_distance(comparison.target > 0.5)
    cost, scale = comparison.sums((distance - _CONTOUR_REWARD) * found, expected)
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
    """Euclidean voxels to the structure's outermost layer, exact up to a reach and constant past it."""
    outside = (~inside).float()
    is_contour = inside & (functional.max_pool3d(outside, 3, 1, 1) > 0)
    squared = torch.where(is_contour, 0.0, float(_CONTOUR_REACH**2))
    for axis in (2, 3, 4):
        nearest, size = squared.clone(), squared.shape[axis]
        for gap in range(1, min(_CONTOUR_REACH, size)):
            for to, start in ((0, gap), (gap, 0)):
                nearest.narrow(axis, to, size - gap).clamp_(max=squared.narrow(axis, start, size - gap) + gap**2)
        squared = nearest
    return squared.sqrt()


TERMS = {term.__name__: term for term in (dice, squared_dice, cross_entropy, weighted_cross_entropy, contour)}


def total_loss(comparison: Comparison, weights: LossWeights) -> Tensor:
    return torch.stack([weight * TERMS[name](comparison) for name, weight in weights if weight]).sum()
