"""Mesh files. Each names its frame where 3D Slicer looks: `SPACE=LPS` in a header, or a `SPACE` field."""

import errno
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonCore import vtkStringArray

from autoatria.geometry.surface import Mesh
from autoatria.storage import atomic
from autoatria.surfaces.mapping_systems import Caption, write_carto, write_ensite
from autoatria.surfaces.polydata import to_polydata

_MAPPING_SYSTEMS = {"carto": (".carto.vtk", write_carto), "ensite": (".ensite.xml", write_ensite)}


def mesh_writers(mesh: Mesh, file_format: str, caption: Caption | None = None) -> dict[str, Callable[[Path], None]]:
    """Give the function that writes each of a format's files, under the ending of that file's name.

    Only the mapping systems' formats need a caption.
    """
    if file_format == "carp":
        files = _carp(mesh)
    elif file_format in _MAPPING_SYSTEMS:
        assert caption
        ending, write = _MAPPING_SYSTEMS[file_format]
        files = {ending: partial(write, mesh=mesh, caption=caption)}
    else:
        files = {f".{file_format}": partial(_write_obj if file_format == "obj" else _write_with_vtk, mesh=mesh)}
    return {ending: partial(_atomically, write) for ending, write in files.items()}


def _atomically(write: Callable[[Path], None], path: Path) -> None:
    with atomic(path) as partial_path:
        # VTK reports failure only in a return value; opening the file first gives the system's own reason.
        partial_path.touch()
        write(partial_path)


def _title(space: str) -> str:
    return f"autoatria surface in millimetres. SPACE={space}"


def _write_with_vtk(path: Path, mesh: Mesh) -> None:
    polydata = to_polydata(mesh)
    if path.suffix in (".vtp", ".vtk"):
        for name, values in mesh.point_data.items():
            polydata.GetPointData().SetScalars(_named(name, values))
        for name, values in mesh.cell_data.items():
            polydata.GetCellData().AddArray(_named(name, values, np.int32))
        polydata.GetCellData().SetActiveScalars("part")
        for name, value in mesh.field_data.items():
            polydata.GetFieldData().AddArray(_named(name, np.array([value])))
    writer: Any
    if path.suffix == ".vtp":
        from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

        frame = vtkStringArray()
        frame.SetName("SPACE")
        frame.InsertNextValue(mesh.frame)
        polydata.GetFieldData().AddArray(frame)
        polydata.GetPointData().SetNormals(_named("Normals", mesh.normals))
        writer = vtkXMLPolyDataWriter()
        writer.SetCompressionLevel(1)
    elif path.suffix == ".vtk":
        from vtkmodules.vtkIOLegacy import vtkPolyDataWriter

        writer = vtkPolyDataWriter()
        # Version 5 changed how cells are stored, which older readers can't follow.
        writer.SetFileVersion(42)
        writer.SetHeader(_title(mesh.frame))
    elif path.suffix == ".ply":
        from vtkmodules.vtkIOPLY import vtkPLYWriter

        writer = vtkPLYWriter()
        writer.AddComment(_title(mesh.frame))
    else:
        from vtkmodules.vtkIOGeometry import vtkSTLWriter

        writer = vtkSTLWriter()
        writer.SetFileTypeToBinary()
        writer.SetHeader(_title(mesh.frame))
    writer.SetInputData(polydata)
    writer.SetFileName(str(path))
    if not writer.Write() or writer.GetErrorCode():
        raise OSError(errno.ENOSPC, "the mesh could not be written in full")


def _named(name: str, values: np.ndarray, kind: type = np.float32) -> Any:
    array = numpy_to_vtk(values.astype(kind), deep=True)
    array.SetName(name)
    return array


def _write_obj(path: Path, mesh: Mesh) -> None:
    with path.open("w", encoding="ascii", newline="\n") as file:
        np.savetxt(file, mesh.points, "v %.5f %.5f %.5f", header=_title(mesh.frame))
        np.savetxt(file, mesh.triangles + 1, "f %d %d %d")


def _carp(mesh: Mesh) -> dict[str, Callable[[Path], None]]:
    """List openCARP's files: points in micrometres, tagged triangles, and one fibre a triangle."""

    def table(rows: np.ndarray, row_format: str, header: object = "") -> Callable[[Path], None]:
        return partial(np.savetxt, X=rows, fmt=row_format, header=str(header), comments="")

    # A mask says nothing of fibres, but a zero vector would mean bath. So each lies along its triangle's first edge.
    first, second, _ = mesh.points[mesh.triangles.T]
    fibres = (second - first) / np.maximum(np.linalg.norm(second - first, axis=1, keepdims=True), 1e-12)
    tags = mesh.cell_data["part"] if mesh.rims else np.full(len(mesh.triangles), mesh.label)
    return {
        ".pts": table(mesh.points * 1000, "%.3f", len(mesh.points)),
        ".elem": table(np.column_stack([mesh.triangles, tags]), "Tr %d %d %d %d", len(mesh.triangles)),
        ".lon": table(fibres, "%.6f", 1),
        **{f".{name}.dat": table(values, "%.5f") for name, values in mesh.point_data.items()},
        **{f".{name}.dat": table(values, "%d") for name, values in mesh.cell_data.items() if mesh.rims},
    }
