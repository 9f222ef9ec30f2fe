"""Making one z-scored sample look as if another scanner, sequence or protocol had taken it."""

import numpy as np
import torch
from torch import Tensor

from autoatria.geometry.box import Box
from autoatria.training.warp import stretched

_CHANCE = 0.5
_CURVE_KNOTS = (-1, -0.3, 0.4, 1.1, 1.8)
# Slices may be this many voxels thick.
_THICKEST = 4


def as_another_scanner(image: Tensor, random: np.random.Generator) -> Tensor:
    for change in (_other_contrast, _bias_field, _thick_slices, _noise):
        if random.random() < _CHANCE:
            image = change(image, random)
    return image


def smaller_view(shape: tuple[int, ...], structures: Box, random: np.random.Generator) -> Box:
    """Draw a field of view that ends anywhere between the sample's edge and just inside the structures."""
    whole, overlap = Box.whole(shape), np.array(structures.shape) // 10
    kept = structures.grown(-overlap, -overlap) & whole
    if 0 in kept.shape or random.random() > _CHANCE:
        return whole
    # One factor for all six sides, or a scan cropped closely all round would never come up.
    shares = random.uniform(0.3, 1.5, (2, 3)) * min(random.uniform(0, 1.5), 1)
    below, above = np.rint(shares * [kept.low, shape - kept.high]).astype(int)
    return kept.grown(below, above) & whole


def z_scored(image: Tensor, covered: Tensor | None = None) -> Tensor:
    """Scale each channel over the voxels that the scan covers, and leave the others at zero."""
    if covered is None:
        centred = image - _mean(image)
        return centred.div_(_mean(centred.square()).sqrt() + 1e-3)
    weights = covered.float()
    share = _mean(weights).clamp(min=1e-6)
    centred = (image - _mean(image * weights) / share).mul_(weights)
    return centred.div_((_mean(centred.square()) / share).sqrt() + 1e-3)


def _mean(image: Tensor) -> Tensor:
    return image.mean((1, 2, 3), keepdim=True)


def _other_contrast(image: Tensor, random: np.random.Generator) -> Tensor:
    """Bend the curve of brightness. A stretch may fall, as when a sequence nulls fat or muscle."""
    slopes = np.exp(random.normal(0, 0.6, len(_CURVE_KNOTS) + 1))
    slopes[random.random(len(slopes)) < 0.12] *= -0.5
    result = image * slopes[0]
    for knot, bend in zip(_CURVE_KNOTS + random.uniform(-0.3, 0.3, len(_CURVE_KNOTS)), np.diff(slopes)):
        result.add_(image.clamp(min=knot), alpha=bend)
    return result


def _bias_field(image: Tensor, random: np.random.Generator) -> Tensor:
    knots = np.exp(random.normal(0, random.uniform(0.1, 0.45), (len(image), 4, 4, 4)))
    field = stretched(torch.from_numpy(knots).to(image, non_blocking=True), image.shape[1:])
    return (image - image.amin((1, 2, 3), keepdim=True)).mul_(field)


def _thick_slices(image: Tensor, random: np.random.Generator) -> Tensor:
    axis = int(random.integers(1, 4))
    places = torch.arange(image.shape[axis], device=image.device)
    blur = (random.uniform(1, _THICKEST) - (places[:, None] - places).abs()).clamp_(min=0)
    return (image.movedim(axis, -1) @ (blur / blur.sum(0))).movedim(-1, axis).contiguous()


def _noise(image: Tensor, random: np.random.Generator) -> Tensor:
    """Add noise in grains of one to three voxels, as in a scan that was interpolated."""
    grains = np.ceil(np.divide(image.shape[1:], random.uniform(1, 3))).astype(int)
    noise = stretched(torch.randn(len(image), *grains, device=image.device), image.shape[1:])
    return z_scored(image).add_(noise, alpha=random.uniform(0.1, 0.9))
