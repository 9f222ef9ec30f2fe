"""The plan: every decision that follows from the dataset. `plan.yaml` is this, and may be edited."""

import math
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from autoatria.geometry.correction import Correction
from autoatria.geometry.grid import triple
from autoatria.scans.location import Centre
from autoatria.scans.network_input import Channel
from autoatria.settings import Millimetres, Voxels
from autoatria.storage import Record, Stored

HEADING = """\
# You may edit this plan before training. docs/datasets.md explains each field.
# Triples run along the patient's left-right, front-back and foot-head axes.
"""


Fit = Literal["resample", "crop", "native", "resize"]


class CleanUp(Record):
    largest_component: bool
    fill_holes: bool
    opening_radius: NonNegativeInt = 0


class Structure(Record):
    name: str
    label: PositiveInt
    # Other values of the training masks that count as this structure.
    merged: tuple[PositiveInt, ...] = ()
    smallest_ml: float
    largest_ml: float
    # Whether the training masks have it in parts, as with separate veins.
    several_pieces: bool = False
    # An extra structure is learned, but does not size or place the cuboid, and is written only when asked for.
    is_extra: bool = False
    clean_up: CleanUp


class Stage(Record):
    """A stage is the grid that one network sees, with its stride and kernel at each level."""

    spacing: Millimetres
    size_mm: Millimetres
    strides: Annotated[list[Voxels], Field(min_length=1)]
    kernels: list[Voxels]
    # How a scan meets the grid. resample: to `spacing`, searching all of it. crop: the same, but only
    # its middle. native: it keeps its own voxels. resize: it is stretched to fill the grid.
    fit: Fit = "resample"

    @model_validator(mode="after")
    def _levels_agree(self) -> Self:
        if len(self.kernels) != len(self.strides) or any(n % 2 == 0 for k in self.kernels for n in k):
            raise ValueError("there must be one kernel for each stride, and kernel sizes must be odd")
        return self

    @property
    def multiple(self) -> np.ndarray:
        """The network takes any shape that this divides."""
        return np.prod(self.strides, axis=0)

    @property
    def shape(self) -> tuple[int, ...]:
        blocks = np.divide(self.size_mm, self.spacing) / self.multiple
        return tuple(math.ceil(count - 1e-3) * int(n) for count, n in zip(blocks, self.multiple))

    def fitted(self, scan_spacing: ArrayLike, scan_shape: ArrayLike) -> "Stage":
        """Give the grid for one scan: the same shape, at the spacing in mm that `fit` gives it."""
        if self.fit not in ("native", "resize"):
            return self
        spacing = np.asarray(scan_spacing, float) * (np.asarray(scan_shape) / self.shape if self.fit == "resize" else 1)
        return self.replace(spacing=tuple(spacing), size_mm=tuple(spacing * self.shape))

    def __str__(self) -> str:
        return f"{triple(self.shape)} voxels of {triple(self.spacing)} mm"


class Plan(Stored):
    structures: Annotated[list[Structure], Field(min_length=1)]
    channels: Annotated[list[Channel], Field(min_length=1)]
    locator: Stage | None
    roi: Stage
    largest_scan_mm: Millimetres
    corrections: list[Correction]
    clahe: bool = False
    # What of the located structures the cuboid is centred on.
    centre: Centre = "box"
    # In a merge of models that all say so, voxels that two of them claim get a label of their own.
    mark_overlap: bool = False
    # How far masks are drawn in on LGE scans, for a model that learned from none.
    lge_offset_mm: NonNegativeFloat = 0

    @model_validator(mode="after")
    def _has_a_main_structure(self) -> Self:
        if not self.main:
            raise ValueError("at least one structure must have is_extra: false")
        return self

    @property
    def stages(self) -> dict[Literal["locator", "roi"], Stage]:
        return {"locator": self.locator, "roi": self.roi} if self.locator else {"roi": self.roi}

    @property
    def labels(self) -> dict[str, tuple[int, ...]]:
        return {structure.name: (structure.label, *structure.merged) for structure in self.structures}

    @property
    def main(self) -> dict[int, Structure]:
        """These are the structures that are not extra, each under its class in the networks' output."""
        return {index: own for index, own in enumerate(self.structures, 1) if not own.is_extra}

    @property
    def names(self) -> dict[int, str]:
        return {structure.label: structure.name for structure in self.structures}
