"""A folder for each case, with its scan and its masks under any names."""

from contextlib import suppress
from itertools import islice
from pathlib import Path

from autoatria.datasets.case import Case, Dataset
from autoatria.datasets.layouts.plain import MASK_FOLDERS
from autoatria.datasets.layouts.structure_files import structure_files, structure_in
from autoatria.errors import UserError, some_of
from autoatria.io import dicom
from autoatria.io.dicom_header import is_dicom
from autoatria.io.dicom_masks import is_dicom_mask
from autoatria.io.files import entries, is_folder, stem, volume_suffix, walk
from autoatria.io.label_volumes import is_noisy, masks_among
from autoatria.io.reader import ScanSource
from autoatria.ownership import holds_cases

_FILES_TO_TRY = 500


def folder_for_each_case(root: Path) -> Dataset | None:
    if holds_cases(root) or any(map(volume_suffix, entries(root))):
        return None
    # A wrong folder, or one of masks alone, is given up before all of it is listed or any mask is read.
    if not any(map(_may_be_scan, islice(walk(root, holds_cases, []), _FILES_TO_TRY))):
        return None
    dataset = Dataset("folder-a-case")
    folders = {folder: [*walk(folder, holds_cases, dataset.problems)] for folder in filter(is_folder, entries(root))}
    volumes = {path for files in folders.values() for path in files if volume_suffix(path)}
    labels = {path for path in volumes if _is_among_masks(path, root)}
    labels.update(masks_among(volumes - labels))
    for folder, files in folders.items():
        try:
            dataset.cases += filter(None, [_case(folder, files, labels)])
        except UserError as error:
            dataset.problems.append(error)
    return dataset if dataset.cases and len(dataset.cases) >= len(dataset.problems) else None


def _may_be_scan(path: Path) -> bool:
    with suppress(UserError):
        return is_noisy(path) if volume_suffix(path) else is_dicom(path)
    return False


def _case(folder: Path, files: list[Path], labels: set[Path]) -> Case | None:
    series, _ = dicom.find_series(path for path in files if not volume_suffix(path) and is_dicom(path))
    slices = {file for own in series for file in own.files}
    masks = [path for path in files if path in labels or (path not in slices and is_dicom_mask(path))]
    scans: list[ScanSource] = [path for path in files if volume_suffix(path) and path not in masks]
    scans += [own for own in series if own.is_volume]
    if not (scans or masks):
        return None
    if not (scans and masks):
        raise UserError(folder, f"it holds no {'mask' if scans else 'scan'}", "Add one, or move the folder out.")
    if len(scans) > 1:
        names = [own.name if isinstance(own, Path) else f"series {getattr(own, 'number', '')}" for own in scans]
        raise UserError(
            folder, f"it holds several scans ({some_of(names)})", "Keep one, or list the cases in a CSV file."
        )
    scan_name = stem(scans[0]) if isinstance(scans[0], Path) else folder.name
    named = [(structure_in(structure_in(stem(path), scan_name), folder.name), path) for path in masks]
    return Case(folder.name, (scans[0],), structure_files(named))


def _is_among_masks(path: Path, root: Path) -> bool:
    """Tell whether it lies in a folder such as `segmentations` inside its case's."""
    return any(part.lower() in map(str.lower, MASK_FOLDERS) for part in path.relative_to(root).parent.parts[1:])
