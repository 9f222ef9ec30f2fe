"""Flags for masks that should not be trusted, and notes on scans unlike those in training, with no reference needed."""

from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from autoatria.flags import Flag
from autoatria.geometry.grid import triple
from autoatria.planning.plan import Plan, Structure
from autoatria.quality.calibration import Calibration
from autoatria.quality.readings import CUT_OFF
from autoatria.result import Readings
from autoatria.scans.scan import Scan
from autoatria.settings import Millimetres
from autoatria.storage import Stored

_FAR_LARGER = 1.5
_VOLUME_LEEWAY = 1.4
_SPACING_LEEWAY = 1.45


class Quality(Stored):
    """This says what is normal for a model. It names no case."""

    finest_spacing: Millimetres
    coarsest_spacing: Millimetres
    # Empty until a fold is finished.
    structures: dict[str, Calibration]

    @classmethod
    def migrated(cls, content: dict[str, Any], version: int) -> dict[str, Any]:
        """Formats 1 and 2 held limits for each reading, which lay either side of its typical value."""
        structures = {
            name: Calibration(typical_dice=own["median_dice"]).anchored_on(
                [{reading: fmean(limits) for reading, limits in own["signals"].items()}]
            )
            for name, own in content["structures"].items()
        }
        return content | {"structures": structures}

    def expected_dice(self, structures: Iterable[Structure], readings: Readings) -> dict[str, float]:
        """Estimate each calibrated structure's Dice, which is 0 where nothing was found."""
        names = [structure.name for structure in structures if structure.name in self.structures]
        return {name: self.structures[name].expected_dice(readings[name]) if name in readings else 0 for name in names}


def is_far_larger(size_mm: Sequence[float] | np.ndarray, plan: Plan) -> bool:
    """Tell whether a field of view is far larger, along any axis, than those that the plan was made for."""
    return bool(np.greater(size_mm, _FAR_LARGER * np.array(plan.largest_scan_mm)).any())


def scan_notes(scan: Scan, plan: Plan, quality: Quality | None) -> Iterator[Flag]:
    """Yield the notes that the geometry alone calls for."""
    if is_far_larger(scan.size_mm, plan):
        yield Flag.of("wide_view")
    if quality:
        finest, coarsest = np.array(quality.finest_spacing), np.array(quality.coarsest_spacing)
        if (scan.spacing * _SPACING_LEEWAY < finest).any() or (scan.spacing > coarsest * _SPACING_LEEWAY).any():
            known = " to ".join(dict.fromkeys((triple(finest), triple(coarsest))))
            yield Flag.of("unusual_spacing", spacing=triple(scan.spacing), known=known)
    if not (quality and quality.structures):
        yield Flag.of("no_limits")


def mask_flags(structures: Iterable[Structure], readings: Readings, quality: Quality | None) -> Iterator[Flag]:
    for structure in structures:
        if structure.name in readings:
            calibration = quality.structures.get(structure.name) if quality else None
            yield from _structure_flags(structure, readings[structure.name], calibration)
        else:
            yield Flag.of("not_found", structure.name)


def _structure_flags(structure: Structure, readings: dict[str, float], known: Calibration | None) -> Iterator[Flag]:
    name, volume, smallest, largest = structure.name, readings["volume_ml"], structure.smallest_ml, structure.largest_ml
    is_cut_off = readings["edge_contact"] > CUT_OFF
    if is_cut_off:
        yield Flag.of("edge_contact", name, value=readings["edge_contact"], high=CUT_OFF)
    elif known and (expected := known.expected_dice(readings)) < known.lowest_sound:
        yield Flag.of("likely_wrong", name, expected_dice=expected, low=known.lowest_sound)
    # Folds should differ from each other less than a sound mask does from its reference.
    if known and (value := readings.get("fold_disagreement", 0)) > (limit := 1 - known.lowest_sound):
        yield Flag.of("fold_disagreement", name, value=value, high=limit)
    if not (is_cut_off or smallest / _VOLUME_LEEWAY <= volume <= largest * _VOLUME_LEEWAY):
        # With no calibration, the volume is all that can show a gross fault.
        code = "unusual_volume" if known else "volume"
        yield Flag.of(code, name, volume_ml=volume, smallest_ml=smallest, largest_ml=largest)
