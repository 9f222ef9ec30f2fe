"""Fitting a planned stage to the device and the time: the largest network that still gets enough steps."""

import math
import time
from collections.abc import Callable

import numpy as np

from autoatria.inference.model import SizedStage
from autoatria.networks.spec import NetworkSpec
from autoatria.planning.plan import Stage
from autoatria.planning.topology import lay_out
from autoatria.training.recipe import StageRecipe

_WIDTHS = (16, 32, 48, 64)
_COARSENINGS = (4, 2.83, 2, 1.41, 1)
# Below this, coarsening costs more accuracy than the extra steps give back.
_MIN_VOXELS = 100_000
# A run that must repeat exactly can't be sized by a clock, so it gets a fixed size for its kind of device.
_UNTIMED_CPU_VOXELS = 1_200_000
_UNTIMED_GPU_WIDTH = 32
# Resolution is worth more than width, so it may leave fewer steps.
_STEPS_IN_TEN_MINUTES = {"finer": 1200, "wider": 2500}


def candidates(planned: Stage, recipe: StageRecipe, is_gpu: bool) -> list[SizedStage]:
    """From cheapest to best: resolution comes first, then width."""

    def grid(factor: float) -> Stage:
        spacing = np.maximum(planned.spacing, factor * min(planned.spacing))
        return planned if factor == 1 else lay_out(spacing, planned.size_mm)

    if recipe.coarsen or is_gpu:
        grids = [grid(recipe.coarsen or 1)]
    else:
        grids = [g for g in map(grid, _COARSENINGS) if g is planned or math.prod(g.shape) >= _MIN_VOXELS]
    narrowest, *wider = [recipe.width] if recipe.width else _WIDTHS
    pairs = [(g, narrowest) for g in grids] + [(grids[-1], width) for width in wider]
    return [SizedStage(grid=g, network=NetworkSpec(architecture=recipe.architecture, width=w)) for g, w in pairs]


def size_for_time(options: list[SizedStage], seconds: float, step_time: Callable[[SizedStage], float]) -> SizedStage:
    chosen = options[0]
    for option in options[1:]:
        # More time buys both more steps and dearer ones, in equal measure.
        steps = _STEPS_IN_TEN_MINUTES["wider" if option.grid == chosen.grid else "finer"] * math.sqrt(seconds / 600)
        if step_time(option) > seconds / steps:
            break
        chosen = option
    return chosen


def size_for_steps(options: list[SizedStage], is_gpu: bool) -> SizedStage:
    def suits(option: SizedStage) -> bool:
        if is_gpu:
            return option.network.width <= _UNTIMED_GPU_WIDTH
        return option.network.width <= _WIDTHS[0] and math.prod(option.grid.shape) <= _UNTIMED_CPU_VOXELS

    return next(filter(suits, reversed(options)), options[0])


def fastest_of(step: Callable[[], object], repeats: int = 3) -> float:
    """The first call pays for warming up, so the fastest is the fair one."""
    times = []
    for _ in range(repeats):
        start = time.monotonic()
        step()
        times.append(time.monotonic() - start)
    return min(times)
