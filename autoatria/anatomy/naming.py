"""Settling the names of an atrium's limbs, or saying why that can't be done."""

from collections.abc import Sequence
from itertools import permutations, product

import numpy as np

from autoatria.anatomy.limbs import Limb
from autoatria.anatomy.matching import Matcher, Matches
from autoatria.anatomy.sites import SITES, Site
from autoatria.parts import PULMONARY_VEINS, VENAE_CAVAE, Part

# From this slenderness on, a limb shows that its side has veins; is no mere bump; is surely a vessel.
_SURE_SIDE, _CLEAR, _UNMISTAKABLE = 1.4, 1.7, 2.5
_USUAL_MISFIT, _ODD_MISFIT, _WORST_MISFIT = 0.45, 1, 1.6
# In log odds. Another naming that comes this close to the best one casts doubt on it.
_CLOSE, _CLEARLY_BETTER = 1, 5
# The 47 ways in which a header can have its axes wrong. The first 15 keep the left–right axis, and mislead the most.
_SIGNS = list(product((1, -1), repeat=3))
_, *_WRONG_HEADERS = (np.diag(signs)[[*order]] for order in permutations(range(3)) for signs in _SIGNS)
# A further vein has at least this much wall, is at most this wide, and lies this near to another.
_FURTHER_WALL_MM2, _FURTHER_WIDTH_MM, _FURTHER_REACH_MM = 250, 22, 25
_BEFORE_ALL_VEINS_MM = -12


class Unsure(Exception):
    """The message says why an atrium's parts get no names."""


def named(limbs: Sequence[Limb], atrium: str) -> list[tuple[Part, Limb]]:
    """Give each vein and the appendage its part. A left atrium's limb that can be neither is listed as body."""
    if not any(limb.slenderness > _CLEAR for limb in limbs):
        return []
    matcher = Matcher(limbs, SITES[atrium])
    matches, sites, shares = matcher.match(), matcher.sites, matcher.shares
    found = {index: site for site, index in zip(sites, matches.choices[0].tolist()) if index >= 0}
    if atrium == "RA":
        # Many labellings stop short of the venae cavae, and a right atrium has bumps of its own.
        vessels = (index for index in found if limbs[index].slenderness > _UNMISTAKABLE)
        found = {index: found[index] for index in vessels if found[index].part in VENAE_CAVAE}
    _check_rivals(matches, found, sites, shares)
    parts = {index: site.part for index, site in found.items()}
    if atrium == "LA":
        _check_sides(limbs, found)
        further = _further(limbs, parts, shares)
        _check_pose(matcher, matches, has_further=bool(further))
        parts |= further
    return [(part, limbs[index]) for index, part in parts.items()]


def _check_rivals(matches: Matches, found: dict[int, Site], sites: Sequence[Site], shares: np.ndarray) -> None:
    """Refuse if a limb could as well have another name.

    A trunk and its two branches are both right. A side's only vein is flagged later, unless it is as wide as a trunk.
    """
    best = matches.choices[0]
    for rival in matches.choices[matches.scores > matches.scores[0] - _CLOSE]:
        meets = (shares[best][:, rival] > 0.5) & (best >= 0)[:, None] & (rival >= 0)
        for one, other in np.argwhere(meets & (meets.sum(axis=0) == 1) & (meets.sum(axis=1) == 1)[:, None]).tolist():
            first, second = sites[one], sites[other]
            is_only_vein = first.name in second.in_place_of or second.name in first.in_place_of
            if first != second and best[one] in found and not is_only_vein:
                raise Unsure(f"what looks like its {first.name} could as well be its {second.name}")


def _check_sides(limbs: Sequence[Limb], found: dict[int, Site]) -> None:
    veins = [index for index, site in found.items() if site.part in PULMONARY_VEINS]
    if len({found[index].centre[0] > 0 for index in veins if limbs[index].slenderness > _SURE_SIDE}) < 2:
        raise Unsure("no veins were found on one side or on both")


def _check_pose(matcher: Matcher, matches: Matches, has_further: bool) -> None:
    """A mirrored atrium looks much like one whose veins have changed places. An odd one is tried in more ways."""
    if (misfit := matches.misfits[0]) > _WORST_MISFIT:
        raise Unsure("its limbs don't lie as pulmonary veins do")
    turns = (
        _WRONG_HEADERS if misfit > _ODD_MISFIT else _WRONG_HEADERS[:15] if misfit > _USUAL_MISFIT or has_further else []
    )
    if any(matcher.match(turn).scores[0] > matches.scores[0] + _CLEARLY_BETTER for turn in turns):
        raise Unsure("it looks more like a left atrium when mirrored or turned")


def _further(limbs: Sequence[Limb], parts: dict[int, Part], shares: np.ndarray) -> dict[int, Part]:
    """Name the limbs that no site took: further veins, and further lobes of the appendage."""
    further: dict[int, Part] = {}
    for index, limb in sorted(enumerate(limbs), key=lambda pair: -pair[1].surplus_mm2):
        is_plain = limb.slenderness > _UNMISTAKABLE and limb.wall_mm2 > _FURTHER_WALL_MM2
        if not is_plain or shares[index, [*parts, *further]].max() > 0.2:
            continue
        left, back, up = limb.centre
        distance, nearest = min(
            (np.linalg.norm(limbs[other].centre - limb.centre), own) for other, own in parts.items()
        )
        is_near = distance < _FURTHER_REACH_MM
        if (is_near and nearest == Part.APPENDAGE) or (left > 0 and back < _BEFORE_ALL_VEINS_MM and up > 0):
            further[index] = Part.APPENDAGE
        else:
            further[index] = Part.FURTHER_VEIN if is_near and limb.width_mm < _FURTHER_WIDTH_MM else Part.LA_BODY
    return further
