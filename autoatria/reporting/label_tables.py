"""Label names and colours, in the files that 3D Slicer and ITK-SNAP load."""

import re
from collections.abc import Mapping

from autoatria.parts import Colour

# A voxel value -> its name and colour.
Legend = Mapping[int, tuple[str, Colour]]


def slicer_table(legend: Legend) -> str:
    """Write a colour table. Slicer shows its underscores as spaces.

    >>> slicer_table({1: ("LA body", (230, 159, 0))}).splitlines()[-1]
    '1 LA_body 230 159 0 255'
    """
    lines = ["# Color table file", "0 Background 0 0 0 0"]
    for value, (name, (red, green, blue)) in sorted(legend.items()):
        lines.append(f"{value} {_plain(name).replace(' ', '_')} {red} {green} {blue} 255")
    return "\n".join([*lines, ""])


def itk_snap_table(legend: Legend) -> str:
    """Write a label description file. After the colour come the opacity, and whether it shows in 2D and in 3D.

    >>> itk_snap_table({1: ("LA body", (230, 159, 0))}).splitlines()[-1]
    '1 230 159 0 1 1 1 "LA body"'
    """
    lines = ["# ITK-SnAP Label Description File", '0 0 0 0 0 0 0 "Clear Label"']
    for value, (name, (red, green, blue)) in sorted(legend.items()):
        lines.append(f'{value} {red} {green} {blue} 1 1 1 "{_plain(name)}"')
    return "\n".join([*lines, ""])


def _plain(name: str) -> str:
    """Neither format can escape a quotation mark or a line break."""
    return re.sub(r"[\s\"']", " ", name)
