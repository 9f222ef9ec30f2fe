"""Telling scan files by name, and finding their companions."""

import os
import re
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

from autoatria.errors import UserError, blaming_file

NIFTI_SUFFIXES = (".nii.gz", ".nii")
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
    suffix = volume_suffix(path) or next((s for s in (".dcm", ".ima") if path.suffix.lower() == s), "")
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
    if path.is_symlink() and not os.path.exists(path):  # noqa: PTH110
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


def text_header(path: Path) -> str:
    """Read the lines at the top of an NRRD or MetaImage file."""
    check_is_file(path)
    with blaming_file(path, "NRRD or MetaImage"), path.open("rb") as file:
        return re.split(rb"\r?\n\r?\n|= LOCAL", file.read(_HEADER_BYTES), maxsplit=1)[0].decode(errors="replace")


def with_data_file(path: Path) -> tuple[Path, ...]:
    """List a file, and the one that holds its voxels if it is a detached header."""
    if path.suffix.lower() not in (".nhdr", ".mhd"):
        return (path,)
    named = re.search(r"^(?:data ?file:|ElementDataFile *=) *(\S.*?)\s*$", text_header(path), re.MULTILINE)
    data = path.parent / named[1] if named else path
    return (path, data) if data != path and data.exists() else (path,)
