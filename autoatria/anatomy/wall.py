"""An atrium's surface with its parts laid on it. Measures, regions and open meshes all start from this.

It follows from the parts volume alone, so a user's correction reaches all of them.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from autoatria.anatomy.structures import voxels_of
from autoatria.anatomy.valves import contact, find_valve
from autoatria.geometry.grid import Grid
from autoatria.geometry.surface import Mesh
from autoatria.parts import PARTS_OF, PULMONARY_VEINS, VALVE_OF, VENAE_CAVAE, Part
from autoatria.result import Result
from autoatria.surfaces.network import Network

_VENTRICLE_OF = {"LA": "LV", "RA": "RV"}
_SMALLEST_BRANCH_MM2 = 15


@dataclass(frozen=True, eq=False)
class Branch:
    """A branch is one vein, or the appendage."""

    # As it stands in columns and landmarks, such as `lspv` or `left_trunk`.
    name: str
    part: Part
    patch: np.ndarray
    # Points around the ostium, and its area in mm² as a vector that points away from the body.
    rim: np.ndarray
    span: np.ndarray


@dataclass(frozen=True, eq=False)
class Wall:
    atrium: str
    mesh: Mesh
    network: Network
    # The `Part` of each point, the valve among them.
    parts: np.ndarray
    branches: list[Branch]
    body_centre: np.ndarray

    @cached_property
    def is_body(self) -> np.ndarray:
        return self.parts == PARTS_OF[self.atrium][0]

    @cached_property
    def is_valve(self) -> np.ndarray:
        return self.parts == VALVE_OF[self.atrium]

    @property
    def veins(self) -> list[Branch]:
        return [branch for branch in self.branches if branch.part != Part.APPENDAGE]

    def veins_on(self, side: str) -> list[Branch]:
        """List the pulmonary veins of the left or the right side."""
        veins = [branch for branch in self.branches if branch.part in PULMONARY_VEINS]
        return [vein for vein in veins if _side(vein.part, vein.rim, self.body_centre) == side]


def wall_of(result: Result, name: str, atrium: str) -> Wall | None:
    """Lay the parts on a structure's mesh. It is None if they have no names, or none is the body."""
    if result.parts is None or (mesh := result.meshes.get(name)) is None:
        return None
    voxels, body = result.parts * (result.labels == mesh.label), PARTS_OF[atrium][0]
    if not len(in_body := np.argwhere(voxels == body)):
        return None
    network, centre = Network(mesh), result.grid.to_patient(in_body.mean(axis=0))
    parts = _sampled(voxels, result.grid, network, PARTS_OF[atrium])
    if not (parts == body).any():
        return None
    for part in VENAE_CAVAE if atrium == "RA" else ():
        if part not in parts and (vein := voxels_of(result, part.name)) is not None:
            parts[contact(network, vein, result.grid) & (parts == body)] = part
    branches = list(_branches(network, parts, atrium, centre))
    ventricle = voxels_of(result, _VENTRICLE_OF[atrium])
    at_ventricle = None if ventricle is None else contact(network, ventricle, result.grid)
    # A strip of wall stays between the valve and each ostium, so that their rims never meet.
    is_clear = ~network.dilated(parts != body, 3)
    if is_clear.any():
        body_ml = len(in_body) * result.grid.voxel_ml
        parts[find_valve(network, is_clear, centre, body_ml, atrium, at_ventricle)] = VALVE_OF[atrium]
    return Wall(atrium, mesh, network, parts, branches, centre)


def _sampled(voxels: np.ndarray, grid: Grid, network: Network, known: tuple[Part, ...]) -> np.ndarray:
    """Give each point the part that has the most of the voxels around it."""
    padded = np.pad(voxels, 2)
    indices = (grid.to_indices(network.points) + 2).clip(0, np.array(padded.shape) - 2)
    low, count = indices.astype(int), len(indices)
    first, rest = np.ravel_multi_index(tuple(low.T), padded.shape), (indices - low).T
    columns = np.zeros(256, int)
    columns[list(known)] = range(1, len(known) + 1)
    votes, rows = np.zeros((count, len(known) + 1), np.float32), np.arange(count)
    for corner in product((0, 1), repeat=3):
        weights = np.prod([own if is_far else 1 - own for own, is_far in zip(rest, corner)], axis=0)
        votes[rows, columns[padded.ravel()[first + np.ravel_multi_index(corner, padded.shape)]]] += weights
    shares = votes[:, 1:] / (votes[:, 1:].sum(axis=1, keepdims=True) + 1e-9)
    return np.array(known, np.uint8)[network.smoothed(shares, 0.5).argmax(axis=1)]


def _branches(network: Network, parts: np.ndarray, atrium: str, centre: np.ndarray) -> Iterator[Branch]:
    numbers, seen = network.pieces(parts), Counter[str]()
    areas = np.bincount(numbers, network.surface.point_areas)
    body = network.largest_piece(parts == PARTS_OF[atrium][0])
    beside = np.unique(numbers[network.dilated(body) & ~body])
    for part in PARTS_OF[atrium][1:]:
        own = [number for number in beside[np.argsort(-areas[beside])] if parts[np.argmax(numbers == number)] == part]
        may_repeat = part in (Part.COMMON_TRUNK, Part.FURTHER_VEIN)
        for number in own if may_repeat else own[:1]:
            if areas[number] < _SMALLEST_BRANCH_MM2:
                break
            patch = network.filled(numbers == number)
            rim, name = network.rim(patch), part.name.lower()
            if part == Part.COMMON_TRUNK:
                name = f"{_side(part, rim, centre)}_trunk"
            seen[name] += 1
            name = f"{name}_{seen[name]}" if seen[name] > 1 else name
            yield Branch(name, part, patch, rim, network.surface.point_area_vectors[patch].sum(axis=0))


def _side(part: Part, rim: np.ndarray, centre: np.ndarray) -> str:
    is_left = part in (Part.LSPV, Part.LIPV) or (
        part not in (Part.RSPV, Part.RIPV) and rim[:, 0].mean() > centre[0] - 8
    )
    return "left" if is_left else "right"
