"""What Python callers may give as a scan or a mask: a path, a SimpleITK image or a nibabel image."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from autoatria.errors import UserError
from autoatria.io.nifti import from_nibabel
from autoatria.io.volume import Volume

if TYPE_CHECKING:
    from nibabel.spatialimages import SpatialImage
    from SimpleITK import Image

type ImageLike = str | os.PathLike[str] | Image | SpatialImage


def as_source(given: object) -> Path | Volume:
    if isinstance(given, str | os.PathLike):
        return Path(given)
    # A library that has not been imported can't have made the object.
    if (itk := sys.modules.get("SimpleITK")) and isinstance(given, itk.Image):
        from autoatria.io.itk import from_image

        return from_image(given)
    if (images := sys.modules.get("nibabel.spatialimages")) and isinstance(given, images.SpatialImage):
        return from_nibabel(given)
    cause = f"it is a {type(given).__name__}, which does not say where its voxels lie"
    raise UserError("the image", cause, "Give a path, a SimpleITK image or a nibabel image.")
