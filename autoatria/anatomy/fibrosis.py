"""The image intensity ratio (IIR) of an LGE scan along a chamber's wall."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from autoatria.flags import Flag
from autoatria.geometry.box import Box
from autoatria.geometry.grid import Grid
from autoatria.geometry.surface import Surface
from autoatria.result import Result
from autoatria.step_settings import DescribeSettings

# Where each rule samples along the outward normal.
_DEPTHS_MM = {"mean": np.linspace(0, 2.5, 11), "max": np.linspace(-1, 3, 17)}
_EROSION_MM = 3


def with_fibrosis(result: Result, settings: DescribeSettings) -> Result:
    """Give each mesh its map, and each structure the share of its area above each threshold."""
    image, grid = result.scan.channels[0], result.scan.grid
    meshes, measures = dict(result.meshes), dict(result.measures)
    found = result.summary
    for name, mesh in result.meshes.items():
        if found.about(name).flags and settings.fibrosis != "force":
            result = result.with_remarks(Flag.of("fibrosis_withheld", name))
            continue
        pool = blood_pool_mean(image[result.box.slices], result.labels == mesh.label, grid)
        if not (pool and pool > 0):
            result = result.with_remarks(Flag.of("no_blood_pool", name))
            continue
        ratio = wall_intensity(image, grid, mesh, settings.fibrosis_rule) / pool
        shares = {f"iir_above_{level:g}": share_above(ratio, mesh, level) for level in settings.fibrosis_thresholds}
        meshes[name] = replace(mesh, point_data={"IIR": ratio}, field_data=shares)
        measures[name] = measures[name].replace(fibrosis=shares)
    return replace(result, meshes=meshes, measures=measures)


def blood_pool_mean(image: np.ndarray, inside: np.ndarray, grid: Grid) -> float | None:
    """Average the intensity over 3 mm from the wall. It is None if the structure is too thin to have a pool."""
    if (box := Box.bounding(inside)) is None:
        return None
    depth = ndimage.distance_transform_edt(np.pad(inside[box.slices], 1), grid.spacing)[1:-1, 1:-1, 1:-1]
    pool = image[box.slices][depth > _EROSION_MM]
    return float(pool.mean(dtype=float)) if pool.size else None


def wall_intensity(image: np.ndarray, grid: Grid, surface: Surface, rule: str) -> np.ndarray:
    """Give the wall's intensity at each point of a surface in LPS millimetres."""
    probes = surface.points + _DEPTHS_MM[rule][:, None, None] * surface.normals
    indices = (probes - grid.origin) @ np.linalg.inv(grid.affine[:3, :3]).T
    values = ndimage.map_coordinates(image, np.moveaxis(indices, -1, 0), np.float32, order=1, mode="nearest")
    return values.mean(axis=0) if rule == "mean" else values.max(axis=0)


def share_above(values: np.ndarray, surface: Surface, threshold: float) -> float:
    """Give the share of the surface's area, from 0 to 1, whose points' values are above the threshold."""
    return float(np.average(values > threshold, weights=np.linalg.norm(surface.point_area_vectors, axis=1)))
