"""The image intensity ratio (IIR) of an LGE scan along a chamber's wall."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from autoatria.flags import Flag, doubts
from autoatria.geometry.box import Box
from autoatria.geometry.grid import Grid
from autoatria.geometry.surface import Mesh
from autoatria.parts import Part, Region
from autoatria.result import Result
from autoatria.step_settings import DescribeSettings

# Where each rule samples along the outward normal.
_DEPTHS_MM = {"mean": np.linspace(0, 2.5, 11), "max": np.linspace(-1, 3, 17)}
_EROSION_MM = 3
# The noise floor is what a rule finds this far inside the wall, where there is only blood.
_NOISE_DEPTH_MM = 7
# In LGE, a quarter of the wall's inner edge is as bright as the blood, or a good share of the wall is far brighter.
_INNER_EDGE_MM, _LGE_EDGE_RATIO, _ENHANCED_RATIO, _ENHANCED_SHARE = 1.5, 0.99, 1.2, 0.1


@dataclass(frozen=True)
class Pool:
    """The pool is the blood more than 3 mm from the wall."""

    mean: float
    deviation: float
    # Each voxel's distance from the wall in mm.
    depths: np.ndarray
    grid: Grid


def with_fibrosis(result: Result, settings: DescribeSettings) -> Result:
    """Give each mesh its map, and each structure the share of its wall above each threshold."""
    image, grid, found = result.scan.channels[0], result.scan.grid, result.summary
    for name, mesh in result.meshes.items():
        is_doubted = any(not flag.is_about_parts for flag in doubts(found.about(name).remarks))
        if is_doubted and settings.fibrosis != "force":
            result = result.with_remarks(Flag.of("fibrosis_withheld", name))
            continue
        pool = blood_pool(image[result.box.slices], result.labels == mesh.label, result.grid)
        if not (pool and pool.mean > 0):
            result = result.with_remarks(Flag.of("no_blood_pool", name))
            continue
        wall = _Wall(image, grid, mesh, pool)
        ratio = wall.ratios(settings.fibrosis_rule)
        whole = {f"iir_above_{own:g}": _share(ratio > own, mesh.point_areas) for own in settings.fibrosis_thresholds}
        measures = result.measures[name].replace(fibrosis=whole, wall_fibrosis=wall.shares(ratio, settings))
        mapped = replace(mesh, point_data={"IIR": ratio}, field_data=whole | measures.wall_fibrosis)
        result = replace(result, meshes=result.meshes | {name: mapped}, measures=result.measures | {name: measures})
        if not wall.looks_like_lge():
            result = result.with_remarks(Flag.of("not_lge", name))
    return result


def blood_pool(image: np.ndarray, inside: np.ndarray, grid: Grid) -> Pool | None:
    """Measure the pool. It is None if the structure is too thin to have one."""
    if (box := Box.bounding(inside)) is None:
        return None
    depths = ndimage.distance_transform_edt(np.pad(inside[box.slices], 1), grid.spacing)[1:-1, 1:-1, 1:-1]
    blood = image[box.slices][depths > _EROSION_MM].astype(float)
    return Pool(float(blood.mean()), float(blood.std()), depths, grid.cropped(box.slices)) if blood.size else None


@dataclass(frozen=True)
class _Wall:
    image: np.ndarray
    grid: Grid
    mesh: Mesh
    pool: Pool

    def ratios(self, rule: str, inward_mm: float = 0) -> np.ndarray:
        """Give the ratio at each point, or at a place this far inside it."""
        probes = self.mesh.points + (_DEPTHS_MM[rule] - inward_mm)[:, None, None] * self.mesh.normals
        values = _sampled(self.image, self.grid, probes, "nearest")
        return (values.mean(axis=0) if rule == "mean" else values.max(axis=0)) / self.pool.mean

    def shares(self, ratios: np.ndarray, settings: DescribeSettings) -> dict[str, float]:
        """Give the share above each threshold: of the body's wall, of the noise floor, and of each region."""
        spread = self.pool.deviation / self.pool.mean
        levels = {f"iir_above_{level:g}": level for level in settings.fibrosis_thresholds}
        levels |= {f"sd_above_{count:g}": 1 + count * spread for count in settings.fibrosis_deviations}
        inner = self.mesh.points - _NOISE_DEPTH_MM * self.mesh.normals
        is_blood = _sampled(self.pool.depths, self.pool.grid, inner, "constant") > _NOISE_DEPTH_MM - 1
        places = {
            "wall": (ratios, self._areas("part", Part.LA_BODY, Part.RA_BODY)),
            "noise": (self.ratios(settings.fibrosis_rule, _NOISE_DEPTH_MM), self.mesh.point_areas * is_blood),
            **{region.name.lower(): (ratios, self._areas("region", region)) for region in Region},
        }
        return {"pool_relative_sd": spread} | {
            f"{place}_{threshold}": _share(values > level, areas)
            for place, (values, areas) in places.items()
            for threshold, level in levels.items()
            if areas.any()
        }

    def looks_like_lge(self) -> bool:
        body = self._areas("part", Part.LA_BODY, Part.RA_BODY)
        areas = body if body.any() else self.mesh.point_areas
        has_bright_edge = _share(self.ratios("mean", _INNER_EDGE_MM) > _LGE_EDGE_RATIO, areas) > 0.25
        return has_bright_edge or _share(self.ratios("mean") > _ENHANCED_RATIO, areas) > _ENHANCED_SHARE

    def _areas(self, array: str, *values: int) -> np.ndarray:
        """Give each point its share of the area of those triangles that have one of these values."""
        thirds = self.mesh.areas / 3 * np.isin(self.mesh.cell_data.get(array, 0), values)
        return np.bincount(self.mesh.triangles.ravel(), np.repeat(thirds, 3), len(self.mesh.points))


def _sampled(voxels: np.ndarray, grid: Grid, points: np.ndarray, beyond: str) -> np.ndarray:
    return ndimage.map_coordinates(voxels, np.moveaxis(grid.to_indices(points), -1, 0), np.float32, 1, beyond)


def _share(is_above: np.ndarray, areas: np.ndarray) -> float:
    return float(np.average(is_above, weights=areas))
