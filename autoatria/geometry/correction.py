"""What is true where a header is wrong."""

from typing import Annotated

import numpy as np
from pydantic import AfterValidator

from autoatria.geometry.grid import Grid, axis_directions
from autoatria.settings import Millimetres
from autoatria.storage import Record


def _valid_orientation(letters: str) -> str:
    axis_directions(letters.upper())
    return letters.upper()


Orientation = Annotated[str, AfterValidator(_valid_orientation)]


class Geometry(Record):
    """Headers get two things wrong: the spacing in mm, and the orientation. Both are in the file's axis order."""

    spacing: Millimetres
    orientation: Orientation

    @classmethod
    def of(cls, grid: Grid) -> "Geometry":
        return cls(spacing=tuple(grid.spacing.round(5)), orientation=grid.orientation)

    def matches(self, other: "Geometry") -> bool:
        return self.orientation == other.orientation and np.allclose(self.spacing, other.spacing, rtol=1e-3)

    def imposed_on(self, grid: Grid) -> Grid:
        """Give a grid this geometry. It keeps its origin and any tilt."""
        turn = axis_directions(self.orientation) @ axis_directions(grid.orientation).T
        return Grid.of(grid.shape, self.spacing, turn @ grid.direction, grid.origin)

    def against(self, other: "Geometry") -> dict[str, str]:
        """Write the settings in which this geometry, as the `header`, differs from the `other`."""
        ours, theirs = zip(*(pair for pair in zip(str(self).split(), str(other).split()) if pair[0] != pair[1]))
        return {"header": " ".join(ours), "other": " ".join(theirs)}

    def __str__(self) -> str:
        return f"spacing={','.join(f'{step:g}' for step in self.spacing)} orientation={self.orientation}"


class Correction(Record):
    header: Geometry
    true: Geometry

    def __str__(self) -> str:
        return f"{self.true} in place of the header's {self.header}"


class GeometryNote(Record):
    """A note records a mask's true geometry. It holds only while the mask has the header that it had."""

    true: Geometry
    # Format 1 did not say which header a note was about.
    header: Geometry | None = None
