"""Printing what came of a batch."""

from collections import Counter
from pathlib import Path

from autoatria import console
from autoatria.outputs.batch import Outcome


def show_outcome(outcome: Outcome, output: Path) -> Outcome:
    summaries = outcome.done.values()
    for name, summary in outcome.done.items():
        for flag in summary.flags:
            console.warn(f"{name}: {flag}")
    noted: dict[str, list[str]] = {}
    for name, summary in outcome.done.items():
        for note in summary.notes:
            noted.setdefault(note, []).append(name)
    for note, names in noted.items():
        console.say(f"{', '.join(names) if len(names) <= 3 else console.counted(len(names), 'case')}: {note}")
    for correction, count in Counter(summary.correction for summary in summaries if summary.corrected).items():
        console.say(f"Corrected {console.counted(count, 'header')}: {correction}.")
    for failure in outcome.failures:
        console.say(f"Failed: {failure}")
    console.say(f"{len(summaries)} done, {len(outcome.failures)} failed. See {output / 'report.html'} and results.csv.")
    return outcome
