"""Telling what a file is by its first bytes, whatever its name says."""

import re
import zlib
from contextlib import suppress
from pathlib import Path

from autoatria.errors import UserError, blaming_file
from autoatria.io.files import check_is_file
from autoatria.zips import open_file

GZIP = b"\x1f\x8b"
_START_BYTES = 2048
# What a file is, how it starts, and the endings that its name may have.
_FORMATS = (
    ("DICOM", rb".{128}DICM", (".dcm",)),
    ("uncompressed NIfTI", rb".{344}n\+1\0|.{4}n\+2\0", (".nii",)),
    ("NRRD", rb"NRRD000", (".nrrd", ".nhdr")),
    ("MetaImage", rb"(ObjectType|NDims) *=", (".mha", ".mhd")),
    ("a zip archive", rb"PK\x03\x04", (".zip",)),
)
_UNPACK = "Unpack it, and give what comes out."
_NO_SCANS = (
    ("an archive", rb"7z\xbc\xaf|Rar!|\xfd7zXZ|BZh\d|\x28\xb5\x2f\xfd|.{257}ustar", _UNPACK),
    ("a pointer to a file in Git LFS", rb"version https://git-lfs", "Fetch the file with 'git lfs pull'."),
    ("a pointer to a file in git-annex", rb"/annex/objects/", "Fetch the file with 'git annex get'."),
    ("a web page", rb"(?i)\s*<(!doctype html|html|\?xml)", "Download the file again, signed in if the site asks."),
    ("a picture", rb"\x89PNG|\xff\xd8\xff|II\*\0|MM\0\*", "Export the 3D scan as DICOM or NIfTI."),
)


def start_of(path: Path) -> bytes:
    check_is_file(path)
    with blaming_file(path, "data"), open_file(path) as file:
        return file.read(_START_BYTES)


def starts_as_dicom(start: bytes) -> bool:
    """Look for the mark, or for the first tag of a file that has no preamble: a low one of group 2 or 8."""
    return bool(re.match(rb".{128}DICM|[\x02\x08]\0[\0-\x20]\0|\0\x08\0[\0-\x20][A-Z]{2}", start, re.DOTALL))


def wrong_name(path: Path) -> UserError | None:
    """Say what to do about a file that is known to be something other than its name says."""
    start, name = start_of(path), path.name.lower()
    if start.startswith(GZIP):
        inner = None
        with suppress(zlib.error):
            inner = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(start, _START_BYTES)
        if inner and re.match(_FORMATS[1][1], inner, re.DOTALL):
            return None if name.endswith(".nii.gz") else _misnamed(path, "compressed NIfTI", ".nii.gz")
        if inner and inner.startswith(GZIP):
            return UserError(path, "it has been compressed twice", "Unpack it once, and end its name in .nii.gz.")
        is_known = inner and any(re.match(mark, inner, re.DOTALL) for _, mark, _ in (*_FORMATS, *_NO_SCANS))
        is_expected = name.endswith((".nii.gz", ".hdr.gz", ".img.gz")) and not is_known
        return None if is_expected else UserError(path, "it is a gzip archive", _UNPACK)
    for kind, mark, endings in _FORMATS:
        if re.match(mark, start, re.DOTALL):
            return None if name.endswith(endings) else _misnamed(path, kind, endings[0])
    for kind, mark, remedy in _NO_SCANS:
        if re.match(mark, start, re.DOTALL):
            return UserError(path, f"it is {kind}, not a scan", remedy)
    return None


def _misnamed(path: Path, kind: str, ending: str) -> UserError:
    return UserError(path, f"it is {kind}, which its name does not say", f"Rename it to end in {ending}.")
