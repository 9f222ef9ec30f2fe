"""`results.csv` and `report.html`, for every case in an output folder, from this run or an earlier one."""

from autoatria.evaluation.measures import Measures
from autoatria.jobs.ledger import Entry, Ledger, picture_name
from autoatria.reporting.tables import write_csv


def write_results(ledger: Ledger) -> None:
    from autoatria.reporting.pages import Card, write_page
    from autoatria.reporting.pictures import colour_of

    entries = [entry for _, entry in sorted(ledger.entries.items())]
    rows = [
        {
            "case": entry.case,
            **row,
            "flags": " ".join(_flags(entry)),
            **entry.findings.model_dump(include={"correction", "model"}),
        }
        for entry in entries
        for row in _measures(entry) or [{}]
    ]
    last = ("flags", "correction", "model")
    columns = dict.fromkeys(
        ("case", "structure", *Measures().row(), *(key for row in rows for key in row if key not in last))
    )
    write_csv(ledger.root / "results.csv", (*columns, *last), rows)

    structures = {tuple(entry.findings.structures) for entry in entries if entry.findings.structures}
    legend = {name: colour_of(index) for index, name in enumerate(min(structures))} if len(structures) == 1 else {}
    cards = [
        Card(
            entry.case,
            _measures(entry),
            _flags(entry),
            [f"Header corrected: {entry.findings.correction}."] * bool(entry.findings.correction),
            ledger.root / picture_name(entry.case),
        )
        for entry in entries
    ]
    write_page(ledger.root / "report.html", "Segmentation report", ledger.model_facts(), legend, cards)


def _measures(entry: Entry) -> list[dict[str, object]]:
    return [{"structure": name, **measures.row()} for name, measures in entry.findings.measures.items()]


def _flags(entry: Entry) -> list[str]:
    return [entry.failure, *entry.findings.flags] if entry.failure else entry.findings.flags
