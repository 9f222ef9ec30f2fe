"""Loss terms. Targets may be partial: each is a structure's share of a voxel."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from autoatria.training.recipe import LossWeights

_OVER_BATCH_AND_SPACE = (0, 2, 3, 4)
_SMOOTH = 1e-5


@dataclass
class Comparison:
    """What the terms share, each part computed once. `logits` include the background; `target` does not."""

    logits: Tensor
    target: Tensor

    @cached_property
    def log_probabilities(self) -> Tensor:
        return self.logits.float().log_softmax(1)

    @cached_property
    def foreground(self) -> Tensor:
        return self.log_probabilities[:, 1:].exp()

    @cached_property
    def soft_dice(self) -> Tensor:
        """Of each structure over the batch. With whole targets this is 2Σpg / (Σp + Σg).

        Written as a distance, it is best where p = g for partial targets too, so edges keep their position.
        """
        total = self.foreground.sum(_OVER_BATCH_AND_SPACE) + self.target.sum(_OVER_BATCH_AND_SPACE)
        return (total - (self.foreground - self.target).abs().sum(_OVER_BATCH_AND_SPACE)) / (total + _SMOOTH)


def dice(comparison: Comparison) -> Tensor:
    return 1 - comparison.soft_dice.mean()


def cross_entropy(comparison: Comparison) -> Tensor:
    shares = torch.cat([1 - comparison.target.sum(1, keepdim=True), comparison.target], 1)
    return -(shares * comparison.log_probabilities).mean() * shares.shape[1]


TERMS: dict[str, Callable[[Comparison], Tensor]] = {"dice": dice, "cross_entropy": cross_entropy}


def total_loss(comparison: Comparison, weights: LossWeights) -> Tensor:
    return torch.stack([weight * TERMS[name](comparison) for name, weight in weights if weight]).sum()
