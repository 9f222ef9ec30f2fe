"""What an output folder holds and where it came from, so that a run resumes and replaces only its own files."""

import filecmp
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from autoatria.console import printable, warn
from autoatria.errors import UserError, without_folders
from autoatria.flags import Flag
from autoatria.geometry.correction import Correction
from autoatria.outputs.decisions import CaseState
from autoatria.outputs.entry import UNFINISHED, Entry, entry_path, load_entries
from autoatria.outputs.overview import REPORT_FILES, RESULTS, write_table
from autoatria.outputs.places import mask_name
from autoatria.outputs.trail import Trail
from autoatria.outputs.writers import file_name, parts_name
from autoatria.ownership import RECORDS_FOLDER, claim_path, lay_claim
from autoatria.result import Summary
from autoatria.storage import digest_files, set_aside


class Ledger:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.folder = root / RECORDS_FOLDER
        self.entries = load_entries(root)
        self.owners = {name.casefold(): entry.case for entry in self.entries.values() for name in entry.files}

    @classmethod
    def around(cls, path: Path) -> "Ledger":
        """Open that of a folder of masks, or of the folder that holds one mask."""
        return cls(path if path.is_dir() else path.parent)

    def entry_of_mask(self, name: str) -> Entry | None:
        """Find the case that a mask here is of, also if it was saved again under a name such as `case_edited`."""
        if name in self.entries:
            return self.entries[name]
        starts = (name[:end] for end in range(len(name) - 1, 0, -1) if not name[end].isalnum())
        return next((self.entries[start] for start in starts if start in self.entries), None)

    def correction_of_mask(self, name: str) -> Correction | None:
        entry = self.entry_of_mask(name)
        return entry.summary.corrected if entry else None

    def upgrade(self) -> None:
        """Store a format 1 folder's records without their paths, and record its table and report as ours."""
        if self.entries and not claim_path(self.root, RESULTS).exists():
            for entry in list(self.entries.values()):
                self._save(entry)
            lay_claim(self.root, RESULTS, REPORT_FILES)

    def commit(
        self, fresh: Entry, staged: Path, read: Mapping[str, str], inputs: Collection[Path], overwrite: bool
    ) -> Entry:
        """Move a case's finished files into place. The entry claims them first, so that a kill leaves none unowned.

        `read` has the digest of each edited file that went into the result. One that is not staged stays as it is.
        """
        old = self.entries.get(fresh.case)
        is_own = old and old.command == fresh.command
        names = [*dict.fromkeys((*fresh.files, *(old.files if old and is_own else ())))]
        is_newcomer = bool(old and old.files and old.input_digest != fresh.input_digest and not overwrite)
        if old and old.files and not overwrite:
            self._check_same_case(old, fresh)
        for name in names:
            is_used = name in read and read[name] == digest_files([self.root / name])
            self._check_replaceable(name, fresh, inputs, overwrite, is_edit_safe=is_newcomer or is_used)
        if old and is_newcomer:
            note = Flag.of("replaced", folder=self._keep_aside(old, old.input_digest[:8], old.files))
            fresh = fresh.replace(summary=fresh.summary.replace(remarks=[*fresh.summary.remarks, note]))
        elif old and overwrite:
            self._keep_edits_aside(old, names)
        is_redrawn = old and is_own and not (is_newcomer or fresh.edited) and old.fingerprint != fresh.fingerprint
        if old and is_redrawn and CaseState.of(self.root, old.replace(failure=None)).review == "accepted":
            self._keep_aside(old, f"accepted_{old.fingerprint[:8]}", {mask_name(old.case)} & {*old.files})
        self._save(_unfinished(fresh, old, is_same_case=not (is_newcomer or overwrite)))
        self.owners |= {name.casefold(): fresh.case for name in names}
        for name in names:
            if name not in fresh.files:
                (self.root / name).unlink(missing_ok=True)
            elif (staged / name).exists():
                _move(staged / name, self.root / name)
        return self._save(fresh)

    def record_failure(self, blank: Entry, error: UserError, paths: Iterable[Path]) -> None:
        """Give a case a failed row. `paths` are all that the error may name, and their folders are left out of it."""
        old = self.entries.get(printable(blank.case))
        if old and old.files and old.command != blank.command:
            return
        text = printable(without_folders(f"Failed: {error}", [*paths, self.root / "files"]))
        if not (old and old.files):
            self._save(blank.replace(case=printable(blank.case), failure=text))
            return
        # The old measures may not be of what this path now holds. A namesake from elsewhere casts no doubt on them.
        summary = old.summary.replace(measures={}) if old.trail.steps == blank.trail.steps else old.summary
        self._save(old.replace(summary=summary, failure=f"{text} What is under this name is from an earlier run."))

    def forget_failures(self, source: Path) -> None:
        """Drop the failures that left no files, if their input is gone or is about to be tried again."""
        here = Trail.to(source), Trail.to(source.resolve())
        for entry in list(self.entries.values()):
            if not entry.files and (any(map(entry.trail.lies_within, here)) or not entry.trail.ends()):
                entry_path(self.root, self.entries.pop(entry.case).case).unlink()

    def _check_same_case(self, old: Entry, fresh: Entry) -> None:
        if old.command != fresh.command:
            cause = f"its results for {old.case} were made by '{old.command}'"
        elif old.input_digest != fresh.input_digest and old.trail.steps != fresh.trail.steps:
            cause = f"it holds the result of another scan with the same name, {old.case}"
        else:
            return
        raise UserError(self.root, cause, "Use another output folder, or set overwrite=true.")

    def _check_replaceable(
        self, name: str, fresh: Entry, inputs: Collection[Path], overwrite: bool, is_edit_safe: bool
    ) -> None:
        path = self.root / name
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise UserError(self.folder, "its records are damaged", "Use another output folder.")
        if path.resolve() in inputs:
            raise UserError(path, "writing it would replace an input", "Use another output folder.")
        if (owner := self.owners.get(name.casefold(), fresh.case)) != fresh.case:
            raise UserError(path, f"it belongs to case {owner}", "Rename the input, or use another output folder.")
        standing = self.entries.get(fresh.case, fresh.replace(files={})).standing(self.root, name)
        if standing == "foreign" and (path.is_dir() or not overwrite):
            cause = "it exists, and is not a result of this command"
            raise UserError(path, cause, "Move it out of the folder, or use another output folder.")
        if standing == "edited" and not (overwrite or is_edit_safe):
            is_usable = name in (mask_name(fresh.case), parts_name(fresh.case))
            remedy = "Run the same command again" if is_usable else "Move your version out of the folder, and run again"
            raise UserError(path, "it has been edited since it was written", f"{remedy}.")

    def _keep_edits_aside(self, old: Entry, names: Collection[str]) -> None:
        """Even `overwrite=true` destroys nobody's work."""
        own = {"mask": mask_name(old.case), "parts": parts_name(old.case)}
        measured = [own[kind] for kind in old.edited]
        for name in names:
            standing = old.standing(self.root, name)
            if standing == "edited" or (standing == "ours" and name in measured):
                aside = f"earlier/{file_name(old.case)}_edit_{digest_files([self.root / name])[:8]}/{name}"
                _move(self.root / name, self.root / aside)
                warn(f"overwrite=true replaces your edit of {name}, which is now {aside}.")

    def _keep_aside(self, old: Entry, mark: str, names: Collection[str]) -> str:
        """Move files of a case, with its rows, to a folder of their own, and give its path within this one."""
        folder = f"earlier/{file_name(old.case)}_{mark}"
        write_table(self.root / folder / REPORT_FILES[0], [CaseState.of(self.root, old.replace(failure=None))])
        for name in names:
            source, target = self.root / name, self.root / folder / name
            if source.exists() and not name.startswith(RECORDS_FOLDER):
                if target.exists() and not filecmp.cmp(source, target, shallow=False):
                    set_aside(target)
                _move(source, target)
        return folder

    def _save(self, entry: Entry) -> Entry:
        entry.save(entry_path(self.root, entry.case))
        self.entries[entry.case] = entry
        return entry


def _unfinished(fresh: Entry, old: Entry | None, is_same_case: bool) -> Entry:
    """Give the record that stands if the command is killed among the moves. It still knows an edit for what it is."""
    unfinished = fresh.replace(summary=Summary(), failure=UNFINISHED, arriving=fresh.files)
    if not old:
        return unfinished
    files = fresh.files | (old.files if old.command == fresh.command else dict.fromkeys(fresh.files))
    if not is_same_case:
        return unfinished.replace(files=files)
    return unfinished.replace(
        files=files,
        summary=old.summary.replace(measures={}),
        edited=[*dict.fromkeys((*old.edited, *fresh.edited))],
        mask_digests=old.mask_digests,
        parts_digest=old.parts_digest,
    )


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)
