"""The one type that carries a scan through every step."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from autoatria.flags import Flag
from autoatria.geometry.box import Box
from autoatria.geometry.correction import Correction, Geometry, GeometryNote
from autoatria.geometry.grid import Grid
from autoatria.geometry.orientation import Turn
from autoatria.geometry.resample import Limits, to_unit
from autoatria.io.volume import Volume

_SAMPLE_VOXELS = 250_000


@dataclass(frozen=True)
class Candidate:
    """A candidate is a geometry that other scans with this header truly had, and that this one may have."""

    geometry: Geometry
    # Whether the model's own training scans had it, or the scan has as many slices as a public set's that did.
    is_likely: bool


@dataclass(frozen=True, eq=False)
class Scan:
    """A scan has its voxels, knows where they truly lie, and knows the way back to its file.

    Every step works on `channels` and `grid`, which are views in LPS axis order. A tilted scan keeps its tilt.
    """

    # The first file as it was read. For a mask that has no scan, this is the mask's.
    file: Volume
    # In the file's axis order. Empty for a mask that has no scan.
    stored_channels: Sequence[np.ndarray]
    correction: Correction | None = None
    candidates: tuple[Candidate, ...] = ()
    # Whether the user has said which way it lies, so that no other way is tried.
    is_orientation_set: bool = False
    is_equalised: bool = False
    flags: tuple[Flag, ...] = ()
    # Each channel's range, where it is known already.
    known_limits: Sequence[Limits] | None = None

    @classmethod
    def of(cls, channels: Sequence[np.ndarray], grid: Grid, limits: Sequence[Limits] | None = None) -> "Scan":
        """Make a scan from arrays whose grid is true."""
        return cls(Volume(channels[0], grid), channels, known_limits=limits)

    @cached_property
    def stored_grid(self) -> Grid:
        """This is the true geometry in the file's axis order."""
        return self.correction.true.imposed_on(self.file.grid) if self.correction else self.file.grid

    @cached_property
    def turn(self) -> Turn:
        """It leads from the file's axis order to LPS order."""
        return Turn.to_lps(self.stored_grid)

    @cached_property
    def grid(self) -> Grid:
        return self.turn.apply_to_grid(self.stored_grid)

    @cached_property
    def channels(self) -> list[np.ndarray]:
        return [self.turn.apply(voxels) for voxels in self.stored_channels]

    @cached_property
    def limits(self) -> Sequence[Limits]:
        """Each channel's range holds all tissue, and a few extreme voxels can't move it."""
        return self.known_limits or [_intensity_limits(voxels) for voxels in self.channels]

    @cached_property
    def spacing(self) -> np.ndarray:
        """This is the voxel size in millimetres, in LPS order."""
        return self.grid.spacing.round(5)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.grid.shape

    @property
    def size_mm(self) -> np.ndarray:
        return self.spacing * self.shape

    @property
    def geometry(self) -> Geometry:
        return Geometry.of(self.stored_grid)

    def extent(self, spacing: ArrayLike) -> Box:
        """Give the whole scan as a box on the lattice of another spacing in millimetres."""
        return Box.whole(self.shape).scaled(self.spacing / spacing)

    def read_as(self, true: Geometry) -> "Scan":
        """Give the same voxels another true geometry."""
        header = Geometry.of(self.file.grid)
        correction = None if true.matches(header) else Correction(header=header, true=true)
        return replace(self, correction=correction, candidates=())

    def equalised(self) -> "Scan":
        """Equalise the contrast by CLAHE in 3D, with a context of an eighth of the scan along each axis."""
        if self.is_equalised:
            return self
        from skimage.exposure import equalize_adapthist

        whole = Box.whole(self.shape)
        channels = [equalize_adapthist(to_unit(*pair)).astype(np.float16) for pair in zip(self.channels, self.limits)]
        stored = [self.in_file_order(voxels, whole) for voxels in channels]
        return replace(self, stored_channels=stored, is_equalised=True, known_limits=[(0.0, 1.0)] * len(stored))

    def in_file_order(self, values: np.ndarray, box: Box) -> np.ndarray:
        """Lay values that fill `box` of `grid` on the file's own voxels. The others are zero."""
        whole = np.zeros(self.file.grid.shape, values.dtype, order="F")
        self.turn.apply(whole)[box.slices] = values
        return whole

    def overlay(self, voxels: np.ndarray) -> Volume:
        """Give voxels in the file's order the file's header, with a note of the true geometry if that differs."""
        return replace(self.file, voxels=voxels, note=note_of(self.correction))


def note_of(correction: Correction | None) -> GeometryNote | None:
    return GeometryNote(true=correction.true, header=correction.header) if correction else None


def thinned(voxels: np.ndarray) -> np.ndarray:
    """Take an even sample of about a quarter of a million voxels."""
    stride = max(1, int((voxels.size / _SAMPLE_VOXELS) ** (1 / 3)))
    return voxels[::stride, ::stride, ::stride]


def _intensity_limits(voxels: np.ndarray) -> Limits:
    low, high = np.percentile(thinned(voxels).astype(np.float64), (0.1, 99.9))
    if high <= low:
        low, high = voxels.min(), voxels.max()
    return float(low), float(high) + 0.25 * (float(high) - float(low))
