"""NIfTI-1 and NIfTI-2, through nibabel: ITK reads cut-off files without a word and hides NaN."""

import logging
import math
import re
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from autoatria import worker_process
from autoatria.errors import UserError, blaming_file
from autoatria.flags import Flag
from autoatria.geometry.correction import GeometryNote
from autoatria.geometry.grid import LPS_TO_RAS, Grid
from autoatria.io.volume import Volume, check_size, colour_error, pick_volume
from autoatria.storage import atomic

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


def _open(path: Path) -> Any:
    # The same format as the standard library's gzip, read twice as fast and written five times as fast.
    from isal import igzip

    return igzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def open_nifti_header(path: Path) -> Any:
    """Read a file's header alone, and refuse it if it claims a size past the limit."""
    nibabel = _nibabel()
    with blaming_file(path, "NIfTI"), _open(path) as file:
        start = file.read(nibabel.Nifti2Header.sizeof_hdr)
        kinds = [kind for kind in (nibabel.Nifti2Header, nibabel.Nifti1Header) if kind.may_contain_header(start)]
        if not kinds:
            raise ValueError("it does not start with a NIfTI header")
        header = kinds[0](start[: kinds[0].sizeof_hdr], check=False)
        check_size(path, header.get_data_shape())
        # Mending the header would put 1 mm in place of a missing size.
        if not (header["pixdim"][1:4].all() or header["sform_code"]):
            raise UserError(path, "its header has no usable voxel size", "Export it again.")
        header.check_fix(logger=_QUIET)
        return header


def read_nifti(path: Path, choice: int | None) -> Volume:
    """Read the voxels straight into one array, and the file to its end so that its checksum is compared."""
    header = open_nifti_header(path)
    with blaming_file(path, "NIfTI"), _open(path) as file:
        shape, dtype = header.get_data_shape(), header.get_data_dtype()
        if dtype.kind not in "iuf":
            raise colour_error(path)
        count, size = math.prod(shape[3:]), math.prod(shape[:3]) * dtype.itemsize
        offset = max(header.get_data_offset(), header.single_vox_offset)
        file.seek(offset + pick_volume(path, count, choice) * size)
        content = np.empty(size, np.uint8)
        for first in range(0, size, _CHUNK_BYTES):
            chunk = content[first : first + _CHUNK_BYTES]
            if file.readinto(chunk) < len(chunk):
                raise EOFError("the file ends before its last voxel")
        # gzip compares its checksum only on reaching the end.
        while file.read(_CHUNK_BYTES):
            pass
        voxels = content.view(dtype).astype(dtype.newbyteorder("="), copy=False).reshape(shape[:3], order="F")
        slope, intercept = header.get_slope_inter()
        if slope is not None and (slope, intercept) != (1, 0):
            voxels = voxels.astype(np.float32)
            voxels *= slope
            voxels += intercept
        grid, flags = _grid(header, shape[:3])
        return Volume(voxels, grid, flags, header, _note_in(header))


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
