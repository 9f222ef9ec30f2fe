"""Fitting a planned stage to the device and the time: the largest network that still gets enough steps."""

import math
import time
from collections.abc import Callable

import torch

from autoatria.errors import is_out_of_memory
from autoatria.models.manifest import SizedStage
from autoatria.networks.spec import NetworkSpec
from autoatria.planning.plan import Stage
from autoatria.planning.topology import coarsened_by
from autoatria.runtime.device import Device
from autoatria.training.recipe import StageRecipe

# Width and batch size. On a CPU a larger batch only costs steps.
_CPU_LADDER = ((16, 2), (32, 2), (48, 2), (64, 2))
_GPU_LADDER = ((16, 2), (32, 2), (32, 4), (48, 4), (64, 4), (64, 8))
_COARSENINGS = (4, 2.83, 2, 1.41, 1)
# Below this, coarsening costs more accuracy than the extra steps give back.
_MIN_VOXELS = 100_000
# A run that must repeat exactly can't be sized by a clock, so it gets a fixed size for its kind of device.
_UNTIMED_CPU_VOXELS = 1_200_000
# Resolution is worth more than width, so it may leave fewer steps.
_STEPS_IN_TEN_MINUTES = {"finer": 1000, "wider": 2500}
# In the time that they take.
_WINDOWS_A_CUBOID = 5
# A step's time grows by at least this share of what its voxels do.
_LEAST_GROWTH = 0.8
# The rest is for the cached examples, and for what varies from step to step.
_GPU_MEMORY_SHARE = 0.55
# Of a stage's time, the most that timing its sizes may take.
_TIMING_SHARE = 0.2
# After this long, two steps have shown enough.
_LONG_TRIAL_S = 2.0


def candidates(planned: Stage, recipe: StageRecipe, is_gpu: bool) -> list[SizedStage]:
    """List the sizes from cheapest to best. Resolution comes first, then width and batch."""
    if recipe.coarsen or is_gpu:
        grids = [coarsened_by(planned, recipe.coarsen or 1)]
    else:
        grids = [coarsened_by(planned, factor) for factor in _COARSENINGS]
        grids = [grid for grid in grids if grid is planned or math.prod(grid.shape) >= _MIN_VOXELS]
    ladder = _GPU_LADDER if is_gpu else _CPU_LADDER
    smallest, *larger = dict.fromkeys((recipe.width or width, recipe.batch_size or batch) for width, batch in ladder)
    return [
        SizedStage(
            grid=grid,
            network=NetworkSpec(
                architecture=recipe.architecture, width=width, extra_convolutions=recipe.extra_convolutions
            ),
            batch_size=batch,
        )
        for grid, (width, batch) in [(grid, smallest) for grid in grids] + [(grids[-1], size) for size in larger]
    ]


def size_for_time(
    options: list[SizedStage], seconds: float, step_time: Callable[[SizedStage], float], windows: float = 0
) -> SizedStage:
    """Pick the best size that gets enough steps. `step_time` is of whole cuboids, and `windows` a share of the run."""
    steps_for_one = 1 + windows * (_WINDOWS_A_CUBOID - 1)
    chosen, deadline = options[0], time.monotonic() + _TIMING_SHARE * seconds
    last_trial = last_step = 0.0
    for option in options[1:]:
        # Each size takes longer to try than the one before.
        if (start := time.monotonic()) + last_trial > deadline:
            break
        # More time buys both more steps and dearer ones, in equal measure.
        steps = _STEPS_IN_TEN_MINUTES["wider" if option.grid == chosen.grid else "finer"] * math.sqrt(seconds / 600)
        allowed = seconds / steps * steps_for_one
        # Trying a grid that can't be quick enough would take twice the memory that training then needs.
        least = _LEAST_GROWTH * last_step * math.prod(option.grid.shape) / math.prod(chosen.grid.shape)
        if least > allowed or (last_step := step_time(option)) > allowed:
            break
        chosen, last_trial = option, time.monotonic() - start
    return chosen


def size_for_steps(options: list[SizedStage], is_gpu: bool) -> SizedStage:
    width, batch = _GPU_LADDER[1] if is_gpu else _CPU_LADDER[0]

    def suits(option: SizedStage) -> bool:
        is_small = is_gpu or math.prod(option.grid.shape) <= _UNTIMED_CPU_VOXELS
        return (
            is_small
            and option.network.width <= max(width, options[0].network.width)
            and option.batch_size <= max(batch, options[0].batch_size)
        )

    return next(filter(suits, reversed(options)), options[0])


def time_step(step: Callable[[], object], device: Device) -> float:
    """Give the fastest of a few steps in seconds, since the first warms up, or infinity if memory is too tight."""
    free = device.free_bytes()
    times: list[float] = []
    if device.is_gpu:
        torch.cuda.reset_peak_memory_stats(device.where)
    try:
        while len(times) < (2 if sum(times) > _LONG_TRIAL_S else 3):
            start = time.monotonic()
            step()
            device.synchronize()
            times.append(time.monotonic() - start)
            if device.is_gpu and len(times) == 1:
                # cuDNN's first call tries algorithms that take far more memory than the one it keeps.
                torch.cuda.reset_peak_memory_stats(device.where)
    except RuntimeError as error:
        if is_out_of_memory(error):
            return math.inf
        raise
    is_tight = device.is_gpu and torch.cuda.max_memory_allocated(device.where) > _GPU_MEMORY_SHARE * free
    return math.inf if is_tight else min(times)
