"""An atrium at one size and one resolution, so that its parts depend on neither its own nor its scan's."""

from dataclasses import dataclass

import numpy as np

from autoatria.geometry.box import Box
from autoatria.geometry.grid import Grid
from autoatria.geometry.handles import count_handles, without_handles
from autoatria.geometry.morphology import filled, pieces
from autoatria.geometry.resample import resample
from autoatria.surfaces.extract import extract_surface
from autoatria.surfaces.network import Network

STANDARD_ML = 100
_PITCH_MM = 1.4


@dataclass(frozen=True, eq=False)
class Outline:
    """An outline lies in standard millimetres: the patient's axes, about the atrium's centre, scaled to 100 mL."""

    wall: Network
    solid: np.ndarray
    grid: Grid
    # Along each axis, the index in `solid` of each of the mask's own voxels.
    cells: list[np.ndarray]
    # It places the mask's own voxels in standard millimetres.
    mask_grid: Grid


def outline_of(inside: np.ndarray, grid: Grid) -> Outline | None:
    """Outline a mask's main piece. A mask that is too thin or scattered to have one gives None."""
    scale = (STANDARD_ML / (np.count_nonzero(inside) * grid.voxel_ml)) ** (1 / 3)
    spacing = grid.spacing * scale
    step = _PITCH_MM / spacing
    lattice = Box.whole(np.ceil(inside.shape / step).astype(int))
    if np.prod(lattice.shape) > 2e7:
        return None
    solid = resample(np.pad(inside, 1), step, lattice, (-1, -1, -1)) > 0.5
    solid = filled(_main_piece(solid))
    if count_handles(solid):
        solid = _main_piece(without_handles(solid, np.full(3, _PITCH_MM)))
    if np.count_nonzero(solid) * _PITCH_MM**3 < 500 * STANDARD_ML:
        return None
    centre = np.argwhere(solid).mean(axis=0)
    coarse = Grid.of(solid.shape, _PITCH_MM, grid.direction, grid.direction @ -centre * _PITCH_MM)
    fine = Grid.of(inside.shape, spacing, grid.direction, coarse.to_patient(0.5 / step - 0.5))
    cells = [((np.arange(size) + 0.5) / own).astype(int) for size, own in zip(inside.shape, step)]
    surface = extract_surface(solid, coarse)
    assert surface
    return Outline(Network(surface), solid, coarse, cells, fine)


def _main_piece(mask: np.ndarray) -> np.ndarray:
    numbered, sizes = pieces(mask, by_corners=False)
    return mask & (numbered == sizes.argmax())
