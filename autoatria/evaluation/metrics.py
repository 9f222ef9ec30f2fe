"""How far a predicted structure is from its reference."""

import math
from collections.abc import Mapping

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from autoatria.geometry.box import Box
from autoatria.geometry.grid import Grid
from autoatria.score import Score

# A tree finds near points at once and far ones slowly. For a very wrong mask, a transform of every voxel is cheaper.
_NEAR_MM = 6
_VOXELS_A_FAR_SEARCH = 300


def score_masks(
    case: str, predicted: np.ndarray, reference: np.ndarray, grid: Grid, names: Mapping[int, str]
) -> list[Score]:
    box = Box.bounding(np.logical_or(predicted, reference)) or Box.whole((1, 1, 1))
    predicted, reference = predicted[box.slices], reference[box.slices]
    return [_score(case, name, predicted == label, reference == label, grid) for label, name in names.items()]


def _score(case: str, structure: str, predicted: np.ndarray, reference: np.ndarray, grid: Grid) -> Score:
    found, expected, shared = (int(np.count_nonzero(mask)) for mask in (predicted, reference, predicted & reference))
    borders = _border(predicted), _border(reference)
    if found and expected:
        directed = [_distances(start, to, predicted.shape, grid) for start, to in (borders, borders[::-1])]
    else:
        # A miss gets the worst distance that the scan allows, so that no mean can drop it.
        directed = [np.array([np.linalg.norm(grid.spacing * grid.shape)])]
    absent = [name for name, count in (("prediction", found), ("reference", expected)) if not count]
    return Score(
        case=case,
        structure=structure,
        dice=2 * shared / max(found + expected, 1),
        jaccard=shared / max(found + expected - shared, 1),
        hd95_mm=max(np.percentile(distances, 95) for distances in directed),
        hausdorff_mm=max(distances.max() for distances in directed),
        assd_mm=np.concatenate(directed).mean(),
        volume_ml=found * grid.voxel_ml,
        reference_volume_ml=expected * grid.voxel_ml,
        volume_error_ml=(found - expected) * grid.voxel_ml,
        diameter_error_mm=_diameter(borders[0], grid) - _diameter(borders[1], grid),
        note=f"Miss: absent from the {absent[0]}." if len(absent) == 1 else "",
    )


def _border(inside: np.ndarray) -> np.ndarray:
    return np.argwhere(inside & ~ndimage.binary_erosion(inside))


def _distances(start: np.ndarray, to: np.ndarray, shape: tuple[int, ...], grid: Grid) -> np.ndarray:
    """Measure from each voxel of `start` to the nearest of `to`, in millimetres."""
    tree, points = KDTree(to * grid.spacing), start * grid.spacing
    distances = tree.query(points, distance_upper_bound=_NEAR_MM)[0]
    is_far = np.isinf(distances)
    if np.count_nonzero(is_far) * _VOXELS_A_FAR_SEARCH < math.prod(shape):
        distances[is_far] = tree.query(points[is_far])[0]
        return distances
    elsewhere = np.ones(shape, bool)
    elsewhere[*to.T] = False
    nearest = ndimage.distance_transform_edt(elsewhere, grid.spacing, return_distances=False, return_indices=True)
    return np.linalg.norm(nearest[:, *start.T].T * grid.spacing - points, axis=1)


def _diameter(border: np.ndarray, grid: Grid) -> float:
    """Measure from front to back in millimetres, the outer faces of the voxels included."""
    depths = grid.affine[1, :3]
    return float(np.ptp(border @ depths) + np.abs(depths).sum()) if len(border) else 0.0
