"""Giving a model real scans that it never trained on, as a user would, and scoring each on its own grid."""

from dataclasses import dataclass, replace
from statistics import fmean, median

import numpy as np

from autoatria import pipeline
from autoatria.datasets.labels import Labelling
from autoatria.datasets.layouts import find_dataset
from autoatria.geometry.grid import Grid, axis_directions
from autoatria.io.volume import Volume
from autoatria.planning.duplicates import seen_before, signature, sketches
from autoatria.scans.loading import load_labelled
from autoatria.scans.scan import Scan
from autoatria.scans.true_geometry import InputSettings
from autoatria.segmentation.selection import Selection
from autoatria.step_settings import ModelSettings

# LA2018's first scans by name may be tuned on. The others are only ever reported.
TUNED_ON = 20


@dataclass(frozen=True)
class Subject:
    """A subject is a scan in LPS order, with each structure's reference."""

    name: str
    image: np.ndarray
    spacing: np.ndarray
    references: dict[str, np.ndarray]

    def changed(self, **changes):
        return replace(self, **changes)


def opened(path):
    return Selection([path], ModelSettings())


def subjects(root, structures, unseen_by=None, names=None):
    """Yield a dataset's cases by name. `structures` gives each one's value in its masks, or None for any."""
    dataset = find_dataset(root)
    labelling = Labelling.of(
        dataset, ",".join(f"{name}:{value}" for name, value in structures.items() if value) or None
    )
    for case in sorted(dataset.cases, key=lambda case: case.name):
        if names is None or case.name in names:
            scan, mask = load_labelled(case, InputSettings(), labelling)
            if not (unseen_by and seen_before(sketches(signature(scan, mask)[None]), unseen_by.sketches())[0]):
                references = {name: mask == value if value else mask > 0 for name, value in structures.items()}
                yield Subject(case.name, np.asarray(scan.channels[0], np.float32), scan.spacing, references)


def names_in(root):
    return sorted(case.name for case in find_dataset(root).cases)


def segmented(models, subject, header="LPS"):
    grid = Grid.of(subject.image.shape, subject.spacing, axis_directions(header))
    return pipeline.segment(Scan(Volume(subject.image, grid), [subject.image]), models.cascades)


def judged(models, subject, structure, header="LPS"):
    result, reference = segmented(models, subject, header), subject.references[structure]
    mask = result.stored_mask() == result.structures[structure][0]
    return {
        "case": subject.name,
        "dice": round(float(2 * (mask & reference).sum() / (mask.sum() + reference.sum())), 4),
        "volume_error": round(float(mask.sum() / reference.sum() - 1), 3),
        "expected_dice": result.expected_dice.get(structure),
        "flags": [flag.code for flag in result.summary.about(structure).remarks if not flag.is_note],
        "orientation": str(result.scan.geometry.orientation),
    }


def summary(rows):
    return {
        "scans": len(rows),
        "dice": round(fmean(row["dice"] for row in rows), 4),
        "lowest": min(row["dice"] for row in rows),
        "median_volume_error": round(median(row["volume_error"] for row in rows), 3),
        "median_absolute_volume_error": round(median(abs(row["volume_error"]) for row in rows), 3),
        "flagged": sum(bool(row["flags"]) for row in rows),
        "reoriented": sum(row["orientation"] != "LPS" for row in rows),
        "each": {row["case"]: row["dice"] for row in rows},
    }
