"""A closed triangle surface, and what can be measured on it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class Surface:
    """Triangles wind anticlockwise seen from outside."""

    points: np.ndarray
    triangles: np.ndarray

    @cached_property
    def area_vectors(self) -> np.ndarray:
        first, second, third = self.points[self.triangles.T]
        return np.cross(second - first, third - first) / 2

    @property
    def centres(self) -> np.ndarray:
        return self.points[self.triangles.T].mean(axis=0)

    @property
    def point_area_vectors(self) -> np.ndarray:
        """Each point's third of its triangles. Moving a point by d adds its vector · d to the volume."""
        corners, thirds = self.triangles.ravel(), np.repeat(self.area_vectors / 3, 3, axis=0)
        return np.column_stack([np.bincount(corners, axis, len(self.points)) for axis in thirds.T])

    @cached_property
    def normals(self) -> np.ndarray:
        vectors = self.point_area_vectors
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)

    def volume_and_centroid(self) -> tuple[float, np.ndarray]:
        """Of the solid inside. The volume is negative if the surface faces inwards."""
        apex = self.points.mean(axis=0)
        centres = self.centres - apex
        cones = np.einsum("ij,ij->i", centres, self.area_vectors) / 3
        return float(cones.sum()), apex + 0.75 * cones @ centres / cones.sum()

    def is_closed(self) -> bool:
        """Whether every edge is walked exactly once in each direction."""
        starts, ends = self.triangles.ravel().astype(np.int64), np.roll(self.triangles, -1, axis=1).ravel()
        forward, backward = np.sort(starts * len(self.points) + ends), np.sort(ends * len(self.points) + starts)
        return bool(forward.size and np.array_equal(forward, backward) and np.diff(forward).all())

    def transformed(self, affine: np.ndarray) -> "Surface":
        mirrors = np.linalg.det(affine[:3, :3]) < 0
        points = self.points @ affine[:3, :3].T + affine[:3, 3]
        return Surface(points, self.triangles[:, ::-1] if mirrors else self.triangles)
