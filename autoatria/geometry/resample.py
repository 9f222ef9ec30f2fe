"""Changing the voxel size along an array's own axes.

Every lattice over a scan starts at the scan's corner: voxel `n` spans `n` to `n + 1` times the spacing.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from autoatria.geometry.box import Box

Limits = tuple[float, float]
# Multiplies an array by one matrix along each axis, having first mapped `limits`, if any, to 0 and 1.
Engine = Callable[[np.ndarray, Sequence[np.ndarray], Limits | None], np.ndarray]

_SLAB_VOXELS = 1 << 20


def in_slabs(source: np.ndarray, matrices: Sequence[np.ndarray], limits: Limits | None) -> np.ndarray:
    """Resample on the CPU, a slab at a time, so that a large scan is never held as floats."""
    outer, middle, inner = matrices
    planes = np.empty((len(source), len(middle), len(inner)), np.float32)
    thickness = max(1, _SLAB_VOXELS // source[0].size)
    for first in range(0, len(source), thickness):
        slab = source[first : first + thickness]
        slab = np.ascontiguousarray(to_unit(slab, limits) if limits else slab, np.float32)
        planes[first : first + thickness] = middle @ (slab @ inner.T)
    return np.tensordot(outer, planes, 1)


def to_unit(voxels: np.ndarray, limits: Limits) -> np.ndarray:
    low, high = limits
    # Subtract before narrowing to float32, or a large offset would drown the signal.
    values = np.subtract(voxels, low, dtype=np.result_type(voxels, np.float32), order="C")
    values /= high - low
    return values.clip(0, 1, out=values)


def resample(
    voxels: np.ndarray,
    step: ArrayLike,
    box: Box,
    start: ArrayLike = (0, 0, 0),
    limits: Limits | None = None,
    engine: Engine = in_slabs,
) -> np.ndarray:
    """Give the voxels of `box` on a lattice `step` times as coarse: averaged if coarser, else interpolated.

    `start` is the index of `voxels[0, 0, 0]` on its own lattice. Only the part that `box` needs is read.

    >>> resample(np.arange(4).reshape(4, 1, 1), (2, 1, 1), Box.whole((2, 1, 1))).ravel().tolist()
    [0.5, 2.5]
    """
    matrices, needed = [], []
    for axis, (ratio, first) in enumerate(zip(np.asarray(step), np.asarray(start))):
        matrix = _weights(voxels.shape[axis], (np.arange(box.low[axis], box.high[axis]) + 0.5) * ratio - first, ratio)
        # Walking a reoriented view in its memory order is several times faster.
        if voxels.strides[axis] < 0:
            voxels, matrix = np.flip(voxels, axis), matrix[:, ::-1]
        used = np.flatnonzero(matrix.any(axis=0))
        needed.append(slice(used[0], used[-1] + 1))
        matrices.append(matrix[:, needed[-1]].copy())
    order = np.argsort(np.negative(voxels.strides), kind="stable").tolist()
    result = engine(voxels[tuple(needed)].transpose(order), [matrices[axis] for axis in order], limits)
    return result.transpose(np.argsort(order).tolist())


def _weights(size: int, centres: np.ndarray, ratio: float) -> np.ndarray:
    """Work out how much of each source voxel falls in each new one. Past the edge, the last voxel repeats."""
    reach = max(ratio, 1) / 2
    centres = np.clip(centres, 0.5, size - 0.5)[:, None]
    edges = np.arange(size)
    overlap = np.clip(np.minimum(centres + reach, edges + 1) - np.maximum(centres - reach, edges), 0, None)
    return (overlap / overlap.sum(axis=1, keepdims=True)).astype(np.float32)
