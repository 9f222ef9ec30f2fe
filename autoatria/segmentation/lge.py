"""Late gadolinium enhancement, in which a thin wall is as bright as blood, so that a network takes it for blood."""

import numpy as np

# The wall lies between these depths inside the edge that the network finds, and the blood pool beyond the last.
_WALL_MM, _POOL_MM, _OUTSIDE_MM = (1, 3), 4.6, (-3.5, -1.5)
_BLUR_MM, _SHADING_MM = 2, 8
_FEWEST_VOXELS = 50
# In shares of the contrast between the blood and what lies outside.
ENHANCED = 0.02


def enhancement(image: np.ndarray, inside: np.ndarray, spacing_mm: tuple[float, ...]) -> float:
    """Measure how far the brightest tenth of a chamber's wall lies above the brightest tenth of its blood."""
    from scipy import ndimage

    depth = _depth_mm(inside, spacing_mm)
    wall, outside = ((depth > low) & (depth < high) for low, high in (_WALL_MM, _OUTSIDE_MM))
    pool = depth > _POOL_MM
    if min(map(np.count_nonzero, (wall, outside, pool))) < _FEWEST_VOXELS:
        return 0
    # A coil's shading would pass for enhancement, so each voxel is compared with the blood near it.
    near, weights = ndimage.gaussian_filter(
        np.stack([image * pool, pool]), np.divide(_SHADING_MM, spacing_mm), truncate=3, axes=(1, 2, 3)
    )
    above = image - near / np.maximum(weights, 1e-9)
    contrast = np.median(image[pool]) - np.percentile(image[outside], 25)
    return float((np.percentile(above[wall], 90) - np.percentile(above[pool], 90)) / contrast) if contrast > 0 else 0


def drawn_in(probabilities: np.ndarray, offset_mm: float, spacing_mm: tuple[float, ...]) -> np.ndarray:
    """Give the background whatever lies within `offset_mm` of it. Where two structures meet, nothing moves."""
    inside = 1 - probabilities[0]
    kept = np.clip(0.5 + (_depth_mm(inside, spacing_mm) - offset_mm) / np.mean(spacing_mm), 0, 1)
    structures = probabilities[1:] * np.minimum(kept / np.maximum(inside, 1e-6), 1).astype(np.float32)
    return np.concatenate([1 - structures.sum(axis=0, keepdims=True), structures])


def _depth_mm(inside: np.ndarray, spacing_mm: tuple[float, ...]) -> np.ndarray:
    """Measure each voxel's depth in a structure, to within a voxel, from how much of it a blur finds there."""
    from scipy import ndimage, special

    blurred = ndimage.gaussian_filter(inside.astype(np.float32), np.divide(_BLUR_MM, spacing_mm))
    return _BLUR_MM * special.ndtri(blurred.clip(1e-6, 1 - 1e-6))
