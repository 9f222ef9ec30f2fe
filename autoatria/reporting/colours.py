"""The colours of structures and of the fibrosis map, in pictures, pages and windows alike."""

import numpy as np

from autoatria.geometry.surface import Mesh
from autoatria.parts import PART_COLOURS, Colour, Part
from autoatria.result import Result

# Okabe and Ito's, which stay apart with any colour vision.
_COLOURS = ((230, 159, 0), (86, 180, 233), (0, 158, 115), (204, 121, 167), (240, 228, 66), (213, 94, 0), (0, 114, 178))
COMPARISON = {"reference only": _COLOURS[1], "prediction only": _COLOURS[5], "both": _COLOURS[4]}
# The image intensity ratio's scale is the same for every case. It turns warm at the usual thresholds.
RATIO_SCALE = {0.6: (45, 70, 165), 1.0: (95, 180, 225), 1.2: (250, 230, 110), 1.32: (240, 120, 40), 1.5: (175, 15, 30)}
RATIO_TITLE = "Image intensity ratio"
# Veins, valves and whatever else a fibrosis map leaves out.
NOT_WALL = (150, 150, 150)
WALLS = (Part.LA_BODY, Part.RA_BODY)


def colour_of(index: int) -> Colour:
    return _COLOURS[index % len(_COLOURS)]


def ratio_colours(ratios: np.ndarray) -> np.ndarray:
    """Give a row of red, green and blue for each image intensity ratio.

    >>> ratio_colours(np.array([1.2, 9])).tolist()
    [[250, 230, 110], [175, 15, 30]]
    """
    channels = [np.interp(ratios, [*RATIO_SCALE], channel) for channel in zip(*RATIO_SCALE.values())]
    return np.column_stack(channels).round().astype(np.uint8)


def has_map(result: Result) -> bool:
    return any("IIR" in mesh.point_data for mesh in result.meshes.values())


def coloured_meshes(result: Result) -> list[tuple[Mesh, np.ndarray]]:
    """Give each mesh in LPS with its triangles' colours: the fibrosis map's, or else its parts' or its structure's."""
    return [
        (mesh.in_frame("LPS"), _triangle_colours(mesh, colour_of(index), has_map(result)))
        for index, name in enumerate(result.structures)
        if (mesh := result.meshes.get(name))
    ]


def _triangle_colours(mesh: Mesh, plain: Colour, by_fibrosis: bool) -> np.ndarray:
    colours, parts = np.tile(np.array(plain, np.uint8), (len(mesh.triangles), 1)), mesh.cell_data.get("part")
    if by_fibrosis:
        colours[:] = NOT_WALL
        if "IIR" in mesh.point_data:
            is_wall = np.full(len(colours), True) if parts is None else np.isin(parts, WALLS)
            colours[is_wall] = ratio_colours(mesh.point_data["IIR"][mesh.triangles[is_wall]].mean(axis=1))
    elif parts is not None:
        for part, colour in PART_COLOURS.items():
            colours[parts == part] = colour
    return colours
