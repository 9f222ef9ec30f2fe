"""Which way a scan really lies, for when its header may be wrong."""

from collections.abc import Sequence

from autoatria.flags import Flag
from autoatria.geometry.orientation import Turn
from autoatria.result import Result
from autoatria.segmentation.candidates import CLEARLY, misfit
from autoatria.segmentation.cascade import Cascade
from autoatria.segmentation.merge import segment_with_all
from autoatria.segmentation.sureness import locator_sureness

_TRIED = 2


def in_likeliest_orientation(result: Result, cascades: Sequence[Cascade]) -> Result:
    """A doubted mask may come of a header that lies. Another orientation is taken if its mask raises no doubt.

    A model with no limits can't doubt much, so it always looks, and takes another only if that clearly fits better.
    """
    scan, plan, has_limits = result.scan, cascades[0].plan, cascades[0].has_limits
    if scan.is_orientation_set or (has_limits and not result.is_mask_doubted):
        return result
    sureness = locator_sureness(scan, cascades[0], Turn.every())
    likelier = [
        turn for turn in sorted(sureness, key=lambda turn: -sureness[turn]) if sureness[turn] > sureness[scan.turn]
    ]
    for turn in likelier[:_TRIED]:
        other = segment_with_all(scan.read_as(scan.geometry.replace(orientation=turn.orientation)), cascades)
        if not other.is_mask_doubted and (has_limits or misfit(other, plan) * CLEARLY < misfit(result, plan)):
            return other.with_remarks(Flag.of("reoriented", taken=turn.orientation, believed=scan.turn.orientation))
    return result
