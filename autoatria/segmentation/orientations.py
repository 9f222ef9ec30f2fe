"""Which way a scan really lies, for when its header may be wrong."""

from collections.abc import Sequence

import numpy as np

from autoatria.flags import Flag
from autoatria.geometry.grid import Grid
from autoatria.geometry.orientation import Turn
from autoatria.geometry.resample import resample
from autoatria.result import Result
from autoatria.scans.network_input import network_input
from autoatria.scans.scan import Scan
from autoatria.segmentation.candidates import CLEARLY, misfit
from autoatria.segmentation.cascade import Cascade
from autoatria.segmentation.merge import segment_with_all

# There are 48 passes, so each must stay near the size of the locator's own grid.
_MAX_GRIDS = 6
_TRIED = 2


def in_likeliest_orientation(result: Result, cascades: Sequence[Cascade]) -> Result:
    """A doubted mask may come of a header that lies. Another orientation is taken if its mask raises no doubt.

    A model with no limits can't doubt much, so it always looks, and takes another only if that clearly fits better.
    """
    scan, plan, has_limits = result.scan, cascades[0].plan, cascades[0].has_limits
    if scan.is_orientation_set or (has_limits and not result.is_mask_doubted):
        return result
    for turn in _likelier_turns(scan, cascades[0].suited_to(scan))[:_TRIED]:
        other = segment_with_all(scan.read_as(scan.geometry.replace(orientation=turn.orientation)), cascades)
        if not other.is_mask_doubted and (has_limits or misfit(other, plan) * CLEARLY < misfit(result, plan)):
            return other.with_remarks(Flag.of("reoriented", taken=turn.orientation, believed=scan.turn.orientation))
    return result


def _likelier_turns(scan: Scan, cascade: Cascade) -> list[Turn]:
    """List the turns of the file's axes under which the locator is surer than under the scan's, surest first."""
    plan = cascade.plan
    if not cascade.locator or plan.clahe:
        return []
    locator = cascade.locator.first_fold()
    grid, step = locator.grid, min(locator.grid.spacing)
    if grid.fit != "resample" or scan.size_mm.prod() > _MAX_GRIDS * np.prod(grid.size_mm):
        return []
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

    scores = {turn: sureness(turn) for turn in Turn.every()}
    return [turn for turn in sorted(scores, key=lambda turn: -scores[turn]) if scores[turn] > scores[scan.turn]]


def _upright(shape: tuple[int, ...], spacing: np.ndarray) -> Grid:
    return Grid.of(shape, spacing, np.eye(3))
