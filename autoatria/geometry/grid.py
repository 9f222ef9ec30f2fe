"""Where voxels lie in the patient."""

from dataclasses import dataclass
from itertools import permutations, product

import numpy as np
from numpy.typing import ArrayLike

# For each patient axis of the LPS frame: the letter of its negative and its positive direction.
_LETTERS = (("R", "L"), ("A", "P"), ("I", "S"))
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


def axis_directions(orientation: str) -> np.ndarray:
    """Give a unit column in LPS for each letter of an orientation such as 'ASR'."""
    columns = np.array([[(c == high) - (c == low) for c in orientation] for low, high in _LETTERS], float)
    if columns.shape != (3, 3) or np.linalg.det(columns) == 0:
        raise ValueError("give three letters, one each from R/L, A/P and S/I, such as ASR")
    return columns


@dataclass(frozen=True, eq=False)
class Grid:
    """`affine` takes a voxel index (i, j, k), in the file's own order, to LPS millimetres."""

    shape: tuple[int, ...]
    affine: np.ndarray

    @classmethod
    def of(
        cls, shape: tuple[int, ...], spacing: ArrayLike, direction: ArrayLike, origin: ArrayLike = (0, 0, 0)
    ) -> "Grid":
        affine = np.eye(4)
        affine[:3, :3] = np.asarray(direction) * np.asarray(spacing)
        affine[:3, 3] = origin
        return cls(tuple(shape), affine)

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def direction(self) -> np.ndarray:
        return self.affine[:3, :3] / self.spacing

    @property
    def origin(self) -> np.ndarray:
        return self.affine[:3, 3]

    @property
    def voxel_ml(self) -> float:
        return float(abs(np.linalg.det(self.affine[:3, :3]))) / 1000

    @property
    def shear(self) -> float:
        """This is the largest cosine between two voxel axes."""
        return float(np.abs(self.direction.T @ self.direction - np.eye(3)).max())

    @property
    def orientation(self) -> str:
        """These letters give the patient direction in which each index grows, such as 'LPS'."""
        order, flipped = self.axes_along(np.eye(3))
        return "".join(_LETTERS[order.index(axis)][not flipped[order.index(axis)]] for axis in range(3))

    def axes_along(self, directions: np.ndarray) -> tuple[tuple[int, ...], tuple[bool, ...]]:
        """Give the voxel axis nearest to each column of `directions`, and whether it runs the other way."""
        cosines = directions.T @ self.direction
        order = max(permutations(range(3)), key=lambda axes: np.abs(cosines[range(3), axes]).sum())
        return order, tuple(bool(cosine < 0) for cosine in cosines[range(3), order])

    def to_patient(self, indices: ArrayLike) -> np.ndarray:
        return np.asarray(indices) @ self.affine[:3, :3].T + self.origin

    def to_indices(self, points: np.ndarray) -> np.ndarray:
        return (points - self.origin) @ np.linalg.inv(self.affine[:3, :3]).T

    def cropped(self, region: tuple[slice, ...]) -> "Grid":
        shape = tuple(axis.stop - axis.start for axis in region)
        return Grid.of(shape, self.spacing, self.direction, self.to_patient([axis.start for axis in region]))

    def distance_to(self, other: "Grid") -> float:
        """Measure in mm the farthest that one of this grid's voxels lies from the other's of the same index."""
        corners = list(product(*((0, size - 1) for size in self.shape)))
        return float(np.linalg.norm(self.to_patient(corners) - other.to_patient(corners), axis=1).max())


def triple(values: object) -> str:
    """Write sizes along three axes for a message.

    >>> triple((0.625, 0.625, 1.25))
    '0.625 × 0.625 × 1.25'
    """
    return " × ".join(f"{value:.4g}" for value in np.ravel(np.asarray(values)))
