"""Finding the patch of an atrium's surface that is its valve."""

import numpy as np

from autoatria.anatomy.sites import VALVE_SITES
from autoatria.geometry.grid import Grid
from autoatria.surfaces.network import Network

# Other labellings leave the leaflets between the chambers.
_GAPS_MM = (1, 2, 3)
# These are for a body of 100 mL.
_LEAST_CONTACT_MM2, _USUAL_OPENING_MM2, _FLAT_MM = 300, 1000, 2.5
_SAMPLED_POINTS = 2500


def contact(wall: Network, other: np.ndarray, grid: Grid) -> np.ndarray:
    """Find the wall's largest patch that lies against another structure's voxels."""
    padded, touches = np.pad(other, 1), []
    for gap_mm in _GAPS_MM:
        indices = np.rint(grid.to_indices(wall.points + gap_mm * wall.surface.normals)).astype(int) + 1
        touches.append(padded[tuple(indices.clip(0, np.array(padded.shape) - 1).T)])
    # A wide gap also takes in the wall around the contact, so the narrowest that finds most of it is used.
    within = np.maximum.accumulate(touches)
    narrowest = within[np.argmax(within.sum(axis=1) >= 0.7 * within[-1].sum())]
    return wall.disc(wall.smoothed(narrowest.astype(float), 2) > 0.5)


def find_valve(
    wall: Network, is_body: np.ndarray, centre: np.ndarray, body_ml: float, atrium: str, at_ventricle: np.ndarray | None
) -> np.ndarray:
    """Take the contact with the ventricle if there is enough of it, and otherwise go by the shape."""
    size = (body_ml / 100) ** (1 / 3)
    if at_ventricle is not None and wall.surface.point_areas[at_ventricle].sum() > _LEAST_CONTACT_MM2 * size**2:
        return at_ventricle & is_body
    points = (wall.points - centre) / size
    middle, normal = _flattest_face(points[is_body], wall.surface.normals[is_body], atrium)
    # The cut goes as deep as it must to leave an opening of the usual size. It spares what lies far to the side.
    heights = (points - middle) @ normal
    aside = np.linalg.norm(points - middle - np.outer(heights, normal), axis=1)
    depths = np.where(is_body, np.maximum(aside - 18, 0) ** 2 / 12 - heights, np.inf)
    order = np.argsort(depths)
    openings = np.cumsum(wall.surface.point_area_vectors[order] @ normal) / size**2
    deepest = depths[order[np.argmax(openings >= min(_USUAL_OPENING_MM2, 0.8 * openings.max()))]]
    return wall.disc(depths <= max(deepest, 1)) & is_body


def _flattest_face(points: np.ndarray, normals: np.ndarray, atrium: str) -> tuple[np.ndarray, np.ndarray]:
    """Give the centre and normal of the plane that the most wall lies in, near to where the valve usually is."""
    stride = max(len(points) // _SAMPLED_POINTS, 1)
    points, normals = points[::stride], normals[::stride]
    place, facing = map(np.array, VALVE_SITES[atrium])
    directions = _directions(1500)
    directions = directions[directions @ facing > 0.7]
    heights = directions @ points.T
    nearness = np.exp(3 * (points @ place / (np.linalg.norm(points, axis=1) + 1e-9) - 1))
    support = nearness * np.exp(12 * (directions @ normals.T - 1))
    levels = (support * heights).sum(axis=1) / support.sum(axis=1)
    support *= np.exp(-0.5 * ((heights - levels[:, None]) / _FLAT_MM) ** 2)
    scores = support.sum(axis=1) * np.exp(4 * (directions @ facing - 1))
    # Averaging the good planes keeps the answer steady on a rounded atrium.
    weights = (scores / scores.max()) ** 8
    normal = weights @ directions
    return np.average(points, axis=0, weights=weights @ support), normal / np.linalg.norm(normal)


def _directions(count: int) -> np.ndarray:
    """Spread unit vectors evenly, along a golden spiral."""
    heights, angles = np.linspace(-1, 1, count), np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.column_stack([*(np.sqrt(1 - heights**2) * [np.cos(angles), np.sin(angles)]), heights])
