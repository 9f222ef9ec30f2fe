"""How sure the locator is of a scan under each order and direction of its axes."""

from collections.abc import Sequence

import numpy as np

from autoatria.geometry.grid import Grid
from autoatria.geometry.orientation import Turn
from autoatria.geometry.resample import resample
from autoatria.scans.network_input import network_input
from autoatria.scans.scan import Scan
from autoatria.segmentation.cascade import Cascade

# There may be 48 passes, so each must stay near the size of the locator's own grid.
_MAX_GRIDS = 6


def locator_sureness(scan: Scan, cascade: Cascade, turns: Sequence[Turn]) -> dict[Turn, float]:
    """Score each turn of the file's axes from 0 to 1. There are no scores if the model or the scan allows no search."""
    cascade = cascade.suited_to(scan).first_fold()
    plan, locator = cascade.plan, cascade.locator
    if not locator or plan.clahe:
        return {}
    grid, step = locator.grid, min(locator.grid.spacing)
    if grid.fit != "resample" or scan.size_mm.prod() > _MAX_GRIDS * np.prod(grid.size_mm):
        return {}
    stored = Scan.of(scan.stored_channels, _upright(scan.stored_grid.shape, scan.stored_grid.spacing))
    coarse = [resample(voxels, step / stored.spacing, stored.extent(step)) for voxels in stored.channels]
    smallest = sum(structure.smallest_ml for structure in plan.structures) * 1000 / np.prod(grid.spacing)

    def sureness(turn: Turn) -> float:
        channels = [turn.apply(voxels) for voxels in coarse]
        turned = Scan.of(channels, _upright(channels[0].shape, np.full(3, step)), scan.limits)
        window = turned.extent(grid.spacing).padded_to(grid.multiple)
        inside = 1 - locator.probabilities(network_input(turned, plan.channels, grid.spacing, window, window))[0, 0]
        # A speck must not win by being sure.
        return float((inside**4).sum() / max(inside.sum(), smallest))

    return {turn: sureness(turn) for turn in turns}


def _upright(shape: tuple[int, ...], spacing: np.ndarray) -> Grid:
    return Grid.of(shape, spacing, np.eye(3))
