"""The one answer to "did we write this file?": a record in the folder that names the file and its digest."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from autoatria.errors import UserError
from autoatria.storage import Stored, digest_files, locked, set_aside

RECORDS_FOLDER = ".autoatria"

Standing = Literal["absent", "ours", "edited", "foreign"]


class Claim(Stored):
    """A claim lists the files that one command wrote. It is saved before they are, so a kill leaves none unowned."""

    command: str
    # Each file's path within the folder, and its digest. That is None while it is being written, or if it may change.
    files: dict[str, str | None] = {}

    def standing(self, folder: Path, name: str) -> Standing:
        if not (folder / name).exists():
            return "absent"
        if name not in self.files:
            return "foreign"
        if self.files[name] is None:
            return "ours"
        return "ours" if (folder / name).is_file() and self.files[name] == digest_files([folder / name]) else "edited"


def claim_path(folder: Path, command: str) -> Path:
    return folder / RECORDS_FOLDER / f"{command}.json"


def claim_of(folder: Path, command: str) -> Claim:
    path = claim_path(folder, command)
    return Claim.load(path) if path.exists() else Claim(command=command)


def holds_cases(folder: Path) -> bool:
    """Tell whether `predict` or `mesh` has written its results to this folder."""
    return any((folder / RECORDS_FOLDER).glob("case-*.json"))


def refuse_foreign(folder: Path, command: str, names: Sequence[str], other: str) -> None:
    """Raise if a file exists that `command` did not write. The remedy offers another `other`."""
    if folder.is_file():
        raise UserError(folder, "it is a file, and results go in a folder", f"Use another {other}.")
    claim = claim_of(folder, command)
    for name in names:
        if claim.standing(folder, name) == "foreign":
            remedy = f"Use another {other}, or set overwrite=true."
            raise UserError(folder / name, "it exists, and is not a result of this command", remedy)


def lay_claim(folder: Path, command: str, names: Sequence[str]) -> Claim:
    """Record the files as this command's, whatever they come to hold."""
    claim = claim_of(folder, command)
    claim = claim.replace(files=claim.files | dict.fromkeys(names))
    claim.save(claim_path(folder, command))
    return claim


@contextmanager
def writing(folder: Path, command: str, names: Sequence[str]) -> Iterator[None]:
    """Own the files while they are written, and note their digests afterwards. An edited one is set aside first."""
    from autoatria import console  # A worker reads claims, and should not have to load what prints.

    with locked(claim_path(folder, command).with_suffix(".lock")):
        earlier = claim_of(folder, command)
        for name in names:
            if earlier.standing(folder, name) == "edited":
                console.warn(f"{name} has been edited, so that version is now {set_aside(folder / name)}.")
        claim = lay_claim(folder, command, names)
        yield
        digests = {name: digest_files([folder / name]) for name in names}
        claim.replace(files=claim.files | digests).save(claim_path(folder, command))
