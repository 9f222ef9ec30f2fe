"""The Dice to expect of a mask that has no reference, from the readings that the cascade takes of it.

The error, which is one less the Dice, is a typical mask's error times a factor for each reading.
"""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from autoatria.quality.readings import CUT_OFF, SPREADS
from autoatria.storage import Record

# How steeply the error's logarithm rises with each sign of trouble, until a model's own trials say otherwise.
USUAL_SLOPES = {"doubt": 0.9, "locator_dice": 0.5, "stretch": 0.5}
# The usual slopes count for this much beside the trials, each of which counts for 1.
_USUAL_WEIGHT = 1.5
_LEAST_ERROR = 0.005
# The edge contact of a ball that is cut in two. What is missing of a ball grows as its contact squared.
_HALF_A_BALL = 1.92
# A mask is doubted under this Dice, or this far under the best masks' if the model seldom reaches it.
_SOUND, _FAR_UNDER = 0.88, 0.03


class Trial(Record):
    """A trial is one structure of one scan with a reference, which may have been damaged first."""

    structure: str
    dice: float
    readings: dict[str, float]


class Calibration(Record):
    """This says what one structure's masks are typically like, and how their Dice falls as they differ from that."""

    typical_dice: float
    typical_signs: dict[str, float] = {}
    typical_spreads_mm: dict[str, float] = {}
    slopes: dict[str, float] = USUAL_SLOPES
    # What the best tenth of the trials reach. Formats 1 and 2 did not record it.
    best_dice: float | None = None

    @classmethod
    def fitted(cls, undamaged: Sequence[Trial], damaged: Sequence[Trial]) -> "Calibration":
        """Anchor it on the undamaged trials, and take the slopes from all. A structure not found teaches nothing."""
        from scipy.optimize import nnls

        shaped = cls(
            typical_dice=float(np.median([trial.dice for trial in undamaged])),
            best_dice=float(np.percentile([trial.dice for trial in (*undamaged, *damaged)], 90)),
            typical_spreads_mm=_medians([trial.readings for trial in undamaged], SPREADS),
        )
        anchored = shaped.anchored_on([trial.readings for trial in undamaged])
        trials = [trial for trial in (*undamaged, *damaged) if trial.readings]
        trials = [trial for trial in trials if trial.readings.get("edge_contact", 0) <= CUT_OFF]
        rows = [*(anchored._excess(trial.readings) for trial in trials), *np.eye(len(USUAL_SLOPES)) * _USUAL_WEIGHT]
        rises = [_log_error(trial.dice) - _log_error(anchored.typical_dice) for trial in trials]
        slopes, _ = nnls(np.array(rows), [*rises, *(slope * _USUAL_WEIGHT for slope in USUAL_SLOPES.values())])
        return anchored.replace(slopes=dict(zip(USUAL_SLOPES, slopes.round(4).tolist())))

    def anchored_on(self, readings: Sequence[Mapping[str, float]]) -> "Calibration":
        """Take these masks' readings for typical."""
        return self.replace(typical_signs=_medians([self._signs(own) for own in readings], USUAL_SLOPES))

    @property
    def lowest_sound(self) -> float:
        return min(_SOUND, (self.best_dice or self.typical_dice) - _FAR_UNDER)

    def expected_dice(self, readings: Mapping[str, float]) -> float:
        rise = sum(self.slopes[name] * excess for name, excess in zip(USUAL_SLOPES, self._excess(readings)))
        return round(_kept(readings) * (1 - math.exp(min(_log_error(self.typical_dice) + rise, 0))), 3)

    def stretch(self, readings: Mapping[str, float]) -> float | None:
        """Measure how far a mask's proportions are from typical ones: 2 if it is twice as tall for its width."""
        ratios = [readings[axis] / typical for axis, typical in self.typical_spreads_mm.items() if axis in readings]
        return max(ratios) / min(ratios) if ratios else None

    def _excess(self, readings: Mapping[str, float]) -> list[float]:
        own, typical = self._signs(readings), self.typical_signs
        return [own[name] - typical[name] if name in own and name in typical else 0 for name in USUAL_SLOPES]

    def _signs(self, readings: Mapping[str, float]) -> dict[str, float]:
        """Turn readings into signs of trouble, each on a scale along which the error's logarithm rises evenly."""
        signs = {}
        if "doubt" in readings:
            signs["doubt"] = _log_error(1 - readings["doubt"])
        if "locator_dice" in readings:
            signs["locator_dice"] = _log_error(readings["locator_dice"])
        if stretch := self.stretch(readings):
            signs["stretch"] = math.log(stretch)
        return signs


def _medians(each: Sequence[Mapping[str, float]], names: Iterable[str]) -> dict[str, float]:
    values = {name: [own[name] for own in each if name in own] for name in names}
    return {name: float(np.median(own)) for name, own in values.items() if own}


def _log_error(dice: float) -> float:
    return math.log(max(1 - dice, _LEAST_ERROR))


def _kept(readings: Mapping[str, float]) -> float:
    """Give the best Dice with the whole structure, if the scan's edge cuts it as it would a ball."""
    missing = min((readings.get("edge_contact", 0) / _HALF_A_BALL) ** 2 / 2, 0.9)
    return 2 * (1 - missing) / (2 - missing)
