"""The public atrial challenges, as their organisers lay them out."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from autoatria.datasets.case import Case, Dataset, Labels, MaskFile
from autoatria.errors import UserError
from autoatria.io.files import child, entries, is_folder, stem, volume_suffix
from autoatria.io.reader import read_mask


@dataclass(frozen=True)
class Naming:
    """A challenge names a case's files so. `{}` is the case's name; without it, the folder names the case."""

    image: str
    masks: tuple[str, ...]
    # Folders that hold the training cases, where the download has others too.
    training: tuple[str, ...]
    name: str = ""

    def case_of(self, path: Path, pattern: str) -> str | None:
        match = re.fullmatch(pattern.format(f"({self.name})"), stem(path), re.IGNORECASE)
        if not (match and volume_suffix(path)):
            return None
        return match[1] if self.name else path.absolute().parent.name

    def gather(self, root: Path, dataset: Dataset) -> Iterator[tuple[str, Path, dict[str, Path]]]:
        """Yield each complete case's name, scan, and masks by pattern. The others go to `dataset.problems`."""
        while inner := child(root, *self.training):
            root = inner
        files = []
        for entry in entries(root):
            try:
                files += entries(entry) if is_folder(entry) else [entry]
            except UserError as error:
                dataset.problems.append(error)
        found: dict[str, dict[str, Path]] = {}
        for path in files:
            for pattern in (self.image, *self.masks):
                if name := self.case_of(path, pattern):
                    found.setdefault(name, {})[pattern] = path
        if not any(self.image in paths and len(paths) > 1 for paths in found.values()):
            return
        for name, paths in found.items():
            image = paths.pop(self.image, None)
            if image and paths:
                yield name, image, paths
            else:
                cause = f"case {name} has no {'mask' if image else 'scan'}"
                dataset.problems.append(UserError(image or min(paths.values()), cause, "Add it, or move the case out."))


ATRIA_2018 = Naming("lgemri", ("laendo", "lawall"), ("Training Set", "2018LA_Seg_Training Set"))
MM_WHS = Naming("{}_image", ("{}_label",), ("mr_train", "ct_train"), r"(?:mr|ct)_(?:train|test)_\d+")
LASC_2013 = Naming("image", ("gt_std", "gt_noclip", "gt_binary"), ("mri",))
LASCARQS_2022 = Naming("enhanced", ("atriumSegImgMO", "scarSegImgM"), ("train_data", "task2", "task1"))
MBAS_2024 = Naming("{}_gt", ("{}_label",), ("Training",), r"MBAS_\d+")
HVSMR_2 = Naming(
    "{}_(?:cropped|cropped_norm|orig)",
    ("{}_(?:cropped|orig)_seg", "{}_(?:cropped|orig)_seg_endpoints"),
    ("cropped", "cropped_norm", "orig"),
    r"pat\d+",
)
NAMINGS = (ATRIA_2018, MM_WHS, LASC_2013, LASCARQS_2022, MBAS_2024, HVSMR_2)


def _unless_empty(dataset: Dataset) -> Dataset | None:
    return dataset if dataset.cases else None


def atria_2018(root: Path) -> Dataset | None:
    dataset = Dataset("2018 challenge", labels={"LA": (255,), "wall": (1,)}, default_labels=("LA",))
    for name, image, masks in ATRIA_2018.gather(root, dataset):
        wall = (MaskFile(masks["lawall"], 1),) if "lawall" in masks else ()
        cavity = MaskFile(masks.get("laendo", image.with_name("laendo.nrrd")), 255)
        dataset.cases.append(Case(name, (image,), (*wall, cavity)))
    dataset.modalities = ["MRI"]
    return _unless_empty(dataset)


def mm_whs(root: Path) -> Dataset | None:
    # One of the published masks holds a stray 421 inside the left atrium.
    labels = {"LA": (420, 421), "RA": (550,), "myocardium": (205,), "LV": (500,), "RV": (600,)}
    dataset = Dataset("MM-WHS", labels=labels | {"aorta": (820,), "PA": (850,)}, default_labels=("LA", "RA"))
    for name, image, masks in MM_WHS.gather(root, dataset):
        dataset.cases.append(Case(name, (image,), (MaskFile(masks["{}_label"]),)))
    kinds = {case.name[:2].lower() for case in dataset.cases}
    if len(kinds) > 1:
        dataset.problems.append(UserError(root, "it mixes CT and MRI", "Give mr_train or ct_train with -i."))
    dataset.modalities = ["CT" if kinds == {"ct"} else "MRI"]
    return _unless_empty(dataset)


def lasc_2013(root: Path) -> Dataset | None:
    labels = {"LA": (36,), "appendage": (37,), "veins": (76, 77, 78, 79)}
    dataset = Dataset("LASC 2013", labels=labels, default_labels=("LA",))
    for name, image, masks in LASC_2013.gather(root, dataset):
        best = next(pattern for pattern in LASC_2013.masks if pattern in masks)
        dataset.cases.append(Case(name, (image,), (MaskFile(masks[best], 36 if best == "gt_binary" else None),)))
    binary = [case.name for case in dataset.cases if case.masks[0].means]
    if binary and len(binary) == len(dataset.cases):
        _label_non_zero(dataset)
    elif binary:
        dataset.notes.append(f"Only gt_binary, all of it taken as the LA body, labels {', '.join(binary)}.")
    return _unless_empty(dataset)


def lascarqs_2022(root: Path) -> Dataset | None:
    dataset = Dataset("LAScarQS 2022", modalities=["MRI"])
    for name, image, masks in LASCARQS_2022.gather(root, dataset):
        cavity = masks.get("atriumSegImgMO", image.with_name("atriumSegImgMO.nii.gz"))
        dataset.cases.append(Case(name, (image,), (MaskFile(cavity),)))
    if dataset.cases:
        _label_non_zero(dataset)
    return _unless_empty(dataset)


def mbas_2024(root: Path) -> Dataset | None:
    dataset = Dataset("MBAS 2024", modalities=["MRI"])
    for name, image, masks in MBAS_2024.gather(root, dataset):
        dataset.cases.append(Case(name, (image,), (MaskFile(masks["{}_label"]),)))
    if not dataset.cases:
        return None
    # Published descriptions disagree on the order, so the masks decide: the wall is the thin one.
    mask = _sample_mask(dataset)
    wall = min((1, 2, 3), key=lambda value: _thickness(mask == value))
    right, left = (value for value in (1, 2, 3) if value != wall)
    dataset.labels = {"wall": (wall,), "RA": (right,), "LA": (left,)}
    dataset.notes.append(f"Label {wall} is the thinnest, so it is the wall; RA is {right} and LA is {left}.")
    return dataset


def hvsmr_2(root: Path) -> Dataset | None:
    names = ("LV", "RV", "LA", "RA", "aorta", "PA", "SVC", "IVC")
    labels: Labels = {name: (value,) for value, name in enumerate(names, 1)}
    dataset = Dataset("HVSMR-2.0", labels=labels, default_labels=("LA", "RA"), modalities=["MRI"])
    for name, image, masks in HVSMR_2.gather(root, dataset):
        if mask := masks.get(HVSMR_2.masks[0]):
            dataset.cases.append(Case(name, (image,), (MaskFile(mask),)))
        else:
            dataset.problems.append(UserError(image, f"case {name} has no mask", "Add it, or move the case out."))
    return _unless_empty(dataset)


def _thickness(inside: np.ndarray) -> float:
    faces = sum(np.count_nonzero(np.diff(inside, axis=axis)) for axis in range(3))
    return float(np.count_nonzero(inside) / faces) if faces else np.inf


def _sample_mask(dataset: Dataset) -> np.ndarray:
    for case in dataset.cases:
        try:
            if (mask := read_mask(case.masks[0].path).voxels).any():
                return mask
        except UserError:
            continue  # Loading the case reports it, along with every other problem.
    return np.zeros((1, 1, 1), np.uint8)


def _label_non_zero(dataset: Dataset) -> None:
    """Every non-zero voxel is left atrium, and predictions carry the value that the first mask uses."""
    value = int(_sample_mask(dataset).max()) or 1
    dataset.labels = {"LA": (value,)}
    dataset.cases = [replace(case, masks=(MaskFile(case.masks[0].path, value),)) for case in dataset.cases]
