"""DICOM files to series, and a series to a volume. No tag that identifies a patient is kept."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from autoatria.errors import UserError, blaming_file, raise_together
from autoatria.geometry.grid import Grid
from autoatria.io.files import check_is_file
from autoatria.io.volume import Volume, check_size, colour_error, pick_volume

# What tells apart the volumes of one series: a name for it, then its tags in classic and enhanced files.
_VARIANTS = {
    "part": ("ComplexImageComponent",),
    "type": ("FrameType", "ImageType"),
    "echo time": ("EffectiveEchoTime", "EchoTime"),
    "b-value": ("DiffusionBValue",),
    "time point": ("TemporalPositionIndex", "TemporalPositionIdentifier"),
    "trigger time": ("NominalCardiacTriggerDelayTime", "TriggerTime"),
    "stack": ("StackID",),
    "acquisition": ("AcquisitionNumber",),
}
_GEOMETRY = ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing")
_MIN_SLICES = 3


@dataclass(frozen=True, slots=True)
class Slice:
    path: Path
    frame: int
    position: tuple[float, ...]
    axes: tuple[float, ...]
    pixel_spacing: tuple[float, ...]
    size: tuple[int, int]
    rescale: tuple[float, float]
    variant: tuple[str, ...]
    is_phase: bool
    is_colour: bool


@dataclass(frozen=True)
class Series:
    number: str
    slices: tuple[Slice, ...]
    unreadable: tuple[UserError, ...] = ()

    @property
    def files(self) -> tuple[Path, ...]:
        return tuple(dict.fromkeys(piece.path for piece in self.slices))

    @property
    def is_volume(self) -> bool:
        """Single images are no volume, nor are scouts: a few slices in each of two or three perpendicular planes."""
        normals = np.array([np.cross(piece.axes[:3], piece.axes[3:]) for piece in self.slices])
        cosines = np.abs(normals @ normals[0])
        is_parallel, is_across = cosines > 0.99, cosines < 0.1
        is_scout = (is_parallel | is_across).all() and 0.1 < is_parallel.mean() < 0.7
        return len(self.slices) >= _MIN_SLICES and not is_scout

    def __str__(self) -> str:
        files = self.files
        return str(files[0]) if len(files) == 1 else f"{files[0].parent} (series {self.number})"


def is_dicom(path: Path) -> bool:
    check_is_file(path)
    if path.suffix.lower() in (".dcm", ".ima"):
        return True
    with blaming_file(path, "DICOM"), path.open("rb") as file:
        start = file.read(132)
    # A copy cut off this early has no mark yet, but a PACS's file names have no other suffix than a number.
    return start[128:] == b"DICM" or (not any(start) and len(start) < 132 and not path.suffix[1:].isalpha())


def find_series(paths: Iterable[Path]) -> tuple[list[Series], list[UserError]]:
    """Group DICOM files by their headers. Also returns the unreadable files that lie beside no series."""
    grouped: dict[tuple[str, str], dict[Path, dict[object, list[Slice]]]] = defaultdict(lambda: defaultdict(dict))
    unreadable: dict[Path, list[UserError]] = defaultdict(list)
    for path in paths:
        try:
            series, instance, slices = _read_header(path)
        except UserError as error:
            unreadable[path.parent].append(error)
            continue
        if slices:
            # An export may hold one image twice.
            grouped[series][path.parent].setdefault((instance, slices[0].position, slices[0].variant), slices)
    found, spoiled = [], set()
    for (_, number), folders in grouped.items():
        for slices in _joined([[piece for own in files.values() for piece in own] for files in folders.values()]):
            # An unreadable neighbour may be this series' last slice, whose loss would leave no gap.
            homes = {piece.path.parent for piece in slices} if len({piece.path for piece in slices}) > 1 else set()
            found.append(Series(number, tuple(slices), tuple(e for home in sorted(homes) for e in unreadable[home])))
            spoiled |= homes if found[-1].is_volume else set()
    return found, [error for folder, errors in unreadable.items() if folder not in spoiled for error in errors]


def _joined(folders: list[list[Slice]]) -> list[list[Slice]]:
    """A long series may spill over several folders. Folders that repeat its positions are scans of their own."""
    positions = [{piece.position for piece in slices} for slices in folders]
    repeat = len(set().union(*positions)) < sum(map(len, positions))
    return folders if repeat and min(map(len, positions)) > 1 else [[piece for own in folders for piece in own]]


def _read_header(path: Path) -> tuple[tuple[str, str], str, list[Slice]]:
    import pydicom

    # pydicom's warnings quote the values of tags.
    with blaming_file(path, "DICOM"), warnings.catch_warnings(action="ignore"):
        header = pydicom.dcmread(path, stop_before_pixels=True, force=True)
        if "Rows" not in header:
            kind = header.file_meta.get("MediaStorageSOPClassUID")
            if not kind or "Image Storage" in kind.name:
                raise EOFError("the header ends before the image")
            return ("", ""), "", []
        if header.get("Modality") in ("SEG", "RTDOSE"):
            return ("", ""), "", []
        shared = (header.get("SharedFunctionalGroupsSequence") or [[]])[0]
        slices = []
        for frame, groups in enumerate(header.get("PerFrameFunctionalGroupsSequence") or [[]]):
            macros = [
                group.value[0]
                for group in (*groups, *shared)
                if group.VR == "SQ" and group.value and not group.is_private
            ]
            if piece := _slice(path, frame, [*macros, header]):
                slices.append(piece)
        series = str(header.get("SeriesInstanceUID", path.parent)), str(header.get("SeriesNumber") or 0)
        return series, str(header.get("SOPInstanceUID", path)), slices


def _slice(path: Path, frame: int, places: list[Any]) -> Slice | None:
    def tag(*keywords: str, default: Any = None) -> Any:
        values = (place.get(keyword) for keyword in keywords for place in places)
        return next((value for value in values if value is not None and value != ""), default)

    if any(tag(keyword) is None for keyword in _GEOMETRY):
        return None
    position, axes, pixel_spacing = (tuple(map(float, tag(keyword))) for keyword in _GEOMETRY)
    kinds = {*tag("FrameType", "ImageType", default=()), tag("ComplexImageComponent")}
    return Slice(
        path,
        frame,
        position,
        axes,
        pixel_spacing,
        size=(int(tag("Columns")), int(tag("Rows"))),
        rescale=(float(tag("RescaleSlope", default=1)), float(tag("RescaleIntercept", default=0))),
        variant=tuple(re.sub(r"[][']", "", str(tag(*keywords, default=""))) for keywords in _VARIANTS.values()),
        is_phase=bool(kinds & {"P", "PHASE"}),
        is_colour=tag("SamplesPerPixel", default=1) > 1,
    )


def read_series(series: Series, choice: int | None) -> Volume:
    from pydicom.pixels import iter_pixels

    raise_together(series, series.unreadable)
    if any(piece.is_colour for piece in series.slices):
        raise colour_error(series)
    volumes = _split(series)
    if choice is None:
        # Nobody segments a phase map. A real part may be the image that is wanted, as in PSIR.
        magnitudes = {name: slices for name, slices in volumes.items() if not slices[0].is_phase}
        volumes = magnitudes if len(magnitudes) == 1 else volumes
    listing = "; ".join(f"{number}: {name}" for number, name in enumerate(volumes))
    slices, grid = _stack(series, list(volumes.values())[pick_volume(series, len(volumes), choice, listing)])
    voxels = np.empty(grid.shape, np.float32, order="F")
    places: dict[Path, dict[int, int]] = defaultdict(dict)
    for place, piece in enumerate(slices):
        places[piece.path][piece.frame] = place
    for path, frames in places.items():
        with blaming_file(path, "DICOM"), warnings.catch_warnings(action="ignore"):
            for place, pixels in zip(frames.values(), iter_pixels(path, indices=list(frames)), strict=True):
                slope, intercept = slices[place].rescale
                voxels[:, :, place] = pixels.T * slope + intercept
    return Volume(voxels, grid, slices=tuple(slices))


def _split(series: Series) -> dict[str, list[Slice]]:
    """Part a series by each tag that differs between slices at one position."""
    volumes = {"": list(series.slices)}
    for index, name in enumerate(_VARIANTS):
        parted: dict[str, list[Slice]] = defaultdict(list)
        for label, slices in volumes.items():
            positions = len({piece.position for piece in slices})
            tells_apart = len({(piece.position, piece.variant[index]) for piece in slices}) > positions
            for piece in slices:
                parted[f"{label} {name} {piece.variant[index]}".strip() if tells_apart else label].append(piece)
        volumes = parted
    # By length first, so that echo time 10 follows echo time 9.
    return dict(sorted(volumes.items(), key=lambda volume: (len(volume[0]), volume[0])))


def _stack(series: Series, slices: list[Slice]) -> tuple[list[Slice], Grid]:
    """Put slices in order along their normal, and refuse any that don't make a regular grid."""
    first = slices[0]
    remedy = "Export the whole 3D series again."
    check_size(series, (*first.size, len(slices)))
    if not np.allclose([piece.axes for piece in slices], first.axes, atol=2e-3):
        raise UserError(series, "its slices are not parallel", remedy)
    same_spacing = np.allclose([piece.pixel_spacing for piece in slices], first.pixel_spacing, rtol=1e-3)
    if not same_spacing or any(piece.size != first.size for piece in slices):
        raise UserError(series, "its slices differ in size", remedy)
    across, down = np.reshape(first.axes, (2, 3))
    normal = np.cross(across, down)
    slices = sorted(slices, key=lambda piece: float(normal @ piece.position))
    positions = np.array([piece.position for piece in slices])
    gaps = np.diff(positions @ normal)
    if gaps.min() < 1e-3:
        raise UserError(series, "several slices lie at one position, and no tag tells them apart", remedy)
    regular = np.linspace(positions[0], positions[-1], len(slices))
    if np.linalg.norm(positions - regular, axis=1).max() > 0.1 * gaps.mean():
        cause = f"slices are missing or unevenly spaced (gaps of {gaps.min():.2f} to {gaps.max():.2f} mm)"
        raise UserError(series, cause, remedy)
    affine = np.eye(4)
    columns = across * first.pixel_spacing[1], down * first.pixel_spacing[0], regular[1] - regular[0]
    affine[:3] = np.column_stack([*columns, positions[0]])
    return slices, Grid((*first.size, len(slices)), affine)
