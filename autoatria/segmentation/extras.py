"""Adding a model's extra structures, whole, to a result that holds only what lay in its cuboid."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from autoatria.result import Result
from autoatria.scans.location import Location
from autoatria.segmentation.cascade import Cascade
from autoatria.segmentation.merge import Merger, segment_with_all


def with_extras(result: Result, cascades: Sequence[Cascade], given: Location | None = None) -> Result:
    """Take them from a second, larger window, so that asking for them changes no voxel of the main structures."""
    extras = Merger.of([cascade.plan for cascade in cascades]).extras
    if not extras or not result.labels.any():
        return result
    is_lge = any(flag.code == "lge_offset" for flag in result.remarks)
    wide = segment_with_all(result.scan, [replace(own, takes_extras=True, is_lge=is_lge) for own in cascades], given)
    assert result.confidence is not None and wide.confidence is not None
    box, values = result.box | wide.box, [result.structures[name][0] for name in extras]
    labels, confidence = np.zeros(box.shape, result.labels.dtype), np.ones(box.shape, np.float32)
    labels[wide.box.within(box)] = wide.labels * np.isin(wide.labels, values)
    confidence[wide.box.within(box)] = wide.confidence
    is_main = ~np.isin(result.labels, [0, *values])
    np.copyto(labels[result.box.within(box)], result.labels, where=is_main)
    np.copyto(confidence[result.box.within(box)], result.confidence, where=is_main)
    return replace(
        result,
        labels=labels,
        box=box,
        confidence=confidence,
        readings=result.readings | {name: own for name, own in wide.readings.items() if name in extras},
        expected_dice=result.expected_dice | {name: own for name, own in wide.expected_dice.items() if name in extras},
        remarks=(*result.remarks, *(flag for flag in wide.remarks if flag.structure in extras)),
    )
