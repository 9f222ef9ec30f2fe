"""Finding whatever sticks out of a chamber, and where it leaves it.

A current that enters the wall at a tip draws rings around it, which widen as they near the body. The ring that bounds
the most wall for the least opening is the ostium.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from autoatria.surfaces.network import Network

# All sizes are those of a chamber that has been scaled to 100 mL.
_TIP_CURVATURE = 0.08
_MOST_TIPS = 40
_WALLS_MM2 = np.geomspace(40, 6000, 100)
_LEAST_SLENDERNESS, _WIDEST_OSTIUM_MM = 1.1, 45
# A long limb ends where its wall flares by this ratio of wall to opening, which is about 25°.
_FLARE = 2.2


@dataclass(frozen=True, eq=False)
class Limb:
    """A limb is a patch of the wall that may be a vein or an appendage. Limbs may lie within each other."""

    patch: np.ndarray
    # The ostium's centre, and its normal, which points away from the body.
    centre: np.ndarray
    axis: np.ndarray
    # The direction from the ostium to the centre of the limb's wall.
    course: np.ndarray
    wall_mm2: float
    ostium_mm2: float
    width_mm: float

    @property
    def slenderness(self) -> float:
        """It is about 1 for a flat wall, 1.7 for a half ball, and more for a tube."""
        return float(self.wall_mm2 / _cost(self.ostium_mm2))

    @property
    def surplus_mm2(self) -> float:
        """This is the wall beyond what a stump would have. A trunk has more than its branches together."""
        return float(self.wall_mm2 - _FLARE * _cost(self.ostium_mm2))


def _cost(opening_mm2: np.ndarray | float) -> np.ndarray:
    """Charge for an opening by its area, and a little more if it is very small or very large."""
    return np.asarray(opening_mm2 + 10 + opening_mm2**2 / 3000)


def find_limbs(wall: Network) -> list[Limb]:
    """List the limbs of a closed surface that has no handle, the most slender first."""
    surface = wall.surface
    normals = wall.smoothed(surface.normals, 1.2)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-9
    bends = np.einsum("ij,ij->i", normals[wall.ends] - normals[wall.starts], wall.edges) / (wall.lengths**2 + 1e-9)
    # Little current crosses a groove, so the rings gather there.
    solve = wall.potential_solver(np.exp(np.clip(12 * bends, -3, 2)))
    tips = _tips(wall, bends)
    currents = np.tile(-surface.point_areas / surface.point_areas.sum(), (len(tips), 1))
    currents[range(len(tips)), tips] += 1
    found = [limb for potential in solve(currents.T).T for limb in _limbs_around(wall, potential)]
    distinct: list[Limb] = []
    for limb in sorted(found, key=lambda own: -own.slenderness):
        if not any(_is_same(limb.patch, other.patch) for other in distinct):
            distinct.append(limb)
    return distinct


def _is_same(first: np.ndarray, second: np.ndarray) -> bool:
    return bool(np.count_nonzero(first & second) > 0.75 * np.count_nonzero(first | second))


def overlaps(limbs: Sequence[Limb]) -> np.ndarray:
    """Give for each two limbs the share of the smaller that lies in the larger."""
    patches = np.array([limb.patch for limb in limbs], np.float32)
    shared = patches @ patches.T
    return shared / np.minimum.outer(shared.diagonal(), shared.diagonal())


def _tips(wall: Network, bends: np.ndarray) -> np.ndarray:
    shares = wall.weights.data * wall.lengths**2 + 1e-9
    curvature = wall.smoothed(np.bincount(wall.starts, shares * bends) / np.bincount(wall.starts, shares), 2.5)
    tips = np.flatnonzero((curvature == wall.dilated(curvature, 4)) & (curvature > _TIP_CURVATURE))
    return tips[np.argsort(-curvature[tips])[:_MOST_TIPS]]


def _limbs_around(wall: Network, potential: np.ndarray) -> Iterator[Limb]:
    order = np.argsort(-potential)
    walls = wall.surface.point_areas[order].cumsum()
    counts = np.searchsorted(walls, _WALLS_MM2[: np.searchsorted(_WALLS_MM2, 0.4 * walls[-1])])
    # A patch's area vectors add up to that of the opening that it spans.
    spans = wall.surface.point_area_vectors[order[: counts[-1] + 1]].cumsum(axis=0)[counts]
    walls, costs = walls[counts], _cost(np.linalg.norm(spans, axis=1))
    ratios = np.convolve(np.pad(walls / costs, 2, "edge"), np.array([1, 2, 3, 2, 1]) / 9, "valid")
    is_rising = np.diff(ratios) > 0
    peaks = np.flatnonzero(is_rising[:-1] & ~is_rising[1:]) + 1
    for peak in peaks:
        trough = peak + np.argmax(np.append(is_rising[peak:], True))
        stretch = slice(peak, trough + 1)
        # A cone has no one best ring, so all that are nearly as good get a say.
        surplus = walls[stretch] - _FLARE * costs[stretch]
        beyond = np.average(range(len(surplus)), weights=np.exp((surplus - surplus.max()) / 30))
        if ratios[peak] > _LEAST_SLENDERNESS:
            count = np.interp(peak + beyond * (ratios[peak] > _FLARE), range(len(counts)), counts)
            if (limb := _limb(wall, order[: int(count) + 1])).width_mm < _WIDEST_OSTIUM_MM:
                yield limb


def _limb(wall: Network, members: np.ndarray) -> Limb:
    patch = np.bincount(members, minlength=len(wall.points)) > 0
    rim, span = wall.rim(patch), wall.surface.point_area_vectors[members].sum(axis=0)
    centre, opening = rim.mean(axis=0), float(np.linalg.norm(span))
    # A stump has no course of its own, so a little of its axis is added.
    course = wall.points[members].mean(axis=0) - centre + 3 * span / opening
    return Limb(
        patch,
        centre,
        axis=span / opening,
        course=course / np.linalg.norm(course),
        wall_mm2=wall.surface.point_areas[members].sum(),
        ostium_mm2=opening,
        width_mm=np.sqrt(8 * np.linalg.eigvalsh(np.cov(rim.T))[-1]),
    )
