"""Boxes of voxels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class Box:
    """A box runs from index `low` up to, not including, `high`. It may reach outside its array."""

    low: np.ndarray
    high: np.ndarray

    @classmethod
    def whole(cls, shape: ArrayLike) -> "Box":
        return cls(np.zeros(3, int), np.asarray(shape, int))

    @classmethod
    def around(cls, centre: ArrayLike, shape: ArrayLike) -> "Box":
        low = np.floor(np.asarray(centre) - np.asarray(shape) / 2 + 0.5).astype(int)
        return cls(low, low + np.asarray(shape, int))

    @classmethod
    def bounding(cls, mask: np.ndarray) -> "Box | None":
        """Find the tightest box around the non-zero voxels."""
        plane = np.asarray(mask.any(axis=0))
        if not plane.any():
            return None
        rows, columns = np.flatnonzero(plane.any(axis=1)), np.flatnonzero(plane.any(axis=0))
        layers = np.flatnonzero(mask[:, rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].any(axis=(1, 2)))
        ends = np.array([axis[[0, -1]] for axis in (layers, rows, columns)])
        return cls(ends[:, 0], ends[:, 1] + 1)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple((self.high - self.low).tolist())

    @property
    def centre(self) -> np.ndarray:
        return (self.low + self.high) / 2

    @property
    def slices(self) -> tuple[slice, ...]:
        return tuple(slice(low, high) for low, high in zip(self.low.tolist(), self.high.tolist()))

    def within(self, outer: "Box") -> tuple[slice, ...]:
        """Give the slices where this box lies in an array that holds `outer`."""
        return self.shifted(-outer.low).slices

    def shifted(self, offset: ArrayLike) -> "Box":
        return Box(self.low + offset, self.high + offset)

    def grown(self, below: ArrayLike, above: ArrayLike) -> "Box":
        return Box(self.low - np.asarray(below), self.high + np.asarray(above))

    def padded_to(self, multiple: ArrayLike) -> "Box":
        extra = -(self.high - self.low) % np.asarray(multiple)
        return self.grown(extra // 2, extra - extra // 2)

    def scaled(self, factor: ArrayLike) -> "Box":
        """Give the nearest box on a lattice with `factor` voxels to each of this one's."""
        low = np.rint(self.low * np.asarray(factor)).astype(int)
        return Box(low, np.maximum(np.rint(self.high * np.asarray(factor)).astype(int), low + 1))

    def __and__(self, other: "Box") -> "Box":
        low = np.maximum(self.low, other.low)
        return Box(low, np.maximum(np.minimum(self.high, other.high), low))

    def __or__(self, other: "Box") -> "Box":
        return Box(np.minimum(self.low, other.low), np.maximum(self.high, other.high))
