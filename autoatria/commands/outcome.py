"""Printing what came of a batch, in a few lines however many cases there are."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from autoatria import console
from autoatria.errors import condensed
from autoatria.flags import Flag
from autoatria.outputs.batch import Outcome


def show_outcome(outcome: Outcome, output: Path) -> Outcome:
    summaries = outcome.done.values()
    by_rising_dice = sorted(outcome.done.items(), key=lambda pair: min(pair[1].expected_dice.values(), default=1))
    kinds: dict[tuple[bool, str, str], dict[str, Flag]] = defaultdict(dict)
    for name, summary in by_rising_dice:
        for flag in summary.remarks:
            kinds[flag.is_note, flag.code, flag.structure or ""].setdefault(name, flag)
    for (is_note, *_), flags in sorted(kinds.items()):
        (console.say if is_note else console.warn)(_line(flags))
    for correction, count in Counter(summary.correction for summary in summaries if summary.corrected).items():
        console.say(f"Corrected {console.counted(count, 'header')}: {correction}.")
    if outcome.edited:
        console.say(f"Kept and measured your edits of {_some(outcome.edited)}.")
    if outcome.lapsed:
        console.warn(f"The decisions on {_some(outcome.lapsed)} have lapsed, because their masks changed.")
    for failure in condensed(outcome.failures):
        console.say(f"Failed: {failure}")
    flagged = [name for name, summary in by_rising_dice if summary.flags]
    to_check = f", {len(flagged)} of them to check" if flagged else ""
    console.say(
        f"{len(summaries)} done{to_check}, {len(outcome.failures)} failed. "
        f"See {output / 'report.html'} and results.csv, or run 'autoatria review' on that folder."
    )
    return outcome


def _line(flags: dict[str, Flag]) -> str:
    """Give one sentence for all the cases that have a kind of flag. If their values differ, it is the first case's."""
    name, flag = next(iter(flags.items()))
    if len({*map(str, flags.values())}) == 1:
        return f"{_some([*flags])}: {flag}"
    return f"{name}: {flag} Likewise {_some([*flags][1:])}."


def _some(names: Sequence[str]) -> str:
    """Name a few cases, and count the rest.

    >>> _some("ab"), _some("abcde")
    ('a, b', 'a, b, c and 2 more')
    """
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")
