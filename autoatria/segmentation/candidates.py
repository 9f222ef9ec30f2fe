"""Weighing a header against the geometry that other scans with the same header truly had."""

import math
from collections.abc import Sequence

import numpy as np

from autoatria.flags import Flag
from autoatria.geometry.box import Box
from autoatria.planning.plan import Plan
from autoatria.result import Result
from autoatria.scans.scan import Scan
from autoatria.segmentation.cascade import Cascade
from autoatria.segmentation.merge import segment_with_all
from autoatria.segmentation.sureness import locator_sureness

# One reading is clearly the better if the other's misfit is this many times its own.
CLEARLY = 1.15
_NOTHING_FOUND = 1e3
_SURE, _FAR_SURER = 0.5, 2


def in_likeliest_geometry(scan: Scan, cascades: Sequence[Cascade]) -> Result:
    """Segment the scan as its header has it, or as a candidate does if that clearly fits better, and say which."""
    as_stated = None
    if not any(candidate.is_learned for candidate in scan.candidates):
        # That some public set has this header is no reason to look twice at a sound mask.
        as_stated = segment_with_all(scan, cascades)
        if not (scan.candidates and as_stated.is_mask_doubted):
            return as_stated
    other, advantage = _best_candidate(scan, cascades[0])
    words = {
        "header": scan.geometry.differences_from(other.geometry),
        "other": other.geometry.differences_from(scan.geometry),
    }
    if advantage > CLEARLY:
        return segment_with_all(other, cascades).with_remarks(Flag.of("geometry_corrected", **words))
    result = as_stated or segment_with_all(scan, cascades)
    if advantage < 1 / CLEARLY:
        return result.with_remarks(Flag.of("geometry_kept", **words))
    volumes = {"header_ml": result.volume_ml(), "other_ml": segment_with_all(other, cascades).volume_ml()}
    return result.with_remarks(Flag(code="unsure_geometry", values={**words, **volumes}))


def _best_candidate(scan: Scan, cascade: Cascade) -> tuple[Scan, float]:
    """Give the scan as its likeliest candidate reads it, and how many times better that fits than the header."""
    others = [scan.read_as(candidate.geometry) for candidate in scan.candidates]
    # Where only the orientation is in question, the locator alone can mostly tell, in a quarter of the time.
    if len(others) == 1 and np.allclose(others[0].geometry.spacing, scan.geometry.spacing):
        sureness = locator_sureness(scan, cascade, [scan.turn, others[0].turn])
        if sureness and max(sureness.values()) > max(_SURE, _FAR_SURER * min(sureness.values())):
            return others[0], sureness[others[0].turn] / max(sureness[scan.turn], 1e-6)
    judge = cascade.first_fold()
    stated, *misfits = (misfit(judge.segment(own), judge.plan) for own in (scan, *others))
    return others[int(np.argmin(misfits))], stated / min(misfits)


def misfit(result: Result, plan: Plan) -> float:
    """Measure how ill a reading of a scan suits a model. Only the ratio of two readings' misfits has a meaning.

    A wrong orientation shows in the network's doubt. A wrong spacing shows less there than in a mask that is too flat
    or too tall for the model's cuboid, or outside the volumes that it knows.
    """
    each = []
    for structure in plan.structures:
        if (own := result.readings.get(structure.name)) is None:
            each.append(_NOTHING_FOUND)
            continue
        outside = max(structure.smallest_ml / own["volume_ml"], own["volume_ml"] / max(structure.largest_ml, 1e-6), 1)
        each.append(max(own["doubt"], 1e-6) * outside ** (1 / 3))
    box = Box.bounding(result.labels)
    stretch = np.multiply(box.shape, result.scan.spacing) / plan.roi.size_mm if box else np.ones(3)
    return math.prod(each) ** (1 / len(each)) * float(stretch.max() / stretch.min())
