"""The one reader: any supported file or DICOM series to a checked image or mask."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType

import numpy as np

from autoatria.errors import UserError, raise_together
from autoatria.flags import Flag
from autoatria.geometry.box import Box
from autoatria.geometry.grid import Grid
from autoatria.geometry.orientation import Turn
from autoatria.geometry.values import values_in
from autoatria.io import dicom, dicom_masks, nifti, slicer
from autoatria.io.dicom_header import is_dicom
from autoatria.io.dicom_volumes import read_series
from autoatria.io.files import (
    NIFTI_SUFFIXES,
    SUFFIXES,
    check_is_file,
    files_in_zip,
    is_folder,
    volume_suffix,
    walk,
    with_data_file,
    with_header,
)
from autoatria.io.segments import distinct_values, from_one_hot
from autoatria.io.sniffing import wrong_name
from autoatria.io.volume import Volume, check_grid, pick_volume, soft_error
from autoatria.zips import is_zip, size_of


@dataclass(frozen=True)
class Step:
    """A step is one volume of a file whose fourth axis holds a scan's channels."""

    path: Path
    index: int
    of: int

    def __str__(self) -> str:
        return str(self.path)


# A path is a volume file, a multi-frame DICOM file, or a folder, zip or DICOMDIR that holds one volume.
ScanSource = Path | dicom.Series | Step | Volume

MAX_LABELS = 255
_ROUNDING_VOXELS = 0.1
_ROUNDING_LABEL = 0.01


def source_files(source: ScanSource) -> tuple[Path, ...]:
    if isinstance(source, Volume):
        return ()
    if isinstance(source, dicom.Series):
        return source.files
    if isinstance(source, Step):
        return with_data_file(source.path)
    if is_folder(source):
        return tuple(walk(source))
    return tuple(dicom.listed_in(source)) if dicom.is_dicomdir(source) else with_data_file(with_header(source))


def check_header(source: ScanSource) -> None:
    """Refuse an empty or oversized file at once, before it is hashed and before any network loads."""
    path = source.path if isinstance(source, Step) else source
    if isinstance(path, Path) and volume_suffix(path) and not is_folder(path):
        count_volumes(path)
    elif isinstance(path, Path):
        _check_file(path)


def count_volumes(path: Path) -> int:
    """Count the time points or channels of a volume file, from its header."""
    _check_file(path)
    return nifti.count_volumes(path) if volume_suffix(path) in NIFTI_SUFFIXES else _itk().count_volumes(path)


def read_image(source: ScanSource, choice: int | None = None) -> Volume:
    """Read and check a scan. `choice` picks among the time points or echoes of a source that has several."""
    volume = _read(source, choice)
    voxels = volume.voxels
    if not (np.isfinite(voxels.min()) and np.isfinite(voxels.max())):
        finite = np.isfinite(voxels)
        missing = voxels.size - np.count_nonzero(finite)
        np.copyto(voxels, voxels.min(where=finite, initial=np.inf), where=~finite)
        volume = replace(volume, flags=(*volume.flags, Flag.of("not_finite", voxels=int(missing))))
    if voxels.min() == voxels.max():
        raise UserError(source, "the image is constant: every voxel has one value", "Export it again.")
    return volume


def segment_labels(path: Path | Volume) -> dict[str, int]:
    """Read the named segments of a Slicer segmentation, DICOM SEG or RTSTRUCT from its header. Others have none."""
    named = _reader_of_segments(path)
    return named.segment_labels(path) if named else {}


def read_mask(path: Path | Volume, segments: Mapping[str, int] | None = None, choice: int | None = None) -> Volume:
    """Read whole, unsigned labels. `segments` says which named segments to take, and under which values."""
    if (named := _reader_of_segments(path)) and (own := named.segment_labels(path)):
        volume = named.read_segments(path, segments or distinct_values([own]))
        check_grid(path, volume.grid)
        return volume
    volume = _read(path, choice, every=True)
    labels = volume.voxels
    if labels.dtype.kind == "f":
        labels = np.rint(labels)
        if not (np.abs(labels).max() < 2**31 and np.abs(labels - volume.voxels).max() <= _ROUNDING_LABEL):
            raise soft_error(path)
    if labels.min() < 0:
        raise UserError(path, "it has negative values, as a scan would", "Give a mask with background 0.")
    if labels.ndim > 3:
        count = labels.shape[3]
        # A cine that was labelled at one time only would pass for one class among empty ones.
        is_picked = count == 1 or (choice is not None and np.count_nonzero(labels.any(axis=(0, 1, 2))) == 1)
        if not is_picked and (classes := from_one_hot(replace(volume, voxels=labels))):
            return classes
        labels = labels[..., pick_volume(path, count, choice)]
    if labels.max() > MAX_LABELS and len(values_in(labels)) > MAX_LABELS:
        cause = f"it has over {MAX_LABELS} different values, as a scan would"
        raise UserError(path, cause, "Check that images and masks are not swapped.")
    return replace(volume, voxels=labels.astype(np.min_scalar_type(int(labels.max())), copy=False))


def on_grid(volume: Volume, grid: Grid, subject: object, partner: object) -> np.ndarray:
    """Give a volume's voxels in the order of `grid`. Only rounding and axis order may differ.

    A file of named segments may cover just a part of the grid.
    """
    if volume.redrawn_on and grid is not volume.grid:
        return volume.redrawn_on(grid).voxels
    turn = Turn(*volume.grid.axes_along(grid.direction))
    voxels, own = turn.apply(volume.voxels), turn.apply_to_grid(volume.grid)
    remedy = "Save it on the same grid."
    box = Box.whole(own.shape)
    if volume.names:
        box = box.shifted(np.rint(np.linalg.solve(grid.affine, own.affine[:, 3])[:3]).astype(int))
    elif own.shape != grid.shape:
        sizes = [" × ".join(map(str, shape)) for shape in (own.shape, grid.shape)]
        raise UserError(subject, f"it has {sizes[0]} voxels, but {partner} has {sizes[1]}", remedy)
    if (apart := own.distance_to(grid.cropped(box.slices))) > _ROUNDING_VOXELS * grid.spacing.min():
        raise UserError(subject, f"its voxels lie up to {apart:.2f} mm from those of {partner}", remedy)
    if not volume.names:
        return voxels
    shared = box & Box.whole(grid.shape)
    whole = np.zeros(grid.shape, voxels.dtype)
    whole[shared.slices] = voxels[shared.within(box)]
    if np.count_nonzero(whole) < np.count_nonzero(voxels):
        raise UserError(subject, f"its segments reach outside {partner}", remedy)
    return whole


def _itk() -> ModuleType:
    """SimpleITK loads only when a file needs it."""
    from autoatria.io import itk

    return itk


def _reader_of_segments(path: Path | Volume) -> ModuleType | None:
    if isinstance(path, Volume) or is_folder(path):
        return None
    if volume_suffix(path):
        return slicer if volume_suffix(path).endswith((".nrrd", ".nhdr")) else None
    return dicom_masks if is_dicom(path) else None


def _check_file(path: Path) -> None:
    if re.search(r"[\ud800-\udfff]", os.path.realpath(path)):
        raise UserError(path, "its path is not UTF-8 text", "Rename it.")
    if is_folder(path):
        return
    check_is_file(path)
    if size_of(path) == 0:
        raise UserError(path, "the file is empty", "Copy or export it again.")
    if volume_suffix(path):
        if misnamed := wrong_name(path):
            raise misnamed
        check_is_file(with_data_file(path)[-1])


def _read(source: ScanSource, choice: int | None, every: bool = False) -> Volume:
    """With `every`, a volume file gives all of its volumes, on a fourth axis."""
    if isinstance(source, Step):
        if (count := count_volumes(source.path)) != source.of:
            remedy = "Give one volume for each channel, along its fourth axis."
            raise UserError(source, f"it holds {count} volumes, not {source.of} channels", remedy)
        return _read(source.path, source.index)
    if isinstance(source, Path):
        _check_file(source := with_header(source))
        source = source if volume_suffix(source) and not is_folder(source) else _only_scan(source)
    if isinstance(source, Volume):
        volume = source
    elif isinstance(source, dicom.Series):
        volume = read_series(source, choice)
    elif volume_suffix(source) in NIFTI_SUFFIXES:
        volume = nifti.read_nifti(source, choice, every)
    else:
        volume = _itk().read_itk(source, choice, every)
    check_grid(source, volume.grid)
    return volume


def _only_scan(path: Path) -> dicom.Series | Path:
    """Find the one DICOM volume in a file, folder, zip or DICOMDIR, or the one volume file in a zip."""
    files = files_in_zip(path) if is_zip(path) else source_files(path)
    found, unreadable = dicom.find_series(filter(is_dicom, files))
    raise_together(path, unreadable)
    if not found and is_zip(path) and len(inside := [*filter(volume_suffix, files)]) == 1:
        _check_file(inside[0])
        return inside[0]
    if not found:
        raise why_no_scan(path) or UserError(path, "it is not a scan", f"Give DICOM or one of {', '.join(SUFFIXES)}.")
    volumes = [series for series in found if series.is_volume] or found
    if len(volumes) > 1:
        cause = f"it holds DICOM series {', '.join(series.number for series in volumes)}"
        raise UserError(path, cause, "Keep only the series that was labelled in it.")
    return volumes[0]


def why_no_scan(path: Path) -> UserError | None:
    """Say what a file is, if it is known to be a DICOM mask or to have the wrong name."""
    if is_folder(path):
        return None
    if is_dicom(path):
        return mask_error(path) if dicom_masks.is_dicom_mask(path) else None
    return wrong_name(path)


def mask_error(subject: object) -> UserError:
    return UserError(subject, "it is a mask, not a scan", "Give the scan, or use 'autoatria mesh' on the mask.")
