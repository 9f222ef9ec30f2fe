"""Loss terms, one file each. Importing this does not load torch."""

from collections.abc import Iterable
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

    from autoatria.training.losses.comparison import Comparison

# Each is a module of this package, with a function `loss(comparison)`, and gets a weight under `loss` in a trainer.
TERMS = ("dice", "cross_entropy", "squared_dice", "weighted_cross_entropy", "contour", "limbs")


def total_loss(comparison: "Comparison", weights: Iterable[tuple[str, float]]) -> "Tensor":
    first, *others = (
        weight * import_module(f"{__name__}.{name}").loss(comparison) for name, weight in weights if weight
    )
    return sum(others, first)
