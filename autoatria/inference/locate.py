"""The first stage: where in the scan the structures are."""

from functools import reduce
from operator import or_

import numpy as np

from autoatria.geometry.box import Box
from autoatria.geometry.morphology import pieces
from autoatria.inference.ensemble import Ensemble
from autoatria.planning.plan import Plan
from autoatria.planning.preprocess import Scan, network_input

FAR_LARGER = 1.5
_STRAY_SHARE = 0.1


def is_far_larger(scan: Scan, plan: Plan) -> bool:
    return bool((scan.size_mm > FAR_LARGER * np.array(plan.largest_scan_mm)).any())


def search(scan: Scan, plan: Plan, finder: Ensemble) -> np.ndarray:
    """Class probabilities over the whole scan, on the finder's lattice."""
    grid = finder.grid
    extent = scan.extent(grid.spacing)
    window = (extent | Box.around(extent.centre, grid.shape)).padded_to(grid.multiple)
    # Tiles of the size seen in training, each scaled on its own, look like the training scans.
    largest = grid.shape if is_far_larger(scan, plan) else np.multiply(grid.shape, 2).tolist()
    found = finder.tiled(window, largest, lambda box: network_input(scan, plan.channels, grid.spacing, box, box))
    return found[:, *extent.within(window)]


def locate(probabilities: np.ndarray, plan: Plan, voxel_ml: float) -> Box | None:
    """The box around each structure's main body. Stray blobs have no say in it."""
    classes = probabilities.argmax(axis=0)
    bodies: list[tuple[float, bool, Box]] = []
    for index, structure in enumerate(plan.structures, 1):
        inside = classes == index
        if not inside.any():
            continue
        numbered, _ = pieces(inside)
        # Weighing by confidence lets a sure atrium beat a larger, doubtful look-alike.
        mass = np.bincount(numbered[inside], probabilities[index][inside] ** 4)
        share = 1 if structure.clean_up.largest_component else _STRAY_SHARE
        for number in np.flatnonzero(mass >= share * mass.max()):
            body = numbered == number
            is_sizeable = np.count_nonzero(body) * voxel_ml >= _STRAY_SHARE * structure.smallest_ml
            if box := Box.bounding(body):
                bodies.append((mass[number], bool(is_sizeable), box))
    if not bodies:
        return None
    main = max(bodies, key=lambda body: body[0])[2]
    return reduce(or_, (box for _, is_sizeable, box in bodies if is_sizeable), main)
