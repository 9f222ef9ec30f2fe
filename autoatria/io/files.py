"""Telling scan files by name, and finding their companions."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from autoatria.errors import reading

NIFTI_SUFFIXES = (".nii.gz", ".nii")
SUFFIXES = (*NIFTI_SUFFIXES, ".seg.nrrd", ".nrrd", ".nhdr", ".mha", ".mhd")
_LITTER = {"desktop.ini", "thumbs.db", "__macosx", "dicomdir", "lockfile"}
_HEADER_BYTES = 1 << 20


def volume_suffix(path: Path) -> str:
    return next((suffix for suffix in SUFFIXES if path.name.lower().endswith(suffix)), "")


def stem(path: Path) -> str:
    """
    >>> stem(Path("case 1.2.NII.GZ"))
    'case 1.2'
    """
    suffix = volume_suffix(path) or next((s for s in (".dcm", ".ima") if path.suffix.lower() == s), "")
    return path.name[: len(path.name) - len(suffix)]


def is_litter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _LITTER


def entries(folder: Path) -> list[Path]:
    with reading(folder, "folder"):
        return sorted(path for path in folder.iterdir() if not is_litter(path.name))


def child(folder: Path, *names: str) -> Path | None:
    """The entry with one of these names, in any letter case."""
    found = {path.name.lower(): path for path in entries(folder)}
    return next((found[name.lower()] for name in names if name.lower() in found), None)


def walk(root: Path, is_skipped: Callable[[Path], bool] = lambda folder: False) -> Iterator[Path]:
    """Every file under a folder, in a fixed order, through links but not round in circles."""
    seen = set()
    for folder, folders, names in os.walk(root, followlinks=True):
        seen.add(Path(folder).resolve())
        inner = (Path(folder, name) for name in sorted(folders) if not is_litter(name))
        folders[:] = [path.name for path in inner if path.resolve() not in seen and not is_skipped(path)]
        yield from (Path(folder, name) for name in sorted(names) if not is_litter(name))


def text_header(path: Path) -> str:
    """The lines at the top of an NRRD or MetaImage file."""
    with reading(path, "NRRD or MetaImage"), path.open("rb") as file:
        return re.split(rb"\r?\n\r?\n|= LOCAL", file.read(_HEADER_BYTES), maxsplit=1)[0].decode(errors="replace")


def with_data_file(path: Path) -> tuple[Path, ...]:
    """A file, and the one that holds its voxels if it is a detached header."""
    if path.suffix.lower() not in (".nhdr", ".mhd"):
        return (path,)
    named = re.search(r"^(?:data ?file:|ElementDataFile *=) *(\S.*?)\s*$", text_header(path), re.MULTILINE)
    data = path.parent / named[1] if named else path
    return (path, data) if data != path and data.is_file() else (path,)
