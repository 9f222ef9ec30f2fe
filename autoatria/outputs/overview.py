"""`results.csv` and `report.html`, for every case in an output folder, from this run or an earlier one."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from autoatria.flags import doubts
from autoatria.outputs.entry import Entry
from autoatria.outputs.writers import picture_name
from autoatria.ownership import writing
from autoatria.reporting.colours import colour_of
from autoatria.reporting.pages import Card, write_page
from autoatria.reporting.tables import write_csv
from autoatria.result import Measures

# The name that the table and the report are claimed under, since `predict` and `mesh` share them.
RESULTS = "results"
REPORT_FILES = ("results.csv", "report.html")
_LAST_COLUMNS = ("flags", "correction", "model", "status", "flag_codes", "notes")


def write_results(root: Path, found: Iterable[Entry]) -> None:
    entries = sorted(found, key=lambda entry: entry.case)
    structures = {tuple(entry.summary.structures) for entry in entries if entry.summary.structures}
    legend = {name: colour_of(index) for index, name in enumerate(min(structures))} if len(structures) == 1 else {}
    cards = [
        Card(
            entry.case,
            _measures(entry),
            _flags(entry),
            _notes(entry),
            root / picture_name(entry.case) if entry.summary.measures or not entry.failure else None,
        )
        for entry in entries
    ]
    with writing(root, RESULTS, REPORT_FILES):
        write_table(root / REPORT_FILES[0], entries)
        write_page(root / REPORT_FILES[1], "Segmentation report", model_facts(entries), legend, cards)


def write_table(path: Path, entries: Sequence[Entry]) -> None:
    rows = [
        {"case": entry.case, **row, **_verdict(entry, row.get("structure"))}
        for entry in entries
        for row in _measures(entry) or [{}]
    ]
    measured = dict.fromkeys(
        (*Measures().row(), *(key for entry in entries for row in _measures(entry) for key in row))
    )
    write_csv(path, dict.fromkeys(("case", "structure", *measured, *_LAST_COLUMNS)), rows)


def model_facts(entries: Iterable[Entry]) -> list[str]:
    """Name, for a report, each model that made one of these results."""
    return [f"Model: {model}" for model in sorted({entry.summary.model for entry in entries} - {""})]


def _measures(entry: Entry) -> list[dict[str, object]]:
    return [{"structure": name, **own.row()} for name, own in entry.summary.measures.items()]


def _verdict(entry: Entry, structure: object) -> dict[str, str]:
    if entry.failure:
        return {"status": "failed", "flags": entry.failure, "flag_codes": "failed"}
    summary = entry.summary.about(str(structure))
    return {
        "status": "check" if summary.flags else "ok",
        "flags": " ".join(summary.flags),
        "flag_codes": " ".join(dict.fromkeys(flag.code for flag in doubts(summary.remarks))),
        "notes": " ".join(summary.notes),
        "correction": summary.correction,
        "model": summary.model,
    }


def _flags(entry: Entry) -> list[str]:
    return [entry.failure] if entry.failure else entry.summary.flags


def _notes(entry: Entry) -> list[str]:
    corrected = [f"Header corrected: {entry.summary.correction}."] if entry.summary.corrected else []
    return [] if entry.failure else [*corrected, *entry.summary.notes]
