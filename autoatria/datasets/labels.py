"""Picking, merging and naming structures: the `labels=` setting."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator

from autoatria.datasets.case import Dataset, Labels
from autoatria.errors import UserError
from autoatria.geometry.box import Box
from autoatria.geometry.values import values_in
from autoatria.io.reader import segment_labels
from autoatria.io.segments import distinct_values

_EXAMPLE = "Write it like labels=LA:420+421,RA:550."


def _as_text(value: object) -> object:
    """YAML and Python may give a mapping or a list in place of the command line's text."""
    if isinstance(value, Mapping):
        parts = {name: part if isinstance(part, list | tuple) else [part] for name, part in value.items()}
        return ",".join(f"{name}:{'+'.join(map(str, part))}" for name, part in parts.items())
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return str(value) if isinstance(value, int) else value


LabelText = Annotated[str, BeforeValidator(_as_text)]


def parse_labels(text: str, known: Labels) -> Labels:
    """Read `labels=`. Entries are `name:part+part`, or one part alone. A part is a mask value or a name in `known`.

    >>> parse_labels("atria:LA+550,7", {"LA": (420, 421)})
    {'atria': (420, 421, 550), 'label_7': (7,)}
    """
    chosen: Labels = {}
    for entry in filter(None, map(str.strip, text.split(","))):
        name, _, parts = (piece.strip() for piece in entry.rpartition(":"))
        values: list[int] = []
        for part in map(str.strip, parts.split("+")):
            if part.isdecimal() and len(part) < 10 and int(part) > 0:
                values.append(int(part))
            elif own := values_named(part, known):
                values += own
            else:
                remedy = f"This dataset names {', '.join(known)}." if known else _EXAMPLE
                raise UserError(f"labels={text}", f"'{part}' is neither a mask value nor a known name", remedy)
        own_name = next((key for key, own in known.items() if own == tuple(values)), default_name(values[0]))
        name = name or own_name
        chosen[name] = tuple(dict.fromkeys((*chosen.get(name, ()), *values)))
    if not chosen:
        raise UserError(f"labels={text}", "it names no structure", _EXAMPLE)
    return chosen


def values_named(name: str, known: Labels) -> tuple[int, ...]:
    """Give the values of the structure that `known` calls so, or else of the only one whose name means the same."""
    exact = [values for own, values in known.items() if own.casefold() == name.casefold()]
    alike = exact or [values for own, values in known.items() if is_same_name(own, name)]
    return alike[0] if len(alike) == 1 else ()


def default_name(value: int) -> str:
    return f"label_{value}"


@dataclass(frozen=True)
class Labelling:
    """A labelling says how a dataset's mask values become structures."""

    # Empty where nothing names the values: each is then a structure of its own.
    structures: Labels
    # The values that a mask may hold; None if the user picked, and so expects others.
    expected: tuple[int, ...] | None
    # The segments, or the files of one structure each, to read, by name.
    segments: dict[str, int]

    @staticmethod
    def known_in(dataset: Dataset) -> tuple[Labels, dict[str, int]]:
        """Give every structure that a dataset or its files name, and each one's value in such files."""
        headers, has_named_files = [], False
        for case in (case for case in dataset.cases if not case.numbering):
            has_named_files |= any(mask.structure for mask in case.masks)
            try:
                headers += [segment_labels(mask.path) for mask in case.masks if not mask.structure]
            except UserError:
                continue  # Loading the case reports it, along with every other problem.
        names = dict(dataset.labels)
        for name, value in distinct_values(headers, {name: own[0] for name, own in names.items()}).items():
            names.setdefault(name, (value,))
        return names, {name: values[0] for name, values in names.items()} if any(headers) or has_named_files else {}

    @classmethod
    def of(cls, dataset: Dataset, text: str | None) -> "Labelling":
        names, segments = cls.known_in(dataset)
        if text:
            structures = parse_labels(text, names)
        else:
            structures = {name: names[name] for name in dataset.default_labels or names}
        uses = Counter(value for values in structures.values() for value in values)
        if shared := [value for value, count in uses.items() if count > 1]:
            remedy = f"A voxel can be in one structure only. {_EXAMPLE}"
            raise UserError("labels", f"value {shared[0]} is in several structures", remedy)
        expected = tuple(value for values in names.values() for value in values)
        used = {name: value for name, value in segments.items() if value in uses}
        return cls(structures, None if text or not names else expected, used)

    def lenient(self) -> "Labelling":
        """Take values outside the named structures as background, and not as a fault."""
        return replace(self, expected=None)

    def structures_in(self, mask: np.ndarray) -> Labels:
        """Give the named structures, or failing those one for each value in the mask."""
        return self.structures or {default_name(value): (value,) for value in values_in(mask)}

    @property
    def names(self) -> dict[int, str]:
        return {values[0]: name for name, values in self.structures.items()}

    def apply(self, mask: np.ndarray, subject: object) -> np.ndarray:
        """Merge each structure's values into its first, and clear all others."""
        if not self.structures:
            return mask
        return renumbered(mask, {values[0]: values for values in self.structures.values()}, self.expected, subject)


def renumbered(
    mask: np.ndarray, groups: Mapping[int, Sequence[int]], expected: Sequence[int] | None = None, subject: object = None
) -> np.ndarray:
    """Give each group of values the number that it is listed under, and clear all others.

    If `expected` lists the values that the mask may hold, any other is a fault of `subject`.
    """
    result = np.zeros_like(mask, np.min_scalar_type(max(groups, default=0)))
    if box := Box.bounding(mask):
        crop = mask[box.slices]
        if expected and (stray := [value for value in values_in(crop) if value not in expected]):
            cause = f"it holds values that the dataset does not name: {', '.join(map(str, stray))}"
            raise UserError(subject, cause, f"Say which values to use. {_EXAMPLE}")
        for number, values in groups.items():
            result[box.slices][np.isin(crop, values)] = number
    return result


def is_same_name(first: str, second: str) -> bool:
    """Match structures' names in any case and punctuation, or a name with its initials.

    >>> is_same_name("left atrium", "LA"), is_same_name("Left_Atrium", "left atrium"), is_same_name("LA", "RA")
    (True, True, False)
    """
    words = [re.findall(r"[^\W_]+", name.casefold()) or [name] for name in (first, second)]
    wholes, initials = ["".join(own) for own in words], ["".join(word[:1] for word in own) for own in words]
    return wholes[0] == wholes[1] or any(len(words[n]) > 1 and initials[n] == wholes[1 - n] for n in (0, 1))


def is_unnamed(structures: Labels) -> bool:
    return all(name == default_name(values[0]) for name, values in structures.items())
