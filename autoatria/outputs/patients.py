"""What a user says of each case's patient: height and weight, and the identity for a mapping system."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from autoatria import console
from autoatria.datasets.spreadsheets import is_unknown, plain_title, readings_of
from autoatria.errors import UserError, raise_together, some_of
from autoatria.io.files import stem
from autoatria.result import Result
from autoatria.storage import Record

_COLUMNS = {
    "case": r"case(id|name)?",
    "height": r"(body|patient)?height((in)?c?m)?",
    "weight": r"(body|patient)?weight((in)?kg)?",
    "first_name": r"(first|given|fore)name",
    "last_name": r"(last|family|sur)name",
    "patient_id": r"(patient)?id|mrn",
}
_EXAMPLE = "Give a CSV file with the columns case, height_cm and weight_kg, or case, first_name, last_name and id."


class Patient(Record):
    bsa_m2: float | None = None
    first_name: str = ""
    last_name: str = ""
    patient_id: str = ""

    def identity(self, case: str) -> tuple[str, str, str]:
        return self.first_name or case, self.last_name or case, self.patient_id or case

    def indexed(self, result: Result) -> Result:
        """Give a result's measures the body surface area, to which their volumes are then indexed."""
        return replace(
            result, measures={name: own.replace(bsa_m2=self.bsa_m2) for name, own in result.measures.items()}
        )


def patients_of(cases: Sequence[str], table: Path | None, identity: str | None) -> dict[str, Patient]:
    """Give each case its patient, from the settings `patients` and `patient`."""
    rows = _read(table) if table else {}
    keys = {case: case if case in rows else _same_name(case, rows) for case in cases}
    patients = {case: rows.get(key, Patient()) for case, key in keys.items()}
    if table and (unlisted := [case for case, key in keys.items() if key not in rows]):
        console.warn(f"{table.name} has no row for {some_of(unlisted)}.")
    if not identity:
        return patients
    names = [name.strip() for name in identity.split("," if "," in identity else None)]
    if len(names) != 3 or not all(names):
        raise UserError("patient", "it needs a first name, a last name and an ID", "Write it like patient=Jo,Doe,123.")
    if len(cases) > 1:
        raise UserError("patient", f"it names one patient for {len(cases)} cases", "List them in a table: patients=.")
    given = dict(zip(("first_name", "last_name", "patient_id"), names))
    return {case: own.replace(**given) for case, own in patients.items()}


def _same_name(case: str, rows: dict[str, Patient]) -> str:
    """Find the one row whose name differs only by letter case, a file's ending, or zeros at its start."""
    alike = [name for name in rows if _plain(name) == _plain(case)]
    return alike[0] if len(alike) == 1 else ""


def _plain(name: str) -> str:
    return re.sub(r"^0+(?=\d+$)", "", stem(Path(name)) if "." in name else name).casefold()


def _read(path: Path) -> dict[str, Patient]:
    patients: dict[str, Patient] = {}
    problems = []
    for number, row in _rows(path):
        try:
            height, weight = _height_cm(row.pop("height", "")), _number(row.pop("weight", ""), "weight", "kg")
            case = row.pop("case", "")
            # A spreadsheet may have made 1007.0 of an ID.
            row = {kind: re.sub(r"^(\d+)\.0+$", r"\1", cell) for kind, cell in row.items() if not cell.startswith("#")}
            patient = Patient(bsa_m2=_body_surface_m2(height, weight) if height and weight else None, **row)
            if case and patients.setdefault(case, patient) != patient:
                raise ValueError(f"{case} has another row that differs")
        except ValueError as fault:
            problems.append(UserError(path, f"in row {number}, {fault}", "Correct it."))
    raise_together(path, problems)
    return patients


def _body_surface_m2(height_cm: float, weight_kg: float) -> float:
    """Apply Mosteller's formula. A body mass index that nobody has shows swapped columns or other units."""
    if not (25 < height_cm < 260 and 5 < weight_kg / (height_cm / 100) ** 2 < 120):
        raise ValueError(f"{height_cm:g} cm and {weight_kg:g} kg are no one's height and weight")
    return float((height_cm * weight_kg / 3600) ** 0.5)


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Give each row's number and its known cells, whatever the separator and wherever the header stands."""
    for rows, start in ((table, at) for table in readings_of(path) for at in range(len(table))):
        kinds = [_kind(title) for title in rows[start]]
        known = [kind for kind in kinds if kind]
        if "case" not in known or len(known) < 2:
            continue
        if len({*known}) < len(known) or ("height" in known) != ("weight" in known):
            raise UserError(path, "it needs one column for the height in cm, and one for the weight in kg", _EXAMPLE)
        for number, row in enumerate(rows[start + 1 :], start + 2):
            if any(row[len(kinds) :]):
                raise UserError(path, f"row {number} has more cells than the header", "Write 1.8, not 1,8.")
            cells = {kind: cell for kind, cell in zip(kinds, row) if kind}
            if row != rows[start]:
                yield number, cells
        return
    raise UserError(path, "it has no header row with 'case' and a height, weight or name", _EXAMPLE)


def _kind(title: str) -> str | None:
    return next((kind for kind, pattern in _COLUMNS.items() if re.fullmatch(pattern, plain_title(title))), None)


def _height_cm(cell: str) -> float | None:
    height = _number(cell, "height", "c?m")
    return 100 * height if height and height < 3 else height


def _number(cell: str, name: str, unit: str) -> float | None:
    if is_unknown(cell):
        return None
    if not (digits := re.fullmatch(rf"(\d+[.,]?\d*(?:e[+-]?\d\d?)?)\s*(?:{unit})?", cell, re.IGNORECASE)):
        raise ValueError(f"the {name} '{cell}' is no number in metric units")
    return float(digits[1].replace(",", "."))
