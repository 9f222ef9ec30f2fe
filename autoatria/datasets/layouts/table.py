"""A CSV file with a row for each case: `image`, `label`, and optionally `patient` and `case`."""

import csv
import io
import re
from pathlib import Path

from autoatria.datasets.case import Case, Dataset, MaskFile
from autoatria.errors import UserError, blaming_file
from autoatria.io.files import entries, stem

_COLUMNS = {
    "image": r"(image|scan)s?(path|file)?\d*",
    "label": r"(label|mask|segmentation)s?(path|file)?",
    "patient": (
        r"(patient|pat|pt|subject|subj|sub|participant|person|individual)s?(id|identifier|name|number|no|nr|num|code)?"
        r"|(patient)?(mrn|pid|medicalrecord|hospitalnumber|nhs)(number|no)?"
    ),
    "case": r"case(id|name)?",
}
_SEPARATORS = ",;\t|"
# What spreadsheets and people write for "not known".
_UNKNOWN = re.compile(r"#(n/a|name\?|null!|ref!|value!)|n/?a|nan|none|null|unknown|[-?]*", re.IGNORECASE)


def tables_in(folder: Path) -> list[Path]:
    return [path for path in entries(folder) if path.suffix.lower() in (".csv", ".tsv") and path.is_file()]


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


def _title(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell.lower())


def _columns(row: list[str]) -> dict[str, list[int]]:
    titles = [*map(_title, row)]
    return {
        kind: [index for index, title in enumerate(titles) if re.fullmatch(pattern, title)]
        for kind, pattern in _COLUMNS.items()
    }


def _read(path: Path) -> Dataset | None:
    with blaming_file(path, "UTF-8 CSV", "Save it as 'CSV UTF-8'."):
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
    for kind in ("label", "case"):
        if len(columns[kind]) > 1:
            raise UserError(path, f"it has {len(columns[kind])} {kind} columns", "Keep one.")
    dataset = Dataset("CSV table", manifests=[path])
    listed, comments, unknown = [], [], []
    for number, row in rows:
        row = [cell.strip() for cell in row] + [""] * len(header)
        if not any(row) or _columns(row) == columns:
            continue
        names = [row[index] for index in columns["image"] + columns["label"]]
        files = [path.parent / name.replace("\\", "/") for name in names]
        missing = [file for name, file in zip(names, files) if not (name and file.exists())]
        if row[0].startswith("#") and len(missing) == len(files):
            comments.append(number)
        elif fault := _fault(names, files, missing):
            remedy = "Give paths from the table's folder, or delete the row."
            dataset.problems.append(UserError(path, f"row {number} {fault}", remedy))
        else:
            patient = tuple(
                f"{_title(header[index])}:{own}" for index in columns["patient"] if (own := _identity(row[index]))
            )
            unknown += [number] if columns["patient"] and not patient else []
            name = "".join(row[index] for index in columns["case"] if not _UNKNOWN.fullmatch(row[index]))
            listed.append((name, files, patient))
    # Where every scan is called image.nii.gz, its folder tells the cases apart.
    by_folder = len({stem(files[0]) for _, files, _ in listed}) < len({files[0] for _, files, _ in listed})
    for name, (*images, mask), patient in listed:
        name = name or (f"{images[0].parent.name}_" * by_folder + stem(images[0]))
        dataset.cases.append(Case(name, tuple(images), (MaskFile(mask),), patient))

    used = {index for indices in columns.values() for index in indices}
    remarks: dict[str, list] = {
        "patients are taken from": [header[index].strip() for index in columns["patient"]],
        "these columns are not used:": [
            cell.strip() for at, cell in enumerate(header) if at not in used and cell.strip()
        ],
        "these rows are comments, since they start with # and name no file:": comments,
        "these rows name no patient, so each counts as a patient of its own:": unknown,
    }
    dataset.notes += [f"In {path.name}, {text} {', '.join(map(str, own))}." for text, own in remarks.items() if own]
    return dataset


def _fault(names: list[str], files: list[Path], missing: list[Path]) -> str | None:
    if not all(names):
        return "lacks its image or label"
    if len({*files}) < len(files):
        return "names one file twice"
    return f"names {missing[0]}, which does not exist" if missing else None


def _identity(cell: str) -> str:
    """Reduce a patient's ID or name to what survives retyping, and a spreadsheet's turning it into a number.

    >>> _identity("007") == _identity("7.0"), _identity("Doe^Jo") == _identity("DOE, Jo"), _identity("#N/A")
    (True, True, '')
    """
    if _UNKNOWN.fullmatch(cell):
        return ""
    return re.sub(r"[\W_]", "", re.sub(r"^0*(\d+)(\.0+)?$", r"\1", cell)).casefold()
