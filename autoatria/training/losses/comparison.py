"""A batch's predictions beside its targets, which may be partial: each is a structure's share of a voxel."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

_OVER_BATCH_AND_SPACE = (0, 2, 3, 4)
SMOOTH = 1e-5
# A logit whose probability is 0, and that can still be multiplied by 0.
_NEVER = -1e4


@dataclass
class Comparison:
    """This holds what the terms share, each computed once. `logits` include the background; `target` does not."""

    logits: Tensor
    target: Tensor
    # Adds a sum over this batch to those of the other processes, so that all compute the loss of the joined one.
    pool: Callable[[Tensor], Tensor] = lambda sums: sums
    # How much each structure's Dice counts, with a mean of 1.
    weights: Tensor | float = 1
    # Where `logits` and `target` hold only every nth voxel, the target with all of them.
    whole_target: Tensor | None = None
    every: int = 1

    def sums(self, *parts: Tensor) -> Tensor:
        """Sum each part over the whole batch, for each class."""
        return self.pool(torch.stack([part.sum(_OVER_BATCH_AND_SPACE) for part in parts]))

    @cached_property
    def log_probabilities(self) -> Tensor:
        return self.logits.float().log_softmax(1)

    @cached_property
    def foreground(self) -> Tensor:
        return self.log_probabilities[:, 1:].exp()

    @cached_property
    def shares(self) -> Tensor:
        """This is the target with its background."""
        return torch.cat([1 - self.target.sum(1, keepdim=True), self.target], 1)

    @cached_property
    def soft_dice(self) -> Tensor:
        """Each structure's soft Dice is taken over the batch. With whole targets it is 2Σpg / (Σp + Σg).

        Written as a distance, it is best where p = g for partial targets too, so edges keep their position.
        """
        found, expected, apart = self.sums(self.foreground, self.target, (self.foreground - self.target).abs())
        return (found + expected - apart) / (found + expected + SMOOTH)


def without_unlabelled(logits: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """Count a structure as background wherever its target is negative, which means that it was not labelled there.

    Its probability joins the background's, so no term can reward or punish it. Where all are unlabelled, the
    background is certain, and nothing is learned.
    """
    logits, is_unknown = logits.float(), target < 0
    either = torch.cat([logits[:, :1], logits[:, 1:].masked_fill(~is_unknown, _NEVER)], 1).logsumexp(1, keepdim=True)
    return torch.cat([either, logits[:, 1:].masked_fill(is_unknown, _NEVER)], 1), target.clamp(min=0)


def thinned(batch: Tensor, every: int) -> Tensor:
    """Keep every nth voxel. Neighbours say much the same, and with many classes the loss is dear."""
    return batch if every == 1 else batch.flatten(2)[:, :, ::every, None, None].contiguous()
