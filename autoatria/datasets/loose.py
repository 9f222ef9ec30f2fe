"""Finding the scans or masks in a folder that has no layout."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from autoatria.console import counted
from autoatria.datasets.case import Case, Dataset, MaskFile
from autoatria.datasets.label_names import name_values
from autoatria.datasets.layouts.bids import beside_the_scans
from autoatria.datasets.layouts.challenges import NAMINGS
from autoatria.datasets.layouts.plain import IMAGE_FOLDERS, MASK_FOLDERS, is_mask_format, split_channel
from autoatria.datasets.layouts.structure_files import MASK_WORDS
from autoatria.datasets.unique_names import uniquely_named
from autoatria.errors import UserError, condensed, some_of
from autoatria.io import dicom
from autoatria.io.dicom_header import is_dicom
from autoatria.io.files import SUFFIXES, exists, files_in_zip, stem, volume_suffix, walk, with_data_file, with_header
from autoatria.io.label_volumes import masks_among
from autoatria.io.reader import ScanSource, Step, count_volumes, mask_error, why_no_scan
from autoatria.io.sniffing import wrong_name
from autoatria.ownership import holds_cases
from autoatria.zips import is_zip

# The folders inside an output folder whose volumes are not its cases' masks.
_BESIDE_MASKS = {"corrected", "uncertainty", "earlier", "parts", "unedited", "dicom_seg"}


def find_scans(root: Path, channels: int = 1) -> Dataset:
    """Find every scan under `root`, or in it if it is a zip or a DICOMDIR. Masks and results are passed over."""
    found, root = Dataset("loose scans"), with_header(root)
    files = (
        dicom.listed_in(root) if dicom.is_dicomdir(root) else _files(root, MASK_FOLDERS, found, beside_the_scans(root))
    )
    files = [inner for path in files for inner in (_unzipped(path, found) if is_zip(path) else [path])]
    volumes = [path for path in files if volume_suffix(path)]
    masks = [path for path in volumes if path != root and _is_named_as_mask(path)]
    named = [(_challenge_case(path, of_mask=False) or stem(path), path) for path in sorted({*volumes} - {*masks})]
    _join_channels(found, named, channels)
    # A later channel may well be a mask, as a prior.
    labels = _label_volumes([case.first_file for case in found.cases])
    if root in labels:
        raise mask_error(root)
    found.cases = [case for case in found.cases if case.first_file not in labels]
    if masks := masks + sorted(labels):
        found.notes.append(f"Skipped {counted(len(masks), 'mask')}: {some_of([path.name for path in masks])}.")
    companions: set[Path] = set()
    for path in volumes:
        # A header that can't be read fails as a case.
        with suppress(UserError):
            companions.update(with_data_file(path))
    others = [path for path in files if path not in companions and not volume_suffix(path)]
    root = root.parent if dicom.is_dicomdir(root) else root
    _add_dicom(found, root, others)
    if not (found.cases or found.problems) and len(files) == 1 and (reason := why_no_scan(files[0])):
        raise reason
    return _finished(found, root, "scans")


def find_masks(root: Path) -> Dataset:
    """Find every mask under `root`, and make each a case of its own."""
    walked, root = Dataset("loose masks"), with_header(root)
    volumes = [*filter(is_mask_format, _files(root, IMAGE_FOLDERS, walked))]
    if not volumes and root.is_file():
        if is_zip(root):
            raise UserError(root, "masks are not read from a zip", "Unpack it, and give the folder.")
        if reason := why_no_scan(root):
            raise reason
    # Scans are told from masks by name only where masks are named as such too.
    if any(_challenge_case(path, of_mask=True) for path in volumes):
        volumes = [path for path in volumes if not _challenge_case(path, of_mask=False)]
    cases = [Case(_challenge_case(path, of_mask=True) or stem(path), (path,), (MaskFile(path),)) for path in volumes]
    found = _finished(replace(walked, cases=cases, notes=[]), root, "masks")
    name_values(found, root)
    return found


def _files(
    root: Path, skipped_names: tuple[str, ...], found: Dataset, skipped_paths: Collection[Path] = ()
) -> list[Path]:
    if not exists(root):
        raise UserError(root, "no such file or folder", "Check the path.")
    if not root.is_dir():
        return [root]
    names = {name.lower() for name in skipped_names} | (_BESIDE_MASKS if holds_cases(root) else set())
    skipped: list[Path] = []

    def is_skipped(folder: Path) -> bool:
        if is_output := folder.name.lower() in names or folder in skipped_paths or holds_cases(folder):
            skipped.append(folder)
        return is_output

    files = list(walk(root, is_skipped, found.problems))
    if skipped:
        found.notes.append(f"Skipped {counted(len(skipped), 'folder')} of masks or results: {some_of(skipped)}.")
    return files


def _unzipped(archive: Path, found: Dataset) -> list[Path]:
    try:
        if misnamed := wrong_name(archive):
            raise misnamed
        return files_in_zip(archive)
    except UserError as error:
        found.problems.append(error)
        return []


def _label_volumes(paths: list[Path]) -> set[Path]:
    """An empty volume is a mask only if it is named so. Otherwise it is a scan that has gone wrong."""
    is_named = re.compile(rf"(^|[-_. ])({MASK_WORDS})([-_. ]|$)", re.IGNORECASE).search
    masks = masks_among(paths).items()
    return {path for path, is_empty in masks if not is_empty or is_named(f"{path.parent.name} {stem(path)}")}


def _challenge_case(path: Path, of_mask: bool) -> str | None:
    names = (
        naming.case_of(path, pattern)
        for naming in NAMINGS
        for pattern in (naming.masks if of_mask else (naming.image,))
    )
    return next(filter(None, names), None)


def _is_named_as_mask(path: Path) -> bool:
    return volume_suffix(path) == ".seg.nrrd" or bool(_challenge_case(path, of_mask=True))


def _join_channels(found: Dataset, named: list[tuple[str, Path]], channels: int) -> None:
    groups: dict[tuple[Path, str], list[tuple[int, str, Path]]] = defaultdict(list)
    for name, path in named:
        base, number = split_channel(name)
        if number is None:
            found.cases.append(Case(name, _channels_in(path, channels)))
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


def _channels_in(path: Path, count: int) -> tuple[ScanSource, ...]:
    """A model with several channels takes them from a fourth axis of that length, as the Decathlon has them."""
    with suppress(UserError):
        if count > 1 and count_volumes(path) == count:
            return tuple(Step(path, index, count) for index in range(count))
    return (path,)


def _add_dicom(found: Dataset, root: Path, files: list[Path]) -> None:
    candidates: list[Path] = []
    others: list[Path] = []
    for path in files:
        try:
            (candidates if is_dicom(path) else others).append(path)
        except UserError as error:
            found.problems.append(error)
    series, unreadable = dicom.find_series(candidates)
    for _, neighbours in groupby(unreadable, key=lambda error: Path(str(error.subject)).parent):
        found.problems += condensed([*neighbours])
    others += sorted({*candidates} - {file for one in series for file in one.files} - {e.subject for e in unreadable})
    if others:
        examples = ", ".join(path.name for path in others[:5])
        found.notes.append(f"Skipped {counted(len(others), 'file')} holding no scan, such as {examples}.")
    volumes = [own for own in series if own.is_volume]
    homes = [Path(os.path.commonpath([file.absolute() for file in own.files])) for own in volumes]
    sharing = Counter(homes)
    for home, own in zip(homes, volumes):
        name = stem(home.resolve() if home == root.absolute() else home)
        found.cases.append(Case(f"{name}_series{own.number}" if sharing[home] > 1 else name, (own,)))
    if rest := [own for own in series if not own.is_volume]:
        images = counted(sum(len(own.slices) for own in rest), "DICOM image")
        found.notes.append(f"Skipped what is not a volume, such as scouts ({images}): {some_of(rest)}.")


def _finished(found: Dataset, root: Path, what: str) -> Dataset:
    if not found.cases and not found.problems:
        remedy = " ".join([f"Give DICOM or one of {', '.join(SUFFIXES)}.", *found.notes])
        raise UserError(root, f"no 3D {what} were found", remedy)
    return replace(found, cases=uniquely_named(found.cases, root))
