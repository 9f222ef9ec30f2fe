"""The pipeline's steps that work on the atria's walls."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from autoatria.anatomy.measures import with_body
from autoatria.anatomy.regions import regions_of
from autoatria.anatomy.structures import atria_in
from autoatria.anatomy.wall import Wall, wall_of
from autoatria.flags import Flag
from autoatria.geometry.surface import Mesh
from autoatria.parts import Part
from autoatria.result import Result

_SIBLINGS = {"left": (Part.LSPV, Part.LIPV), "right": (Part.RSPV, Part.RIPV)}
_MOST_VEINS = 6
# In an atrium of 100 mL. Most single veins are narrower, and most trunks wider.
_NARROWEST_TRUNK_MM2 = 225


def walls_of(result: Result) -> dict[str, Wall]:
    """Give the wall of each atrium whose parts have names."""
    return {name: wall for name, atrium in atria_in(result).items() if (wall := wall_of(result, name, atrium))}


def with_body_measures(result: Result, walls: dict[str, Wall]) -> Result:
    measures, remarks = dict(result.measures), list[Flag]()
    for name, wall in walls.items():
        assert result.parts is not None
        counts = np.bincount(result.parts[result.labels == wall.mesh.label], minlength=max(Part))
        measures[name] = with_body(measures[name], wall, counts * result.grid.voxel_ml)
        remarks += _remarks_on_left(name, wall, measures[name].volume_ml) if wall.atrium == "LA" else ()
    return replace(result, measures=measures).with_remarks(*remarks)


def _remarks_on_left(name: str, wall: Wall, volume_ml: float) -> Iterator[Flag]:
    parts = {side: {vein.part for vein in wall.veins_on(side)} for side in _SIBLINGS}
    missing = [
        part.name for side, own in parts.items() for part in _SIBLINGS[side] if not own & {part, Part.COMMON_TRUNK}
    ]
    if missing:
        yield Flag.of("veins_missing", name, missing=" or ".join(missing))
    elif not 3 <= len(wall.veins) <= _MOST_VEINS:
        yield Flag.of("vein_count", name, veins=len(wall.veins))
    least_mm2 = _NARROWEST_TRUNK_MM2 * (volume_ml / 100) ** (2 / 3)
    for vein in wall.veins:
        if vein.part == Part.COMMON_TRUNK and np.linalg.norm(vein.span) < least_mm2:
            yield Flag.of("narrow_trunk", name, trunk=vein.name.replace("_", " "))
    if wall.veins and not any(branch.part == Part.APPENDAGE for branch in wall.branches):
        yield Flag.of("no_appendage", name)


def with_cell_data(result: Result, walls: dict[str, Wall]) -> Result:
    return replace(result, meshes=result.meshes | {name: _labelled(wall) for name, wall in walls.items()})


def _labelled(wall: Wall) -> Mesh:
    """Give each triangle the part and the region that most of its corners have."""
    triangles = wall.mesh.triangles
    cells = {"part": np.sort(wall.parts[triangles], axis=1)[:, 1]}
    if (regions := regions_of(wall)) is not None:
        cells["region"] = np.sort(regions[triangles], axis=1)[:, 1]
    return replace(wall.mesh, cell_data=cells)


def with_open_meshes(result: Result, walls: dict[str, Wall], vein_length_mm: float) -> Result:
    from autoatria.anatomy.opening import opened
    from autoatria.surfaces.holes import Unsound

    atria, sheets = atria_in(result), {}
    if not atria:
        return result.with_remarks(Flag.of("no_atrium"))
    for name in (name for name in atria if name in result.meshes):
        try:
            if name not in walls:
                raise Unsound("its parts have no names")
            sheets[name] = opened(walls[name], result.meshes[name], vein_length_mm)
        except Unsound as fault:
            result = result.with_remarks(Flag.of("not_opened", name, cause=str(fault)))
    return replace(result, open_meshes=sheets)
