"""Scoring one prediction's files against its reference's. This runs in a worker."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from autoatria.datasets.case import Case, Labels
from autoatria.datasets.labels import renumbered
from autoatria.errors import UserError
from autoatria.evaluation.metrics import score_masks
from autoatria.evaluation.pairing import Pairing
from autoatria.geometry.box import Box
from autoatria.geometry.correction import Correction
from autoatria.geometry.values import values_in
from autoatria.planning.duplicates import seen_before, signature, sketches
from autoatria.reporting.score_page import save_comparison
from autoatria.scans.loading import MaskFiles
from autoatria.scans.scan import Scan
from autoatria.scans.true_geometry import InputSettings
from autoatria.score import Score


@dataclass(frozen=True)
class Pair:
    reference: Case
    # None counts as an empty mask.
    prediction: Case | None
    # The corrections that output folders have on record for the two masks.
    recorded: Sequence[Correction]
    # A sketch of each scan that the prediction's model learned from.
    trained_on: Sequence[str]


@dataclass(frozen=True)
class Compared:
    scores: list[Score]
    # How many voxels of each predicted structure lie on each value of the reference.
    overlaps: Counter[tuple[str, int]]
    warning: str | None


@dataclass(frozen=True)
class Comparer:
    pairing: Pairing
    # The values to give the named segments of Slicer's files, among the predictions and among the references.
    segments: tuple[dict[str, int], dict[str, int]]
    settings: InputSettings
    pictures: Path

    def __call__(self, pair: Pair) -> Compared:
        truth = MaskFiles.read(pair.reference, _among(self.segments[1], self.pairing.reference), self.settings.volume)
        ours = _among(self.segments[0], self.pairing.predicted)
        guess = MaskFiles.read(pair.prediction, ours, self.settings.volume) if pair.prediction else None
        scan, raw, warning = self._on_common_grid(pair, truth, guess)
        expected = _numbered(raw, self.pairing.reference)
        found = _numbered(guess.laid_on(scan), self.pairing.predicted) if guess else np.zeros_like(expected)
        # What nobody has labelled can be neither right nor wrong.
        structures = dict(enumerate(self.pairing.reference.items(), 1))
        unknown = [index for index, (_, values) in structures.items() if {*values} & {*pair.reference.unlabelled}]
        if unknown:
            found[np.isin(found, unknown)] = 0
        if (ignored := truth.ignored_on(scan)) is not None:
            found[ignored] = 0
        save_comparison(self.pictures, pair.reference.name, scan, found, expected)

        names = {index: name for index, (name, _) in structures.items() if index not in unknown}
        scores = score_masks(pair.reference.name, found, expected, scan.grid, names)
        scores = [score.replace(model_drawn=pair.reference.model_drawn) for score in scores]
        if pair.trained_on and scan.channels:
            (is_seen,) = seen_before(sketches(signature(scan, expected)[None]), pair.trained_on)
            scores = [score.replace(trained_on=bool(is_seen)) for score in scores]
        overlaps: Counter[tuple[str, int]] = Counter()
        if self.pairing.is_by_value and (box := Box.bounding(found)):
            for index, name in names.items():
                values, counts = np.unique(raw[box.slices][found[box.slices] == index], return_counts=True)
                overlaps.update({(name, value): count for value, count in zip(values.tolist(), counts.tolist())})
        return Compared(scores, overlaps, warning)

    def _on_common_grid(
        self, pair: Pair, truth: MaskFiles, guess: MaskFiles | None
    ) -> tuple[Scan, np.ndarray, str | None]:
        """Lay the reference on its scan if it has one that fits, or else on a mask that Slicer has not cropped."""
        # A correction that only the prediction knows of holds for the reference too, if their headers agree.
        notes = [*truth.notes(*pair.recorded), *(guess.notes() if guess else ())]
        warning = None
        if pair.reference.has_scan:
            try:
                scan = truth.with_scan(self.settings, notes)
                return scan, truth.laid_on(scan), None
            except UserError as error:
                warning = f"The picture of {pair.reference.name} lacks its scan. {error}"
        base = guess if guess and truth.is_cropped and not guess.is_cropped else truth
        scan = base.alone(self.settings, notes)
        return scan, truth.laid_on(scan), warning


def mask_values(choice: int | None, case: Case) -> list[int]:
    """List the non-zero values that a case's masks hold. `choice` picks among their time points."""
    return values_in(*(volume.voxels for volume in MaskFiles.read(case, {}, choice).volumes))


def _among(segments: dict[str, int], structures: Labels) -> dict[str, int]:
    """Leave out the segments that are not scored, which might otherwise cover part of one that is."""
    return {name: value for name, value in segments.items() if any(value in own for own in structures.values())}


def _numbered(mask: np.ndarray, structures: Labels) -> np.ndarray:
    return renumbered(mask, dict(enumerate(structures.values(), 1)))
