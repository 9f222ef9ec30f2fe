"""Connected pieces, holes and opening, on boolean arrays."""

import numpy as np


def pieces(mask: np.ndarray, by_corners: bool = True, by_edges: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Number the connected pieces from 1, and count the voxels under each number. Faces always count as contact.

    It gives what `scipy.ndimage.label` does, whose import would add a sixth to the time that one scan takes.
    """
    padded = np.pad(np.ascontiguousarray(mask), 1)
    flat, (_, rows, columns) = padded.ravel(), padded.shape
    # A run is an unbroken stretch along the last axis. It ends before the voxel at `ends`.
    starts, ends = (np.flatnonzero(flat[1:] != flat[:-1]) + 1).reshape(-1, 2).T
    reaches = dict.fromkeys((1, rows), int(by_corners or by_edges))
    if by_corners or by_edges:
        reaches |= dict.fromkeys((rows - 1, rows + 1), int(by_corners))
    contacts = np.hstack([_contacts(starts, ends, step * columns, reach) for step, reach in reaches.items()])
    _, numbers = np.unique(_lowest_linked(len(starts), contacts), return_inverse=True)
    numbered = np.zeros(mask.shape, np.int32)
    numbered[mask] = np.repeat(numbers + 1, ends - starts)
    return numbered, np.bincount(numbers + 1, ends - starts, minlength=1).astype(int)


def _contacts(starts: np.ndarray, ends: np.ndarray, offset: int, reach: int) -> np.ndarray:
    """Pair each run with those that come within `reach` voxels of it in the row `offset` voxels on."""
    first = np.searchsorted(ends, starts + offset - reach, "right")
    counts = np.searchsorted(starts, ends + offset + reach, "left") - first
    own = np.repeat(np.arange(len(starts)), counts)
    return np.array([own, first[own] + np.arange(len(own)) - (counts.cumsum() - counts)[own]])


def _lowest_linked(count: int, links: np.ndarray) -> np.ndarray:
    """Give each of `count` items the lowest one that any chain of links leads to."""
    lowest = np.arange(count)
    while (links := links[:, links[0] != links[1]]).size:
        np.minimum.at(lowest, links.max(axis=0), links.min(axis=0))
        while not np.array_equal(lowest, further := lowest[lowest]):
            lowest = further
        links = lowest[links]
    return lowest


def largest_piece(mask: np.ndarray) -> np.ndarray:
    numbered, sizes = pieces(mask)
    return mask & (numbered == sizes.argmax())


def filled(mask: np.ndarray) -> np.ndarray:
    # One labelling of the background is many times faster than ndimage.binary_fill_holes.
    background, _ = pieces(np.pad(~mask, 1, constant_values=True), by_corners=False)
    return background[1:-1, 1:-1, 1:-1] != background[0, 0, 0]


def depth_mm(mask: np.ndarray, spacing: np.ndarray, limit_mm: float) -> np.ndarray:
    """Give each voxel's distance from the background along the axis where that is greatest, or infinity past a limit.

    >>> depth_mm(np.arange(5).reshape(5, 1, 1) > 0, np.array([2, 1, 1]), 6).ravel().tolist()
    [0.0, 2.0, 4.0, 6.0, inf]
    """
    peels = sorted((step * n, axis) for axis, step in enumerate(spacing) for n in range(1, int(limit_mm / step) + 1))
    left, survived = mask.copy(), mask.astype(np.uint16)
    for _, axis in peels:
        layers = np.moveaxis(left, axis, 0)
        pairs = layers[1:] & layers[:-1]
        layers[1:] = pairs
        layers[:-1] &= pairs
        survived += left
    return np.array([0, *(depth for depth, _ in peels), np.inf], np.float32)[survived]


def opened(mask: np.ndarray, radius: int) -> np.ndarray:
    from scipy import ndimage

    offsets = np.indices((2 * radius + 1,) * 3) - radius
    return ndimage.binary_opening(mask, (offsets**2).sum(axis=0) <= radius**2)
