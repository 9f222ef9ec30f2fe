"""Spreading a surface's points evenly, while they stay on it."""

import numpy as np
from scipy.spatial import KDTree

from autoatria.geometry.surface import Surface


class Projection:
    """This puts points back on the surface that it was made of."""

    def __init__(self, surface: Surface) -> None:
        self._tree = KDTree(surface.centres, balanced_tree=False, compact_nodes=False)
        self._normals = surface.area_vectors / (surface.areas[:, None] + 1e-12)

    def __call__(self, surface: Surface) -> Surface:
        return Surface(self.of_points(surface.points, surface.normals), surface.triangles)

    def of_points(self, points: np.ndarray, facing: np.ndarray) -> np.ndarray:
        """Move each point onto the nearest triangle's plane, unless that faces it across a thin gap or wall."""
        nearest = self._tree.query(points, eps=0.5)[1]
        normals = self._normals[nearest]
        heights = np.einsum("ij,ij->i", points - self._tree.data[nearest], normals)
        return points - normals * (heights * (np.einsum("ij,ij->i", normals, facing) > 0))[:, None]


def relaxed(surface: Surface) -> Surface:
    """Slide each point along the surface, to the centre of its triangles' area."""
    corners, moments = surface.triangles.ravel(), surface.centres.T * surface.areas / 3
    sums = np.column_stack([np.bincount(corners, np.repeat(axis, 3), len(surface.points)) for axis in moments])
    moves = (sums - surface.points * surface.point_areas[:, None]) / (surface.point_areas[:, None] + 1e-12)
    moves -= surface.normals * np.einsum("ij,ij->i", moves, surface.normals)[:, None]
    # All points move at once, so a whole step would overshoot.
    return Surface(surface.points + 0.8 * moves, surface.triangles)
