"""The Dice to expect of a mask that has no reference, from the readings that the cascade takes of it.

The error, which is one less the Dice, is a typical mask's error times a factor for each reading.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from autoatria.storage import Record

# How steeply the error's logarithm rises with each sign of trouble, until a model's own trials say otherwise.
USUAL_SLOPES = {"doubt": 0.9, "locator_dice": 0.5, "edge_contact": 0.4}
# The usual slopes count for this much beside the trials, each of which counts for 1.
_USUAL_WEIGHT = 1.5
_LEAST_ERROR = 0.005
# A mask is doubted under this Dice, or this far under a typical mask's if the model seldom reaches it.
_SOUND, _FAR_UNDER = 0.85, 0.04


class Trial(Record):
    """A trial is one structure of one scan with a reference, which may have been damaged first."""

    structure: str
    dice: float
    readings: dict[str, float]


class Calibration(Record):
    """This says what one structure's masks are typically like, and how their Dice falls as they differ from that."""

    typical_dice: float
    typical_signs: dict[str, float]
    slopes: dict[str, float] = USUAL_SLOPES

    @classmethod
    def fitted(cls, undamaged: Sequence[Trial], damaged: Sequence[Trial]) -> "Calibration":
        """Anchor it on the undamaged trials, and take the slopes from all. A structure not found teaches nothing."""
        from scipy.optimize import nnls

        each = [signs(trial.readings) for trial in undamaged]
        typical = {name: [own[name] for own in each if name in own] for name in USUAL_SLOPES}
        anchored = cls(
            typical_dice=float(np.median([trial.dice for trial in undamaged])),
            typical_signs={name: float(np.median(values)) for name, values in typical.items() if values},
        )
        trials = [trial for trial in (*undamaged, *damaged) if trial.readings]
        rows = [*(anchored._excess(trial.readings) for trial in trials), *np.eye(len(USUAL_SLOPES)) * _USUAL_WEIGHT]
        rises = [_log_error(trial.dice) - _log_error(anchored.typical_dice) for trial in trials]
        slopes, _ = nnls(np.array(rows), [*rises, *(slope * _USUAL_WEIGHT for slope in USUAL_SLOPES.values())])
        return anchored.replace(slopes=dict(zip(USUAL_SLOPES, slopes.round(4).tolist())))

    @property
    def lowest_sound(self) -> float:
        return min(_SOUND, self.typical_dice - _FAR_UNDER)

    def expected_dice(self, readings: Mapping[str, float]) -> float:
        rise = sum(self.slopes[name] * excess for name, excess in zip(USUAL_SLOPES, self._excess(readings)))
        return round(1 - math.exp(min(_log_error(self.typical_dice) + rise, 0)), 3)

    def _excess(self, readings: Mapping[str, float]) -> list[float]:
        own, typical = signs(readings), self.typical_signs
        return [own[name] - typical[name] if name in own and name in typical else 0 for name in USUAL_SLOPES]


def signs(readings: Mapping[str, float]) -> dict[str, float]:
    """Turn readings into signs of trouble, each on a scale along which the error's logarithm rises evenly."""
    scales = {"doubt": lambda doubt: _log_error(1 - doubt), "locator_dice": _log_error, "edge_contact": float}
    return {name: scale(readings[name]) for name, scale in scales.items() if name in readings}


def _log_error(dice: float) -> float:
    return math.log(max(1 - dice, _LEAST_ERROR))
