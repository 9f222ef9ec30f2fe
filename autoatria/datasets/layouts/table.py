"""A CSV file with a row for each case: `image`, `label`, and optionally `patient` and `case`."""

import csv
import io
import re
from pathlib import Path

from autoatria.datasets.case import Case, Dataset, MaskFile
from autoatria.errors import UserError, reading
from autoatria.io.files import entries, stem

_COLUMNS = {
    "image": r"(image|scan)s?(path|file)?\d*",
    "label": r"(label|mask|segmentation)s?(path|file)?",
    "patient": r"(patient|subject)(id)?",
    "case": r"case(id|name)?",
}
_SEPARATORS = ",;\t|"


def tables_in(folder: Path) -> list[Path]:
    return [path for path in entries(folder) if path.suffix.lower() in (".csv", ".tsv")]


def case_table(root: Path) -> Dataset | None:
    if root.is_file():
        if dataset := _read(root):
            return dataset
        remedy = "Give a dataset's folder, or a CSV file with those columns."
        raise UserError(root, "it has no header row with 'image' and 'label'", remedy)
    found = [dataset for path in tables_in(root) if (dataset := _read(path))]
    if len(found) > 1:
        names = ", ".join(dataset.manifests[0].name for dataset in found)
        raise UserError(root, f"it holds several case tables ({names})", "Name the one to use with -i.")
    return found[0] if found else None


def _columns(row: list[str]) -> dict[str, list[int]]:
    titles = [re.sub(r"[\W_]", "", cell.lower()) for cell in row]
    return {
        kind: [index for index, title in enumerate(titles) if re.fullmatch(pattern, title)]
        for kind, pattern in _COLUMNS.items()
    }


def _read(path: Path) -> Dataset | None:
    with reading(path, "UTF-8 CSV", "Save it as 'CSV UTF-8'."):
        text = path.read_text(encoding="utf-8-sig")
        if not text.strip():
            # Falling back on the folders would lose its patient groups.
            raise UserError(path, "the table is empty", "Export it again, or delete it.")
        for separator in _SEPARATORS:
            rows = list(csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True))
            for number, row in enumerate(rows, 1):
                if (columns := _columns(row))["image"] and columns["label"]:
                    return _dataset(path, row, list(enumerate(rows, 1))[number:])
    return None


def _dataset(path: Path, header: list[str], rows: list[tuple[int, list[str]]]) -> Dataset:
    columns = _columns(header)
    for kind in ("label", "patient", "case"):
        if len(columns[kind]) > 1:
            raise UserError(path, f"it has {len(columns[kind])} {kind} columns", "Keep one.")
    dataset = Dataset("CSV table", manifests=[path])
    listed = []
    for number, row in rows:
        row = [cell.strip() for cell in row] + [""] * len(header)
        cells = {kind: [row[index] for index in indices] for kind, indices in columns.items()}
        if not any(row) or row[0].startswith("#") or _columns(row) == columns:
            continue
        names = cells["image"] + cells["label"]
        files = [path.parent / name.replace("\\", "/") for name in names]
        if not all(names):
            cause = f"row {number} lacks its image or label"
        elif len({*files}) < len(files):
            cause = f"row {number} names one file twice"
        elif missing := [file for file in files if not file.exists()]:
            cause = f"row {number} names {missing[0]}, which does not exist"
        else:
            listed.append(("".join(cells["case"]), files, "".join(cells["patient"]).casefold() or None))
            continue
        dataset.problems.append(UserError(path, cause, "Give paths from the table's folder, or delete the row."))
    # Where every scan is called image.nii.gz, its folder tells the cases apart.
    by_folder = len({stem(files[0]) for _, files, _ in listed}) < len({files[0] for _, files, _ in listed})
    for name, (*images, mask), patient in listed:
        name = name or (f"{images[0].parent.name}_" * by_folder + stem(images[0]))
        dataset.cases.append(Case(name, tuple(images), (MaskFile(mask),), patient))
    return dataset
