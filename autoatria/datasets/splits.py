"""Folds that never put one patient on both sides."""

import random
from collections.abc import Iterable, Sequence

from autoatria.errors import UserError
from autoatria.storage import Record, Stored


class Fold(Record):
    train: list[str]
    val: list[str]


class Splits(Stored):
    folds: list[Fold]
    # Cases that are one scan or one patient, for any further split.
    groups: list[list[str]] = []


def group_cases(names: Sequence[str], links: Iterable[tuple[str, str]]) -> list[list[str]]:
    """Join cases that are linked, directly or through others.

    >>> group_cases("abcd", [("a", "c"), ("d", "c")])
    [['a', 'c', 'd'], ['b']]
    """
    group_of = {name: [name] for name in names}
    for first, second in links:
        if group_of[first] is not group_of[second]:
            joined = group_of[first] + group_of[second]
            group_of.update(dict.fromkeys(joined, joined))
    return sorted(sorted(group) for name, group in group_of.items() if name == group[0])


def make_splits(groups: list[list[str]], count: int, seed: int) -> Splits:
    """Make as many folds as asked, or one for each group if there are fewer. One group gives none."""
    if len(groups) < 2:
        return Splits(folds=[], groups=groups)
    shuffled = random.Random(seed).sample(groups, len(groups))
    held_out: list[list[str]] = [[] for _ in range(min(count, len(groups)))]
    for group in sorted(shuffled, key=len, reverse=True):
        min(held_out, key=len).extend(group)
    names = {name for group in groups for name in group}
    return Splits(folds=[Fold(train=sorted(names - set(val)), val=sorted(val)) for val in held_out], groups=groups)


def inner_split(splits: Splits, training: Sequence[str], share: float, seed: int) -> Fold | None:
    """Hold out about `share` of a fold's training cases, so that its own validation scans pick nothing."""
    groups = [own for group in splits.groups if (own := [name for name in group if name in training])]
    folds = make_splits(groups, max(round(1 / share), 2), seed).folds
    return folds[-1] if folds else None


def adopt_splits(
    given: list[tuple[list[str], list[str]]], groups: list[list[str]], source: object
) -> tuple[Splits, list[str]]:
    """Keep a dataset's own validation sets, but never train on a validation case or its twin."""
    group_of = {name: group for group in groups for name in group}
    if unknown := sorted({name for train, val in given for name in train + val} - group_of.keys()):
        cause = f"it names cases that the dataset lacks: {', '.join(unknown)}"
        raise UserError(source, cause, "Correct it, or delete it to get new folds.")
    folds, notes = [], []
    for number, (train, val) in enumerate(given):
        leaks = {twin for name in val for twin in group_of[name]} & set(train)
        folds.append(Fold(train=[name for name in train if name not in leaks], val=val))
        if not (folds[-1].train and val):
            raise UserError(source, f"fold {number} has nothing to train on or to score", "Correct it.")
        if leaks:
            notes.append(
                f"Fold {number} will not train on {', '.join(sorted(leaks))}: it validates on the same scan or patient."
            )
    if unused := sorted(group_of.keys() - {name for train, val in given for name in train + val}):
        notes.append(f"{source} puts these cases in no fold: {', '.join(unused)}.")
    return Splits(folds=folds, groups=groups), notes
