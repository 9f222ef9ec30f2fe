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
# In times a typical mask's error.
_UNUSUAL = 1.75


def in_likeliest_orientation(result: Result, cascades: Sequence[Cascade]) -> Result:
    """A poor or unusual mask may come of a header that lies.

    Another orientation is taken if its mask raises no doubt, and clearly fits the model better.
    """
    scan, first = result.scan, cascades[0]
    if scan.is_orientation_set or (_is_sound(result) and _is_typical(result, first)):
        return result
    sureness = locator_sureness(scan, cascades[0], Turn.every())
    likelier = [
        turn for turn in sorted(sureness, key=lambda turn: -sureness[turn]) if sureness[turn] > sureness[scan.turn]
    ]
    for turn in likelier[:_TRIED]:
        other = segment_with_all(scan.read_as(scan.geometry.replace(orientation=turn.orientation)), cascades)
        if _is_sound(other) and misfit(other, first) * CLEARLY < misfit(result, first):
            return other.with_remarks(Flag.of("reoriented", taken=turn.orientation, believed=scan.turn.orientation))
    return result


def _whole(result: Result) -> set[str]:
    return {*result.readings} - {flag.structure for flag in result.remarks if flag.code == "edge_contact"}


def _is_sound(result: Result) -> bool:
    """Tell whether any structure lies whole in the scan, and none of those that do is doubted."""
    whole = _whole(result)
    return bool(whole) and not any(flag.judges_mask and flag.structure in whole for flag in result.remarks)


def _is_typical(result: Result, cascade: Cascade) -> bool:
    """A mirrored heart can get a fairly sure mask with its sides swapped. An uncalibrated model always looks."""
    known = cascade.quality.structures if cascade.quality else {}
    return bool(known) and all(
        1 - result.expected_dice[name] < _UNUSUAL * (1 - own.typical_dice)
        for name, own in known.items()
        if name in _whole(result) and name in result.expected_dice
    )
