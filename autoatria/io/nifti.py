"""NIfTI-1, NIfTI-2 and Analyze, through nibabel: ITK reads cut-off files without a word and hides NaN."""

import logging
import math
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import IO, Any

import numpy as np

from autoatria import worker_process
from autoatria.errors import UserError, blaming_file
from autoatria.flags import Flag
from autoatria.geometry.correction import GeometryNote
from autoatria.geometry.grid import LPS_TO_RAS, Grid
from autoatria.io.files import with_data_file
from autoatria.io.volume import Volume, check_size, colour_error, pick_volume
from autoatria.storage import atomic
from autoatria.zips import open_file

_MILLIMETRES_PER_UNIT = {1: 1000.0, 3: 0.001}
_CHUNK_BYTES = 1 << 22
_SPATIAL_FIELDS = (
    "pixdim xyzt_units qform_code quatern_b quatern_c quatern_d qoffset_x qoffset_y qoffset_z "
    "sform_code srow_x srow_y srow_z"
)
_QUIET = logging.Logger("autoatria.nifti", logging.CRITICAL + 1)


def _nibabel() -> Any:
    """Import nibabel. A worker does so with pydicom hidden, which takes a tenth of a second and is of no use here."""
    if worker_process.is_worker and not {"nibabel", "pydicom"} & sys.modules.keys():
        sys.modules["pydicom"] = None  # type: ignore[assignment]
        try:
            return import_module("nibabel")
        finally:
            del sys.modules["pydicom"]
    return import_module("nibabel")


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    # The same format as the standard library's gzip, read twice as fast and written five times as fast.
    from isal import igzip

    with blaming_file(path, "NIfTI"), open_file(path) as file:
        yield igzip.IGzipFile(fileobj=file) if path.suffix.lower() == ".gz" else file


def count_volumes(path: Path) -> int:
    """Read a file's header alone, and refuse it if it claims a size past the limit."""
    with _opened(path) as file:
        return math.prod(_read_header(path, file)[0].get_data_shape()[3:])


def _read_header(path: Path, file: IO[bytes]) -> tuple[Any, bool]:
    """Give the header, mended where nibabel can, and whether it had a voxel size before that."""
    nibabel = _nibabel()
    start = file.read(nibabel.Nifti2Header.sizeof_hdr)
    if kinds := [kind for kind in (nibabel.Nifti2Header, nibabel.Nifti1Header) if kind.may_contain_header(start)]:
        header = kinds[0](start[: kinds[0].sizeof_hdr], check=False)
    elif ".hdr" in path.name.lower() and nibabel.AnalyzeHeader.may_contain_header(start):
        # Analyze has other things where NIfTI has its orientation.
        header = nibabel.Nifti1Header(start[: nibabel.Nifti1Header.sizeof_hdr], check=False)
        header["magic"], header["qform_code"], header["sform_code"], header["xyzt_units"] = b"ni1", 0, 0, 0
    else:
        raise ValueError("it does not start with a NIfTI header")
    check_size(path, header.get_data_shape())
    sizes = header["pixdim"][1:4]
    has_sizes = bool(sizes.all() and np.isfinite(sizes).all())
    if not has_sizes:
        sizes[:] = 1
    header.check_fix(logger=_QUIET)
    return header, has_sizes or bool(header["sform_code"])


def read_nifti(path: Path, choice: int | None = None, every: bool = False) -> Volume:
    """Read the voxels straight into one array. With `every`, it holds all of the file's volumes on a fourth axis."""
    with ExitStack() as files:
        file = files.enter_context(_opened(path))
        header, has_spacing = _read_header(path, file)
        shape, dtype, offset = header.get_data_shape(), header.get_data_dtype(), header.get_data_offset()
        if dtype.kind not in "iuf":
            raise colour_error(path)
        if (data := with_data_file(path)[-1]) != path:
            file = files.enter_context(_opened(data))
        else:
            offset = max(offset, header.single_vox_offset)
        count, size = math.prod(shape[3:]), math.prod(shape[:3]) * dtype.itemsize
        file.seek(offset + (0 if every else pick_volume(path, count, choice) * size))
        voxels = _read_to_end(file, size * (count if every else 1)).view(dtype)
        voxels = voxels.astype(dtype.newbyteorder("="), copy=False).reshape(shape[:3] + (count,) * every, order="F")
        slope, intercept = header.get_slope_inter()
        if slope is not None and (slope, intercept) != (1, 0):
            voxels = voxels.astype(np.float32)
            voxels *= slope
            voxels += intercept
        grid, flags = _grid(header, shape[:3])
        return Volume(voxels, grid, flags, header, _note_in(header), has_spacing=has_spacing)


def _read_to_end(file: Any, size: int) -> np.ndarray:
    """Keep `size` bytes, and read on, since gzip compares its checksum only on reaching the end."""
    content = np.empty(size, np.uint8)
    for first in range(0, size, _CHUNK_BYTES):
        chunk = content[first : first + _CHUNK_BYTES]
        if file.readinto(chunk) < len(chunk):
            raise EOFError("the file ends before its last voxel")
    while file.read(_CHUNK_BYTES):
        pass
    return content


def from_nibabel(image: Any) -> Volume:
    """Take any of nibabel's images that has an affine."""
    nibabel = _nibabel()
    check_size("the image", image.shape)
    if math.prod(image.shape[3:]) > 1 or image.get_data_dtype().kind not in "iuf":
        raise UserError("the image", "it has several components or time points", "Give one grey 3D image.")
    # The conversion brings the header into line with the image's affine, as saving it would.
    header = nibabel.Nifti2Image.from_image(image).header if not hasattr(image, "get_sform") else image.header.copy()
    if image.affine is not None and not np.allclose(image.affine, header.get_best_affine(), atol=1e-4):
        header.set_sform(image.affine, "aligned")
        header.set_qform(None)
    with blaming_file("the image", "NIfTI"):
        voxels = np.asanyarray(image.dataobj).copy(order="F").reshape(image.shape[:3], order="F")
    grid, flags = _grid(header, image.shape[:3])
    return Volume(voxels.astype(voxels.dtype.newbyteorder("="), copy=False), grid, flags, header, _note_in(header))


def _grid(header: Any, shape: tuple[int, ...]) -> tuple[Grid, tuple[Flag, ...]]:
    unit = _MILLIMETRES_PER_UNIT.get(int(header["xyzt_units"]) & 7, 1.0)
    to_lps_mm = np.diag([unit, unit, unit, 1]) @ LPS_TO_RAS
    forms = header.get_sform(coded=True), header.get_qform(coded=True)
    grids = [Grid(shape, to_lps_mm @ affine) for affine, code in forms if code]
    if not grids:
        return Grid.of(shape, header["pixdim"][1:4] * unit, np.eye(3)), (Flag.of("no_orientation"),)
    if (apart := grids[0].distance_to(grids[-1])) > grids[0].spacing.min():
        return grids[0], (Flag.of("transforms_differ", apart_mm=apart),)
    return grids[0], ()


def _note_in(header: Any) -> GeometryNote | None:
    """Read `truly 0.625,0.625,1.25 LPS, not 1,1,1 LPS`. Format 1 wrote `truly spacing=… orientation=…`."""
    text = re.sub("spacing=|orientation=", "", header["descrip"].item().decode("latin1"))
    if not (match := re.fullmatch(r"truly (\S+) (\w+)(?:, not (\S+) (\w+))?", text)):
        return None
    true, stated = ({"spacing": match[first], "orientation": match[first + 1]} for first in (1, 3))
    return GeometryNote.model_validate({"true": true, "header": stated if match[3] else None})


def write_nifti(path: Path, volume: Volume) -> None:
    """Write `.nii.gz` or `.nii`. The same volume always gives the same bytes."""
    from isal import igzip

    nibabel = _nibabel()
    header = nibabel.Nifti1Header()
    header.set_data_shape(volume.voxels.shape)
    header.set_data_dtype(volume.voxels.dtype)
    if volume.nifti_header is None:
        header.set_qform(LPS_TO_RAS @ volume.grid.affine, code="scanner")
        header.set_sform(LPS_TO_RAS @ volume.grid.affine, code="scanner")
        header.set_xyzt_units("mm")
    else:
        for name in _SPATIAL_FIELDS.split():
            header[name] = volume.nifti_header[name]
    if volume.note:
        header["descrip"] = re.sub("spacing=|orientation=", "", f"truly {volume.note.true}, not {volume.note.header}")
    image = nibabel.Nifti1Image(volume.voxels, None, header)
    with atomic(path) as partial, partial.open("wb") as file:
        if path.suffix == ".gz":
            with igzip.IGzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as packed:
                image.to_stream(packed)
        else:
            image.to_stream(file)
