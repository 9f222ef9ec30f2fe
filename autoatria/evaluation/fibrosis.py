"""The image intensity ratio (IIR) of an LGE scan along a chamber's wall."""

import numpy as np
from scipy import ndimage

from autoatria.geometry.box import Box
from autoatria.geometry.grid import Grid
from autoatria.geometry.surface import Surface

_DEPTHS_MM = np.linspace(-1, 3, 17)
_EROSION_MM = 3


def blood_pool_mean(image: np.ndarray, inside: np.ndarray, grid: Grid) -> float | None:
    """Away from the wall. None if the structure is too thin to have a pool."""
    if (box := Box.bounding(inside)) is None:
        return None
    depth = ndimage.distance_transform_edt(np.pad(inside[box.slices], 1), grid.spacing)[1:-1, 1:-1, 1:-1]
    pool = image[box.slices][depth > _EROSION_MM]
    return float(pool.mean(dtype=float)) if pool.size else None


def wall_intensity(image: np.ndarray, grid: Grid, surface: Surface) -> np.ndarray:
    """At each point, the brightest value along the normal from 1 mm inside to 3 mm outside."""
    probes = surface.points + _DEPTHS_MM[:, None, None] * surface.normals
    indices = (probes - grid.origin) @ np.linalg.inv(grid.affine[:3, :3]).T
    values = ndimage.map_coordinates(image, np.moveaxis(indices, -1, 0), np.float32, order=1, mode="nearest")
    return values.max(axis=0)


def share_above(values: np.ndarray, surface: Surface, threshold: float) -> float:
    """Of the area."""
    return float(np.average(values > threshold, weights=np.linalg.norm(surface.point_area_vectors, axis=1)))
