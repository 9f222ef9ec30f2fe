"""Which prediction goes with which reference, and which of its structures with which."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from autoatria.datasets.case import Case, Labels
from autoatria.datasets.labels import default_name, is_same_name, is_unnamed, parse_labels, values_named
from autoatria.datasets.layouts.plain import pairing_key
from autoatria.errors import UserError
from autoatria.io.files import stem

_CHAMBERS = ("left atrium", "right atrium", "left ventricle", "right ventricle")
NAME_THE_VALUES = "Name each side's values, as in labels=LA:1 reference_labels=LA:3."


@dataclass(frozen=True)
class Side:
    """A side has the structures of the predictions, or those of the references."""

    # All that have a name, or else one for each value that any mask holds.
    names: Labels
    # Those that count unless the user picks others.
    usual: Labels

    @classmethod
    def of_values(cls, values: Sequence[int]) -> "Side":
        names: Labels = {default_name(value): (value,) for value in values}
        return cls(names, names)

    @property
    def is_named(self) -> bool:
        return not is_unnamed(self.names)

    @property
    def values(self) -> set[int]:
        return {value for own in self.names.values() for value in own}


@dataclass(frozen=True)
class Pairing:
    """A pairing gives each scored structure's values on either side, under one name."""

    predicted: Labels
    reference: Labels
    # Whether only their values say that they go together, which the masks must then bear out.
    is_by_value: bool = False
    notes: tuple[str, ...] = ()


def pair_cases(predictions: Sequence[Case], references: Sequence[Case]) -> list[tuple[Case, Case | None]]:
    """Give each reference the prediction of its name, or else the only one whose name differs just in its ending."""
    exact = {case.name: case for case in predictions}
    alike: dict[str, list[Case]] = {}
    for case in predictions:
        alike.setdefault(pairing_key(case.name), []).append(case)
    unambiguous = {key: cases[0] for key, cases in alike.items() if len(cases) == 1}

    def partner(case: Case) -> Case | None:
        # Where each case has a folder and their scans have one name, `predict` calls a case by both.
        by_folder = exact.get(f"{case.name}_{stem(case.first_file)}") if case.has_scan else None
        return exact.get(case.name) or unambiguous.get(pairing_key(case.name)) or by_folder

    return [(case, partner(case)) for case in references]


def gives_values(text: str | None) -> bool:
    """Tell whether `labels=` states any mask value, as opposed to names alone.

    >>> gives_values("LA:420+421"), gives_values("LA,label_2")
    (True, False)
    """
    return bool(text and re.search(r"(^|[,:+])\s*\d+\s*($|[,+])", text))


def pair_structures(predicted: Side, reference: Side, text: str | None) -> Pairing:
    """Pair by name where both sides have names, a lone structure with a lone one, and otherwise by value."""
    if text and (gives_values(text) or predicted.is_named == reference.is_named):
        return _as_told(predicted, reference, text)
    ours, theirs = (
        parse_labels(text, side.names) if text and side.is_named else side.usual for side in (predicted, reference)
    )
    are_named = predicted.is_named and reference.is_named
    if are_named and (shared := {name: own for name, own in ours.items() if values_named(name, reference.names)}):
        return _noting_the_rest(shared, {name: values_named(name, reference.names) for name in shared}, ours, theirs)
    if len(ours) == len(theirs) == 1 and not _are_different_chambers(*ours, *theirs):
        (name,) = ours if predicted.is_named else theirs
        return Pairing(dict.fromkeys([name], *ours.values()), dict.fromkeys([name], *theirs.values()))
    if are_named:
        raise _nothing_in_common(ours, theirs)
    if predicted.is_named:
        shared = {name: own for name, own in ours.items() if reference.values & {*own} or not reference.values}
    else:
        shared = theirs if reference.is_named else Side.of_values(sorted(predicted.values | reference.values)).names
    in_both = predicted.values & reference.values & {value for own in shared.values() for value in own}
    if predicted.values and reference.values and not in_both:
        raise _nothing_in_common(ours, theirs)
    return _noting_the_rest(shared, shared, ours, theirs, is_by_value=True)


def _as_told(predicted: Side, reference: Side, text: str) -> Pairing:
    ours, theirs = _picked(text, predicted, reference), _picked(text, reference, predicted)
    pairs = {}
    for (our_name, given), (their_name, their_given) in zip(ours.items(), theirs.items()):
        name = their_name if our_name == default_name(given[0]) else our_name
        own, their_own = values_named(name, predicted.names), values_named(name, reference.names)
        # A side that knows the name drops the values that mean it only on the other side, and falls back on its own.
        ours_only, theirs_only = {*own} - {*their_own}, {*their_own} - {*own}
        our_values = tuple(value for value in given if value in predicted.values - theirs_only) or own
        their_values = tuple(value for value in their_given if value not in ours_only)
        their_values = their_values if {*their_values} & {*their_own} else their_own
        pairs[name] = our_values if own else given, their_values if their_own else their_given
    return Pairing({name: own[0] for name, own in pairs.items()}, {name: own[1] for name, own in pairs.items()})


def _picked(text: str, side: Side, other: Side) -> Labels:
    borrowed = {name: values for name, values in other.names.items() if not values_named(name, side.names)}
    return parse_labels(text, side.names | borrowed)


def _noting_the_rest(
    ours: Labels, theirs: Labels, all_ours: Labels, all_theirs: Labels, is_by_value: bool = False
) -> Pairing:
    notes = []
    for side, scored, everything in (("predictions", ours, all_ours), ("references", theirs, all_theirs)):
        used = {value for own in scored.values() for value in own}
        if rest := [name for name, own in everything.items() if not used & {*own}]:
            notes.append(f"Only the {side} have {', '.join(rest)}, so that is not scored.")
    return Pairing(ours, theirs, is_by_value, tuple(notes))


def _are_different_chambers(first: str, second: str) -> bool:
    chambers = [{own for own in _CHAMBERS if is_same_name(own, name)} for name in (first, second)]
    return all(chambers) and chambers[0] != chambers[1]


def _nothing_in_common(ours: Labels, theirs: Labels) -> UserError:
    cause = f"the predictions have {', '.join(ours)}, and the references {', '.join(theirs)}"
    return UserError("labels", f"no structure is on both sides: {cause}", NAME_THE_VALUES)
