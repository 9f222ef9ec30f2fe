"""Reordering and flipping voxel axes, which loses nothing and copies nothing."""

from dataclasses import dataclass
from itertools import permutations, product

import numpy as np

from autoatria.geometry.grid import Grid


@dataclass(frozen=True)
class Turn:
    """New axis `n` is old axis `order[n]`, reversed where `flipped[n]`."""

    order: tuple[int, ...]
    flipped: tuple[bool, ...]

    @classmethod
    def to_lps(cls, grid: Grid) -> "Turn":
        """Find the turn to the axis order that the networks see. An oblique scan keeps its tilt."""
        return cls(*grid.axes_along(np.eye(3)))

    @classmethod
    def every(cls) -> list["Turn"]:
        return [cls(order, flipped) for order in permutations(range(3)) for flipped in product((False, True), repeat=3)]

    @property
    def orientation(self) -> str:
        """These are the letters of the voxels that this turns to LPS.

        >>> Turn((2, 0, 1), (True, True, False)).orientation
        'ASR'
        """
        new_axes = (self.order.index(old) for old in range(3))
        return "".join(("RAI" if self.flipped[new] else "LPS")[new] for new in new_axes)

    def apply(self, voxels: np.ndarray) -> np.ndarray:
        return np.flip(voxels.transpose(self.order), self._flipped_axes)

    def apply_to_grid(self, grid: Grid) -> Grid:
        signs = np.where(self.flipped, -1, 1)
        first = [grid.shape[old] - 1 if self.flipped[self.order.index(old)] else 0 for old in range(3)]
        shape = tuple(grid.shape[old] for old in self.order)
        order = list(self.order)
        return Grid.of(shape, grid.spacing[order], grid.direction[:, order] * signs, grid.to_patient(first))

    @property
    def _flipped_axes(self) -> tuple[int, ...]:
        return tuple(axis for axis in range(3) if self.flipped[axis])
