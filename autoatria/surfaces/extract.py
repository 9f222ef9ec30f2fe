"""From a mask to a smooth, closed, outward-facing surface with the mask's volume and centre."""

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D, vtkWindowedSincPolyDataFilter

from autoatria.geometry.box import Box
from autoatria.geometry.grid import Grid
from autoatria.geometry.handles import count_handles, without_handles
from autoatria.geometry.surface import Mesh, Surface
from autoatria.surfaces.polydata import from_polydata, to_polydata

_SMOOTHING_ITERATIONS = 40
_PASS_BAND = 0.005
# In voxels. Under a half, so that smoothing can't flatten a wall or a vein that is one voxel thick.
_MAX_MOVE = 0.45
# A structure that may have true rings keeps the thick ones, and keeps all if it has this many.
_THICKEST_HANDLE_MM2, _POROUS = 100, 20


def extract_mesh(mask: np.ndarray, label: int, grid: Grid, keeps_rings: bool = False) -> Mesh | None:
    """Mesh the structure with this value, if the mask holds it, without handles. True rings may be kept."""
    inside = mask == label
    if (box := Box.bounding(inside)) is None:
        return None
    inside = shape = inside[box.slices]
    handles = left = count_handles(inside)
    if handles and not (keeps_rings and handles > _POROUS):
        shape = without_handles(inside, grid.spacing, _THICKEST_HANDLE_MM2 if keeps_rings else np.inf)
        left = count_handles(shape)
    surface = _surface(shape, inside).transformed(grid.cropped(box.grown(1, 1).slices).affine)
    return Mesh(surface.points, surface.triangles, label, removed_handles=handles - left)


def extract_surface(inside: np.ndarray, grid: Grid) -> Surface | None:
    """Give the surface in patient millimetres, LPS. A structure cut by the scan's edge is closed there."""
    if (box := Box.bounding(inside)) is None:
        return None
    crop = inside[box.slices]
    return _surface(crop, crop).transformed(grid.cropped(box.grown(1, 1).slices).affine)


def _surface(shape: np.ndarray, inside: np.ndarray) -> Surface:
    """Outline one mask, and give it another's volume and centre. Points are in voxels of a frame one larger."""
    counts = [inside.sum(axis=others) for others in ((1, 2), (0, 2), (0, 1))]
    centre = np.array([np.average(np.arange(len(own)) + 1, weights=own) for own in counts])
    return with_volume(_smoothed(_contour(np.pad(shape, 1))), counts[0].sum(), centre)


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
