"""NRRD and MetaImage, through SimpleITK."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from SimpleITK import Image

from autoatria.errors import UserError, blaming_file
from autoatria.flags import Flag
from autoatria.geometry.grid import Grid
from autoatria.io.files import text_header, with_data_file
from autoatria.io.volume import Volume, check_size, colour_error, pick_volume
from autoatria.zips import on_disk

# By how the unit's name starts.
_MILLIMETRES_PER_UNIT = {r"mm|milli|\?|$": 1.0, "cm|centi": 10.0, "[uµμ]m|micro": 0.001, "m$|met": 1000.0}
_UNIT = r'(?:(?:space )?units:[^"\n]*(?:"" *)?"|DistanceUnits *= *)([^"\s]*)'
_GEOMETRY = r"^[ \t]*(?:space directions|spacings|Element(?:Spacing|Size)|TransformMatrix|Orientation|Rotation)\b.*"
_SPACING = r"space directions:.*\d|spacings:.*\d|Element(Spacing|Size) *="
# ITK writes a file with a fourth axis in a space that it does not name.
_ORIENTATION = r"space: *(right|left|[RL][AP]S)|space dimension: *4|(TransformMatrix|Orientation|Rotation) *="


def read_itk(path: Path, choice: int | None = None, every: bool = False) -> Volume:
    """Read one volume or, with `every`, all of the file's on a fourth axis."""
    with _opened(path) as reader:
        image = reader.Execute()
    header = text_header(path)

    def field(pattern: str) -> re.Match[str] | None:
        return re.search(f"^(?:{pattern})", header, re.IGNORECASE | re.MULTILINE)

    unit = found[1].lower() if (found := field(_UNIT)) else ""
    millimetres = next((size for name, size in _MILLIMETRES_PER_UNIT.items() if re.match(name, unit)), None)
    stack, grid = _unpacked(image, millimetres or 1)
    may_be_colour = len(stack) in (3, 4) and image.GetPixelID() == sitk.sitkVectorUInt8 and not every
    if may_be_colour or field("kinds:.*(color|complex)") or stack.dtype.kind == "c":
        raise colour_error(path)
    voxels = np.moveaxis(stack, 0, 3) if every else stack[pick_volume(path, len(stack), choice)]
    is_oriented = field(_ORIENTATION) and not field("spacings:")
    flags = () if is_oriented else (Flag.of("no_orientation"),)
    return Volume(voxels, grid, flags, has_spacing=bool(millimetres and field(_SPACING)))


def count_volumes(path: Path) -> int:
    """Read a file's header alone, and refuse it if it claims a size past the limit."""
    with _opened(path) as reader:
        return math.prod(reader.GetSize()[3:]) * reader.GetNumberOfComponents()


@contextmanager
def _opened(path: Path) -> Iterator[sitk.ImageFileReader]:
    _check_numbers(path)
    reader = sitk.ImageFileReader()
    reader.SetImageIO("NrrdImageIO" if path.suffix.lower() in (".nrrd", ".nhdr") else "MetaImageIO")
    with blaming_file(path, "NRRD or MetaImage"), on_disk(with_data_file(path)) as readable:
        reader.SetFileName(str(readable))
        reader.ReadImageInformation()
        size, components = reader.GetSize(), reader.GetNumberOfComponents()
        check_size(path, size if components == 1 or len(size) < 3 else (*size, components))
        if len(size) + (components > 1) > 4:
            raise UserError(path, "it has five axes", "Save one 3D volume from it.")
        yield reader


def _check_numbers(path: Path) -> None:
    """Refuse the headers on which ITK crashes, or never finishes inverting the matrix."""
    header = text_header(path)
    if re.search(r"NDims(?![ \t]*=[ \t]*[1-9]\s)", header):
        raise UserError(path, "its header has no usable number of axes", "Export it again.")
    for line in re.findall(_GEOMETRY, header, re.IGNORECASE | re.MULTILINE):
        # NRRD's spacings have nan for an axis that is not in space.
        if re.search(r"inf|e\+?0*[1-9]\d|(?<![\d.])\d{30}|^(?!spacings).*nan", line, re.IGNORECASE):
            raise UserError(path, "its header has no usable voxel size", "Export it again.")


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
