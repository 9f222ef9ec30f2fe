"""`results.csv` and `report.html`, for every case in an output folder, from this run or an earlier one."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from autoatria.flags import doubts
from autoatria.outputs.cohort import COHORT_FILE, write_cohort
from autoatria.outputs.decisions import CaseState, worst_first
from autoatria.outputs.entry import Entry, load_entries
from autoatria.outputs.places import scene_name, still_name
from autoatria.outputs.writers import parts_name
from autoatria.ownership import claim_of, writing
from autoatria.parts import PART_COLOURS, PART_NAMES, PARTS_OF
from autoatria.reporting.cohort_page import ShownCase, cohort_page
from autoatria.reporting.colours import colour_of
from autoatria.reporting.label_tables import itk_snap_table, slicer_table
from autoatria.reporting.tables import write_csv
from autoatria.result import Measures, Summary
from autoatria.storage import write_bytes

# The name that the table and the report are claimed under, since `predict`, `mesh` and `review` share them.
RESULTS = "results"
REPORT_FILES = ("results.csv", "report.html")
_LAST_COLUMNS = (
    *("flags", "correction", "model", "status", "flag_codes", "notes"),
    *("expected_dice", "edited", "review", "comment"),
)


def case_states(root: Path) -> list[CaseState]:
    return [CaseState.of(root, entry) for entry in sorted(load_entries(root).values(), key=lambda entry: entry.case)]


def write_results(root: Path) -> list[CaseState]:
    """Write the tables and the report, and give the cases as they were listed."""
    cohort = free_names(root, [COHORT_FILE])
    with writing(root, RESULTS, [*REPORT_FILES, *cohort]):
        # Read under the lock, so that neither of `review` and `predict` writes over the other's news.
        states = case_states(root)
        write_table(root / REPORT_FILES[0], states, root / COHORT_FILE if cohort else None)
        write_bytes(root / REPORT_FILES[1], report_page(states, takes_decisions=False))
    return states


def free_names(root: Path, names: Iterable[str]) -> list[str]:
    """Leave out the names that a user's own files have, since a folder's results can do without these."""
    claim = claim_of(root, RESULTS)
    return [name for name in names if claim.standing(root, name) != "foreign"]


def write_table(path: Path, states: Sequence[CaseState], cohort: Path | None = None) -> None:
    measures = {state.entry.case: _measures(state.entry) for state in states}
    rows = [
        {"case": state.entry.case, "structure": structure, **row, **_verdict(state, structure)}
        for state in states
        for structure, row in (measures[state.entry.case] or {"": {}}).items()
    ]
    measured = (*Measures().row(), *(key for own in measures.values() for row in own.values() for key in row))
    write_csv(path, dict.fromkeys(("case", "structure", *measured, *_LAST_COLUMNS)), rows)
    if cohort:
        write_cohort(cohort, rows, (*measured, "expected_dice"))


def report_page(states: Sequence[CaseState], takes_decisions: bool) -> bytes:
    facts = model_facts(state.entry for state in states)
    return cohort_page([_shown(state) for state in worst_first(states)], facts, takes_decisions)


def write_label_tables(root: Path, entries: Iterable[Entry]) -> None:
    """Name and colour the values of the folder's masks and parts for the editors, as the report does."""
    legends: dict[str, dict] = {"mask": {}, "parts": {}}
    for entry in entries:
        if entry.command == "predict":
            for index, (name, (label, *_)) in enumerate(entry.summary.structures.items()):
                legends["mask"].setdefault(label, (name, colour_of(index)))
        if parts_name(entry.case) in entry.files:
            legends["parts"] = {int(p): (PART_NAMES[p], PART_COLOURS[p]) for own in PARTS_OF.values() for p in own}
    tables = {
        f"colours/{kind}_{ending}": table(legend)
        for kind, legend in legends.items()
        for ending, table in (("slicer.ctbl", slicer_table), ("itksnap.txt", itk_snap_table))
        if legend
    }
    names = free_names(root, tables)
    with writing(root, RESULTS, names):
        for name in names:
            write_bytes(root / name, tables[name].encode(errors="replace"))


def model_facts(entries: Iterable[Entry]) -> list[str]:
    """Name, for a report, each model that made one of these results."""
    return [f"Model: {model}" for model in sorted({entry.summary.model for entry in entries} - {""})]


def _measures(entry: Entry) -> dict[str, dict[str, Any]]:
    return {name: own.row() for name, own in entry.summary.measures.items()}


def _doubts(state: CaseState, summary: Summary) -> list[tuple[str, str]]:
    """List each reason to doubt a case, or the structure that `summary` is about, as a code and a sentence."""
    if state.entry.failure:
        return [("failed", state.entry.failure)]
    remedy = f"run the same {state.entry.command} command again, which keeps your edit"
    changed = [("unmeasured_edit", f"{name} has changed since it was measured: {remedy}.") for name in state.unmeasured]
    return changed + [(flag.code, str(flag)) for flag in doubts(summary.remarks)]


def _verdict(state: CaseState, structure: str) -> dict[str, object]:
    summary = state.entry.summary.about(structure)
    found = _doubts(state, summary)
    verdict = {
        "status": "failed" if state.entry.failure else "check" if found else "ok",
        "flags": " ".join(sentence for _, sentence in found),
        "flag_codes": " ".join(dict.fromkeys(code for code, _ in found)),
        "edited": " ".join(state.entry.edited),
    }
    if state.entry.failure:
        return {**verdict}
    return {
        **verdict,
        "notes": " ".join(summary.notes),
        "correction": summary.correction,
        "model": summary.model,
        "expected_dice": summary.expected_dice.get(structure),
        "review": state.review,
        "comment": state.comment,
    }


def _shown(state: CaseState) -> ShownCase:
    entry, summary, found = state.entry, state.entry.summary, _doubts(state, state.entry.summary)
    files = entry.files if summary.measures or not entry.failure else {}
    scene, still = scene_name(entry.case), still_name(entry.case)
    rows = {name: {"expected_dice": summary.expected_dice.get(name), **row} for name, row in _measures(entry).items()}
    return ShownCase(
        name=entry.case,
        status=state.status,
        expected_dice=state.expected_dice,
        flags=[sentence for _, sentence in found],
        codes=[*dict.fromkeys(code for code, _ in found)],
        notes=[] if entry.failure else _notes(state),
        measures={
            name: {column: round(value, 4) for column, value in row.items() if value is not None}
            for name, row in rows.items()
        },
        edited=" and ".join(entry.edited),
        review=state.review,
        comment=state.comment,
        fingerprint=state.fingerprint,
        # The digest keeps a browser from showing the scene of an earlier run.
        scene=f"{scene}?{files[scene]}" if scene in files else None,
        still=still if still in files else None,
    )


def _notes(state: CaseState) -> list[str]:
    summary, notes = state.entry.summary, []
    if state.decision and state.has_lapsed:
        comment = state.decision.comment and f", with the comment “{state.decision.comment}”"
        notes.append(f"Before its mask changed, it was {state.decision.review or 'undecided'}{comment}.")
    if summary.corrected:
        notes.append(f"Header corrected: {summary.correction}.")
    return notes + summary.notes
