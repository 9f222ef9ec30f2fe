"""Judging a mesh by VTK's filters and by counting, with none of the code that made it."""

import numpy as np
from vtkmodules.vtkFiltersCore import vtkFeatureEdges, vtkPolyDataConnectivityFilter

from autoatria.surfaces.polydata import to_polydata


def _edges(polydata, kind):
    edges = vtkFeatureEdges()
    edges.SetInputData(polydata)
    edges.ExtractAllEdgeTypesOff()
    getattr(edges, f"{kind}EdgesOn")()
    edges.Update()
    return edges.GetOutput()


def _pieces(polydata):
    pieces = vtkPolyDataConnectivityFilter()
    pieces.SetInputData(polydata)
    pieces.SetExtractionModeToAllRegions()
    pieces.Update()
    return pieces.GetNumberOfExtractedRegions()


def count_pieces(mesh):
    return _pieces(to_polydata(mesh))


def faults(mesh, holes):
    """List what keeps a mesh from being one manifold sheet with this many holes and no handle."""
    polydata, count = to_polydata(mesh), len(mesh.points)
    starts, ends = mesh.triangles.ravel(), np.roll(mesh.triangles, 1, axis=1).ravel()
    edges = len(np.unique(np.minimum(starts, ends) * count + np.maximum(starts, ends)))
    rims = _edges(polydata, "Boundary")
    checks = {
        "several pieces": _pieces(polydata) == 1,
        "not manifold": not _edges(polydata, "NonManifold").GetNumberOfCells(),
        "wound both ways": len(np.unique(starts * count + ends)) == len(starts),
        "rims that touch": rims.GetNumberOfCells() == rims.GetNumberOfPoints(),
        "another number of holes": _pieces(rims) == holes,
        "a handle": count - edges + len(mesh.triangles) == 2 - holes,
        "an empty triangle": mesh.areas.min() > 1e-6,
    }
    return [fault for fault, is_well in checks.items() if not is_well]


def _degrees_between(first, second):
    cosines = (first * second).sum(axis=-1) / np.linalg.norm(first, axis=-1) / np.linalg.norm(second, axis=-1)
    return np.degrees(np.arccos(cosines.clip(-1, 1)))


def smallest_angles(mesh):
    corners = mesh.points[mesh.triangles]
    return _degrees_between(*(np.roll(corners, turn, axis=1) - corners for turn in (1, 2))).min(axis=1)


def rim_turns(mesh):
    """Give the angle in degrees between each edge of a rim and the next. A ragged rim's are 60 or more."""
    steps = [mesh.points[rim] - mesh.points[np.roll(rim, 1)] for rim in mesh.rims.values()]
    return np.concatenate([_degrees_between(own, np.roll(own, 1, axis=0)) for own in steps])
