"""Weighing a header against the geometry that other scans with the same header truly had."""

from collections.abc import Sequence
from statistics import geometric_mean

import numpy as np

from autoatria.datasets.labels import values_named
from autoatria.flags import Flag
from autoatria.geometry.box import Box
from autoatria.quality.readings import CUT_OFF
from autoatria.result import Result
from autoatria.scans.scan import Candidate, Scan
from autoatria.scans.true_geometry import unsure_geometry
from autoatria.segmentation.cascade import Cascade
from autoatria.segmentation.merge import segment_with_all
from autoatria.segmentation.sureness import locator_sureness

# One reading is clearly the better if the other's misfit is this many times its own.
CLEARLY = 1.15
# The misfit of a candidate that only its header speaks for counts for more.
_UNLIKELY = 1.3
_NOTHING_FOUND = 1e3
_SURE, _FAR_SURER = 0.5, 2


def in_likeliest_geometry(scan: Scan, cascades: Sequence[Cascade]) -> Result:
    """Segment the scan as its header has it, or as a candidate does if that clearly fits better, and say which."""
    # The public sets are of left atria, and say nothing of another organ's scans.
    is_cardiac = bool(values_named("left atrium", cascades[0].plan.labels))
    candidates = [candidate for candidate in scan.candidates if candidate.is_likely or is_cardiac]
    if not candidates:
        return segment_with_all(scan, cascades)
    other, advantage = _best_candidate(scan, candidates, cascades[0])
    words = scan.geometry.against(other.geometry)
    if advantage > CLEARLY:
        return segment_with_all(other, cascades).with_remarks(Flag.of("geometry_corrected", **words))
    result = segment_with_all(scan, cascades)
    if advantage < 1 / CLEARLY:
        return result.with_remarks(Flag.of("geometry_kept", **words))
    other_ml = segment_with_all(other, cascades).volume_ml()
    return result.with_remarks(unsure_geometry(scan, other.geometry, result.volume_ml(), other_ml))


def _best_candidate(scan: Scan, candidates: Sequence[Candidate], cascade: Cascade) -> tuple[Scan, float]:
    """Give the scan as its likeliest candidate reads it, and how many times better that fits than the header."""
    others = [scan.read_as(candidate.geometry) for candidate in candidates]
    # Where only the orientation is in question, the locator alone can mostly tell, in a quarter of the time.
    if len(others) == 1 and np.allclose(others[0].geometry.spacing, scan.geometry.spacing):
        sureness = locator_sureness(scan, cascade, [scan.turn, others[0].turn])
        if sureness and max(sureness.values()) > max(_SURE, _FAR_SURER * min(sureness.values())):
            return others[0], sureness[others[0].turn] / max(sureness[scan.turn], 1e-6)
    judge = cascade.first_fold()
    stated, *misfits = (misfit(judge.segment(own), judge) for own in (scan, *others))
    misfits = [own * (1 if candidate.is_likely else _UNLIKELY) for own, candidate in zip(misfits, candidates)]
    return others[int(np.argmin(misfits))], stated / min(misfits)


def misfit(result: Result, cascade: Cascade) -> float:
    """Measure how ill a reading of a scan suits a model. Only the ratio of two readings' misfits has a meaning.

    A wrong orientation shows in the network's doubt. A wrong spacing shows less there than in a mask that is too flat
    or too tall, or outside the volumes that the model knows. A structure that the scan cuts off has no say if another
    is whole.
    """
    found = [own for own in cascade.plan.main.values() if own.name in result.readings]
    whole = [own for own in found if result.readings[own.name]["edge_contact"] <= CUT_OFF]
    each = []
    for structure in whole or found:
        own = result.readings[structure.name]
        outside = max(structure.smallest_ml / own["volume_ml"], own["volume_ml"] / max(structure.largest_ml, 1e-6), 1)
        # Doubt lies along the border, so its share falls as a structure grows. Times the width, it is a thickness.
        thickness = max(own["doubt"], 1e-6) * (own["volume_ml"] * outside) ** (1 / 3)
        each.append(thickness * _stretch(result, cascade, structure.name))
    return geometric_mean(each) if each else _NOTHING_FOUND


def _stretch(result: Result, cascade: Cascade, name: str) -> float:
    """Compare a mask's proportions with the calibration's, or else those of all the masks with the cuboid's."""
    known = cascade.quality and cascade.quality.structures.get(name)
    if known and (stretch := known.stretch(result.readings[name])):
        return stretch
    box = Box.bounding(np.isin(result.labels, [own.label for own in cascade.plan.main.values()]))
    sides = np.multiply(box.shape, result.scan.spacing) / cascade.plan.roi.size_mm if box else np.ones(3)
    return float(sides.max() / sides.min())
