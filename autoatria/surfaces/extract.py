"""From a mask to a smooth, closed, outward-facing surface with the mask's volume and centre."""

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D, vtkWindowedSincPolyDataFilter

from autoatria.geometry.box import Box
from autoatria.geometry.grid import Grid
from autoatria.geometry.surface import Mesh, Surface
from autoatria.surfaces.polydata import from_polydata, to_polydata

_SMOOTHING_ITERATIONS = 40
_PASS_BAND = 0.005
# In voxels. Under a half, so that smoothing can't flatten a wall or a vein that is one voxel thick.
_MAX_MOVE = 0.45


def extract_mesh(mask: np.ndarray, label: int, grid: Grid) -> Mesh | None:
    """Mesh the structure with this value, if the mask holds it."""
    surface = extract_surface(mask == label, grid)
    return Mesh(surface.points, surface.triangles, label) if surface else None


def extract_surface(inside: np.ndarray, grid: Grid) -> Surface | None:
    """Give the surface in patient millimetres, LPS. A structure cut by the scan's edge is closed there."""
    if (box := Box.bounding(inside)) is None:
        return None
    crop = np.pad(inside[box.slices], 1)
    voxels = np.argwhere(crop)
    surface = with_volume(_smoothed(_contour(crop)), len(voxels), voxels.mean(axis=0))
    return surface.transformed(grid.cropped(box.grown(1, 1).slices).affine)


def with_volume(surface: Surface, volume: float, centroid: np.ndarray) -> Surface:
    """Give back, evenly along the normals, what smoothing took."""
    normals = surface.normals
    for _ in range(20):
        missing = volume - surface.volume_and_centroid()[0]
        if abs(missing) < 1e-4 * volume:
            break
        offset = missing / np.einsum("ij,ij->", surface.point_area_vectors, normals)
        surface = Surface(surface.points + np.clip(offset, -0.2, 0.2) * normals, surface.triangles)
    return Surface(surface.points + centroid - surface.volume_and_centroid()[1], surface.triangles)


def _contour(inside: np.ndarray) -> Surface:
    image = vtkImageData()
    image.SetDimensions(*inside.shape)
    image.GetPointData().SetScalars(numpy_to_vtk(inside.ravel(order="F").astype(np.float32), deep=True))
    contour = vtkFlyingEdges3D()
    contour.SetInputData(image)
    contour.SetValue(0, 0.5)
    contour.ComputeNormalsOff()
    contour.ComputeScalarsOff()
    contour.Update()
    return from_polydata(contour.GetOutput())


def _smoothed(surface: Surface) -> Surface:
    smoother = vtkWindowedSincPolyDataFilter()
    smoother.SetInputData(to_polydata(surface))
    smoother.SetNumberOfIterations(_SMOOTHING_ITERATIONS)
    smoother.SetPassBand(_PASS_BAND)
    smoother.NormalizeCoordinatesOn()
    smoother.Update()
    moves = from_polydata(smoother.GetOutput()).points - surface.points
    moves *= _MAX_MOVE / np.maximum(np.linalg.norm(moves, axis=1, keepdims=True), _MAX_MOVE)
    return Surface(surface.points + moves, surface.triangles)
