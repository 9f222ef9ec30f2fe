"""Files inside a zip, under paths such as `study.zip/IM1`. They are read in place, so no name in a zip is written."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO, TYPE_CHECKING

from autoatria.errors import UserError, blaming_file

if TYPE_CHECKING:
    from zipfile import ZipFile, ZipInfo

MAX_MEMBERS, MAX_MEMBER_GIB, MAX_TOTAL_GIB = 200_000, 4, 64
_UNPACK = "Unpack it yourself, and give the folder."


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and os.path.isfile(path)  # noqa: PTH113


def members(archive: Path) -> list[Path]:
    return sorted(archive / name for name in _opened(archive)[1])


def is_member(path: Path) -> bool:
    return _find(path) is not None


def open_file(path: Path) -> IO[bytes]:
    """Open a file on the disk, or in a zip, for reading."""
    return found[0].open(found[1]) if (found := _find(path)) else path.open("rb")


def size_of(path: Path) -> int:
    return found[1].file_size if (found := _find(path)) else path.stat().st_size


@contextmanager
def on_disk(files: Sequence[Path]) -> Iterator[Path]:
    """Yield a path to the first file, with the others beside it, for a library that can't read from a zip."""
    if not is_member(files[0]):
        yield files[0]
        return
    with TemporaryDirectory() as folder:
        for file in files:
            with open_file(file) as source, Path(folder, file.name).open("wb") as target:
                shutil.copyfileobj(source, target)
        yield Path(folder, files[0].name)


def _find(path: Path) -> "tuple[ZipFile, ZipInfo] | None":
    if ".zip" not in str(path).lower() or not (archive := next(filter(is_zip, path.parents), None)):
        return None
    packed, listed = _opened(archive)
    member = listed.get(path.relative_to(archive).as_posix())
    return (packed, member) if member else None


def _opened(archive: Path) -> "tuple[ZipFile, dict[str, ZipInfo]]":
    with blaming_file(archive, "zip"):
        status = archive.stat()
        return _checked(archive, (status.st_ino, status.st_size, status.st_mtime_ns))


@lru_cache(maxsize=1)
def _checked(archive: Path, version: tuple[int, ...]) -> "tuple[ZipFile, dict[str, ZipInfo]]":
    """Keep the last zip open, since reading its index again for each member would take quadratic time."""
    import zipfile

    packed = zipfile.ZipFile(archive)
    files = [member for member in packed.infolist() if not member.filename.endswith(("/", "\\"))]
    sizes = [member.file_size / 2**30 for member in files]
    if len(files) > MAX_MEMBERS or max(sizes, default=0) > MAX_MEMBER_GIB or sum(sizes) > MAX_TOTAL_GIB:
        limits = f"{MAX_MEMBERS:,} files, {MAX_MEMBER_GIB} GiB a file or {MAX_TOTAL_GIB} GiB in all"
        raise UserError(archive, f"unpacked, it is past the limit of {limits}", _UNPACK)
    listed = {}
    for member in files:
        # Some Windows programs write backslashes.
        name = PurePosixPath(member.filename.replace("\\", "/"))
        if not name.parts or name.is_absolute() or ".." in name.parts or re.search(r"(^|/)\w:", str(name)):
            raise UserError(archive, "it holds a file whose name leads outside it", "Export it again.")
        if str(name) in listed:
            raise UserError(archive, "it holds two files of one name", "Export it again.")
        if member.flag_bits & 1:
            raise UserError(archive, "it is locked with a password", _UNPACK)
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise UserError(archive, "it is compressed by a method other than Deflate", _UNPACK)
        listed[str(name)] = member
    return packed, listed
