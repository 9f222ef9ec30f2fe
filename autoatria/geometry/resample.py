"""Changing the voxel size along an array's own axes.

Every lattice over a scan starts at the scan's corner: voxel `n` spans `n` to `n + 1` times the spacing.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from autoatria.geometry.box import Box

_SLAB_VOXELS = 1 << 20


def resample(
    voxels: np.ndarray,
    step: ArrayLike,
    box: Box,
    start: ArrayLike = (0, 0, 0),
    convert: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> np.ndarray:
    """The voxels of `box` on a lattice `step` times as coarse: averaged if coarser, else interpolated.

    `start` is the index of `voxels[0, 0, 0]` on its own lattice. Only the part that `box` needs is read,
    in slabs, each passed through `convert`, so a large scan is never held as floats.

    >>> resample(np.arange(4).reshape(4, 1, 1), (2, 1, 1), Box.whole((2, 1, 1))).ravel().tolist()
    [0.5, 2.5]
    """
    weights, needed = [], []
    for size, ratio, low, high, first in zip(voxels.shape, np.asarray(step), box.low, box.high, np.asarray(start)):
        matrix = _weights(size, (np.arange(low, high) + 0.5) * ratio - first, ratio)
        used = np.flatnonzero(matrix.any(axis=0))
        needed.append(slice(used[0], used[-1] + 1))
        weights.append(matrix[:, needed[-1]])

    # Walking in memory order is several times faster on a reoriented view.
    order = np.argsort([-abs(stride) for stride in voxels.strides], kind="stable")
    source = voxels[tuple(needed)].transpose(order)
    outer, middle, inner = (weights[axis] for axis in order)
    planes = np.empty((len(source), len(middle), len(inner)), np.float32)
    thickness = max(1, _SLAB_VOXELS // source[0].size)
    for first in range(0, len(source), thickness):
        slab = np.ascontiguousarray(convert(source[first : first + thickness]), np.float32)
        planes[first : first + thickness] = middle @ (slab @ inner.T)
    return np.tensordot(outer, planes, 1).transpose(np.argsort(order))


def _weights(size: int, centres: np.ndarray, ratio: float) -> np.ndarray:
    """How much of each source voxel falls in each new one. Past the edge, the last voxel repeats."""
    reach = max(ratio, 1) / 2
    centres = np.clip(centres, 0.5, size - 0.5)[:, None]
    edges = np.arange(size)
    overlap = np.clip(np.minimum(centres + reach, edges + 1) - np.maximum(centres - reach, edges), 0, None)
    return (overlap / overlap.sum(axis=1, keepdims=True)).astype(np.float32)
