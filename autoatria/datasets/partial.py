"""Saying which structures have not been labelled in which cases."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from autoatria.datasets.case import Case, Labels
from autoatria.datasets.labels import values_named
from autoatria.errors import UserError


def matching(cases: Sequence[Case], patterns: Sequence[str], subject: object) -> set[str]:
    """Give the names of the cases that fit any pattern. One that fits none is taken for a slip."""
    names: set[str] = set()
    for pattern in patterns:
        found = {case.name for case in cases if case.name == pattern or fnmatchcase(case.name.lower(), pattern.lower())}
        if not found and cases:
            raise UserError(subject, f"no case is called {pattern}", f"Use names such as {cases[0].name}, or * and ?.")
        names |= found
    return names


def mark_unlabelled(
    cases: Sequence[Case], unlabelled: Mapping[str, Sequence[str]], labels: Labels, subject: object
) -> list[Case]:
    """Note on each case the structures whose patterns in `unlabelled` fit its name."""
    marked = list(cases)
    for structure, patterns in unlabelled.items():
        if not (values := values_named(structure, labels)):
            raise UserError(subject, f"it has no {structure} to be unlabelled", f"Name some of {', '.join(labels)}.")
        names = matching(cases, patterns, subject)
        marked = [replace(own, unlabelled=(*own.unlabelled, values[0])) if own.name in names else own for own in marked]
    return marked
