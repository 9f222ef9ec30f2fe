"""Dividing the wall of the left atrium's body into six regions. docs/anatomy.md describes the borders."""

import numpy as np

from autoatria.anatomy.wall import Wall
from autoatria.parts import Part, Region

# The roof's borders, as shares of the way from the veins' upper edge to their lower one.
_ROOF_FRONT, _ROOF_BACK = -0.15, 0.3


def regions_of(wall: Wall) -> np.ndarray | None:
    """Give each point its `Region`, or 0 off the body. It is None unless there is a valve, and veins on both sides."""
    sides = [wall.veins_on(side) for side in ("left", "right")]
    if not (all(sides) and wall.is_valve.any()):
        return None
    points = wall.mesh.points - wall.body_centre
    left, right = (np.vstack([vein.rim for vein in veins]) - wall.body_centre for veins in sides)
    valve = np.average(points, axis=0, weights=wall.mesh.point_areas * wall.is_valve)
    # The axis runs from the valve to the middle of the veins. Seen along it, the roof is up.
    axis = _unit((left.mean(axis=0) + right.mean(axis=0)) / 2 - valve)
    up = _unit(np.cross(left.mean(axis=0) - right.mean(axis=0), axis))
    across = np.cross(axis, up)
    (left_low, left_top), (right_low, right_top) = (_ends(rim, up) for rim in (left, right))

    def angle(places: np.ndarray) -> np.ndarray:
        """It is 0 at the floor, and grows by way of the left, the front and the right."""
        return np.arctan2((places - valve) @ across, (valve - places) @ up) % (2 * np.pi)

    appendage = [branch.rim - wall.body_centre for branch in wall.branches if branch.part == Part.APPENDAGE]
    lateral_end = max(angle(own) for own in (left_top, *(rim.mean(axis=0) for rim in appendage)))
    borders = np.maximum.accumulate([angle(left_low), lateral_end, angle(right_top), angle(right_low)])
    around = np.array([Region.FLOOR, Region.LATERAL, Region.ANTERIOR, Region.SEPTUM, Region.FLOOR], np.uint8)
    regions = around[np.searchsorted(borders, angle(points))]

    def is_within(*corners: np.ndarray) -> np.ndarray:
        """Tell which points the body's centre sees within these corners."""
        normals = np.cross(corners, np.roll(corners, -1, axis=0))
        return (points @ normals.T * np.sign(normals @ np.mean(corners, axis=0)) >= 0).all(axis=1)

    shares = np.array([[_ROOF_FRONT], [_ROOF_BACK]])
    left_front, left_back = left_top + shares * (left_low - left_top)
    right_front, right_back = right_top + shares * (right_low - right_top)
    regions[is_within(left_back, right_back, right_low, left_low)] = Region.POSTERIOR
    regions[is_within(left_front, right_front, right_back, left_back)] = Region.ROOF
    return regions * wall.is_body


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / (np.linalg.norm(vector) + 1e-9)


def _ends(rim: np.ndarray, direction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the middle of a rim's last 2 mm, at either end along a direction."""
    heights = rim @ direction
    return rim[heights < heights.min() + 2].mean(axis=0), rim[heights > heights.max() - 2].mean(axis=0)
