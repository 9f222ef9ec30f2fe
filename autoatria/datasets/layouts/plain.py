"""A folder of scans and a folder of masks, paired by name."""

import re
from collections import defaultdict
from pathlib import Path

from autoatria.datasets.case import Case, Dataset, MaskFile
from autoatria.datasets.layouts.structure_files import structure_files, structure_in
from autoatria.errors import UserError
from autoatria.io.dicom_header import is_dicom
from autoatria.io.dicom_masks import is_dicom_mask
from autoatria.io.files import child, entries, is_folder, stem, volume_suffix, walk, with_header
from autoatria.zips import is_zip

IMAGE_FOLDERS = ("images", "imagesTr", "image", "scans")
MASK_FOLDERS = ("labels", "labelsTr", "label", "masks", "segmentations", "labelsTs")


def paired_folders(root: Path) -> Dataset | None:
    images, masks = child(root, *IMAGE_FOLDERS), child(root, *MASK_FOLDERS)
    if not (images and masks):
        return None
    dataset = Dataset("plain")
    pair(dataset, images, masks)
    return dataset


def pairing_key(name: str) -> str:
    """Give what a scan's name and its mask's name have in common.

    >>> pairing_key("Case7_seg") == pairing_key("case7-image")
    True
    """
    return re.sub(r"[-_. ](image|img|label|labels|mask|seg|segmentation|gt)$", "", name.casefold())


def split_channel(name: str) -> tuple[str, int | None]:
    """Split a name as nnU-Net does, for which `case_0001` is the second channel of `case`."""
    match = re.fullmatch(r"(.+)_(00\d\d)", name)
    return (match[1], int(match[2])) if match else (name, None)


def is_mask_format(path: Path) -> bool:
    return bool(volume_suffix(path)) or (not is_folder(path) and is_dicom_mask(path))


def pair(dataset: Dataset, image_folder: Path, mask_folder: Path) -> None:
    """Add a case for each scan and its masks, and a problem for whatever has no partner."""
    masks: dict[str, list[Path]] = defaultdict(list)
    for path in filter(is_mask_format, entries(mask_folder)):
        masks[pairing_key(stem(path))].append(path)
    images: dict[str, list[tuple[int, str, Path]]] = defaultdict(list)
    for path in (path for path in entries(image_folder) if with_header(path) == path):
        try:
            is_scan = is_folder(path) or volume_suffix(path) or is_zip(path) or is_dicom(path)
        except UserError as error:
            dataset.problems.append(error)
            continue
        if is_scan:
            whole = stem(path)
            name, channel = (whole, None) if pairing_key(whole) in masks else split_channel(whole)
            images[pairing_key(name)].append((channel or 0, name, path))

    parted = _by_structure(mask_folder, {*images} - {*masks}, {*images}) if {*images} - {*masks} else {}
    taken = {path for named in parted.values() for _, path in named}
    for key in sorted(images.keys() | masks.keys()):
        channels, found = sorted(images[key]), [path for path in masks[key] if path not in taken]
        if not (channels or found):
            continue
        paths = [path for *_, path in channels]
        if not (found or key in parted):
            problem = UserError(paths[0], f"it has no mask in {mask_folder}", "Add one, or move the scan out.")
        elif not channels:
            problem = UserError(found[0], f"it has no scan in {image_folder}", "Add one, or move the mask out.")
        elif len(found) > 1:
            problem = UserError(found[0], f"{found[1].name} is a mask of the same case", "Keep one of them.")
        elif [number for number, *_ in channels] != list(range(len(channels))):
            cause = f"its case has a repeated or missing channel ({', '.join(path.name for path in paths)})"
            problem = UserError(paths[0], cause, "Keep one file a channel, numbered from _0000.")
        else:
            files = (MaskFile(found[0]),) if found else structure_files(parted[key])
            dataset.cases.append(Case(channels[0][1], tuple(paths), files))
            continue
        dataset.problems.append(problem)


def _by_structure(mask_folder: Path, wanting: set[str], keys: set[str]) -> dict[str, list[tuple[str, Path]]]:
    """Find the masks `case/LA`, `LA/case` or `case_LA` of the cases that are `wanting` one, with their structures."""
    found = defaultdict(list)
    for path in filter(is_mask_format, walk(mask_folder, problems=[])):
        name, folders = stem(path), path.relative_to(mask_folder).parent.parts
        starts = (name[: mark.start()].casefold() for mark in reversed([*re.finditer("[-_. ]", name)]))
        if folders and (key := pairing_key(folders[0])) in keys:
            structure = structure_in(name, key)
        elif (key := pairing_key(name)) in keys:
            structure = folders[-1] if folders else ""
        else:
            key = next((start for start in starts if start in keys), "")
            # case_2 is another case, and no structure.
            if not re.search(r"[^\W\d_]", structure := structure_in(name, key)):
                continue
        if key in wanting:
            found[key].append((structure, path))
    return found
