"""One less the soft Dice."""

from torch import Tensor

from autoatria.training.losses.comparison import Comparison


def loss(comparison: Comparison) -> Tensor:
    return 1 - (comparison.soft_dice * comparison.weights).mean()
