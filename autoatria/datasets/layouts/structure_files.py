"""Cases whose structures each have a binary file of their own."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from autoatria.datasets.case import Case, Dataset, MaskFile
from autoatria.datasets.labels import values_named
from autoatria.errors import UserError, some_of
from autoatria.geometry.values import values_in
from autoatria.io.reader import read_mask, segment_labels

MASK_WORDS = "label|labels|mask|masks|seg|dseg|segmentation|segmentations|gt"


def structure_in(file_stem: str, case_name: str = "") -> str:
    """Give what a mask's name says besides its case, and that it is a mask.

    >>> structure_in("P1_left_atrium_seg", "p1"), structure_in("wall", "w"), structure_in("p1-mask", "p1")
    ('left_atrium', 'wall', '')
    """
    name = re.sub(rf"^{re.escape(case_name)}([-_. ]+|$)", "", file_stem, flags=re.IGNORECASE)
    return re.sub(rf"^({MASK_WORDS})([-_. ]+|$)|[-_. ]+({MASK_WORDS})$", "", name, flags=re.IGNORECASE)


def structure_files(named: Sequence[tuple[str, Path]]) -> tuple[MaskFile, ...]:
    """List a case's masks under their structures. A file that names its own segments keeps those names."""
    return tuple(MaskFile(path, structure="" if _has_segments(path) else name) for name, path in named)


def number_structures(dataset: Dataset) -> None:
    """Give a value to each structure that a file is named for. A case that lacks the file is unlabelled in it."""
    files = [file for case in dataset.cases for file in case.masks if file.structure]
    names = {file.structure.casefold(): file.structure for file in reversed(files)}
    are_single = all(len(case.masks) == 1 or case.masks[0].means for case in dataset.cases)
    if are_single and not names:
        return
    # Masks that are all called something like `manual` may well hold several structures each.
    if are_single and len(names) == 1 and not all(_is_binary(file.path) for file in files):
        dataset.cases = [replace(own, masks=tuple(MaskFile(file.path) for file in own.masks)) for own in dataset.cases]
        return
    is_named, values = bool(dataset.labels), {}
    for key in dict.fromkeys(file.structure.casefold() for file in files):
        known = values_named(names[key], dataset.labels) if is_named else ()
        free = 1 + max((value for own in dataset.labels.values() for value in own), default=0)
        values[key] = (known or dataset.labels.setdefault(names[key], (free,)))[0]
    dataset.cases = [own for case in dataset.cases if (own := _numbered(case, values, is_named, dataset))]
    for key, value in values.items():
        if lacking := [case.name for case in dataset.cases if value in case.unlabelled]:
            dataset.notes.append(f"These cases have no file for {names[key]}, so it is unlabelled: {some_of(lacking)}.")


def _numbered(case: Case, values: Mapping[str, int], is_named: bool, dataset: Dataset) -> Case | None:
    keys = [file.structure.casefold() for file in case.masks]
    if twice := next((file for file, key in zip(case.masks, keys) if key and keys.count(key) > 1), None):
        cause = f"its case has another file for {twice.structure}"
        dataset.problems.append(UserError(twice.path, cause, "Keep one of them."))
        return None
    whole = [file.path for file in case.masks if not file.structure]
    if not is_named and (unnamed := [path for path in whole if not _has_segments(path)]):
        cause = "it names no structure, and other masks are one file a structure"
        dataset.problems.append(UserError(unnamed[0], cause, "Name it for its structure, or move it out."))
        return None
    masks = tuple(replace(file, means=values[key]) if key else file for file, key in zip(case.masks, keys))
    lacking = () if whole else tuple(value for key, value in values.items() if key not in keys)
    return replace(case, masks=masks, unlabelled=(*case.unlabelled, *lacking))


def _has_segments(path: object) -> bool:
    # Loading the case reports an unreadable file, along with every other problem.
    with suppress(UserError):
        return isinstance(path, Path) and bool(segment_labels(path))
    return False


def _is_binary(path: object) -> bool:
    with suppress(UserError):
        return isinstance(path, Path) and len(values_in(read_mask(path).voxels)) <= 1
    return True
