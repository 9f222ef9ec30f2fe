"""A CSV file with a row for each case: `image`, one `label` or one a structure, and maybe `patient` and `case`."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from autoatria.datasets.case import Case, Dataset, MaskFile
from autoatria.datasets.layouts.structure_files import structure_files, structure_in
from autoatria.datasets.spreadsheets import is_unknown, plain_title, readings_of
from autoatria.errors import UserError, some_of
from autoatria.io.files import entries, stem
from autoatria.io.sniffing import start_of

_COLUMNS = {
    "image": r"(image|scan)s?(path|file)?\d*",
    "label": r"(label|mask|segmentation)s?(path|file)?\d*",
    # Such as `label_LA` and `LA mask`. They count only if their cells name files.
    "label of": r"(label|mask|segmentation|seg).+",
    "of label": r".+(label|mask|segmentation|seg)(path|file)?",
    "patient": (
        r"(patient|pat|pt|subject|subj|sub|participant|person|individual)s?(id|identifier|name|number|no|nr|num|code)?"
        r"|(patient)?(mrn|pid|medicalrecord|hospitalnumber|nhs)(number|no)?"
    ),
    "case": r"case(id|name)?",
}


class _Row(NamedTuple):
    name: str
    images: tuple[Path, ...]
    # By column.
    masks: dict[int, Path]
    patient: tuple[str, ...]


def tables_in(folder: Path) -> list[Path]:
    return [path for path in entries(folder) if path.suffix.lower() in (".csv", ".tsv") and path.is_file()]


def case_table(root: Path) -> Dataset | None:
    if root.is_file():
        if start_of(root).startswith((b"PK", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
            remedy = "Unpack an archive and give its folder. Save a spreadsheet as 'CSV UTF-8'."
            raise UserError(root, "it is packed, and no dataset's folder or CSV file", remedy)
        if dataset := _read(root):
            return dataset
        remedy = "Give a dataset's folder, or a CSV file with those columns."
        raise UserError(root, "it has no cases under a header row with 'image' and 'label'", remedy)
    found = [dataset for path in tables_in(root) if (dataset := _read(path))]
    if len(found) > 1:
        names = ", ".join(dataset.manifests[0].name for dataset in found)
        raise UserError(root, f"it holds several case tables ({names})", "Name the one to use with -i.")
    return found[0] if found else None


def _columns(row: list[str]) -> dict[str, list[int]]:
    titles = [*map(plain_title, row)]
    return {
        kind: [index for index, title in enumerate(titles) if re.fullmatch(pattern, title)]
        for kind, pattern in _COLUMNS.items()
    }


def _read(path: Path) -> Dataset | None:
    for rows in readings_of(path):
        for number, header in enumerate(rows, 1):
            if (columns := _columns(header))["image"] and any(columns[kind] for kind in columns if "label" in kind):
                body = [(at, row + [""] * (len(header) - len(row))) for at, row in enumerate(rows[number:], number + 1)]
                if dataset := _dataset(path, header, [own for own in body if _columns(own[1]) != columns]):
                    return dataset
    return None


def _file(table: Path, cell: str) -> Path:
    return table.parent / cell.replace("\\", "/")


def _exists(table: Path, cell: str) -> bool:
    return bool(cell) and os.path.exists(_file(table, cell))  # noqa: PTH110


def _dataset(path: Path, header: list[str], rows: list[tuple[int, list[str]]]) -> Dataset | None:
    columns = _columns(header)
    named_first, named_last = columns.pop("label of"), columns.pop("of label")
    # Beside a plain `label`, a column such as `old mask` is no further structure.
    titled = named_first + named_last * (not columns["label"])
    filled = {index for index in columns["label"] if any(row[index] for _, row in rows)}
    filled |= {index for index in titled if any(_exists(path, row[index]) for _, row in rows)}
    # Structures are numbered in the order of their titles, so moving a column changes nothing.
    columns["label"] = sorted(filled, key=lambda at: (plain_title(header[at]), at)) or columns["label"][:1]
    if not columns["label"]:
        return None
    if len(columns["case"]) > 1:
        raise UserError(path, f"it has {len(columns['case'])} case columns", "Keep one.")
    dataset = Dataset("CSV table", manifests=[path])
    listed, comments, unknown = [], [], []
    for number, row in (own for own in rows if any(own[1])):
        images = [row[index] for index in columns["image"]]
        # With a column for each structure, an empty cell says that this one has not been labelled.
        masks = {index: row[index] for index in columns["label"] if not is_unknown(row[index])}
        names = [*images, *(masks.values() or [""])]
        if row[0].startswith("#") and not any(_exists(path, name) for name in names):
            comments.append(number)
        elif fault := _fault(path, names):
            remedy = "Give paths from the table's folder, or delete the row."
            dataset.problems.append(UserError(path, f"row {number} {fault}", remedy))
        else:
            patient = tuple(
                f"{plain_title(header[index])}:{own}" for index in columns["patient"] if (own := _identity(row[index]))
            )
            unknown += [number] if columns["patient"] and not patient else []
            name = "".join(row[index] for index in columns["case"] if not is_unknown(row[index]))
            files = {index: _file(path, cell) for index, cell in masks.items()}
            listed.append(_Row(" ".join(name.split()), tuple(_file(path, cell) for cell in images), files, patient))
    structures = {index: _structure(header[index], index, listed) for index in columns["label"]}
    if len({name.casefold() for name in structures.values()}) < len(structures):
        remedy = "Name each for its structure, as in label_LA and label_RA."
        raise UserError(path, f"nothing tells its {len(structures)} label columns apart", remedy)
    # Where every scan is called image.nii.gz, its folder tells the cases apart.
    by_folder = len({stem(own.images[0]) for own in listed}) < len({own.images[0] for own in listed})
    is_parted = len(structures) > 1 or not re.fullmatch(_COLUMNS["label"], plain_title(header[columns["label"][0]]))
    for entry in listed:
        name = entry.name or (f"{entry.images[0].parent.name}_" * by_folder + stem(entry.images[0]))
        named = [(structures[index], mask) for index, mask in entry.masks.items()]
        own_masks = structure_files(named) if is_parted else (MaskFile(named[0][1]),)
        dataset.cases.append(Case(name, entry.images, own_masks, entry.patient))

    used = {index for indices in columns.values() for index in indices}
    remarks: dict[str, list] = {
        "patients are taken from": [header[index] for index in columns["patient"]],
        "these columns are not used:": [cell for at, cell in enumerate(header) if at not in used and cell],
        "these rows are comments, since they start with # and name no file:": comments,
        "these rows name no patient, so each counts as a patient of its own:": unknown,
    }
    dataset.notes += [f"In {path.name}, {text} {some_of(own)}." for text, own in remarks.items() if own]
    return dataset


def _structure(title: str, index: int, rows: list[_Row]) -> str:
    """Name a column's structure by its title, or else by what its files' names, or their folders', have in common."""
    if not re.fullmatch(_COLUMNS["label"], plain_title(title)):
        return structure_in(re.sub(r"(?i)[-_. ]*(path|file)$", "", title)) or title
    files = [(row.masks[index], row.images[0]) for row in rows if index in row.masks]
    by_name = {structure_in(structure_in(stem(mask), stem(image)), image.parent.name) for mask, image in files}
    by_folder = {structure_in(mask.parent.name) for mask, _ in files}
    return next((name for own in (by_name, by_folder) if len(own) == 1 and (name := min(own))), title)


def _fault(table: Path, names: list[str]) -> str | None:
    if not all(names):
        return "lacks its image or label"
    if len({_file(table, name) for name in names}) < len(names):
        return "names one file twice"
    missing = [name for name in names if not _exists(table, name)]
    return f"names {_file(table, missing[0])}, which does not exist" if missing else None


def _identity(cell: str) -> str:
    """Reduce a patient's ID or name to what survives retyping, and a spreadsheet's turning it into a number.

    >>> _identity("007") == _identity("7.0"), _identity("Doe^Jo") == _identity("DOE, Jo"), _identity("#N/A")
    (True, True, '')
    """
    if is_unknown(cell):
        return ""
    return re.sub(r"[\W_]", "", re.sub(r"^0*(\d+)(\.0+)?$", r"\1", cell)).casefold()
