"""Rotation, scaling, mirroring and elastic deformation, as one resampling on the training device."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from autoatria.planning.plan import Stage
from autoatria.training.recipe import Augmentation

_KNOTS = 6
_THICK_RATIO = 3


def plain_lattice(shape: tuple[int, ...]) -> np.ndarray:
    axes = [np.linspace(-half, half, _KNOTS) for half in (np.array(shape) - 1) / 2]
    return np.stack(np.meshgrid(*axes, indexing="ij"), -1)


def random_lattice(
    shape: tuple[int, ...], grid: Stage, settings: Augmentation, random: np.random.Generator
) -> np.ndarray:
    """Draw where a sample's knots fall, in voxels from its centre. A turn is rigid in millimetres."""
    spacing = np.array(grid.spacing)
    is_thick = spacing > _THICK_RATIO * spacing.min()
    angles = np.radians(random.uniform(-settings.rotation, settings.rotation, 3))
    if is_thick.any():
        # Tilting thick slices would only smear them.
        angles *= spacing == spacing.max()
    rotation = torch.linalg.matrix_exp(torch.from_numpy(np.cross(np.eye(3), angles))).numpy()
    scale = np.exp(math.log1p(settings.scaling) * (random.uniform(-1, 1) + random.uniform(-0.5, 0.5, 3)))
    if settings.mirror:
        scale *= random.choice((-1, 1), 3)
    knots = (plain_lattice(shape) * spacing) @ (rotation * scale).T
    knots += random.normal(0, settings.elastic * np.mean(grid.size_mm), knots.shape) * ~is_thick
    return knots / spacing


def warp(source: Tensor, lattice: np.ndarray, shape: tuple[int, ...]) -> Tensor:
    """Sample channels at a lattice of knots, given in voxels from the source's corner. Outside is zero.

    On a CPU, grid_sample is ten times faster in 2D than in 3D. So the source's planes are laid end to end as
    one tall picture, and each point is read in the two planes beside it.
    """
    padded = functional.pad(source, (0, 0, 1, 1, 1, 1)).float()
    _, planes, rows, columns = padded.shape
    knots = torch.from_numpy(np.moveaxis(lattice, -1, 0).astype(np.float32)).to(source.device, non_blocking=True)
    plane, row, column = stretched(knots, shape)
    before = plane.add_(0.5).floor()
    # The clamp keeps a point beside the source on its own plane's border of zeros.
    row.add_(1).clamp_(0.5, rows - 0.5).add_(before, alpha=rows)
    points = torch.stack([column.mul_(2 / columns), row.mul_(2 / ((planes - 1) * rows))], -1).sub_(1)
    # grid_sample gives each thread a batch entry, so the one sample is cut into slabs.
    slabs = math.gcd(shape[0], 16)
    first, second = (
        functional.grid_sample(
            part.flatten(1, 2).expand(slabs, -1, -1, -1), points.view(slabs, -1, shape[2], 2), align_corners=False
        )
        for part in (padded[:, :-1], padded[:, 1:])
    )
    sampled = first.lerp_(second, plane.sub_(before).view(slabs, 1, -1, shape[2]))
    return sampled.transpose(0, 1).reshape(-1, *shape)


def stretched(knots: Tensor, shape: Sequence[int]) -> Tensor:
    """Interpolate channels of evenly spread knots to `shape`. The outermost knots land on its corners."""
    across, down, deep = (_interpolation(*sizes, knots.device) for sizes in zip(shape, knots.shape[1:]))
    # Going axis by axis leaves the full-size work to one matrix product.
    return (across @ (down @ (knots @ deep.T)).flatten(2)).view(-1, *shape)


@lru_cache(maxsize=1024)
def _interpolation(size: int, knots: int, device: torch.device) -> Tensor:
    positions = torch.linspace(0, knots - 1, size, device=device)
    return (1 - (positions[:, None] - torch.arange(knots, device=device)).abs()).clamp_(min=0)
