"""A triangle surface, and what can be measured on it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from autoatria.geometry.grid import LPS_TO_RAS


@dataclass(frozen=True, eq=False)
class Surface:
    """Triangles wind anticlockwise seen from outside."""

    points: np.ndarray
    triangles: np.ndarray

    @cached_property
    def area_vectors(self) -> np.ndarray:
        first, second, third = self.points.take(self.triangles.T, axis=0)
        return np.cross(second - first, third - first) / 2

    @cached_property
    def areas(self) -> np.ndarray:
        return np.sqrt(np.einsum("ij,ij->i", self.area_vectors, self.area_vectors))

    @cached_property
    def point_areas(self) -> np.ndarray:
        return np.bincount(self.triangles.ravel(), np.repeat(self.areas / 3, 3), len(self.points))

    @cached_property
    def centres(self) -> np.ndarray:
        return self.points.take(self.triangles.T, axis=0).mean(axis=0)

    @cached_property
    def point_area_vectors(self) -> np.ndarray:
        """Each point has a third of its triangles' vectors. Moving it by d adds its vector · d to the volume."""
        corners, thirds = self.triangles.ravel(), np.repeat(self.area_vectors / 3, 3, axis=0)
        return np.column_stack([np.bincount(corners, axis, len(self.points)) for axis in thirds.T])

    @cached_property
    def normals(self) -> np.ndarray:
        vectors = self.point_area_vectors
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)

    def volume_and_centroid(self) -> tuple[float, np.ndarray]:
        """Measure the solid inside, in the points' units. The volume is negative if the surface faces inwards."""
        apex = self.points.mean(axis=0)
        centres = self.centres - apex
        cones = np.einsum("ij,ij->i", centres, self.area_vectors) / 3
        return float(cones.sum()), apex + 0.75 * cones @ centres / cones.sum()

    def is_closed(self) -> bool:
        """Tell whether every edge is walked exactly once in each direction."""
        starts, ends = self.triangles.ravel().astype(np.int64), np.roll(self.triangles, -1, axis=1).ravel()
        forward, backward = np.sort(starts * len(self.points) + ends), np.sort(ends * len(self.points) + starts)
        return bool(forward.size and np.array_equal(forward, backward) and np.diff(forward).all())

    def boundary_edges(self) -> tuple[np.ndarray, np.ndarray]:
        """Give the start and the end of each edge that has a triangle only on its left."""
        starts, ends = self.triangles.ravel().astype(np.int64), np.roll(self.triangles, -1, axis=1).ravel()
        known, backward = np.sort(starts * len(self.points) + ends), ends * len(self.points) + starts
        is_lone = known[np.searchsorted(known, backward).clip(max=len(known) - 1)] != backward
        return starts[is_lone], ends[is_lone]

    def boundaries(self) -> list[np.ndarray]:
        """List the points around each hole of a manifold surface, in order."""
        following, loops = dict(zip(*(own.tolist() for own in self.boundary_edges()))), []
        while following:
            loop = [next(iter(following))]
            while (point := following.pop(loop[-1])) in following:
                loop.append(point)
            loops.append(np.array(loop))
        return loops

    def transformed(self, affine: np.ndarray) -> Self:
        mirrors = np.linalg.det(affine[:3, :3]) < 0
        points = self.points @ affine[:3, :3].T + affine[:3, 3]
        return replace(self, points=points, triangles=self.triangles[:, ::-1] if mirrors else self.triangles)


@dataclass(frozen=True, eq=False)
class Mesh(Surface):
    """A mesh is a structure's surface in patient mm, with what is known at its points and of it as a whole."""

    label: int
    # LPS or RAS.
    frame: str = "LPS"
    point_data: Mapping[str, np.ndarray] = field(default_factory=dict)
    field_data: Mapping[str, float] = field(default_factory=dict)
    # For each triangle: an atrium's `part`, and the left one's `region`. autoatria.parts has their values.
    cell_data: Mapping[str, np.ndarray] = field(default_factory=dict)
    # An open mesh has these, by name: the indices of the points around each opening, and of each landmark.
    rims: Mapping[str, np.ndarray] = field(default_factory=dict)
    landmarks: Mapping[str, int] = field(default_factory=dict)
    # How many handles the mask has that this surface was rid of.
    removed_handles: int = 0

    def in_frame(self, frame: str) -> "Mesh":
        return self if frame == self.frame else replace(self.transformed(LPS_TO_RAS), frame=frame)
