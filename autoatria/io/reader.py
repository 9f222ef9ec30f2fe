"""The one reader: any supported file or DICOM series to a checked image or mask."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from autoatria.errors import UserError, raise_together
from autoatria.flags import Flag
from autoatria.geometry.box import Box
from autoatria.geometry.grid import Grid
from autoatria.geometry.orientation import Turn
from autoatria.geometry.values import values_in
from autoatria.io import dicom
from autoatria.io.files import NIFTI_SUFFIXES, SUFFIXES, check_is_file, is_folder, volume_suffix, walk, with_data_file
from autoatria.io.nifti import open_nifti_header, read_nifti
from autoatria.io.volume import Volume, check_grid

# A path is a volume file, a multi-frame DICOM file, or a folder that holds one DICOM volume.
ScanSource = Path | dicom.Series | Volume

MAX_LABELS = 255
_ROUNDING_VOXELS = 0.1
_ROUNDING_LABEL = 0.01


def source_files(source: ScanSource) -> tuple[Path, ...]:
    if isinstance(source, Volume):
        return ()
    if isinstance(source, dicom.Series):
        return source.files
    return tuple(walk(source)) if is_folder(source) else with_data_file(source)


def check_header(source: ScanSource) -> None:
    """Refuse an empty or oversized file at once, before it is hashed and before any network loads."""
    if not isinstance(source, Path):
        return
    if re.search(r"[\ud800-\udfff]", os.path.realpath(source)):
        raise UserError(source, "its path is not UTF-8 text", "Rename it.")
    if is_folder(source):
        return
    check_is_file(source)
    if source.stat().st_size == 0:
        raise UserError(source, "the file is empty", "Copy or export it again.")
    if not volume_suffix(source):
        return
    if volume_suffix(source) in NIFTI_SUFFIXES:
        open_nifti_header(source)
    else:
        from autoatria.io.itk import open_header

        check_is_file(with_data_file(source)[-1])
        open_header(source)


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
    """Read the named segments of a Slicer segmentation from its header. Other masks have none."""
    if isinstance(path, Volume) or not volume_suffix(path).endswith((".nrrd", ".nhdr")):
        return {}
    from autoatria.io import itk

    return itk.segment_labels(path)


def read_mask(path: Path | Volume, segments: Mapping[str, int] | None = None) -> Volume:
    """Read whole, unsigned labels. `segments` says which Slicer segments to take, and under which values."""
    if isinstance(path, Path) and (own := segment_labels(path)):
        from autoatria.io.itk import read_segments

        volume = read_segments(path, segments or distinct_values([own]))
        check_grid(path, volume.grid)
        return volume
    volume = _read(path, None)
    labels = volume.voxels
    if labels.dtype.kind == "f":
        labels = np.rint(labels)
        if not np.abs(labels - volume.voxels).max() <= _ROUNDING_LABEL:
            raise UserError(path, "it is a soft mask: its values are not whole numbers", "Threshold it first.")
    if labels.min() < 0:
        raise UserError(path, "it has negative values, as a scan would", "Give a mask with background 0.")
    if labels.max() > MAX_LABELS and len(values_in(labels)) > MAX_LABELS:
        cause = f"it has over {MAX_LABELS} different values, as a scan would"
        raise UserError(path, cause, "Check that images and masks are not swapped.")
    return replace(volume, voxels=labels.astype(np.min_scalar_type(int(labels.max())), copy=False))


def distinct_values(files: list[dict[str, int]], taken: Mapping[str, int] | None = None) -> dict[str, int]:
    """Give each segment name, in any letter case, one value: Slicer's own, unless another name has it."""
    values = dict(taken or {})
    for segments in files:
        for name, value in segments.items():
            if name.casefold() not in map(str.casefold, values):
                values[name] = max(values.values()) + 1 if value in values.values() else value
    return values


def on_grid(volume: Volume, grid: Grid, subject: object, partner: object) -> np.ndarray:
    """Give a volume's voxels in the order of `grid`. Only rounding and axis order may differ.

    Slicer crops its segmentations, so those may cover just a part of the grid.
    """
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


def _read(source: ScanSource, choice: int | None) -> Volume:
    check_header(source)
    # Each library loads only when a file needs it.
    if isinstance(source, Volume):
        volume = source
    elif isinstance(source, dicom.Series):
        volume = dicom.read_series(source, choice)
    elif source.is_dir() or not volume_suffix(source):
        volume = dicom.read_series(_only_series(source), choice)
    elif volume_suffix(source) in NIFTI_SUFFIXES:
        volume = read_nifti(source, choice)
    else:
        from autoatria.io.itk import read_itk

        volume = read_itk(source, choice)
    check_grid(source, volume.grid)
    return volume


def _only_series(path: Path) -> dicom.Series:
    found, unreadable = dicom.find_series(file for file in source_files(path) if dicom.is_dicom(file))
    raise_together(path, unreadable)
    if not found:
        raise UserError(path, "it is not a scan", f"Give DICOM or one of {', '.join(SUFFIXES)}.")
    volumes = [series for series in found if series.is_volume] or found
    if len(volumes) > 1:
        cause = f"it holds DICOM series {', '.join(series.number for series in volumes)}"
        raise UserError(path, cause, "Keep only the series that was labelled in this folder.")
    return volumes[0]
