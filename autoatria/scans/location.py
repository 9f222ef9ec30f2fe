"""Where in a scan its structures are."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import numpy as np

from autoatria.geometry.box import Box

Centre = Literal["box", "barycentre"]


@dataclass(frozen=True)
class Location:
    """A location marks structures on a lattice of `spacing` mm over a scan: 1 for the plan's first, and so on."""

    classes: np.ndarray
    spacing: np.ndarray

    def of_only(self, classes: Collection[int]) -> "Location":
        """Keep these classes, unless it has none of them: any other still says roughly where to look."""
        kept = self.classes * np.isin(self.classes, [*classes])
        return Location(kept, self.spacing) if kept.any() else self

    def box(self, spacing: tuple[float, ...]) -> Box | None:
        """Give the box around all structures on the lattice of another spacing."""
        box = Box.bounding(self.classes)
        return box and box.scaled(self.spacing / spacing)

    def centre_mm(self, kind: Centre) -> np.ndarray | None:
        """Give the structures' centre in millimetres from the scan's corner."""
        if (box := Box.bounding(self.classes)) is None:
            return None
        if kind == "box":
            return box.centre * self.spacing
        return (np.argwhere(self.classes[box.slices]).mean(axis=0) + box.low + 0.5) * self.spacing
