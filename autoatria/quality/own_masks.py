"""Flags for a mask that no model made, where there is only the mask itself to go by."""

from collections.abc import Iterator

import numpy as np

from autoatria.flags import Flag
from autoatria.quality.readings import CUT_OFF, shape_readings
from autoatria.result import Result
from autoatria.scans.true_geometry import unweighed_flags


def own_mask_flags(result: Result) -> Iterator[Flag]:
    yield from unweighed_flags(result.scan, int(np.count_nonzero(result.labels)))
    if not result.structures:
        yield Flag.of("absent", "structure")
    for name, (label, *_) in result.structures.items():
        if not (inside := result.labels == label).any():
            yield Flag.of("absent", name)
        elif (contact := shape_readings(inside, result.box, result.scan)["edge_contact"]) > CUT_OFF:
            yield Flag.of("edge_contact", name, value=contact, high=CUT_OFF)
