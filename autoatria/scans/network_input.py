"""The one way from a scan's voxels to a network's input, for training, validation and prediction."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import PositiveFloat

from autoatria.geometry.box import Box
from autoatria.geometry.resample import Engine, in_slabs, resample, to_unit
from autoatria.scans.scan import Scan, thinned
from autoatria.storage import Record

# Keeps the noise of an empty region from being stretched into contrast.
MIN_STD = 0.02


class Hounsfield(Record):
    """CT values mean the same in every scan, so the training structures fix their scaling."""

    window: tuple[float, float]
    mean: float
    std: PositiveFloat


class Channel(Record):
    name: str
    hounsfield: Hounsfield | None = None
    z_score_over: Literal["crop", "scan"] = "crop"


def network_input(
    scan: Scan, channels: Sequence[Channel], spacing: ArrayLike, window: Box, focus: Box, engine: Engine = in_slabs
) -> np.ndarray:
    """Resample `window` of the lattice of `spacing` mm, and scale its intensities. Outside the scan it is zero.

    MRI is z-scored over `focus`, a part of the window, so the rest of the field of view has no say.
    """
    inside = window & scan.extent(spacing)
    result = np.zeros((len(channels), *window.shape), np.float32)
    for plane, voxels, limits, channel in zip(result, scan.channels, scan.limits, channels, strict=True):
        ct = channel.hounsfield
        low, high = ct.window if ct else limits
        values = resample(voxels, spacing / scan.spacing, inside, limits=(low, high), engine=engine)
        if ct:
            mean, std = (ct.mean - low) / (high - low), ct.std / (high - low)
        else:
            sample = (
                values[(focus & inside).within(inside)]
                if channel.z_score_over == "crop"
                else to_unit(thinned(voxels), limits)
            )
            mean, std = float(sample.mean()), max(float(sample.std()), MIN_STD)
        plane[inside.within(window)] = (values - mean) / std
    return result
