"""Mesh files. Each says that its frame is LPS, in the place where 3D Slicer looks."""

import errno
from pathlib import Path

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonCore import vtkStringArray
from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

from autoatria.geometry.surface import Surface
from autoatria.storage import atomic
from autoatria.surfaces.polydata import to_polydata

SUFFIXES = (".vtp", ".stl")


def write_surface(path: Path, surface: Surface) -> None:
    polydata = to_polydata(surface)
    if path.suffix == ".stl":
        from vtkmodules.vtkIOGeometry import vtkSTLWriter

        writer = vtkSTLWriter()
        writer.SetFileTypeToBinary()
        writer.SetHeader("autoatria surface in millimetres. SPACE=LPS")
    else:
        normals, frame = numpy_to_vtk(surface.normals.astype(np.float32), deep=True), vtkStringArray()
        normals.SetName("Normals")
        polydata.GetPointData().SetNormals(normals)
        frame.SetName("SPACE")
        frame.InsertNextValue("LPS")
        polydata.GetFieldData().AddArray(frame)
        writer = vtkXMLPolyDataWriter()
        writer.SetCompressionLevel(1)
    writer.SetInputData(polydata)
    with atomic(path) as partial:
        # VTK reports failure in a return value; opening the file first gives the system's own reason.
        partial.touch()
        writer.SetFileName(str(partial))
        if not writer.Write() or writer.GetErrorCode():
            raise OSError(errno.ENOSPC, "the mesh could not be written in full")
