"""Telling scan files by name, and finding their companions."""

import os
import re
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

from autoatria.errors import UserError, blaming_file
from autoatria.zips import is_member, members, open_file

NIFTI_SUFFIXES = (".nii.gz", ".nii", ".hdr.gz", ".hdr")
SUFFIXES = (*NIFTI_SUFFIXES, ".seg.nrrd", ".nrrd", ".nhdr", ".mha", ".mhd")
_LITTER = {"desktop.ini", "thumbs.db", "__macosx", "dicomdir", "lockfile"}
_HEADER_BYTES = 1 << 20


def volume_suffix(path: Path) -> str:
    return next((suffix for suffix in SUFFIXES if path.name.lower().endswith(suffix)), "")


def stem(path: Path) -> str:
    """Give a file's name without the suffix of its format.

    >>> stem(Path("case 1.2.NII.GZ"))
    'case 1.2'
    """
    suffix = volume_suffix(path) or next((s for s in (".dcm", ".ima", ".zip") if path.suffix.lower() == s), "")
    return path.name[: len(path.name) - len(suffix)]


def is_litter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _LITTER


def entries(folder: Path) -> list[Path]:
    with blaming_file(folder, "folder"):
        return sorted(path for path in folder.iterdir() if not is_litter(path.name))


def child(folder: Path, *names: str) -> Path | None:
    """Find the entry with one of these names, in any letter case."""
    found = {path.name.lower(): path for path in entries(folder)}
    return next((found[name.lower()] for name in names if name.lower() in found), None)


def is_folder(path: Path) -> bool:
    """Answer False, and raise nothing, for what can't be looked at."""
    return os.path.isdir(path)  # noqa: PTH112


def check_is_file(path: Path) -> None:
    """Refuse what is no plain file before it is opened, since opening a pipe would wait for ever."""
    if is_member(path):
        return
    if os.path.islink(path) and not os.path.exists(path):  # noqa: PTH110, PTH114
        raise UserError(path, "it is a link that leads nowhere, or back to itself", "Mend the link, or remove it.")
    with blaming_file(path, "data"):
        if not stat.S_ISREG(path.stat().st_mode):
            raise UserError(path, "it is a pipe, socket or device, not a file", "Move it out of the folder.")


def walk(
    root: Path, is_skipped: Callable[[Path], bool] = lambda folder: False, problems: list[UserError] | None = None
) -> Iterator[Path]:
    """Yield every file under a folder in a fixed order, through links but not round in circles.

    A folder or entry that can't be read is added to `problems`, or raised if there is no such list.
    """
    seen, waiting = set(), [root]
    while waiting:
        path = waiting.pop()
        try:
            with blaming_file(path, "folder"):
                if not is_folder(path):
                    # A file that is named as a scan is a case, and fails as one when it is read.
                    if not volume_suffix(path):
                        check_is_file(path)
                    yield path
                elif path.resolve() not in seen and (path == root or not is_skipped(path)):
                    seen.add(path.resolve())
                    waiting += sorted(entries(path), key=lambda entry: (is_folder(entry), entry), reverse=True)
        except UserError as error:
            if problems is None:
                raise
            problems.append(error)


def files_in_zip(archive: Path) -> list[Path]:
    return [path for path in members(archive) if not any(map(is_litter, path.relative_to(archive).parts))]


def text_header(path: Path) -> str:
    """Read the lines at the top of an NRRD or MetaImage file."""
    check_is_file(path)
    with blaming_file(path, "NRRD or MetaImage"), open_file(path) as file:
        return re.split(rb"\r?\n\r?\n|= LOCAL", file.read(_HEADER_BYTES), maxsplit=1)[0].decode(errors="replace")


def with_data_file(path: Path) -> tuple[Path, ...]:
    """List a file, and the one that holds its voxels if it is a detached header."""
    if volume_suffix(path).startswith(".hdr"):
        return path, _twin(path, "img")
    if path.suffix.lower() not in (".nhdr", ".mhd"):
        return (path,)
    named = re.search(r"^(?:data ?file:|ElementDataFile *=) *(\S.*?)\s*$", text_header(path), re.MULTILINE)
    data = path.parent / named[1] if named else path
    return (path, data) if data != path and exists(data) else (path,)


def with_header(path: Path) -> Path:
    """Give the `.hdr` beside an `.img`, and any other path as it is."""
    is_data = path.name.lower().endswith((".img", ".img.gz"))
    return header if is_data and exists(header := _twin(path, "hdr")) else path


def _twin(path: Path, kind: str) -> Path:
    """Find the other file of a NIfTI or Analyze pair. Either may be compressed, or in capitals."""
    base = re.sub(r"(hdr|img)(\.gz)?$", "", path.name, flags=re.IGNORECASE)
    names = [path.with_name(base + ending) for own in (kind, f"{kind}.gz") for ending in (own, own.upper())]
    return next(filter(exists, names), names[0])


def exists(path: Path) -> bool:
    """Look in zips too, and raise nothing for a name that the system refuses."""
    return is_member(path) or os.path.exists(path)  # noqa: PTH110
