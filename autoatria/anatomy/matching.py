"""Weighing the ways to match an atrium's limbs with the sites where such limbs usually are."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from autoatria.anatomy.limbs import Limb, overlaps
from autoatria.anatomy.sites import Site
from autoatria.parts import Part

# How many ways are kept for each set of sites that are filled.
_BEAM = 12
_NONE, _UNTURNED = -1, np.eye(3)
# How atria differ from the usual one: all limbs together, those of one side, and each by itself.
_TURN, _STRETCH, _SHIFT_MM = np.radians(15), 0.12, 3
_SIDE_MM, _SIDE_DIRECTION = 3, 0.12
# For the ostium's centre in mm, its axis, the limb's course, and the log of the ostium's width.
_OWN = np.array([4] * 3 + [0.3] * 3 + [0.3] * 3 + [0.3])
_FARTHEST = 150
_MM2_A_LOG_ODDS, _BROAD_BULGE_MM2 = 100, 500
# In log odds.
_MOST_FOR_A_STEM, _UNBRANCHED_TRUNK = 5, 2


@dataclass(frozen=True)
class Matches:
    """These are the likeliest ways to name the limbs, the best first."""

    # For each way and each site, the index of its limb, or -1.
    choices: np.ndarray
    # Log odds against there being no limb.
    scores: np.ndarray
    # The mean squared deviation of the limbs from their sites, which is under 1 in an ordinary atrium.
    misfits: np.ndarray


class Matcher:
    def __init__(self, limbs: Sequence[Limb], sites: tuple[Site, ...]) -> None:
        self.limbs, self.sites, self.shares = limbs, sites, overlaps(limbs)
        self._features = np.array([_features(limb) for limb in limbs])
        self._worth = _worth(limbs, sites, self.shares)

    def match(self, turn: np.ndarray = _UNTURNED) -> Matches:
        """Fill the sites one after another, and keep the best ways at each step. The atrium may be turned first."""
        sites, features = self.sites, self._features.copy()
        features[:, :9] = features[:, :9] @ np.kron(np.eye(3), turn.T)
        offsets = (features[:, None] - [_features(site) for site in sites]) / _OWN
        # The last row and column stand for no limb.
        clashes = np.pad(self.shares > 0.2, (0, 1))
        choices = np.full((1, len(sites)), _NONE)
        for index, site in enumerate(sites):
            options = [_NONE, *np.flatnonzero((offsets[:, index] ** 2).sum(axis=1) < _FARTHEST)]
            choices, new = np.repeat(choices, len(options), axis=0), np.tile(options, len(choices))
            rivals = [other for other, own in enumerate(sites) if own.name in site.in_place_of]
            is_needless = (choices[:, rivals] >= 0).any(axis=1) & (new >= 0)
            is_allowed = ~(is_needless | clashes[choices, new[:, None]].any(axis=1))
            choices[:, index] = new
            matches = _best(choices[is_allowed], offsets, self._worth, sites)
            choices = matches.choices
        return matches


def _features(own: Limb | Site) -> list[float]:
    return [*own.centre, *own.axis, *own.course, np.log(own.width_mm)]


def _worth(limbs: Sequence[Limb], sites: Sequence[Site], shares: np.ndarray) -> np.ndarray:
    """Give the log odds that each limb is what a site holds and not a bump of the wall, if it lies just there."""
    slenderness = np.array([limb.slenderness for limb in limbs])
    # Where most veins were drawn long, a stump is less likely to be one. Appendages are often drawn short.
    of_veins = np.clip(0.7 * np.median(slenderness[_disjoint(range(len(limbs)), shares)[:4]]), 2, 3.2)
    enough = np.array([2 if site.part == Part.APPENDAGE else of_veins for site in sites])
    as_one, as_trunk = np.array([_lengths_worth(index, limbs, shares) for index in range(len(limbs))]).T[..., None]
    lengths = np.where([site.part == Part.COMMON_TRUNK for site in sites], as_trunk, as_one)
    return 10 * np.log(np.minimum(slenderness[:, None] / enough, 1)) + lengths + [site.odds for site in sites]


def _lengths_worth(index: int, limbs: Sequence[Limb], shares: np.ndarray) -> tuple[float, float]:
    """Give the log odds that a limb's length adds, as one vein or appendage, and as a trunk."""
    limb = limbs[index]
    inner = [
        other
        for other, own in enumerate(limbs)
        if shares[index, other] > 0.8 and own.slenderness > 2 and 0.1 < own.wall_mm2 / limb.wall_mm2 < 0.7
    ]
    branches = [limbs[other] for other in _disjoint(inner, shares)]
    # A broad bulge is more likely to be a corner of the body than a small one is.
    whole = (max(limb.surplus_mm2, 0) + min(limb.surplus_mm2 + _BROAD_BULGE_MM2, 0) / 2) / _MM2_A_LOG_ODDS
    if len(branches) < 2:
        return whole, whole - _UNBRANCHED_TRUNK
    # What looks like a long stem may be two limbs that have run together.
    return min(whole, sum(max(own.surplus_mm2, 0) for own in branches) / _MM2_A_LOG_ODDS + _MOST_FOR_A_STEM), whole


def _disjoint(indices: Iterable[int], shares: np.ndarray) -> list[int]:
    kept: list[int] = []
    for index in indices:
        if not (shares[index, kept] > 0.2).any():
            kept.append(index)
    return kept


def _best(choices: np.ndarray, offsets: np.ndarray, worth: np.ndarray, sites: tuple[Site, ...]) -> Matches:
    scores, misfits = np.zeros((2, len(choices)))
    patterns = (choices >= 0) @ (1 << np.arange(len(sites)))
    kept = [np.flatnonzero(patterns == 0)]
    for pattern in np.unique(patterns[patterns > 0]):
        rows = np.flatnonzero(patterns == pattern)
        filled = np.flatnonzero(choices[rows[0]] >= 0)
        chosen = choices[rows][:, filled]
        whitening, log_volume = _whitening(tuple(sites[index] for index in filled))
        squares = ((offsets[chosen, filled].reshape(len(rows), -1) @ whitening.T) ** 2).sum(axis=1)
        scores[rows] = worth[chosen, filled].sum(axis=1) - squares / 2 - log_volume
        misfits[rows] = squares / len(whitening)
        kept.append(rows[np.argsort(-scores[rows], kind="stable")[:_BEAM]])
    rows = np.concatenate(kept)
    rows = rows[np.argsort(-scores[rows], kind="stable")]
    return Matches(choices[rows], scores[rows], misfits[rows])


@cache
def _whitening(sites: tuple[Site, ...]) -> tuple[np.ndarray, float]:
    """Give the matrix that makes these limbs' deviations independent, and the log of the volume that they span."""
    modes = np.vstack([_shared_modes(site) / _OWN[:, None] for site in sites])
    factor = np.linalg.cholesky(np.eye(len(modes)) + modes @ modes.T)
    return np.linalg.inv(factor), float(np.log(factor.diagonal()).sum())


@cache
def _shared_modes(site: Site) -> np.ndarray:
    """Give a column for each way in which limbs move together, with how far it moves this one's features."""
    same = np.eye(3)
    side = np.kron([[_SIDE_MM, 0], [0, _SIDE_DIRECTION], [0, _SIDE_DIRECTION]], same)
    modes = [
        _TURN * np.vstack([np.cross(same, vector).T for vector in (site.centre, site.axis, site.course)]),
        _STRETCH * np.eye(9, 3) @ np.kron(same, site.centre),
        _SHIFT_MM * np.eye(9, 3),
        side * (site.centre[0] > 0),
        side * (site.centre[0] <= 0),
    ]
    return np.pad(np.hstack(modes), ((0, 1), (0, 0)))
