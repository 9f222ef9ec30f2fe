"""Existing masks as input, for `mesh` and `evaluate`."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from autoatria.datasets.case import Dataset, Labels
from autoatria.datasets.corrections import ReadingSettings
from autoatria.datasets.labels import Labelling, LabelText, default_name
from autoatria.datasets.layouts import recognise
from autoatria.datasets.loose import find_masks
from autoatria.jobs.ledger import Ledger


class MaskSettings(ReadingSettings):
    labels: LabelText | None = None


def find_labelled(path: Path) -> Dataset:
    """The masks of a dataset, or else loose ones, with the names that a prediction gave their values."""
    is_table = path.suffix.lower() in (".csv", ".tsv")
    dataset = recognise(path) if path.is_dir() or is_table else None
    if dataset:
        dataset.cases = [replace(case, channels=(case.masks[-1].path,)) for case in dataset.cases]
        return dataset
    dataset = find_masks(path)
    entries = Ledger(path if path.is_dir() else path.parent).entries
    named = [entries[case.name].findings.structures for case in dataset.cases if case.name in entries]
    if named and all(structures in (named[0], {}) for structures in named):
        dataset.labels = named[0]
    return dataset


def lenient_labelling(dataset: Dataset, text: str | None) -> Labelling:
    """Values outside the named structures are background here, not a fault."""
    return replace(Labelling.of(dataset, text), expected=None)


def structures_in(labelling: Labelling, *masks: np.ndarray) -> Labels:
    """The named structures; failing those, one for each value."""
    if labelling.structures:
        return labelling.structures
    values = {int(value) for mask in masks for value in np.unique(mask[mask != 0])}
    return {default_name(value): (value,) for value in sorted(values)}
