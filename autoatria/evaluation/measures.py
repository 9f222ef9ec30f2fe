"""The size and shape of one structure. docs/prediction.md defines each measure."""

import numpy as np

from autoatria.geometry.surface import Surface
from autoatria.storage import Record


class Measures(Record):
    volume_ml: float = 0
    surface_cm2: float | None = None
    extent_lr_mm: float | None = None
    extent_ap_mm: float | None = None
    extent_si_mm: float | None = None
    sphericity: float | None = None
    # The share of the area above each threshold of the image intensity ratio, where that was asked for.
    fibrosis: dict[str, float] = {}

    def row(self) -> dict[str, float | None]:
        return self.model_dump(exclude={"fibrosis"}) | self.fibrosis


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
