"""An interactive window: surfaces over three slices of the scan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import vtkmodules.vtkInteractionStyle
import vtkmodules.vtkRenderingFreeType
import vtkmodules.vtkRenderingOpenGL2
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkFiltersCore import vtkPolyDataNormals
from vtkmodules.vtkInteractionWidgets import vtkImagePlaneWidget
from vtkmodules.vtkRenderingAnnotation import vtkScalarBarActor
from vtkmodules.vtkRenderingCore import (
    vtkActor,
    vtkColorTransferFunction,
    vtkPolyDataMapper,
    vtkRenderer,
    vtkRenderWindow,
    vtkRenderWindowInteractor,
)

from autoatria.geometry.surface import Surface
from autoatria.surfaces.polydata import to_polydata


@dataclass(frozen=True)
class ColourBar:
    title: str
    # A value -> its red, green and blue from 0 to 255. The colours between them are interpolated.
    scale: Mapping[float, tuple[int, int, int]]


def show(
    title: str,
    surfaces: Sequence[tuple[Surface, np.ndarray]],
    image: np.ndarray | None,
    spacing: np.ndarray,
    bar: ColourBar | None = None,
) -> None:
    """Open the window until the user closes it.

    `image` is in LPS order and runs from 0 to 1. Surfaces are in millimetres from its first voxel, and each comes with
    its triangles' colours.
    """
    renderer, window, interactor = vtkRenderer(), vtkRenderWindow(), vtkRenderWindowInteractor()
    renderer.SetBackground(0.08, 0.09, 0.11)
    window.AddRenderer(renderer)
    window.SetSize(1000, 800)
    window.SetWindowName(title)
    interactor.SetRenderWindow(window)
    interactor.SetInteractorStyle(vtkmodules.vtkInteractionStyle.vtkInteractorStyleTrackballCamera())
    for surface, colours in surfaces:
        normals, mapper, actor = vtkPolyDataNormals(), vtkPolyDataMapper(), vtkActor()
        data = to_polydata(Surface(surface.points, surface.triangles))
        data.GetCellData().SetScalars(numpy_to_vtk(colours, deep=True))
        normals.SetInputData(data)
        normals.SplittingOff()
        mapper.SetInputConnection(normals.GetOutputPort())
        actor.SetMapper(mapper)
        renderer.AddActor(actor)
    if bar:
        renderer.AddViewProp(_bar_actor(bar))
    camera = renderer.GetActiveCamera()
    # From behind, a little left and above, as an atrium is usually shown.
    camera.SetPosition(0.2, 1, 0.3)
    camera.SetViewUp(0, 0, 1)
    renderer.ResetCamera()
    camera.Zoom(0.75)
    centre = np.array(camera.GetFocalPoint())
    # The coronal slice goes through the structure farthest from the camera, so that it hides none.
    centre[1] = min((surface.points[:, 1].mean() for surface, _ in surfaces), default=0)
    # The widgets must outlive the event loop.
    planes = (
        [] if image is None else _slices(image, spacing, centre if surfaces else spacing * image.shape / 2, interactor)
    )
    if surfaces:
        renderer.ResetCameraClippingRange()
    else:
        renderer.ResetCamera()
    window.Render()
    interactor.Start()
    for plane in planes:
        plane.Off()


def _bar_actor(bar: ColourBar) -> vtkScalarBarActor:
    colours, actor = vtkColorTransferFunction(), vtkScalarBarActor()
    for value, colour in bar.scale.items():
        colours.AddRGBPoint(value, *np.divide(colour, 255))
    actor.SetLookupTable(colours)
    actor.SetCustomLabels(numpy_to_vtk(np.array([*bar.scale], float), deep=True))
    actor.UseCustomLabelsOn()
    actor.SetTitle(bar.title.replace(" ", "\n"))
    actor.SetVerticalTitleSeparation(12)
    actor.SetMaximumWidthInPixels(80)
    actor.SetPosition(0.89, 0.2)
    actor.SetHeight(0.6)
    return actor


def _slices(
    image: np.ndarray, spacing: np.ndarray, centre: np.ndarray, interactor: vtkRenderWindowInteractor
) -> list[vtkImagePlaneWidget]:
    data = vtkImageData()
    data.SetDimensions(*image.shape)
    data.SetSpacing(*spacing)
    data.GetPointData().SetScalars(numpy_to_vtk((image * 255).astype(np.uint8).ravel(order="F"), deep=True))
    planes = []
    for axis in range(3):
        plane = vtkImagePlaneWidget()
        plane.SetInteractor(interactor)
        plane.SetInputData(data)
        plane.SetPlaneOrientation(axis)
        plane.SetSlicePosition(centre[axis])
        plane.SetWindowLevel(200, 100)
        plane.GetTexturePlaneProperty().SetOpacity(1 if axis == 1 else 0.6)
        plane.On()
        planes.append(plane)
    return planes
