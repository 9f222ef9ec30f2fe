"""The first stage: where in the scan the structures are."""

import math

import numpy as np

from autoatria.errors import UserError
from autoatria.geometry.box import Box
from autoatria.geometry.grid import triple
from autoatria.geometry.morphology import pieces
from autoatria.planning.plan import Plan
from autoatria.quality.limits import is_far_larger
from autoatria.scans.location import Location
from autoatria.scans.network_input import network_input
from autoatria.scans.scan import Scan
from autoatria.segmentation.ensemble import Ensemble

_STRAY_SHARE = 0.1
MAX_SEARCHED_VOXELS = 2**27


def locate(scan: Scan, plan: Plan, finder: Ensemble) -> Location:
    grid = finder.grid.fitted(scan.spacing, scan.shape)
    extent = scan.extent(grid.spacing)
    if math.prod(extent.shape) > MAX_SEARCHED_VOXELS:
        cause = (
            f"searching its {triple(scan.size_mm)} mm at this model's {triple(grid.spacing)} mm is past the limit of "
            f"{MAX_SEARCHED_VOXELS:,} voxels"
        )
        raise UserError(None, cause, "Crop it, or give its true voxel size with spacing=.")
    is_unfamiliar = is_far_larger(scan.size_mm, plan)
    window = Box.around(extent.centre, grid.shape)
    if grid.fit != "crop" or is_unfamiliar:
        window = (window | extent).padded_to(grid.multiple)
    # Tiles of the size seen in training, each scaled on its own, look like the training scans.
    largest = grid.shape if is_unfamiliar else np.multiply(grid.shape, 2).tolist()
    found = finder.tiled(
        window, largest, lambda tile: network_input(scan, plan.channels, grid.spacing, tile, tile, finder.engine)
    )
    seen = window & extent
    classes = np.zeros(extent.shape, np.uint8)
    voxel_ml = float(np.prod(grid.spacing)) / 1000
    classes[seen.slices] = _main_bodies(found[0][:, *seen.within(window)], plan, voxel_ml, is_unfamiliar)
    return Location(classes, np.array(grid.spacing))


def _main_bodies(probabilities: np.ndarray, plan: Plan, voxel_ml: float, is_unfamiliar: bool) -> np.ndarray:
    """Keep each structure's main body, without the stray blobs that would move the crop."""
    classes = probabilities.argmax(axis=0)
    bodies: list[tuple[float, bool, np.ndarray]] = []
    for index, structure in enumerate(plan.structures, 1):
        inside = classes == index
        if not inside.any():
            continue
        numbered, sizes = pieces(inside)
        # Weighing by confidence lets a sure atrium beat a larger, doubtful look-alike.
        mass = np.bincount(numbered[inside], probabilities[index][inside] ** 4)
        volumes = np.maximum(sizes, 1) * voxel_ml
        if is_unfamiliar:
            # Among tissue that the network never saw, the largest find is often false. Size need only be plausible.
            mass *= np.minimum(1, structure.largest_ml / volumes) / np.maximum(volumes, structure.smallest_ml)
        is_sizeable = volumes >= _STRAY_SHARE * structure.smallest_ml
        is_kept = is_sizeable & (mass >= _STRAY_SHARE * mass.max()) & structure.several_pieces
        is_kept[mass.argmax()] = True
        bodies.append((mass.max(), is_sizeable[mass.argmax()], is_kept[numbered]))
    kept = np.zeros(classes.shape, bool)
    for weight, counts, body in bodies:
        if counts or weight == max(other for other, *_ in bodies):
            kept |= body
    return classes * kept
