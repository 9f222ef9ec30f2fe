"""Measuring the size and shape of one structure. docs/prediction.md and docs/anatomy.md define each measure."""

import numpy as np

from autoatria.anatomy.wall import Branch, Wall
from autoatria.geometry.surface import Surface
from autoatria.parts import PARTS_OF, Part
from autoatria.result import Measures, Ostium


def measure(volume_ml: float, surface: Surface) -> Measures:
    across, deep, tall = np.ptp(surface.points, axis=0)
    centre = np.average(surface.centres, axis=0, weights=surface.areas)
    return Measures(
        volume_ml=volume_ml,
        surface_cm2=surface.areas.sum() / 100,
        extent_lr_mm=across,
        extent_ap_mm=deep,
        extent_si_mm=tall,
        sphericity=_sphericity(surface.centres - centre, surface.areas),
    )


def with_body(measures: Measures, wall: Wall, volumes_ml: np.ndarray) -> Measures:
    """Add what follows from an atrium's parts. `volumes_ml` has each part's volume under its value."""
    is_left, mesh = wall.atrium == "LA", wall.mesh
    return measures.replace(
        body_volume_ml=float(volumes_ml[PARTS_OF[wall.atrium][0]]),
        appendage_volume_ml=float(volumes_ml[Part.APPENDAGE]) if is_left else None,
        body_sphericity=_sphericity(mesh.points - wall.body_centre, mesh.point_areas * (wall.is_body | wall.is_valve)),
        body_ap_mm=_front_to_back(mesh, wall.body_centre),
        veins=len(wall.veins) if is_left else None,
        ostia={branch.name: _ostium(branch) for branch in wall.branches},
    )


def _sphericity(offsets: np.ndarray, areas: np.ndarray) -> float:
    radii = np.linalg.norm(offsets, axis=1)
    radius = np.average(radii, weights=areas)
    return float(100 * (1 - np.sqrt(np.average((radii - radius) ** 2, weights=areas)) / radius))


def _front_to_back(surface: Surface, centre: np.ndarray) -> float | None:
    """Measure the chord through a point along the front–back axis. It is None if the point is outside."""
    right, back, up = (surface.points - centre).T[:, surface.triangles]
    # Seen from the front, these are the areas that the point makes with each triangle's sides.
    weights = np.roll(right, 1, axis=1) * np.roll(up, 2, axis=1) - np.roll(right, 2, axis=1) * np.roll(up, 1, axis=1)
    is_hit = (weights >= 0).all(axis=1) != (weights <= 0).all(axis=1)
    depths = (weights * back)[is_hit].sum(axis=1) / weights[is_hit].sum(axis=1)
    behind, before = depths[depths > 0], depths[depths < 0]
    return float(behind.min() - before.max()) if behind.size and before.size else None


def _ostium(branch: Branch) -> Ostium:
    """Take the widest and narrowest that calipers find, in the ostium's own plane."""
    _, *plane = np.linalg.svd(branch.span[None])[2]
    angles = np.radians(range(0, 180, 2))
    widths = np.ptp(branch.rim @ np.transpose(plane) @ [np.cos(angles), np.sin(angles)], axis=0)
    return Ostium(max_mm=widths.max(), min_mm=widths.min(), area_mm2=float(np.linalg.norm(branch.span)))
