"""Triangles of one size, for simulation."""

import math
import warnings

import numpy as np
import pyacvd
import pyvista

from autoatria.errors import UserError
from autoatria.geometry.surface import Mesh, Surface
from autoatria.surfaces.extract import with_volume
from autoatria.surfaces.polydata import from_polydata, to_polydata

# pyacvd calls a part of pyvista that is deprecated, which is nothing that a user can mend.
warnings.filterwarnings("ignore", module="pyacvd")

MAX_POINTS = 500_000
_POINTS_A_CLUSTER = 8
# Equilateral triangles of edge e take √3/2 e² a point; clustered ones are a little less regular.
_AREA_A_POINT = 0.83
# Of the points asked for. Another count gives other clusters, where the first left a flaw.
_ATTEMPTS = (1, 1.02, 0.98, 1.04, 0.96, 1.06)


def remesh(surface: Mesh, edge_mm: float) -> Mesh:
    """Give even triangles with this edge in millimetres: closed, manifold, and with the same volume and centre."""
    points = np.linalg.norm(surface.area_vectors, axis=1).sum() / (_AREA_A_POINT * edge_mm**2)
    if points > MAX_POINTS:
        cause = f"it would give {points:,.0f} points, past the limit of {MAX_POINTS:,}"
        raise UserError(f"edge={edge_mm:g}", cause, "Ask for a longer edge.")
    clustering = pyacvd.Clustering(pyvista.wrap(to_polydata(surface)))
    if (halvings := math.ceil(math.log(_POINTS_A_CLUSTER * points / len(surface.points), 4))) > 0:
        clustering.subdivide(halvings)
    for share in _ATTEMPTS:
        clustering.cluster(max(round(points * share), 4))
        result = _dual(from_polydata(clustering.mesh), clustering.clusters, clustering.area)
        if result.is_closed():
            even = with_volume(result, *surface.volume_and_centroid())
            return Mesh(even.points, even.triangles, surface.label, surface.frame)
    raise UserError(
        f"edge={edge_mm:g}", "the structure has parts too thin for triangles so large", "Ask for a shorter edge."
    )


def _dual(fine: Surface, clusters: np.ndarray, areas: np.ndarray) -> Surface:
    """Make a point for each cluster, and a triangle wherever three meet, wound as the fine one there is.

    pyacvd's own mesh guesses the winding from normals and drops repeated triangles, which can open the surface.
    """
    triangles = clusters[fine.triangles]
    triangles = triangles[(triangles != np.roll(triangles, 1, axis=1)).all(axis=1)]
    # Two triangles on the same three points lie back to back and enclose nothing.
    _, kind, counts = np.unique(np.sort(triangles, axis=1), axis=0, return_inverse=True, return_counts=True)
    used, triangles = np.unique(triangles[counts[kind] == 1], return_inverse=True)
    sums = np.column_stack([np.bincount(clusters, areas * axis) for axis in fine.points.T])
    return Surface(sums[used] / np.bincount(clusters, areas)[used, None], triangles.reshape(-1, 3))
