"""Noticing that a dataset's files have changed since they were cached."""

from pathlib import Path

from autoatria.datasets.case import Dataset
from autoatria.io.files import entries, volume_suffix
from autoatria.storage import Record, Stored, digest_files
from autoatria.zips import is_member, is_zip


class Stamp(Record):
    size: int
    modified_ns: int
    digest: str

    @classmethod
    def of(cls, path: Path) -> "Stamp":
        digest, (size, modified_ns) = digest_files([path]), _size_and_time(path)
        return cls(size=size, modified_ns=modified_ns, digest=digest)

    def holds_for(self, path: Path) -> bool:
        if not _is_there(path):
            return False
        untouched = _size_and_time(path) == (self.size, self.modified_ns)
        return untouched or digest_files([path]) == self.digest


class DatasetFiles(Stored):
    """This lists the files that a work folder was planned from."""

    root: str
    files: dict[str, Stamp]
    # The entries of each folder of cases.
    folders: dict[str, list[str]]

    @classmethod
    def of(cls, root: Path, dataset: Dataset, stamps: dict[Path, Stamp]) -> "DatasetFiles":
        stamps = stamps | {path: Stamp.of(path) for path in dataset.manifests}
        masks = {path.parent: case.name for case in dataset.cases if isinstance(path := case.masks[0].path, Path)}
        folders = {folder.parent if folder.name == name else folder for folder, name in masks.items()}
        return cls(
            root=str(root.absolute()),
            files={str(path.absolute()): stamp for path, stamp in stamps.items()},
            folders={str(folder.absolute()): _listing(folder) for folder in sorted(folders - {root})},
        )

    def changed(self) -> list[str]:
        """List the files that differ now.

        None does if the dataset is out of reach, since a work folder may move to a machine without it.
        """
        if not any(_is_there(Path(name)) for name in self.files):
            return []
        return [name for name, stamp in self.files.items() if not stamp.holds_for(Path(name))]

    def added(self) -> list[Path]:
        return [
            Path(folder, name)
            for folder, known in self.folders.items()
            if Path(folder).is_dir()
            for name in sorted({*_listing(Path(folder))} - {*known})
        ]


def _is_there(path: Path) -> bool:
    return path.is_file() or is_member(path)


def _size_and_time(path: Path) -> tuple[int, int]:
    """A file in a zip has those of the zip."""
    status = next(filter(is_zip, path.parents), path).stat()
    return status.st_size, status.st_mtime_ns


def _listing(folder: Path) -> list[str]:
    return [path.name for path in entries(folder) if volume_suffix(path) or path.is_dir()]
