"""What the planner needs to know about each case."""

import numpy as np

from autoatria.datasets.loading import Loaded
from autoatria.geometry.box import Box
from autoatria.geometry.correction import Correction, Geometry
from autoatria.geometry.morphology import filled, label_boxes, pieces
from autoatria.planning.preprocess import Scan, thinned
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
        """Around the structures, or around the scan if it has none."""
        return Box(*map(np.array, self.bounds)) if self.bounds else Box.whole(self.shape)


class Fingerprint(Stored):
    layout: str
    names: dict[int, str]
    merged: dict[int, tuple[int, ...]] = {}
    modalities: list[str]
    cases: list[CasePrint]


def fingerprint_case(
    name: str, key: str, loaded: Loaded, scan: Scan, mask: np.ndarray, flags: tuple[str, ...]
) -> CasePrint:
    structures = {}
    for label, box in label_boxes(mask).items():
        inside = mask[box.slices] == label
        voxels = np.count_nonzero(inside)
        structures[label] = StructurePrint(
            volume_ml=voxels * loaded.grid.voxel_ml,
            extent_mm=tuple(scan.spacing * box.shape),
            outside_largest_component=1 - pieces(inside)[1].max() / voxels,
            in_holes=np.count_nonzero(filled(inside) & (mask[box.slices] == 0)) / voxels,
        )
    outer = Box.bounding(mask)
    labelled = [voxels[outer.slices][mask[outer.slices] > 0] for voxels in scan.channels] if outer else []
    return CasePrint.model_validate(
        {
            "name": name,
            "key": key,
            "header": Geometry.of(loaded.stored.grid),
            "correction": loaded.correction,
            "shape": scan.shape,
            "spacing": scan.spacing.tolist(),
            "limits": scan.limits,
            "intensities": [Intensities.of(thinned(voxels)) for voxels in scan.channels],
            "structure_intensities": [Intensities.of(values) for values in labelled],
            "structures": structures,
            "bounds": outer and (outer.low.tolist(), outer.high.tolist()),
            "flags": [*dict.fromkeys((*loaded.stored.flags, *flags))],
        }
    )
