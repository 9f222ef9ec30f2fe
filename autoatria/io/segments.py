"""Structures that are stored apart, and may overlap, to one mask."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np

from autoatria.flags import Flag
from autoatria.geometry.grid import Grid
from autoatria.io.volume import Volume


def value_of(name: str, values: Mapping[str, int]) -> int:
    """Look a segment's name up in any letter case. One that is not wanted has the value 0."""
    return next((value for own, value in values.items() if own.casefold() == name.casefold()), 0)


def distinct_values(files: list[dict[str, int]], taken: Mapping[str, int] | None = None) -> dict[str, int]:
    """Give each segment name, in any letter case, one value: its file's own, unless another name has it."""
    values = dict(taken or {})
    for segments in files:
        for name, value in segments.items():
            if not value_of(name, values):
                values[name] = max(values.values()) + 1 if value in values.values() else value
    return values


def painted(grid: Grid, segments: Iterable[tuple[int, np.ndarray]], values: Mapping[str, int]) -> Volume:
    """Paint each segment's voxels with its value. An overlap goes to the smaller segment, and is flagged."""
    # Indices take far less room than a whole volume for each segment.
    indexed = [(value, np.flatnonzero(inside.T)) for value, inside in segments]
    mask = np.zeros(grid.shape, np.min_scalar_type(max(values.values(), default=0)), order="F")
    flat, names, flags = mask.reshape(-1, order="F"), {value: name for name, value in values.items()}, []
    for value, inside in sorted(indexed, key=lambda segment: -segment[1].size):
        covered, counts = np.unique(flat[inside], return_counts=True)
        flags += [
            Flag.of("segments_overlap", names[value], other=names[other], voxels=voxels)
            for other, voxels in zip(covered.tolist(), counts.tolist())
            if other not in (0, value)
        ]
        flat[inside] = value
    return Volume(mask, grid, tuple(flags), names=names)


def from_one_hot(volume: Volume) -> Volume | None:
    """Take each step of the fourth axis as a class, or give None if the steps are time points.

    A class that fills all that the others leave is the background. The others are numbered from 1.
    """
    steps = np.moveaxis(volume.voxels, 3, 0)
    if any(np.count_nonzero(step) != np.count_nonzero(step == top) for step in steps if (top := step.max())):
        return None
    classes = [step > 0 for step in steps]
    corners = [np.count_nonzero(own[np.ix_(*[(0, -1)] * 3)]) for own in classes]
    background = max(range(len(classes)), key=corners.__getitem__)
    others = classes[:background] + classes[background + 1 :]
    if np.array_equal(classes[background], ~np.logical_or.reduce(others)):
        classes = others
    inside = [np.flatnonzero(own.T) for own in classes]
    # A structure at two times lies mostly in the same place, which two structures don't.
    if any(4 * np.intersect1d(a, b, assume_unique=True).size > a.size + b.size for a, b in combinations(inside, 2)):
        return None
    mask = painted(volume.grid, enumerate(classes, 1), {f"label_{n}": n for n in range(1, len(classes) + 1)})
    return replace(volume, voxels=mask.voxels, flags=(*volume.flags, *mask.flags))
