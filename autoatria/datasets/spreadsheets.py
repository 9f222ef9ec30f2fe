"""CSV files as spreadsheets and people save them."""

import csv
import io
import re
from pathlib import Path

from autoatria.errors import UserError, blaming_file

_SEPARATORS = ",;\t|"
_UNKNOWN = re.compile(r"#(n/a|name\?|null!|ref!|value!|div/0!|num!)|#?n/?a|nan|none|null|unknown|[-?.]*", re.IGNORECASE)


def readings_of(path: Path) -> list[list[list[str]]]:
    """Give a table's rows under each separator in turn, with no spaces around their cells."""
    with blaming_file(path, "UTF-8 CSV", "Save it as 'CSV UTF-8'."):
        text = path.read_text(encoding="utf-8-sig")
        if not text.strip():
            raise UserError(path, "the table is empty", "Export it again, or delete it.")
        readers = [csv.reader(io.StringIO(text), delimiter=own, skipinitialspace=True) for own in _SEPARATORS]
        return [[[_tidied(cell) for cell in row] for row in reader] for reader in readers]


def _tidied(cell: str) -> str:
    """Exports of fixed width pad with NUL."""
    return cell.strip().strip("\0 ")


def plain_title(cell: str) -> str:
    """Reduce a column's title to its letters and digits.

    >>> plain_title("Patient ID") == plain_title("patient_id")
    True
    """
    return re.sub(r"[\W_]", "", cell.lower())


def is_unknown(cell: str) -> bool:
    """Tell whether a cell is empty, or says that its value is not known."""
    return bool(_UNKNOWN.fullmatch(cell))
