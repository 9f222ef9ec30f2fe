"""Mesh files. Each names its frame where 3D Slicer looks: `SPACE=LPS` in a header, or a `SPACE` field."""

import errno
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonCore import vtkStringArray

from autoatria.geometry.grid import LPS_TO_RAS
from autoatria.geometry.surface import Surface
from autoatria.storage import atomic
from autoatria.surfaces.polydata import to_polydata


@dataclass(frozen=True)
class Mesh:
    """A surface in LPS millimetres, with whatever is known at its points and of it as a whole."""

    surface: Surface
    label: int
    point_data: Mapping[str, np.ndarray] = field(default_factory=dict)
    field_data: Mapping[str, float] = field(default_factory=dict)


def mesh_writers(mesh: Mesh, file_format: str, frame: str) -> dict[str, Callable[[Path], None]]:
    """For each ending that the format gives a file name, the function that writes that file."""
    surface = mesh.surface.transformed(LPS_TO_RAS) if frame == "ras" else mesh.surface
    if file_format == "carp":
        files: dict[str, Callable[[Path], None]] = _carp(surface, mesh)
    else:
        write = _write_obj if file_format == "obj" else _write_with_vtk
        files = {f".{file_format}": partial(write, surface=surface, mesh=mesh, space=frame.upper())}
    return {ending: partial(_atomically, write) for ending, write in files.items()}


def _atomically(write: Callable[[Path], None], path: Path) -> None:
    with atomic(path) as partial_path:
        # VTK reports failure only in a return value; opening the file first gives the system's own reason.
        partial_path.touch()
        write(partial_path)


def _title(space: str) -> str:
    return f"autoatria surface in millimetres. SPACE={space}"


def _write_with_vtk(path: Path, surface: Surface, mesh: Mesh, space: str) -> None:
    polydata = to_polydata(surface)
    if path.suffix in (".vtp", ".vtk"):
        for name, values in mesh.point_data.items():
            polydata.GetPointData().SetScalars(_named(name, values))
        for name, value in mesh.field_data.items():
            polydata.GetFieldData().AddArray(_named(name, np.array([value])))
    writer: Any
    if path.suffix == ".vtp":
        from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

        frame = vtkStringArray()
        frame.SetName("SPACE")
        frame.InsertNextValue(space)
        polydata.GetFieldData().AddArray(frame)
        polydata.GetPointData().SetNormals(_named("Normals", surface.normals))
        writer = vtkXMLPolyDataWriter()
        writer.SetCompressionLevel(1)
    elif path.suffix == ".vtk":
        from vtkmodules.vtkIOLegacy import vtkPolyDataWriter

        writer = vtkPolyDataWriter()
        # Version 5 changed how cells are stored, which older readers can't follow.
        writer.SetFileVersion(42)
        writer.SetHeader(_title(space))
    elif path.suffix == ".ply":
        from vtkmodules.vtkIOPLY import vtkPLYWriter

        writer = vtkPLYWriter()
        writer.AddComment(_title(space))
    else:
        from vtkmodules.vtkIOGeometry import vtkSTLWriter

        writer = vtkSTLWriter()
        writer.SetFileTypeToBinary()
        writer.SetHeader(_title(space))
    writer.SetInputData(polydata)
    writer.SetFileName(str(path))
    if not writer.Write() or writer.GetErrorCode():
        raise OSError(errno.ENOSPC, "the mesh could not be written in full")


def _named(name: str, values: np.ndarray) -> Any:
    array = numpy_to_vtk(values.astype(np.float32), deep=True)
    array.SetName(name)
    return array


def _write_obj(path: Path, surface: Surface, mesh: Mesh, space: str) -> None:
    with path.open("w") as file:
        np.savetxt(file, surface.points, "v %.5f %.5f %.5f", header=_title(space))
        np.savetxt(file, surface.triangles + 1, "f %d %d %d")


def _carp(surface: Surface, mesh: Mesh) -> dict[str, Callable[[Path], None]]:
    """openCARP: points in micrometres, triangles tagged with the label, and one fibre a triangle."""

    def table(rows: np.ndarray, row_format: str, header: object = "") -> Callable[[Path], None]:
        return partial(np.savetxt, X=rows, fmt=row_format, header=str(header), comments="")

    # A mask says nothing of fibres, but a zero vector would mean bath. So each lies along its triangle's first edge.
    first, second, _ = surface.points[surface.triangles.T]
    fibres = (second - first) / np.maximum(np.linalg.norm(second - first, axis=1, keepdims=True), 1e-12)
    return {
        ".pts": table(surface.points * 1000, "%.3f", len(surface.points)),
        ".elem": table(surface.triangles, f"Tr %d %d %d {mesh.label}", len(surface.triangles)),
        ".lon": table(fibres, "%.6f", 1),
        **{f".{name}.dat": table(values, "%.5f") for name, values in mesh.point_data.items()},
    }
