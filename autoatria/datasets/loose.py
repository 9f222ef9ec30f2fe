"""Finding the scans or masks in a folder that has no layout, and naming each uniquely."""

import os
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from autoatria.console import counted
from autoatria.datasets.case import Case, Dataset, MaskFile
from autoatria.datasets.layouts.challenges import NAMINGS
from autoatria.datasets.layouts.plain import IMAGE_FOLDERS, MASK_FOLDERS, split_channel
from autoatria.errors import UserError
from autoatria.io import dicom
from autoatria.io.files import SUFFIXES, stem, volume_suffix, walk, with_data_file
from autoatria.ownership import holds_cases

# The folders inside an output folder whose volumes are not its cases' masks.
_BESIDE_MASKS = {"corrected", "uncertainty", "earlier", "parts", "unedited", "dicom_seg"}


def find_scans(root: Path, channels: int = 1) -> Dataset:
    """Find every scan under `root`. Masks beside them, and earlier results, are passed over."""
    found = Dataset("loose scans")
    files = _files(root, MASK_FOLDERS, found)
    volumes = [path for path in files if volume_suffix(path)]
    masks = {path for path in volumes if path != root and _is_mask(path)}
    found.notes += [f"Skipped {counted(len(masks), 'file')} named as a mask."] if masks else []
    named = [(_challenge_case(path, of_mask=False) or stem(path), path) for path in volumes if path not in masks]
    _join_channels(found, named, channels)
    companions: set[Path] = set()
    for path in volumes:
        # A header that can't be read fails as a case.
        with suppress(UserError):
            companions.update(with_data_file(path))
    _add_dicom(found, root, [path for path in files if path not in companions and not volume_suffix(path)])
    return _finished(found, root, "scans")


def find_masks(root: Path) -> Dataset:
    """Find every mask under `root`, and make each a case of its own."""
    walked = Dataset("loose masks")
    volumes = [path for path in _files(root, IMAGE_FOLDERS, walked) if volume_suffix(path)]
    # Scans are told from masks by name only where masks are named as such too.
    if any(_challenge_case(path, of_mask=True) for path in volumes):
        volumes = [path for path in volumes if not _challenge_case(path, of_mask=False)]
    cases = [Case(_challenge_case(path, of_mask=True) or stem(path), (path,), (MaskFile(path),)) for path in volumes]
    return _finished(replace(walked, cases=cases, notes=[]), root, "masks")


def _files(root: Path, skipped_folders: tuple[str, ...], found: Dataset) -> list[Path]:
    if not root.exists():
        raise UserError(root, "no such file or folder", "Check the path.")
    if not root.is_dir():
        return [root]
    skipped = {name.lower() for name in skipped_folders} | (_BESIDE_MASKS if holds_cases(root) else set())

    def is_skipped(folder: Path) -> bool:
        if is_output := folder.name.lower() in skipped or holds_cases(folder):
            found.notes.append(f"Skipped {folder}, which holds masks or results.")
        return is_output

    return list(walk(root, is_skipped, found.problems))


def _challenge_case(path: Path, of_mask: bool) -> str | None:
    names = (
        naming.case_of(path, pattern)
        for naming in NAMINGS
        for pattern in (naming.masks if of_mask else (naming.image,))
    )
    return next(filter(None, names), None)


def _is_mask(path: Path) -> bool:
    return volume_suffix(path) == ".seg.nrrd" or bool(_challenge_case(path, of_mask=True))


def _join_channels(found: Dataset, named: list[tuple[str, Path]], channels: int) -> None:
    groups: dict[tuple[Path, str], list[tuple[int, str, Path]]] = defaultdict(list)
    for name, path in named:
        base, number = split_channel(name)
        if number is None:
            found.cases.append(Case(name, (path,)))
        else:
            groups[path.parent, base].append((number, name, path))
    for (_, base), members in groups.items():
        numbers, _, paths = zip(*sorted(members))
        if numbers == tuple(range(channels)):
            found.cases.append(Case(base, paths))
        elif channels == 1:
            # scan_0001 and scan_0002 may well be two patients.
            found.cases += [Case(name, (path,)) for _, name, path in members]
        else:
            remedy = f"Give {channels} files, {base}_0000 to {base}_{channels - 1:04}."
            found.problems.append(UserError(paths[0], "its case has other channels than the model", remedy))


def _add_dicom(found: Dataset, root: Path, files: list[Path]) -> None:
    candidates: list[Path] = []
    others: list[Path] = []
    for path in files:
        try:
            (candidates if dicom.is_dicom(path) else others).append(path)
        except UserError as error:
            found.problems.append(error)
    series, unreadable = dicom.find_series(candidates)
    found.problems += unreadable
    others += sorted({*candidates} - {file for one in series for file in one.files} - {e.subject for e in unreadable})
    if others:
        examples = ", ".join(path.name for path in others[:5])
        found.notes.append(f"Skipped {counted(len(others), 'file')} holding no scan, such as {examples}.")
    homes = [Path(os.path.commonpath([file.absolute() for file in one.files])) for one in series]
    sharing = Counter(home for home, one in zip(homes, series) if one.is_volume)
    for home, one in zip(homes, series):
        if one.is_volume:
            name = stem(home.resolve() if home == root.absolute() else home)
            found.cases.append(Case(f"{name}_series{one.number}" if sharing[home] > 1 else name, (one,)))
        else:
            found.notes.append(f"Skipped {one}: {len(one.slices)} DICOM slices are not a volume.")


def _finished(found: Dataset, root: Path, what: str) -> Dataset:
    """Lengthen names that clash, even in letter case alone: by folder, then by format, then by a count."""
    if not found.cases and not found.problems:
        remedy = " ".join([f"Give DICOM or one of {', '.join(SUFFIXES)}.", *found.notes])
        raise UserError(root, f"no 3D {what} were found", remedy)

    homes: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    for case in found.cases:
        homes[case.name.casefold()].add(_folders(case, root))
    # Folders are often named after patients, so a name takes only as many as tell it from its namesakes.
    depths = {name: _depth_that_differs(own) for name, own in homes.items()}

    def with_folder(case: Case, _: int) -> str:
        folders, depth = _folders(case, root), depths[case.name.casefold()]
        kept = folders[max(len(folders) - depth, 0) :]
        return "_".join(kept if case.name in kept else (*kept, case.name))

    def with_format(case: Case, _: int) -> str:
        return case.name + volume_suffix(case.first_file).replace(".", "_")

    def with_count(case: Case, index: int) -> str:
        return f"{case.name}_{index + 1}"

    ways = iter((with_folder, with_format))
    while max((uses := Counter(case.name.casefold() for case in found.cases)).values(), default=0) > 1:
        lengthen = next(ways, with_count)
        found.cases = [
            replace(case, name=lengthen(case, index)) if uses[case.name.casefold()] > 1 else case
            for index, case in enumerate(found.cases)
        ]
    found.cases.sort(key=lambda case: case.name)
    return found


def _folders(case: Case, root: Path) -> tuple[str, ...]:
    return case.first_file.relative_to(root).parent.parts


def _depth_that_differs(homes: set[tuple[str, ...]]) -> int:
    """Count how many of their last folders it takes to tell these paths apart."""
    return next(n for n in count() if len({home[max(len(home) - n, 0) :] for home in homes}) == len(homes))
