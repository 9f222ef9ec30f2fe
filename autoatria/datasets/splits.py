"""Folds that never put one patient on both sides."""

import random
from collections.abc import Collection, Iterable, Sequence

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


def make_splits(groups: list[list[str]], count: int, seed: int, unscored: Collection[str] = ()) -> Splits:
    """Make as many folds as asked, or one for each group if there are fewer. One group gives none.

    An `unscored` case is never validated on. It trains in every fold but one that validates on its group.
    """
    scored = [group for group in groups if {*group} - {*unscored}]
    if len(groups) < 2 or not scored:
        return Splits(folds=[], groups=groups)
    shuffled = random.Random(seed).sample(scored, len(scored))
    held_out: list[list[str]] = [[] for _ in range(min(count, len(scored)))]
    for group in sorted(shuffled, key=len, reverse=True):
        min(held_out, key=len).extend(group)
    names = {name for group in groups for name in group}
    folds = [Fold(train=sorted(names - {*val}), val=sorted({*val} - {*unscored})) for val in held_out]
    return Splits(folds=folds, groups=groups)


def inner_split(
    splits: Splits, training: Sequence[str], share: float, seed: int, unscored: Collection[str] = ()
) -> Fold | None:
    """Hold out about `share` of a fold's training cases, so that its own validation scans pick nothing."""
    groups = [own for group in splits.groups if (own := [name for name in group if name in training])]
    folds = make_splits(groups, max(round(1 / share), 2), seed, unscored).folds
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
