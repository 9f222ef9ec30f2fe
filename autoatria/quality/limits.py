"""Flags for masks that should not be trusted, with no reference needed.

The cascade takes readings of each structure. Their limits are what the same model read in cross-validation.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from autoatria.flags import Flag
from autoatria.geometry.grid import triple
from autoatria.planning.plan import Plan, Structure
from autoatria.result import Readings
from autoatria.scans.scan import Scan
from autoatria.settings import Millimetres
from autoatria.storage import Record, Stored

_FAR_LARGER = 1.5
_DEVIATIONS = 3.5
_VOLUME_LEEWAY = 1.4
_SPACING_LEEWAY = 1.45
# A validation mask this far under the median Dice is itself a failure, and sets no limit.
_SOUND_WITHIN = 0.1


@dataclass(frozen=True)
class Signal:
    # The least distance from the median to a limit, since a few similar scans understate the spread.
    leeway: float
    flags_low: bool = False
    flags_high: bool = True


# Each one's name is also the code of its flag.
SignalName = Literal["doubt", "locator_dice", "edge_contact", "compactness", "brightness", "noise"]
SIGNALS: dict[SignalName, Signal] = {
    "doubt": Signal(0.01),
    "locator_dice": Signal(0.1, flags_low=True, flags_high=False),
    "edge_contact": Signal(0.02),
    "compactness": Signal(0.1, flags_low=True),
    "brightness": Signal(0.4, flags_low=True),
    "noise": Signal(0.1),
}
_WITHOUT_LIMITS: dict[SignalName, tuple[float, float]] = {"edge_contact": (0, SIGNALS["edge_contact"].leeway)}


class StructureLimits(Record):
    median_dice: float
    signals: dict[SignalName, tuple[float, float]]


class Quality(Stored):
    """These limits say what is normal for a model. They name no case."""

    finest_spacing: Millimetres
    coarsest_spacing: Millimetres
    # Empty until a fold is finished.
    structures: dict[str, StructureLimits]

    @classmethod
    def learn(
        cls, spacings: Sequence[Millimetres], validated: dict[str, list[tuple[float, dict[str, float]]]]
    ) -> "Quality":
        """Set limits from each structure's Dice and readings on every scan that the model was tried on."""
        structures = {}
        for name, cases in validated.items():
            median = float(np.median([dice for dice, _ in cases]))
            sound = [readings for dice, readings in cases if dice >= median - _SOUND_WITHIN]
            values = {signal: [own[signal] for own in sound if signal in own] for signal in SIGNALS}
            limits = {signal: _limits(own, SIGNALS[signal].leeway) for signal, own in values.items() if own}
            structures[name] = StructureLimits(median_dice=median, signals=limits)
        finest, coarsest = (tuple(extreme(spacings, axis=0)) for extreme in (np.min, np.max))
        return cls(finest_spacing=finest, coarsest_spacing=coarsest, structures=structures)


def _limits(values: list[float], leeway: float) -> tuple[float, float]:
    # With few scans the deviation is itself uncertain, so the limits widen.
    spread = max(_DEVIATIONS * float(np.std(values)), leeway) * (1 + 3 / len(values))
    median = float(np.median(values))
    return min(median - spread, *values), max(median + spread, *values)


def is_far_larger(size_mm: Sequence[float] | np.ndarray, plan: Plan) -> bool:
    """Tell whether a field of view is far larger, along any axis, than those that the plan was made for."""
    return bool(np.greater(size_mm, _FAR_LARGER * np.array(plan.largest_scan_mm)).any())


def scan_flags(scan: Scan, plan: Plan, quality: Quality | None) -> Iterator[Flag]:
    """Yield the flags that the geometry alone raises."""
    if is_far_larger(scan.size_mm, plan):
        yield Flag.of("field_of_view")
    if quality:
        finest, coarsest = np.array(quality.finest_spacing), np.array(quality.coarsest_spacing)
        if (scan.spacing * _SPACING_LEEWAY < finest).any() or (scan.spacing > coarsest * _SPACING_LEEWAY).any():
            known = " to ".join(dict.fromkeys((triple(finest), triple(coarsest))))
            yield Flag.of("spacing", spacing=triple(scan.spacing), known=known)
    if not (quality and quality.structures):
        yield Flag.of("no_limits")


def mask_flags(structures: Iterable[Structure], readings: Readings, quality: Quality | None) -> Iterator[Flag]:
    for structure in structures:
        if structure.name in readings:
            limits = quality.structures.get(structure.name) if quality else None
            yield from _structure_flags(structure, readings[structure.name], limits)
        else:
            yield Flag.of("not_found", structure.name)


def _structure_flags(
    structure: Structure, readings: dict[str, float], limits: StructureLimits | None
) -> Iterator[Flag]:
    name, volume, smallest, largest = structure.name, readings["volume_ml"], structure.smallest_ml, structure.largest_ml
    if not smallest / _VOLUME_LEEWAY <= volume <= largest * _VOLUME_LEEWAY:
        yield Flag.of("volume", name, volume_ml=volume, smallest_ml=smallest, largest_ml=largest)
    # Folds should differ from each other less than each did from the references.
    if limits and (value := readings.get("fold_disagreement", 0)) > (limit := max(1 - limits.median_dice, 0.03)):
        yield Flag.of("fold_disagreement", name, value=value, high=limit)
    for signal, (low, high) in (limits.signals if limits else _WITHOUT_LIMITS).items():
        value = readings.get(signal, low)
        if (value < low and SIGNALS[signal].flags_low) or (value > high and SIGNALS[signal].flags_high):
            yield Flag.of(signal, name, value=value, low=low, high=high)
