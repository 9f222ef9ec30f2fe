"""The planned clean-up of a predicted mask."""

from collections.abc import Sequence

import numpy as np

from autoatria.geometry.box import Box
from autoatria.geometry.morphology import filled, largest_piece, opened
from autoatria.planning.plan import Structure


def clean_up(classes: np.ndarray, structures: Sequence[Structure]) -> np.ndarray:
    """Clean a mask that holds 1 for the first structure, and so on. A step only trades voxels with background."""
    result = classes.copy()
    boxes = [
        (index, structure.clean_up, box)
        for index, structure in enumerate(structures, 1)
        if (box := Box.bounding(classes == index))
    ]
    # Strays go first, so that one inside another structure leaves a hole that can then be filled.
    for index, steps, box in boxes:
        if steps.largest_component:
            region = result[box.slices]
            region[(region == index) & ~largest_piece(region == index)] = 0
    for index, steps, box in boxes:
        region = result[box.slices]
        if steps.fill_holes:
            region[filled(region == index) & (region == 0)] = index
        if steps.opening_radius:
            region[(region == index) & ~opened(region == index, steps.opening_radius)] = 0
    return result
