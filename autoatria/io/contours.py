"""Closed contours on parallel planes, in LPS millimetres, to voxels."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product

import numpy as np

from autoatria.errors import UserError
from autoatria.geometry.grid import Grid
from autoatria.io.volume import check_size

_SAME_PLANE_MM = 0.05
# How far a contour may lie off a slice, in slices.
_OFF_PLANE = 0.25
_FINEST_MM, _MOST_PIXELS = 0.5, 512
# Some programs draw through the centres of a mask's outermost pixels, which must count as inside.
_ON_THE_LINE = 0.02


def slice_step(subject: object, depths: np.ndarray, stated_mm: float = 0) -> float:
    """Find the spacing in mm of the slices that planes at these depths were drawn on, though some may be skipped."""
    ordered = np.sort(depths)
    planes = ordered[np.diff(ordered, prepend=-np.inf) > _SAME_PLANE_MM]
    gaps = np.diff(planes)
    if not gaps.size:
        return abs(stated_mm) or 1.0
    # What a header states is often a thickness, so it counts only where the planes say too little.
    for step in (abs(stated_mm) * (gaps.size == 1), gaps.min(), abs(stated_mm), gaps.min() / 2):
        if step and (counts := np.rint(gaps / step)).all() and np.abs(gaps / step - counts).max() < 0.1:
            return float(gaps.sum() / counts.sum())
    raise UserError(subject, "its planes are unevenly spaced", "Draw it on one evenly spaced 3D series.")


def grid_around(subject: object, contours: Sequence[np.ndarray]) -> Grid:
    """Make a fine grid for contours that have no scan, with a slice on each of their planes."""
    areas = [np.cross(line - line[0], np.roll(line, -1, axis=0) - line[0]).sum(axis=0) for line in contours]
    normal = max(areas, key=lambda area: float(np.linalg.norm(area)))
    if not 0 < np.linalg.norm(normal) < np.inf:
        raise UserError(subject, "its contours enclose nothing", "Export it again.")
    normal = normal / np.linalg.norm(normal)
    down = np.cross(normal, np.eye(3)[np.abs(normal).argmin()])
    down /= np.linalg.norm(down)
    direction = np.column_stack([np.cross(down, normal), down, normal])
    points = np.concatenate(contours) @ direction
    depths = np.array([(line @ normal).mean() for line in contours])
    low, high = (np.append(end(points[:, :2], axis=0), end(depths)) for end in (np.min, np.max))
    pixel_mm = max((high - low)[:2].max() / _MOST_PIXELS, _FINEST_MM)
    spacing = np.array([pixel_mm, pixel_mm, slice_step(subject, depths)])
    shape = tuple(int(size) + 3 for size in np.rint((high - low) / spacing))
    check_size(subject, shape)
    # Half a pixel off, so that straight edges run between the pixels' centres.
    return Grid.of(shape, spacing, direction, direction @ (low - spacing * (0.5, 0.5, 1)))


def filled(subject: object, contours: Sequence[np.ndarray], grid: Grid) -> np.ndarray:
    """Mark the voxels whose centres the contours enclose. A contour inside another is a hole."""
    to_index = np.linalg.inv(grid.affine[:3, :3])
    lines = [(line - grid.origin) @ to_index.T for line in contours]
    axis = int(np.max([np.ptp(line, axis=0) for line in lines], axis=0).argmin())
    planes = defaultdict(list)
    for line in lines:
        if not (line.min() > -1.5 and (line.max(axis=0) < np.add(grid.shape, 0.5)).all()):
            raise UserError(subject, "its contours reach outside the scan", "Give the scan that they were drawn on.")
        place = round(line[0, axis])
        if np.abs(line[:, axis] - place).max() > _OFF_PLANE or not 0 <= place < grid.shape[axis]:
            raise UserError(
                subject, "its contours lie on no one set of slices", "Give the scan that they were drawn on."
            )
        planes[place].append(np.delete(line, axis, axis=1))
    voxels = np.zeros(grid.shape, bool, order="F")
    for place, outlines in planes.items():
        plane = np.moveaxis(voxels, axis, 0)[place]
        starts, ends = (np.concatenate([np.roll(own, shift, axis=0) for own in outlines]) for shift in (0, -1))
        for nudge in product((-_ON_THE_LINE, _ON_THE_LINE), (-_ON_THE_LINE / 2, _ON_THE_LINE / 2)):
            plane |= _enclosed(starts + nudge, ends + nudge, plane.shape)
    return voxels


def _enclosed(starts: np.ndarray, ends: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Mark the pixels that have an odd number of edges before them in their row.

    scikit-image tests every pixel against every edge, which takes minutes for the outline of a body.
    """
    first, last = np.sort(np.ceil([starts[:, 0], ends[:, 0]]).clip(0, shape[0]).astype(int), axis=0)
    edges = np.repeat(np.arange(len(starts)), last - first)
    rows = first[edges] + np.arange(len(edges)) - np.searchsorted(edges, edges)
    (row, column), (down, across) = starts[edges].T, (ends - starts)[edges].T
    columns = np.ceil(column + (rows - row) * across / down).clip(0, shape[1]).astype(int)
    crossings = np.zeros((shape[0], shape[1] + 1), bool)
    np.logical_xor.at(crossings, (rows, columns), True)
    return np.logical_xor.accumulate(crossings, axis=1)[:, :-1]
