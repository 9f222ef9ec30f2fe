"""Settling the names of an atrium's limbs, or saying why that can't be done."""

from collections.abc import Sequence

import numpy as np

from autoatria.anatomy.limbs import Limb, overlaps
from autoatria.anatomy.matching import Matches, match
from autoatria.anatomy.sites import SITES, Site
from autoatria.parts import PART_NAMES, PULMONARY_VEINS, VENAE_CAVAE, Part

# From this slenderness on, a limb is no mere bump; may be a vena cava; must be accounted for.
_CLEAR, _CAVA, _UNMISTAKABLE = 1.7, 2.2, 2.6
_WORST_MISFIT = 2.5
# In log odds. Another naming that comes this close to the best one casts doubt on it.
_CLOSE = 1.0
_FURTHER_VEIN_WALL_MM2, _FURTHER_VEIN_REACH_MM = 250, 25


class Unsure(Exception):
    """The message says why an atrium's parts get no names."""


def named(limbs: Sequence[Limb], atrium: str) -> list[tuple[Part, Limb]]:
    """Give each vein and the appendage its part. A chamber from which nothing sticks out has neither."""
    if not any(limb.slenderness > _CLEAR for limb in limbs):
        return []
    sites, shares = SITES[atrium], overlaps(limbs)
    matches = match(limbs, sites)
    found = {index: site for site, index in zip(sites, matches.choices[0].tolist()) if index >= 0}
    if atrium == "RA":
        # Many labellings stop short of the venae cavae, and a right atrium has bumps of its own.
        found = {i: site for i, site in found.items() if site.part in VENAE_CAVAE and limbs[i].slenderness > _CAVA}
    else:
        _check_left_atrium(limbs, found, matches)
    _check_rivals(matches, found, sites, shares)
    parts = {index: site.part for index, site in found.items()}
    if atrium == "LA":
        parts |= _further(limbs, parts, shares)
    return [(part, limbs[index]) for index, part in parts.items()]


def _check_rivals(matches: Matches, found: dict[int, Site], sites: Sequence[Site], shares: np.ndarray) -> None:
    """Refuse if a limb could as well have another name. A trunk and its two branches are both right."""
    best = matches.choices[0]
    for rival in matches.choices[matches.scores > matches.scores[0] - _CLOSE]:
        meets = (shares[best][:, rival] > 0.5) & (best >= 0)[:, None] & (rival >= 0)
        for one, other in np.argwhere(meets & (meets.sum(axis=0) == 1) & (meets.sum(axis=1) == 1)[:, None]):
            if one != other and best[one] in found:
                raise Unsure(f"what looks like its {sites[one].name} could as well be its {sites[other].name}")


def _check_left_atrium(limbs: Sequence[Limb], found: dict[int, Site], matches: Matches) -> None:
    veins = [index for index, site in found.items() if site.part in PULMONARY_VEINS]
    if len({found[index].centre[0] > 0 for index in veins if limbs[index].slenderness > 1.4}) < 2:
        raise Unsure("no veins were found on one side or on both")
    if matches.misfits[0] > _WORST_MISFIT:
        raise Unsure("its limbs don't lie as pulmonary veins do")


def _further(limbs: Sequence[Limb], parts: dict[int, Part], shares: np.ndarray) -> dict[int, Part]:
    """Name the limbs that no site took: further veins, and further lobes of the appendage."""
    further: dict[int, Part] = {}
    for index, limb in sorted(enumerate(limbs), key=lambda pair: -pair[1].surplus_mm2):
        is_plain = limb.slenderness > _UNMISTAKABLE and limb.wall_mm2 > _FURTHER_VEIN_WALL_MM2
        if not is_plain or shares[index, [*parts, *further]].max() > 0.2:
            continue
        distances = {other: np.linalg.norm(limbs[other].centre - limb.centre) for other in parts}
        nearest = min(distances, key=distances.__getitem__)
        if distances[nearest] > _FURTHER_VEIN_REACH_MM:
            raise Unsure(f"it has a limb that is far from any vein, nearest to the {PART_NAMES[parts[nearest]]}")
        further[index] = Part.APPENDAGE if parts[nearest] == Part.APPENDAGE else Part.FURTHER_VEIN
    return further
