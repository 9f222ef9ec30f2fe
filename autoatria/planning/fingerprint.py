"""What the planner needs to know about each case."""

import numpy as np

from autoatria.geometry.box import Box
from autoatria.geometry.correction import Correction, Geometry
from autoatria.settings import Millimetres, Voxels
from autoatria.storage import Record, Stored


class Intensities(Record):
    # The 0.5th and 99.5th percentiles.
    low: float
    high: float
    mean: float
    std: float

    @classmethod
    def of(cls, values: np.ndarray) -> "Intensities":
        values = values.astype(np.float64)
        low, high = np.percentile(values, (0.5, 99.5))
        return cls(low=low, high=high, mean=values.mean(), std=values.std())


class StructurePrint(Record):
    volume_ml: float
    extent_mm: Millimetres
    # Shares of the structure's volume that each clean-up step would change.
    outside_largest_component: float
    in_holes: float


class CasePrint(Stored):
    """Sizes are in LPS axis order and true millimetres; `header` is what the file says."""

    name: str
    key: str
    header: Geometry
    correction: Correction | None
    shape: Voxels
    spacing: Millimetres
    limits: list[tuple[float, float]]
    intensities: list[Intensities]
    structure_intensities: list[Intensities]
    structures: dict[int, StructurePrint]
    # The voxel box around all structures, or None for an empty mask.
    bounds: tuple[tuple[int, int, int], tuple[int, int, int]] | None
    flags: list[str]

    @property
    def size_mm(self) -> np.ndarray:
        return np.multiply(self.shape, self.spacing)

    @property
    def box(self) -> Box:
        """This box lies around the structures, or around the scan if it has none."""
        return Box(*map(np.array, self.bounds)) if self.bounds else Box.whole(self.shape)


class Fingerprint(Stored):
    layout: str
    names: dict[int, str]
    merged: dict[int, tuple[int, ...]] = {}
    modalities: list[str]
    cases: list[CasePrint]
