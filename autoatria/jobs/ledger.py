"""What an output folder holds and where it came from, so that a run resumes and overwrites only its own."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from autoatria.console import printable
from autoatria.datasets.case import Case, Labels
from autoatria.datasets.loose import RECORDS_FOLDER
from autoatria.errors import UserError
from autoatria.evaluation.measures import Measures
from autoatria.io.reader import source_files
from autoatria.storage import Record, Stored, digest, digest_files

# Path within the output folder -> the function that writes it.
Writers = Mapping[str, Callable[[Path], None]]
_UNFINISHED = "Not finished: run the same command again."


def picture_name(case: str) -> str:
    return f"{RECORDS_FOLDER}/case-{digest(case)}.jpg"


def source_of(case: Case) -> str:
    """Its scan's file, or the folder of its DICOM files."""
    return os.path.commonpath([file.resolve() for file in source_files(case.channels[0])] or [Path()])


class Findings(Record):
    structures: Labels = {}
    measures: dict[str, Measures] = {}
    flags: list[str] = []
    correction: str = ""
    model: str = ""


class Entry(Stored):
    case: str
    source: str
    input_digest: str
    job_digest: str
    # Each file's digest, or None while it is being written.
    files: dict[str, str | None] = {}
    findings: Findings = Findings()
    failure: str | None = None


class Ledger:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.folder = root / RECORDS_FOLDER
        self.entries = {entry.case: entry for entry in map(Entry.load, sorted(self.folder.glob("case-*.json")))}
        self.owners = {name.casefold(): entry.case for entry in self.entries.values() for name in entry.files}

    @classmethod
    def around(cls, path: Path) -> "Ledger":
        """Of a folder of masks, or of the folder that holds one mask."""
        return cls(path if path.is_dir() else path.parent)

    def model_facts(self) -> list[str]:
        """For a report: each model that made something here."""
        return [f"Model: {model}" for model in sorted({e.findings.model for e in self.entries.values()} - {""})]

    def is_current(self, fresh: Entry) -> bool:
        old = self.entries.get(fresh.case)
        return bool(
            old
            and not old.failure
            and (old.input_digest, old.job_digest) == (fresh.input_digest, fresh.job_digest)
            and all((self.root / name).is_file() for name in old.files)
            and not any(self._was_edited(old, name) for name in old.files)
        )

    def commit(self, fresh: Entry, writers: Writers, inputs: set[Path], overwrite: bool) -> None:
        """Replace a case's files. The entry claims them first, so that a kill leaves none unowned."""
        old = self.entries.get(fresh.case)
        names = [*dict.fromkeys((*writers, *(old.files if old else ())))]
        for name in names:
            self._check_replaceable(name, fresh, inputs, overwrite)
        self._save(fresh.replace(files=dict.fromkeys(names), findings=Findings(), failure=_UNFINISHED))
        self.owners |= {name.casefold(): fresh.case for name in names}
        for name in names:
            if name in writers:
                writers[name](self.root / name)
            else:
                (self.root / name).unlink(missing_ok=True)
        self._save(fresh.replace(files={name: digest_files([self.root / name]) for name in writers}))

    def record_failure(self, case: Case, error: UserError) -> None:
        name, source = printable(case.name), printable(source_of(case))
        old = self.entries.get(name) or Entry(case=name, source=source, input_digest="", job_digest="")
        kept = " The files and measures under this name are from an earlier run." if old.files else ""
        self._save(old.replace(failure=printable(f"Failed: {error}{kept}")))

    def forget_withdrawn(self) -> None:
        """A failure is of no more interest once its file has been taken away."""
        for entry in list(self.entries.values()):
            if not entry.files and not Path(entry.source).exists():
                self._path(self.entries.pop(entry.case)).unlink()

    def _check_replaceable(self, name: str, fresh: Entry, inputs: set[Path], overwrite: bool) -> None:
        path, old = self.root / name, self.entries.get(fresh.case)
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise UserError(self.folder, "its records are damaged", "Use another output folder.")
        if path.resolve() in inputs:
            raise UserError(path, "writing it would replace an input", "Use another output folder.")
        if (owner := self.owners.get(name.casefold(), fresh.case)) != fresh.case:
            raise UserError(path, f"it belongs to case {owner}", "Rename the input, or use another output folder.")
        if overwrite or not path.exists():
            return
        if not (old and name in old.files):
            cause = "it exists, and is not a result of this command"
        elif self._was_edited(old, name):
            cause = "it has been edited since it was written"
        elif old.source != fresh.source and old.input_digest != fresh.input_digest:
            cause = "it holds the result of another scan with the same name"
        else:
            return
        raise UserError(path, cause, "Use another output folder, or set overwrite=true.")

    def _was_edited(self, entry: Entry, name: str) -> bool:
        return entry.files[name] not in (None, digest_files([self.root / name]))

    def _save(self, entry: Entry) -> None:
        entry.save(self._path(entry))
        self.entries[entry.case] = entry

    def _path(self, entry: Entry) -> Path:
        return self.folder / f"case-{digest(entry.case)}.json"
