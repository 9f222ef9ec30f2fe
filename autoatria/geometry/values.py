"""Which values a mask holds, and where."""

import numpy as np

from autoatria.geometry.box import Box


def values_in(*masks: np.ndarray) -> list[int]:
    """List the masks' non-zero values in order. Cropping first is many times faster on a large scan.

    >>> values_in(np.array([[[0, 7, 2]]]), np.zeros((1, 1, 1)), np.array([[[2]]]))
    [2, 7]
    """
    crops = (mask[box.slices] for mask in masks if (box := Box.bounding(mask)))
    return sorted({int(value) for crop in crops for value in np.unique(crop[crop != 0])})


def label_boxes(mask: np.ndarray) -> dict[int, Box]:
    """Find the bounding box of each non-zero value."""
    if (outer := Box.bounding(mask)) is None:
        return {}
    crop = mask[outer.slices]
    return {value: box.shifted(outer.low) for value in values_in(crop) if (box := Box.bounding(crop == value))}
