"""NRRD and MetaImage through SimpleITK, and the segments of a Slicer segmentation."""

import re
from collections.abc import Mapping
from itertools import count, takewhile
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from SimpleITK import Image

from autoatria.errors import UserError, blaming_file
from autoatria.flags import Flag
from autoatria.geometry.grid import Grid
from autoatria.io.files import text_header
from autoatria.io.volume import Volume, check_size, colour_error, pick_volume

_MILLIMETRES_PER_UNIT = {"m": 1000.0, "cm": 10.0, "um": 0.001, "µm": 0.001, "micron": 0.001, "microns": 0.001}


def read_itk(path: Path, choice: int | None) -> Volume:
    stack, grid = _read_stack(path)
    is_colour = re.search(r"kinds:.*(color|complex)", text_header(path), re.IGNORECASE)
    if is_colour or stack.dtype.kind == "c" or (len(stack) in (3, 4) and _has_byte_components(path)):
        raise colour_error(path)
    return Volume(stack[pick_volume(path, len(stack), choice)], grid)


def segment_labels(path: Path) -> dict[str, int]:
    """Read the name and label value of each Slicer segment. Other NRRD files have none."""
    return {name: value for name, _, value in _segments(path)}


def read_segments(path: Path, values: Mapping[str, int]) -> Volume:
    """Paint the segments named in `values`, from all layers, into one mask."""
    layers, grid = _read_stack(path)
    spelling = {name.casefold(): name for name in values}
    wanted = [
        (spelling[name.casefold()], layers[layer] == value)
        for name, layer, value in _segments(path)
        if name.casefold() in spelling
    ]
    mask = np.zeros(grid.shape, np.min_scalar_type(max(values.values(), default=0)))
    names = {value: name for name, value in values.items()}
    flags = []
    for name, inside in sorted(wanted, key=lambda segment: -np.count_nonzero(segment[1])):
        covered, counts = np.unique(mask[inside], return_counts=True)
        flags += [
            Flag.of("segments_overlap", name, other=names[other], voxels=voxels)
            for other, voxels in zip(covered.tolist(), counts.tolist())
            if other not in (0, values[name])
        ]
        mask[inside] = values[name]
    return Volume(mask, grid, tuple(flags), names=names)


def _segments(path: Path) -> list[tuple[str, int, int]]:
    fields = dict(re.findall(r"^(Segment\d+_\w+):=(.*?)\r?$", text_header(path), re.MULTILINE))
    numbers = takewhile(lambda number: f"Segment{number}_Name" in fields, count())
    with blaming_file(path, "NRRD"):
        # Before Slicer 4.11 each segment had a layer of its own, and the value 1.
        return [
            (
                fields[f"Segment{number}_Name"],
                int(fields.get(f"Segment{number}_Layer", number)),
                int(fields.get(f"Segment{number}_LabelValue", 1)),
            )
            for number in numbers
        ]


def open_header(path: Path) -> sitk.ImageFileReader:
    """Give a reader that has seen the header, and refuse a size past the limit."""
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO("NrrdImageIO" if path.suffix.lower() in (".nrrd", ".nhdr") else "MetaImageIO")
    with blaming_file(path, "NRRD or MetaImage"):
        reader.ReadImageInformation()
    size, components = reader.GetSize(), reader.GetNumberOfComponents()
    check_size(path, size if components == 1 else (*size, components))
    if components > 1 and len(size) > 3:
        raise UserError(path, "it has five axes", "Save one 3D volume from it.")
    return reader


def _has_byte_components(path: Path) -> bool:
    return bool(open_header(path).GetPixelID() == sitk.sitkVectorUInt8)


def _read_stack(path: Path) -> tuple[np.ndarray, Grid]:
    """Read all of a file's volumes, indexed [volume, i, j, k]."""
    with blaming_file(path, "NRRD or MetaImage"):
        image = open_header(path).Execute()
    unit = re.search(r'^space units: *"(\w+)"', text_header(path), re.MULTILINE)
    return _unpacked(image, _MILLIMETRES_PER_UNIT.get(unit[1].lower(), 1.0) if unit else 1.0)


def _unpacked(image: Image, millimetres: float = 1) -> tuple[np.ndarray, Grid]:
    size, voxels = image.GetSize(), sitk.GetArrayFromImage(image)
    is_vector = image.GetNumberOfComponentsPerPixel() > 1
    stack = voxels.T if is_vector else voxels.reshape(-1, *size[2::-1]).transpose(0, 3, 2, 1)
    direction = np.reshape(image.GetDirection(), (len(size), len(size)))[:3, :3]
    spacing, origin = np.multiply([image.GetSpacing()[:3], image.GetOrigin()[:3]], millimetres)
    return stack, Grid.of(size[:3], spacing, direction, origin)


def from_image(image: Image) -> Volume:
    check_size("the image", image.GetSize())
    stack, grid = _unpacked(image)
    if len(stack) > 1 or stack.dtype.kind == "c":
        raise UserError("the image", "it has several components or time points", "Give one grey 3D image.")
    return Volume(stack[0], grid)


def to_image(volume: Volume) -> Image:
    image = sitk.GetImageFromArray(volume.voxels.T)
    image.SetSpacing(volume.grid.spacing)
    image.SetDirection(volume.grid.direction.ravel())
    image.SetOrigin(volume.grid.origin)
    return image
