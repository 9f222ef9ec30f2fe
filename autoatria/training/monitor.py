"""What the scores on an inner split call for: keep these weights, lower the rate, or stop."""

from collections.abc import Sequence
from dataclasses import dataclass

from autoatria.models.history import Epoch
from autoatria.training.recipe import MonitorRecipe


@dataclass(frozen=True)
class Verdict:
    latest_is_best: bool
    rate: float
    stop: bool


def judge(epochs: Sequence[Epoch], recipe: MonitorRecipe) -> Verdict:
    """Decide from the scores alone, so that a resumed run comes to the same verdict."""
    best, waited, rate = float("inf"), 0, 1.0
    for epoch in epochs:
        cost = epoch.loss if recipe.metric == "loss" else -epoch.dice
        best, waited = min(best, cost), 0 if cost < best else waited + 1
        if recipe.halve_after and waited and waited % recipe.halve_after == 0:
            rate /= 2
    return Verdict(waited == 0, rate, waited >= (recipe.stop_after or float("inf")))
