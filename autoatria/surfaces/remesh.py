"""Triangles of one size, for simulation."""

import numpy as np

from autoatria.errors import UserError
from autoatria.geometry.surface import Mesh, Surface
from autoatria.surfaces.edits import Edges, collapsed, flipped, quartered, split
from autoatria.surfaces.extract import with_volume
from autoatria.surfaces.relaxation import Projection, relaxed

MAX_POINTS = 500_000
# Equilateral triangles of edge e take √3/2 e² a point; these are a little less regular.
_AREA_A_POINT = 0.83
# Edges up to this many mm follow any shape in a mask, so finer ones can come from halving them.
_FINE_ENOUGH_MM = 1.2
_ROUNDS = 5


def remesh(surface: Mesh, edge_mm: float) -> Mesh:
    """Give even triangles with this edge in millimetres: closed, manifold, and with the same volume and centre."""
    points = surface.areas.sum() / (_AREA_A_POINT * edge_mm**2)
    if points > MAX_POINTS:
        cause = f"it would give {points:,.0f} points, past the limit of {MAX_POINTS:,}"
        raise UserError(f"edge={edge_mm:g}", cause, "Ask for a longer edge.")
    halvings = max(int(np.log2(min(_FINE_ENOUGH_MM / edge_mm, np.sqrt(points / 2000)))), 0)
    project = Projection(surface)
    even = _even(surface, edge_mm * 2**halvings, project)
    for _ in range(halvings):
        even = project(quartered(even))
    volume, centre = surface.volume_and_centroid()
    if not abs(even.volume_and_centroid()[0] / volume - 1) < 0.15:
        cause = "the structure has parts too thin for triangles so large"
        raise UserError(f"edge={edge_mm:g}", cause, "Ask for a shorter edge.")
    even = with_volume(even, volume, centre)
    return Mesh(even.points, even.triangles, surface.label, surface.frame, removed_handles=surface.removed_handles)


def _even(surface: Surface, edge_mm: float, project: Projection) -> Surface:
    """Split long edges, collapse short ones, flip, and spread the points, as Botsch and Kobbelt do."""
    for _ in range(_ROUNDS):
        for edit, limit in ((collapsed, 0.72 * edge_mm), (split, 1.4 * edge_mm)):
            count = np.inf
            while abs(len(surface.points) / count - 1) > 0.04:
                count, surface = len(surface.points), edit(surface, limit)
        surface = _with_mean_edge(relaxed(flipped(surface)), edge_mm)
        surface = project(relaxed(flipped(surface)))
    for _ in range(3):
        surface = relaxed(flipped(surface))
    return project(surface)


def _with_mean_edge(surface: Surface, edge_mm: float) -> Surface:
    """Split the longest edges, or collapse the shortest, as many as bring the mean to this length."""
    lengths = Edges.of(surface).lengths(surface.points)
    # There are three edges to a point.
    share = np.clip(((lengths.mean() / edge_mm) ** 2 - 1) / 3, -0.1, 0.1)
    return (
        split(surface, np.quantile(lengths, 1 - share))
        if share > 0
        else collapsed(surface, np.quantile(lengths, -share))
    )
