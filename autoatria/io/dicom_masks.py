"""Reading the named structures of a DICOM SEG or RTSTRUCT."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from autoatria.errors import UserError
from autoatria.geometry.grid import Grid
from autoatria.io.contours import filled, grid_around, slice_step
from autoatria.io.dicom_header import MASK_MODALITIES, frames_of, is_dicom, opened
from autoatria.io.dicom_pixels import naming_plug_in
from autoatria.io.dicom_stacks import AXES_TOLERANCE
from autoatria.io.dicom_volumes import grid_of
from autoatria.io.segments import painted, value_of
from autoatria.io.volume import Volume, check_size, soft_error


def is_dicom_mask(path: Path) -> bool:
    with suppress(UserError):
        if is_dicom(path):
            with opened(path) as tags:
                return tags.get("Modality") in MASK_MODALITIES
    return False


def segment_labels(path: Path) -> dict[str, int]:
    """Read each structure's name and number. Other DICOM files have none."""
    with opened(path) as tags:
        names = _names(tags)
    return {name: max(number, 1) for number, name in reversed(names.items())}


def read_segments(path: Path, values: Mapping[str, int]) -> Volume:
    """Paint the structures named in `values` into one mask."""
    with opened(path, with_pixels=True) as tags:
        wanted = {number: value for number, name in _names(tags).items() if (value := value_of(name, values))}
        return (_from_frames if tags.Modality == "SEG" else _from_contours)(path, tags, wanted, values)


def _names(tags: Any) -> dict[int, str]:
    if tags.get("Modality") == "SEG":
        # A label map describes its background too.
        segments = [own for own in tags.SegmentSequence if own.SegmentNumber]
        return {int(own.SegmentNumber): _name(own.get("SegmentLabel"), own.SegmentNumber) for own in segments}
    if tags.get("Modality") != "RTSTRUCT":
        return {}
    # Points and open lines enclose nothing.
    drawn = {int(own.ReferencedROINumber) for own in tags.ROIContourSequence if any(_closed_contours(own))}
    regions = [own for own in tags.StructureSetROISequence if int(own.ROINumber) in drawn]
    if not regions:
        raise ValueError("it has no closed contour")
    return {int(own.ROINumber): _name(own.get("ROIName"), own.ROINumber) for own in regions}


def _name(label: object, number: int) -> str:
    return str(label or "").strip() or f"label_{number}"


def _from_frames(path: Path, tags: Any, wanted: Mapping[int, int], values: Mapping[str, int]) -> Volume:
    frames = [*frames_of(path, tags)]
    slices = [piece for frame in frames if (piece := frame.as_slice())]
    if len(slices) != int(tags.get("NumberOfFrames", 1)):
        raise UserError(path, "its frames do not say where they lie", "Export it again, or as NIfTI.")
    first, corners = slices[0], np.array([piece.position for piece in slices])
    if not np.allclose([piece.axes for piece in slices], first.axes, atol=AXES_TOLERANCE):
        raise UserError(path, "its frames are not parallel", "Export it from one 3D series.")
    # Empty frames are left out, so the grid is worked out from those that there are, with a blank one at each end.
    depths = corners @ first.normal
    step_mm = slice_step(path, depths, float(frames[0].tag("SpacingBetweenSlices", "SliceThickness", default=0)))
    places = np.rint((depths - depths.min()) / step_mm).astype(int)
    low, high = corners[depths.argmin()], corners[depths.argmax()]
    step = (high - low) / places.max() if places.max() else np.multiply(first.normal, step_mm)
    if np.abs(low + np.outer(places, step) - corners).max() > 0.1 * step_mm:
        raise UserError(path, "its frames are not in line", "Export it from one 3D series.")
    grid = grid_of(first, low - step, step, int(places.max()) + 3)
    check_size(path, grid.shape)
    check_size(path, (*first.size, 2, (len(slices) + 1) // 2))
    with naming_plug_in(path, tags):
        pixels = tags.pixel_array.reshape(len(slices), *first.size[::-1])
    if tags.SegmentationType == "FRACTIONAL" and np.count_nonzero(pixels) != np.count_nonzero(pixels == pixels.max()):
        raise soft_error(path)

    def inside(number: int) -> np.ndarray:
        voxels = np.zeros(grid.shape, bool, order="F")
        for frame, plane, place in zip(frames, pixels, places):
            if tags.SegmentationType == "LABELMAP":
                voxels[:, :, place + 1] |= number == plane.T
            elif frame.tag("ReferencedSegmentNumber") == number:
                voxels[:, :, place + 1] |= plane.T > 0
        return voxels

    return painted(grid, ((value, inside(number)) for number, value in wanted.items()), values)


def _from_contours(path: Path, tags: Any, wanted: Mapping[int, int], values: Mapping[str, int]) -> Volume:
    regions = {
        int(own.ReferencedROINumber): [np.array(line.ContourData, float).reshape(-1, 3) for line in lines]
        for own in tags.ROIContourSequence
        if (lines := [*_closed_contours(own)])
    }
    outlines = [(value, regions[number]) for number, value in wanted.items()]
    contours = [line for lines in ([own for _, own in outlines] or regions.values()) for line in lines]
    draw = partial(_drawn, path, outlines, values)
    return replace(draw(grid_around(path, contours)), redrawn_on=draw)


def _drawn(path: Path, outlines: list[tuple[int, list[np.ndarray]]], values: Mapping[str, int], grid: Grid) -> Volume:
    return painted(grid, ((value, filled(path, contours, grid)) for value, contours in outlines), values)


def _closed_contours(region: Any) -> Iterator[Any]:
    for contour in region.get("ContourSequence") or ():
        if contour.ContourGeometricType in ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR") and contour.NumberOfContourPoints > 2:
            yield contour
