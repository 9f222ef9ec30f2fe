"""Where an input lay, recorded without the names of its folders, which are often those of patients.

Each name is kept as 16 bits of its digest. That finds it again among a folder's entries, and is far too little to
confirm a guess at it.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from autoatria.datasets.case import Case
from autoatria.io.dicom import Series
from autoatria.storage import Record, digest
from autoatria.zips import is_zip


class Trail(Record):
    anchor: str
    steps: tuple[str, ...]
    # Tells apart the DICOM series of one folder.
    series: str = ""

    @classmethod
    def to(cls, path: Path, series: str = "") -> "Trail":
        """A link is followed up to its last part, which is the name that the user gave it."""
        real = (
            Path(os.path.realpath(path)) if path.name in ("", "..") else Path(os.path.realpath(path.parent), path.name)
        )
        return cls(anchor=real.anchor, steps=tuple(map(_step, real.parts[1:])), series=series)

    @classmethod
    def of(cls, case: Case) -> "Trail":
        """Lead to a case's scan file, or to the folder of its DICOM files."""
        if isinstance(first := case.channels[0], Series):
            return cls.to(Path(os.path.commonpath([file.absolute() for file in first.files])), first.number)
        return cls.to(case.first_file)

    def lies_within(self, other: "Trail") -> bool:
        return self.anchor == other.anchor and self.steps[: len(other.steps)] == other.steps

    def ends(self) -> list[Path]:
        """Find the paths on this machine that it may lead to. One that leads into a zip ends at the zip."""
        paths = [Path(self.anchor)]
        for step in self.steps:
            onward = [entry for path in paths for entry in _entries(path) if _step(entry.name) == step]
            paths = [*filter(is_zip, paths), *onward]
        return paths


def _step(name: str) -> str:
    return digest(name)[:4]


def _entries(folder: Path) -> Iterator[Path]:
    with suppress(OSError):
        yield from folder.iterdir()
