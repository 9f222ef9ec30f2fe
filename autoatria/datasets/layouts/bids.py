"""BIDS: scans under `sub-*`, and their masks under `derivatives`."""

import re
from collections import defaultdict
from pathlib import Path

from autoatria.console import counted
from autoatria.datasets.case import Case, Dataset
from autoatria.datasets.layouts.structure_files import MASK_WORDS, structure_files
from autoatria.errors import UserError, some_of
from autoatria.io.files import child, entries, is_folder, stem, volume_suffix, walk

# The parts of a name that say what a mask shows or how it was made, and not which scan it is of.
_OF_THE_MASK = r"(label|desc|seg|atlas|res|space)-.*"


def beside_the_scans(root: Path) -> list[Path]:
    """List the folders of a BIDS dataset that hold masks, or its scans once more."""
    if not (is_folder(root) and _subjects(root)):
        return []
    return [path for path in entries(root) if path.name.lower() in ("derivatives", "sourcedata")]


def bids(root: Path) -> Dataset | None:
    if not (_subjects(root) and (derivatives := child(root, "derivatives"))):
        return None
    dataset = Dataset("BIDS")
    scans = {
        folder.name.lower(): [*filter(volume_suffix, walk(folder, problems=dataset.problems))]
        for folder in _subjects(root)
    }
    masks: dict[Path, list[tuple[str, Path]]] = defaultdict(list)
    for path in filter(_is_mask, walk(derivatives, problems=dataset.problems)):
        fitting = _scans_of(path, scans.get(_parts(path)[0], []))
        if len(fitting) == 1:
            masks[fitting[0]].append((_structure(path), path))
        elif fitting:
            cause = f"it may be the mask of any of {some_of([scan.name for scan in fitting])}"
            dataset.problems.append(UserError(path, cause, "Start its name with its scan's whole name."))
        else:
            dataset.problems.append(UserError(path, f"it has no scan in {root}", "Add one, or move the mask out."))
    for scan, named in masks.items():
        if len(whole := [path for name, path in named if not name]) > 1:
            dataset.problems.append(UserError(whole[0], f"{whole[1]} is a mask of the same case", "Keep one of them."))
        else:
            dataset.cases.append(Case(stem(scan), (scan,), structure_files(named), patient=(_parts(scan)[0],)))
    if bare := [scan.name for own in scans.values() for scan in own if scan not in masks]:
        dataset.notes.append(f"Left out {counted(len(bare), 'scan')} with no mask: {some_of(bare)}.")
    return dataset if masks or dataset.problems else None


def _subjects(root: Path) -> list[Path]:
    return [path for path in entries(root) if path.name.lower().startswith("sub-") and is_folder(path)]


def _parts(path: Path) -> list[str]:
    return stem(path).lower().split("_")


def _is_mask(path: Path) -> bool:
    """A mask in a template's space fits no scan here."""
    parts = _parts(path)
    is_elsewhere = any(re.match("space-(?!orig|native|individual|t1w)", part) for part in parts)
    is_named = re.fullmatch(rf"({MASK_WORDS})(-\w+)?", parts[-1])
    return bool(volume_suffix(path) and parts[0].startswith("sub-") and is_named and not is_elsewhere)


def _scans_of(mask: Path, scans: list[Path]) -> list[Path]:
    """Find the scans whose names have all that the mask's says of its scan, and as little else as may be."""
    said = {part for part in _parts(mask)[:-1] if not re.fullmatch(_OF_THE_MASK, part)}
    fitting = [scan for scan in scans if said <= {*_parts(scan)}]
    return [scan for scan in fitting if {*_parts(scan)[:-1]} <= said] or fitting


def _structure(mask: Path) -> str:
    """A `mask` is binary, and `desc` may say of what. A `dseg` has its names in a table."""
    said = dict(part.split("-", 1) for part in stem(mask).split("_") if "-" in part)
    return said.get("label") or (said.get("desc", "") if _parts(mask)[-1] == "mask" else "")
