"""What the planner needs to know about each case."""

from collections.abc import Collection
from typing import Literal

import numpy as np

from autoatria.geometry.box import Box
from autoatria.geometry.correction import Correction, Geometry
from autoatria.settings import Millimetres, Voxels
from autoatria.storage import Record, Stored

LayerName = Literal["ignored", "trimmed"]
Bounds = tuple[tuple[int, int, int], tuple[int, int, int]]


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
    # Formats 1 and 2 did not record its voxel box.
    bounds: Bounds | None = None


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
    bounds: Bounds | None
    flags: list[str]
    # The labels of the structures that nobody has labelled in it.
    unlabelled: list[int] = []
    # What the cache marks beside its mask: voxels to ignore, and those that were trimmed off but are still painted.
    layers: list[LayerName] = []
    is_model_labelled: bool = False
    # Where a model drew its mask and a person then checked it: "accepted" or "edited".
    model_drawn: str = ""
    # A digest of the outline of its labels, by which a mask without a scan is known as a copy of another case's.
    outline: str = ""

    @property
    def is_painted(self) -> bool:
        """A mask without a scan has no channels."""
        return not self.limits

    @property
    def size_mm(self) -> np.ndarray:
        return np.multiply(self.shape, self.spacing)

    @property
    def box(self) -> Box:
        """This box lies around the structures, or around the scan if it has none."""
        return Box(*map(np.array, self.bounds)) if self.bounds else Box.whole(self.shape)

    def box_around(self, labels: Collection[int]) -> Box:
        """Give the box around those of the structures that it has, or else around all."""
        bounds = [own.bounds for label, own in self.structures.items() if label in labels and own.bounds]
        return Box(np.min(bounds, axis=0)[0], np.max(bounds, axis=0)[1]) if bounds else self.box


class Fingerprint(Stored):
    layout: str
    names: dict[int, str]
    merged: dict[int, tuple[int, ...]] = {}
    modalities: list[str]
    cases: list[CasePrint]

    @property
    def unscored(self) -> list[str]:
        """Only people's labels on real scans are ever scored against, and these cases are not that."""
        return [case.name for case in self.cases if case.is_painted or case.is_model_labelled]
