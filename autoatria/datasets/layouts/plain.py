"""A folder of scans and a folder of masks, paired by name."""

import re
from collections import defaultdict
from pathlib import Path

from autoatria.datasets.case import Case, Dataset, MaskFile
from autoatria.errors import UserError
from autoatria.io.dicom import is_dicom
from autoatria.io.files import child, entries, is_folder, stem, volume_suffix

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


def pair(dataset: Dataset, image_folder: Path, mask_folder: Path) -> None:
    """Add a case for each mask and its scan, and a problem for whatever has no partner."""
    masks: dict[str, list[Path]] = defaultdict(list)
    for path in filter(volume_suffix, entries(mask_folder)):
        masks[pairing_key(stem(path))].append(path)
    images: dict[str, list[tuple[int, str, Path]]] = defaultdict(list)
    for path in entries(image_folder):
        try:
            is_scan = is_folder(path) or volume_suffix(path) or is_dicom(path)
        except UserError as error:
            dataset.problems.append(error)
            continue
        if is_scan:
            whole = stem(path)
            name, channel = (whole, None) if pairing_key(whole) in masks else split_channel(whole)
            images[pairing_key(name)].append((channel or 0, name, path))

    for key in sorted(images.keys() | masks.keys()):
        channels, found = sorted(images[key]), masks[key]
        paths = [path for *_, path in channels]
        if not found:
            problem = UserError(paths[0], f"it has no mask in {mask_folder}", "Add one, or move the scan out.")
        elif not channels:
            problem = UserError(found[0], f"it has no scan in {image_folder}", "Add one, or move the mask out.")
        elif len(found) > 1:
            problem = UserError(found[0], f"{found[1].name} is a mask of the same case", "Keep one of them.")
        elif [number for number, *_ in channels] != list(range(len(channels))):
            cause = f"its case has a repeated or missing channel ({', '.join(path.name for path in paths)})"
            problem = UserError(paths[0], cause, "Keep one file a channel, numbered from _0000.")
        else:
            dataset.cases.append(Case(channels[0][1], tuple(paths), (MaskFile(found[0]),)))
            continue
        dataset.problems.append(problem)
