"""Late gadolinium enhancement, in which a thin wall is as bright as blood, so that a network takes it for blood."""

from collections.abc import Collection

import numpy as np

# The wall lies between these depths inside the edge that the network finds, and the blood pool beyond the last.
_WALL_MM, _POOL_MM = (0.8, 2.2), 4.6
_BLUR_MM, _SHADING_MM = 2, 8
# A wall that is darker than the blood by more than this share is not enhanced.
_DARKER, _BLACK_PERCENTILE = 0.05, 3
# A smaller pool, such as an infant's, is too little to compare with, and its wall is thinner than a voxel.
_LEAST_POOL_ML = 15
# Deep in the pool, where the wall adds nothing to a mean over seven voxels.
_DEEP_MM = 6.5
# A blur this wide finds about these shares of a chamber at the wall of a vein and at that of its body.
_BULK_MM, _OF_A_VEIN, _OF_A_BODY = 8, 0.15, 0.4
_NEAR_VOXELS = 5


def looks_like_lge(image: np.ndarray, inside: np.ndarray, spacing_mm: tuple[float, ...]) -> bool:
    """Tell whether a chamber has both signs: a wall that is as bright as its blood, and grainy blood."""
    depth = _depth_mm(inside, spacing_mm)
    wall, pool, deep = (depth > _WALL_MM[0]) & (depth < _WALL_MM[1]), depth > _POOL_MM, depth > _DEEP_MM
    if np.count_nonzero(pool) * np.prod(spacing_mm) < 1000 * _LEAST_POOL_ML or not (wall.any() and deep.any()):
        return False
    return _is_grainy(image, deep) and _is_enhanced(image, wall, pool, spacing_mm)


def _is_grainy(image: np.ndarray, blood: np.ndarray) -> bool:
    """Inversion recovery leaves little signal, so its noise outweighs the mottling that flow gives other scans."""
    from scipy import ndimage

    fine, coarse = (ndimage.uniform_filter(image, width) for width in (3, 7))
    return bool((image - fine)[blood].std() > (fine - coarse)[blood].std())


def _is_enhanced(image: np.ndarray, wall: np.ndarray, pool: np.ndarray, spacing_mm: tuple[float, ...]) -> bool:
    """Compare the wall's median with the blood's. Noise moves neither."""
    from scipy import ndimage

    # A coil's shading would pass for enhancement, so each voxel is taken relative to the blood near it.
    near, weights = ndimage.gaussian_filter(
        np.stack([image * pool, pool]), np.divide(_SHADING_MM, spacing_mm), truncate=3, axes=(1, 2, 3)
    )
    above = image - near / np.maximum(weights, 1e-9)
    blood = image[pool].mean() - np.percentile(image, _BLACK_PERCENTILE)
    return bool(np.median(above[pool]) - np.median(above[wall]) < _DARKER * blood)


def drawn_in(
    probabilities: np.ndarray, classes: Collection[int], offset_mm: float, spacing_mm: tuple[float, ...]
) -> np.ndarray:
    """Take `offset_mm` off the body of each of these classes, and less off its veins, whose walls are thinner.

    What is taken goes to the nearest of the other classes, so an atrium still meets its ventricle.
    """
    from scipy import ndimage

    result, others = probabilities.copy(), [index for index in range(len(probabilities)) if index not in classes]
    for index in classes:
        inside = probabilities[index]
        bulk = ndimage.gaussian_filter(inside, np.divide(_BULK_MM, spacing_mm), mode="nearest", truncate=2.5)
        beyond = _depth_mm(inside, spacing_mm) - np.interp(bulk, (_OF_A_VEIN, _OF_A_BODY), (0, offset_mm))
        np.minimum(inside, np.clip(0.5 + beyond / np.mean(spacing_mm), 0, 1), out=result[index], casting="same_kind")
    near = ndimage.uniform_filter(probabilities[others], _NEAR_VOXELS, axes=(1, 2, 3))
    # Between two structures that are both drawn in, nothing else is near, and the background takes the wall.
    near[0] += 0.05
    taken, nearest = (probabilities - result).sum(axis=0), near.argmax(axis=0)
    for place, index in enumerate(others):
        result[index] += taken * (nearest == place)
    return result


def _depth_mm(inside: np.ndarray, spacing_mm: tuple[float, ...]) -> np.ndarray:
    """Measure each voxel's depth in a structure, to within a voxel, from how much of it a blur finds there."""
    from scipy import ndimage, special

    blurred = ndimage.gaussian_filter(inside.astype(np.float32), np.divide(_BLUR_MM, spacing_mm))
    return _BLUR_MM * special.ndtri(blurred.clip(1e-6, 1 - 1e-6))
