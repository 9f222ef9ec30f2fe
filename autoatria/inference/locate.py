"""The first stage: where in the scan the structures are."""

from dataclasses import dataclass

import numpy as np

from autoatria.geometry.box import Box
from autoatria.geometry.morphology import pieces
from autoatria.inference.ensemble import Ensemble
from autoatria.inference.quality import is_far_larger
from autoatria.planning.plan import Plan
from autoatria.planning.preprocess import Scan, network_input

_STRAY_SHARE = 0.1


@dataclass(frozen=True)
class Location:
    """Structures marked on some lattice over a scan: 1 for the plan's first, and so on."""

    classes: np.ndarray
    spacing: np.ndarray

    def box(self, spacing: tuple[float, ...]) -> Box | None:
        """On the lattice of another spacing."""
        box = Box.bounding(self.classes)
        return box and box.scaled(self.spacing / spacing)

    def centre_mm(self, plan: Plan) -> np.ndarray | None:
        """From the scan's corner."""
        if (box := Box.bounding(self.classes)) is None:
            return None
        if plan.centre == "box":
            return box.centre * self.spacing
        return (np.argwhere(self.classes[box.slices]).mean(axis=0) + box.low + 0.5) * self.spacing


def locate(scan: Scan, plan: Plan, finder: Ensemble) -> Location:
    grid = finder.grid.fitted(scan.spacing, scan.shape)
    extent = scan.extent(grid.spacing)
    is_unfamiliar = is_far_larger(scan, plan)
    window = Box.around(extent.centre, grid.shape)
    if grid.fit != "crop" or is_unfamiliar:
        window = (window | extent).padded_to(grid.multiple)
    # Tiles of the size seen in training, each scaled on its own, look like the training scans.
    largest = grid.shape if is_unfamiliar else np.multiply(grid.shape, 2).tolist()
    found = finder.tiled(
        window, largest, lambda tile: network_input(scan, plan.channels, grid.spacing, tile, tile, finder.device.engine)
    )
    seen = window & extent
    classes = np.zeros(extent.shape, np.uint8)
    voxel_ml = float(np.prod(grid.spacing)) / 1000
    classes[seen.slices] = _main_bodies(found[0][:, *seen.within(window)], plan, voxel_ml, is_unfamiliar)
    return Location(classes, np.array(grid.spacing))


def _main_bodies(probabilities: np.ndarray, plan: Plan, voxel_ml: float, is_unfamiliar: bool) -> np.ndarray:
    """Each structure's main body, without the stray blobs that would move the crop."""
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
