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

    An uncalibrated model can't doubt much, so it always looks, and takes another only if that clearly fits better.
    """
    scan, plan, is_calibrated = result.scan, cascades[0].plan, cascades[0].is_calibrated
    if scan.is_orientation_set or (is_calibrated and _is_sound(result)):
        return result
    sureness = locator_sureness(scan, cascades[0], Turn.every())
    likelier = [
        turn for turn in sorted(sureness, key=lambda turn: -sureness[turn]) if sureness[turn] > sureness[scan.turn]
    ]
    for turn in likelier[:_TRIED]:
        other = segment_with_all(scan.read_as(scan.geometry.replace(orientation=turn.orientation)), cascades)
        if _is_sound(other) and (is_calibrated or misfit(other, plan) * CLEARLY < misfit(result, plan)):
            return other.with_remarks(Flag.of("reoriented", taken=turn.orientation, believed=scan.turn.orientation))
    return result


def _is_sound(result: Result) -> bool:
    """Tell whether any structure lies whole in the scan, and none of those that do is doubted."""
    doubts = [flag for flag in result.remarks if flag.judges_mask]
    whole = {*result.readings} - {flag.structure for flag in doubts if flag.code == "edge_contact"}
    return bool(whole) and not any(flag.structure in whole for flag in doubts)
