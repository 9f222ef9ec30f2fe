"""Measuring the size and shape of one structure. docs/prediction.md defines each measure."""

import numpy as np

from autoatria.geometry.surface import Surface
from autoatria.result import Measures


def measure(volume_ml: float, surface: Surface) -> Measures:
    areas, centres = np.linalg.norm(surface.area_vectors, axis=1), surface.centres
    radii = np.linalg.norm(centres - np.average(centres, axis=0, weights=areas), axis=1)
    radius = np.average(radii, weights=areas)
    deviation = np.sqrt(np.average((radii - radius) ** 2, weights=areas))
    across, deep, tall = np.ptp(surface.points, axis=0)
    return Measures(
        volume_ml=volume_ml,
        surface_cm2=areas.sum() / 100,
        extent_lr_mm=across,
        extent_ap_mm=deep,
        extent_si_mm=tall,
        sphericity=100 * (1 - deviation / radius),
    )
