"""Removing a mask's handles: the loops that form where two limbs touch, or where a tunnel runs through it.

Voxels join at faces and the background also at edges, as they do in the surface that is extracted from them.
"""

from functools import lru_cache
from itertools import product

import numpy as np

from autoatria.geometry.morphology import depth_mm, filled, pieces

# A bridge up to this size is cut. Past it, a narrow tunnel is filled instead.
_THIN_BRIDGE_MM2 = 40
_TUNNEL_RADIUS_MM = 1.5
# Growth starts from the first of these cores that has no handle. Deeper voxels are taken in any order.
_CORE_DEPTHS_MM = (1.5, 3, 6, 12)
# Limbs touch far from the body and join it nearby, so a place counts as thinner by this share of its distance.
_OUTWARD = 0.1

# The 3 × 3 × 3 voxels around one are the bits of an integer.
_STEPS = np.array(list(product((-1, 0, 1), repeat=3)))
_FACES = np.abs(_STEPS).sum(axis=1) == 1


def _bits(chosen: np.ndarray) -> int:
    return sum(1 << int(bit) for bit in np.flatnonzero(chosen))


def _within(axes: int) -> dict[int, int]:
    """Map each voxel's bit to those of the voxels that are one step from it along up to this many axes."""
    apart = np.abs(_STEPS[:, None] - _STEPS)
    return {1 << bit: _bits(own) for bit, own in enumerate((apart.max(axis=2) == 1) & (apart.sum(axis=2) <= axes))}


_BY_FACE, _BY_EDGE, _CENTRE = _within(1), _within(2), 1 << 13
_AROUND = _within(3)[_CENTRE]


def count_handles(mask: np.ndarray) -> int:
    """Count the handles of all the mask's pieces, from its Euler number.

    >>> ring = np.ones((3, 3, 1), bool)
    >>> ring[1, 1] = False
    >>> count_handles(ring), count_handles(np.ones((3, 3, 1), bool))
    (1, 0)
    """
    bodies = len(pieces(mask, by_corners=False)[1]) - 1
    cavities = len(pieces(np.pad(~mask, 1, constant_values=True), by_corners=False, by_edges=True)[1]) - 2
    return bodies + cavities - _euler_number(mask)


def _euler_number(mask: np.ndarray) -> int:
    cells = [(1, mask)]
    for axis in range(3):
        cells += [(-sign, np.delete(own, 0, axis) & np.delete(own, -1, axis)) for sign, own in cells]
    # Six voxels of a cube that lacks two opposite corners make a disc, not a ring.
    corners = [mask[window] for window in product((slice(None, -1), slice(1, None)), repeat=3)]
    has_six = sum(corner.view(np.uint8) for corner in corners) == 6
    cells += [(1, has_six & ~(corners[first] | corners[7 - first])) for first in range(4)]
    return int(sum(sign * np.count_nonzero(own) for sign, own in cells))


def without_handles(mask: np.ndarray, spacing: np.ndarray, largest_cut_mm2: float = np.inf) -> np.ndarray:
    """Cut each handle where it is thinnest, or fill its tunnel. A cavity that the mask encloses is filled.

    A ring that is thicker than `largest_cut_mm2` all the way round is taken to be true, and stays.
    """
    margin = np.ceil(_TUNNEL_RADIUS_MM / spacing).astype(int) + 1
    solid = filled(np.pad(mask, np.column_stack([margin, margin])))
    face_mm2 = spacing.prod() ** (2 / 3)
    cuts, sizes = _cuts(solid, spacing)
    if sizes.max() * face_mm2 > _THIN_BRIDGE_MM2 and not np.array_equal(solid, plugged := _plugged(solid, spacing)):
        solid, (cuts, sizes) = plugged, _cuts(plugged, spacing)
    is_made = (sizes > 0) & (sizes * face_mm2 <= largest_cut_mm2)
    return (solid & ~is_made[cuts])[tuple(slice(own, -own) for own in margin)]


def _cuts(solid: np.ndarray, spacing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Grow each piece from its deepest voxel. What can't be added without closing a loop is a cut."""
    depth = depth_mm(solid, spacing, _CORE_DEPTHS_MM[-1])
    voxels = np.flatnonzero(solid)
    voxels = voxels[np.argsort(-depth.flat[voxels], kind="stable")]
    deepest = voxels[np.unique(pieces(solid, by_corners=False)[0].flat[voxels], return_index=True)[1]]
    seeds = np.zeros_like(solid)
    seeds.flat[deepest] = True
    for least in _CORE_DEPTHS_MM:
        numbered, _ = pieces(depth > least, by_corners=False)
        if not count_handles(core := seeds | ((numbered == numbered.flat[voxels[0]]) & (numbered > 0))):
            seeds = core
            break
    free = solid & ~seeds
    away = np.linalg.norm((np.argwhere(free) - np.unravel_index(voxels[0], solid.shape)) * spacing, axis=1)
    priority = np.rint((np.minimum(depth[free], 2 * _CORE_DEPTHS_MM[-1]) - _OUTWARD * away) / spacing.min())
    return pieces(solid & ~_flipped_in_order(seeds, free, priority))


def _plugged(solid: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Swell the mask and shrink it back. Of what can't be taken away again, keep whatever closes a tunnel."""
    reach = max(_TUNNEL_RADIUS_MM, spacing.min())
    distance = depth_mm(~solid, spacing, reach)
    swollen = distance <= reach
    free = swollen & ~solid
    plugs, sizes = pieces(_flipped_in_order(swollen, free, distance[free]) & free)
    places, solid = np.argwhere(plugs), solid.copy()
    places = places[np.argsort(plugs[tuple(places.T)], kind="stable")]
    for number, own in enumerate(np.split(places, sizes.cumsum())[1:-1], 1):
        near = tuple(slice(max(low - 1, 0), high + 2) for low, high in zip(own.min(axis=0), own.max(axis=0)))
        if _euler_number(closed := solid[near] | (plugs[near] == number)) > _euler_number(solid[near]):
            solid[near] = closed
    return filled(solid)


def _flipped_in_order(start: np.ndarray, free: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Flip the free voxels, from the highest of their levels down, wherever that leaves the topology as it is."""
    state = np.pad(start, 1).copy(order="C")
    flat, offsets = state.ravel(), _STEPS @ np.array(state.strides)
    places = np.argwhere(free)
    # Voxels of one parity don't touch, so they can all flip at once.
    voxels, parities = (places + 1) @ np.array(state.strides), places % 2 @ (4, 2, 1)
    waiting = [voxels[:0]] * 8
    for level in np.unique(levels)[::-1]:
        new = levels == level
        waiting = [np.concatenate([own, voxels[new][parities[new] == parity]]) for parity, own in enumerate(waiting)]
        before = -1
        while before != (before := sum(map(len, waiting))):
            for parity, own in enumerate(waiting):
                near = np.flatnonzero((flat[own + offsets[_FACES, None]] != flat[own]).any(axis=0))
                patterns = np.packbits(flat[own[near, None] + offsets], axis=1, bitorder="little").view("<u4")
                simple = near[np.fromiter(map(_is_simple, patterns.ravel().tolist()), bool)]
                flat[own[simple]] ^= True
                waiting[parity] = np.delete(own, simple)
    return state[1:-1, 1:-1, 1:-1]


@lru_cache(1 << 16)
def _is_simple(pattern: int) -> bool:
    """Tell whether a voxel has one piece of the mask and one of the background around it, by Bertrand's rule."""
    inside, outside = pattern & _AROUND, ~pattern & _AROUND
    return _is_one_piece(inside, _BY_FACE, 3) and _is_one_piece(outside, _BY_EDGE, 2)


def _is_one_piece(bits: int, neighbours: dict[int, int], steps: int) -> bool:
    """Tell whether those voxels hang together that a path of so many steps reaches from the centre."""
    near = front = _CENTRE
    for _ in range(steps):
        near |= (front := _beside(front, neighbours) & bits & ~near)
    near ^= _CENTRE
    front = near & -near
    left = near ^ front
    while front and left:
        left ^= (front := _beside(front, neighbours) & left)
    return bool(near) and not left


def _beside(bits: int, neighbours: dict[int, int]) -> int:
    found = 0
    while bits:
        found |= neighbours[lowest := bits & -bits]
        bits ^= lowest
    return found
