"""Keeping a case under one name in an output folder, however the folder of inputs grows or shrinks."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count

from autoatria.datasets.case import Case
from autoatria.errors import UserError
from autoatria.outputs.entry import Entry
from autoatria.outputs.trail import Trail
from autoatria.storage import digest_files


def with_lasting_names(cases: Sequence[Case], entries: Mapping[str, Entry]) -> list[Case]:
    """Give each case the name that it already has here. A newcomer keeps its own, unless one of those has taken it."""
    trails, free = [Trail.of(case) for case in cases], dict(entries)
    names = {index: case.name for index, case in enumerate(cases) if _is_at(free.get(case.name), trails[index])}
    for name in names.values():
        del free[name]
    by_place, by_content = defaultdict(list), defaultdict(list)
    for entry in free.values():
        by_place[entry.trail.steps].append(entry)
        by_content[entry.input_digest].append(entry)
    for index, (case, trail) in enumerate(zip(cases, trails)):
        if free and index not in names:
            known = [entry for entry in by_place[trail.steps] if _is_at(entry, trail)] or _moved(case, by_content)
            if earlier := next((entry for entry in known if entry.case in free), None):
                names[index] = free.pop(earlier.case).case
    kept = {name.casefold() for name in names.values()}
    taken = kept | {name.casefold() for name in (*entries, *(case.name for case in cases))}
    for index, case in enumerate(cases):
        if index not in names and case.name.casefold() in kept:
            names[index] = next(name for n in count(2) if (name := f"{case.name}_{n}").casefold() not in taken)
            taken.add(names[index].casefold())
    return [replace(case, name=names.get(index, case.name)) for index, case in enumerate(cases)]


def _is_at(entry: Entry | None, trail: Trail) -> bool:
    # Format 1 did not record the series.
    return entry is not None and entry.trail in (trail, trail.replace(series=""))


def _moved(case: Case, by_content: Mapping[str, list[Entry]]) -> list[Entry]:
    """Find the same scan's entries from before its folder was moved, under a longer or shorter form of its name."""
    with suppress(UserError):
        return [
            entry
            for entry in by_content.get(digest_files(case.files), ())
            if (entry.case in case.name or case.name in entry.case) and not entry.trail.ends()
        ]
    return []
