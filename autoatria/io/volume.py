"""A volume in memory, and the checks that every format shares."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from autoatria.errors import UserError
from autoatria.flags import Flag
from autoatria.geometry.correction import GeometryNote
from autoatria.geometry.grid import Grid

MAX_VOXELS = 2**30
MAX_SIDE = 4096
MAX_SHEAR = 0.01


@dataclass(frozen=True, eq=False)
class Volume:
    """A volume is one file's voxels in its own axis order, with the geometry that its header states."""

    voxels: np.ndarray
    grid: Grid
    flags: tuple[Flag, ...] = ()
    # A mask takes both of a NIfTI scan's transforms from here, so that it overlays in every viewer.
    nifti_header: Any = None
    # Our own masks say in their header what its true geometry is.
    note: GeometryNote | None = None
    # The segments of a file that names them. Such a file may cover just a part of its scan.
    names: dict[int, str] = field(default_factory=dict)
    # Contours have no voxels of their own, and this draws them on a scan's.
    redrawn_on: Callable[[Grid], "Volume"] | None = None
    # If not, the grid has 1 mm in its place.
    has_spacing: bool = True
    # Of a DICOM scan, in the order of the last axis.
    slices: tuple[Any, ...] = ()

    def __str__(self) -> str:
        return "the image"


def check_size(subject: object, shape: Sequence[int]) -> None:
    """Refuse a size past the limit, before any voxel is read. Axes past the third are time points."""
    size = " × ".join(map(str, shape))
    if math.prod(map(int, shape)) > MAX_VOXELS or max(shape[:3], default=0) > MAX_SIDE:
        cause = f"its {size} voxels are past the limit of {MAX_VOXELS:,}, or {MAX_SIDE} along one axis"
        raise UserError(subject, cause, "Crop it, or export it again if the header is damaged.")
    if min(shape, default=0) < 1:
        raise UserError(subject, f"its header gives it no voxels ({size})", "Export it again.")
    if len(shape) < 3 or min(shape[:3]) < 2:
        raise UserError(subject, f"it is one slice ({size}), not a volume", "Give the whole 3D scan.")


def check_grid(subject: object, grid: Grid) -> None:
    if not np.isfinite(grid.affine).all() or not 1e-4 < grid.spacing.min() <= grid.spacing.max() < 1e9:
        raise UserError(subject, "its header has no usable voxel size", "Export it again.")
    if grid.shear > MAX_SHEAR:
        cause = f"its axes are sheared by {np.degrees(np.arcsin(min(grid.shear, 1))):.1f}°"
        raise UserError(subject, cause, "Resample it to a rectangular grid, for example in 3D Slicer.")


def colour_error(subject: object) -> UserError:
    return UserError(subject, "it holds RGB colour or complex values", "Give the grey magnitude scan.")


def soft_error(subject: object) -> UserError:
    return UserError(subject, "it is a soft mask: its values are not whole numbers", "Threshold it first.")


def pick_volume(subject: object, count: int, choice: int | None, kinds: str = "time points") -> int:
    """Decide which of a file's volumes to read. A file with only one ignores the setting."""
    if count == 1:
        return 0
    if choice is None or choice >= count:
        remedy = f"Pick one with volume=0 to volume={count - 1}."
        raise UserError(subject, f"it holds {count} volumes ({kinds})", remedy)
    return choice
