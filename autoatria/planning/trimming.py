"""Cutting a structure back to its body, so that datasets which follow its vessels for different lengths agree."""

import numpy as np
from scipy import ndimage

from autoatria.geometry.box import Box
from autoatria.geometry.morphology import largest_piece

# A share of the radius of the largest ball that fits in the structure, so that a child's is cut as an adult's.
_BODY_BALL = 0.6


def branches(inside: np.ndarray, spacing_mm: np.ndarray, roots: float) -> np.ndarray:
    """Mark the parts of a structure that lie beyond its body and the roots of whatever leaves it.

    The body is all that a ball can reach while it stays inside. `roots` is in radii of the largest ball that fits.
    """
    beyond = np.zeros(inside.shape, bool)
    if box := Box.bounding(inside):
        crop = np.pad(inside[box.slices], 1)
        depth = ndimage.distance_transform_edt(crop, spacing_mm)
        centres = largest_piece(depth >= _BODY_BALL * depth.max())
        is_near = ndimage.distance_transform_edt(~centres, spacing_mm) <= (_BODY_BALL + roots) * depth.max()
        beyond[box.slices] = (crop & ~largest_piece(crop & is_near))[1:-1, 1:-1, 1:-1]
    return beyond
