"""Strides and kernels for a grid."""

import numpy as np
from numpy.typing import ArrayLike

from autoatria.planning.plan import Stage

_MAX_LEVELS = 5
_MIN_FEATURES = 4
_THICK = 1.95


def lay_out(spacing: ArrayLike, size_mm: ArrayLike) -> Stage:
    """Halve the fine axes, level by level, until few voxels are left. Thick axes wait their turn.

    >>> lay_out((1, 1, 4), (64, 64, 64)).strides
    [(2, 2, 1), (2, 2, 1), (2, 2, 2), (2, 2, 2)]
    """
    step = np.array(spacing, float)
    strides, kernels = [], []
    while len(strides) < _MAX_LEVELS:
        has_room = np.asarray(size_mm) / step >= 2 * _MIN_FEATURES * 0.9
        if strides and np.count_nonzero(has_room) < 2:
            break
        halved = has_room & (step < _THICK * step.min(where=has_room, initial=np.inf))
        strides.append(np.where(halved, 2, 1).tolist())
        step *= strides[-1]
        kernels.append(np.where(step < 2.05 * step.min(), 3, 1).tolist())
    sizes = {"spacing": np.round(spacing, 5).tolist(), "size_mm": np.ceil(size_mm).tolist()}
    return Stage.model_validate({**sizes, "strides": strides, "kernels": kernels})


def coarsened(stage: Stage, max_voxels: float) -> Stage:
    """Raise the finest spacings, as little as will bring the stage under `max_voxels`."""
    finest = min(stage.spacing)
    result, tries = stage, 0
    while np.prod(result.shape) > max_voxels and max(result.shape) > 8:
        tries += 1
        result = lay_out(np.maximum(stage.spacing, finest * 2 ** (tries / 4)), stage.size_mm)
    return result
