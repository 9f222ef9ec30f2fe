"""Strides and kernels for a grid."""

import numpy as np
from numpy.typing import ArrayLike

from autoatria.planning.plan import Fit, Stage

_MIN_FEATURES = 4
_THICK = 1.95


def lay_out(spacing: ArrayLike, size_mm: ArrayLike, max_levels: int = 5) -> Stage:
    """Halve the fine axes, level by level, until few voxels are left. Thick axes wait their turn.

    >>> lay_out((1, 1, 4), (64, 64, 64)).strides
    [(2, 2, 1), (2, 2, 1), (2, 2, 2), (2, 2, 2)]
    """
    step = np.array(spacing, float)
    strides: list[list[int]] = []
    kernels = []
    while len(strides) < max_levels:
        has_room = np.asarray(size_mm) / step >= 2 * _MIN_FEATURES * 0.9
        if strides and np.count_nonzero(has_room) < 2:
            break
        halved = has_room & (step < _THICK * step.min(where=has_room, initial=np.inf))
        strides.append(np.where(halved, 2, 1).tolist())
        step *= strides[-1]
        kernels.append(np.where(step < 2.05 * step.min(), 3, 1).tolist())
    sizes = {"spacing": np.asarray(spacing).round(5).tolist(), "size_mm": np.ceil(np.asarray(size_mm)).tolist()}
    return Stage.model_validate({**sizes, "strides": strides, "kernels": kernels})


def fixed_stage(spacing: ArrayLike, shape: ArrayLike, halvings: int, fit: Fit) -> Stage:
    """Lay out a grid of a stated shape in voxels, with every axis halved alike."""
    step = np.asarray(spacing).round(5)
    size = (step * shape).round(5)
    levels = {"strides": [(2, 2, 2)] * halvings, "kernels": [(3, 3, 3)] * halvings}
    return Stage.model_validate({"spacing": step.tolist(), "size_mm": size.tolist(), "fit": fit, **levels})


def coarsened_by(stage: Stage, factor: float) -> Stage:
    """Cover the same millimetres with the finest spacing multiplied, and with no more levels than before."""
    if factor == 1:
        return stage
    coarse = lay_out(np.maximum(stage.spacing, factor * min(stage.spacing)), stage.size_mm, len(stage.strides))
    return coarse.replace(fit="resample" if stage.fit == "native" else stage.fit)


def coarsened(stage: Stage, max_voxels: float) -> Stage:
    """Raise the finest spacings, as little as will bring the stage under `max_voxels`."""
    result, tries = stage, 0
    while np.prod(result.shape) > max_voxels and max(result.shape) > 8:
        tries += 1
        result = coarsened_by(stage, 2 ** (tries / 4))
    return result
