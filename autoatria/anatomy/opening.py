"""Opening an atrium's surface at its veins and its valve, and marking the points that simulators ask for."""

from dataclasses import replace

import numpy as np

from autoatria.anatomy.wall import Branch, Wall
from autoatria.geometry.surface import Mesh
from autoatria.parts import VALVE_OF, Part, Region
from autoatria.surfaces.holes import Unsound, with_holes
from autoatria.surfaces.network import Network

_STEP_MM = 1


def opened(wall: Wall, mesh: Mesh, vein_length_mm: float) -> Mesh:
    """Open the wall's mesh, which comes with its cell data, or raise `Unsound`. The appendage stays closed."""
    if not wall.is_valve.any():
        raise Unsound("no valve was found")
    network = wall.network
    from_body = network.distances(wall.is_body | wall.is_valve)
    from_body = network.smoothed(np.where(np.isfinite(from_body), from_body, 0), 1)
    holes = {vein.name: _end_of(vein, network, from_body, vein_length_mm) for vein in wall.veins}
    sheet = with_holes(mesh, network, holes | {VALVE_OF[wall.atrium].name.lower(): network.disc(wall.is_valve)})
    return replace(sheet, landmarks=_landmarks(wall, sheet, from_body))


def _end_of(vein: Branch, network: Network, from_body: np.ndarray, length_mm: float) -> np.ndarray:
    """Find what to cut off a vein: all beyond this length, or beyond where it ends or branches if that is sooner."""
    areas, edge_mm = network.surface.point_areas, network.lengths.mean()
    # The ostium lies half an edge beyond the body's last points, and the rim half an edge short of the hole's first.
    lengths = np.append(np.arange(length_mm + edge_mm, 2 * edge_mm, -_STEP_MM), 2 * edge_mm)
    lengths = lengths[lengths < from_body[vein.patch].max()]
    end = vein.patch & (from_body == from_body[vein.patch].max())
    for length in lengths:
        beyond = vein.patch & (from_body > length)
        end = network.largest_piece(beyond)
        opening = np.linalg.norm(network.surface.point_area_vectors[end].sum(axis=0))
        # A long vein may narrow further than a stump does, but a cut near any tip would leave a mere pinhole.
        is_before_tip = opening > np.linalg.norm(vein.span) * (0.25 if areas[end].sum() > 2 * opening else 0.6)
        is_one_tube = areas[end].sum() > 0.95 * areas[beyond].sum() and len(network.rim(end)) < 1.2 * len(vein.rim)
        if is_before_tip and is_one_tube:
            break
    return network.disc(end)


def _landmarks(wall: Wall, sheet: Mesh, from_body: np.ndarray) -> dict[str, int]:
    """Give the index in the sheet of each point that docs/anatomy.md lists, where the atrium has it."""
    places = {}
    for branch in wall.branches:
        if branch.part == Part.APPENDAGE:
            places["appendage_tip"] = wall.mesh.points[np.argmax(from_body * branch.patch)]
            valve = wall.mesh.points[wall.is_valve].mean(axis=0)
            places["appendage_base"] = _nearest(branch.rim, valve)
        else:
            # On the vein's wall, halfway between its ostium and its opening.
            rim = sheet.points[sheet.rims[branch.name]]
            places[branch.name] = (rim[0] + _nearest(branch.rim, rim[0])) / 2
    if (regions := sheet.cell_data.get("region")) is not None:
        for region in {*Region} & {*regions.tolist()}:
            own = regions == region
            middle = np.average(sheet.centres, axis=0, weights=sheet.areas * own)
            places[Region(region).name.lower()] = _nearest(sheet.centres[own], middle)
    for side in ("left", "right") if "roof" in places else ():
        places[f"{side}_roof_junction"] = _nearest(np.vstack([own.rim for own in wall.veins_on(side)]), places["roof"])
    return {name: int(np.linalg.norm(sheet.points - places[name], axis=1).argmin()) for name in sorted(places)}


def _nearest(points: np.ndarray, target: np.ndarray) -> np.ndarray:
    return points[np.linalg.norm(points - target, axis=1).argmin()]
