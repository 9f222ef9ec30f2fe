"""Mesh files for CARTO and EnSite. They follow other programs' writers, and are untested on the systems themselves."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from autoatria.geometry.surface import Mesh
from autoatria.parts import Colour

# A legacy VTK file's title has room for 256 characters.
_LONGEST_WORD = 80
_TABLE_COLOURS = 256


@dataclass(frozen=True)
class Caption:
    """A caption holds what a mapping system shows besides the shape."""

    structure: str
    colour: Colour
    # First name, last name and ID.
    identity: tuple[str, str, str]
    # The lowest and highest ratio of the fibrosis map's scale, and the function from ratios to its colours.
    ratio_range: tuple[float, float]
    ratio_colours: Callable[[np.ndarray], np.ndarray]


def write_carto(path: Path, mesh: Mesh, caption: Caption) -> None:
    """Write legacy VTK. A fibrosis map goes in as CemrgApp's does: values from 0 to 1, and their colour table."""
    with path.open("w", encoding="ascii", newline="\n") as file:

        def table(rows: np.ndarray, row_format: str, header: str) -> None:
            np.savetxt(file, rows, row_format, header=header, comments="")

        title = " ".join(["PatientData", *map(_word, caption.identity)])
        file.write(f"# vtk DataFile Version 3.0\n{title}\nASCII\nDATASET POLYDATA\n")
        table(mesh.points, "%.4f", f"POINTS {len(mesh.points)} float")
        table(mesh.triangles, "3 %d %d %d", f"POLYGONS {len(mesh.triangles)} {4 * len(mesh.triangles)}")
        if "IIR" in mesh.point_data:
            header = f"POINT_DATA {len(mesh.points)}\nSCALARS scalars float\nLOOKUP_TABLE lookup_table"
            table(np.interp(mesh.point_data["IIR"], caption.ratio_range, (0, 1)), "%.3f", header)
            colours = caption.ratio_colours(np.linspace(*caption.ratio_range, _TABLE_COLOURS)) / 255
            table(colours, "%.3f %.3f %.3f 1.0", f"LOOKUP_TABLE lookup_table {_TABLE_COLOURS}")


def _word(text: str) -> str:
    """Make one word of ASCII, since spaces part the title's fields.

    >>> _word("van der Müller")
    'van_der_Muller'
    """
    plain = "".join(letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))
    return re.sub(r"[^!-~]", "_", plain)[:_LONGEST_WORD]


def write_ensite(path: Path, mesh: Mesh, caption: Caption) -> None:
    """Write a Digital Image Fusion (DIF) file with one volume. Its version and colour are spelt as SCIRun's are."""
    root, add = ElementTree.Element("DIF"), ElementTree.SubElement
    add(add(root, "DIFHeader"), "Version").text = "SCI1.0"
    body = add(root, "DIFBody")
    name = "".join(letter if letter.isprintable() else "_" for letter in caption.structure)
    volume = add(add(body, "Volumes", number="1"), "Volume", name=name, color=bytes([*caption.colour, 0]).hex())
    for tag, rows, number_format in (
        ("Vertices", mesh.points, "{:.4f}"),
        ("Normals", mesh.normals, "{:.4f}"),
        ("Polygons", mesh.triangles + 1, "{}"),
    ):
        lines = (" ".join(map(number_format.format, row)) for row in rows.tolist())
        add(volume, tag, number=str(len(rows))).text = "\n".join(["", *lines, ""])
    add(body, "Labels")
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(path, "utf-8", xml_declaration=True)
