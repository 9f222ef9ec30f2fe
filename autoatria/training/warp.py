"""Rotation, scaling, mirroring and elastic deformation, as one resampling on the training device."""

import math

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
    """Where a sample's knots fall, in voxels from its centre. Drawn in millimetres, so a turn is rigid."""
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
    """Sample channels at a lattice of knots, given in voxels from the source's corner. Outside is zero."""
    normalised = (2 * lattice / source.shape[1:] - 1)[..., ::-1]
    points = torch.from_numpy(normalised.astype(np.float32)).to(source.device, non_blocking=True)
    # Interpolating the knots axis by axis leaves the full-size work to one matrix product.
    across, down, deep = (_interpolation(size, source.device) for size in shape)
    points = torch.einsum("yb,zc,abcn->ayzn", down, deep, points)
    points = (across @ points.flatten(1)).view(*shape, 3)
    # On a CPU, grid_sample gives each thread a batch entry, so the one sample is cut into slabs.
    slabs = math.gcd(shape[0], 16) if source.is_cpu else 1
    sampled = functional.grid_sample(
        source.expand(slabs, *source.shape), points.unflatten(0, (slabs, -1)), align_corners=False
    )
    return sampled.transpose(0, 1).flatten(1, 2)


def _interpolation(size: int, device: torch.device) -> Tensor:
    positions = torch.linspace(0, _KNOTS - 1, size, device=device)
    return (1 - (positions[:, None] - torch.arange(_KNOTS, device=device)).abs()).clamp_(min=0)
