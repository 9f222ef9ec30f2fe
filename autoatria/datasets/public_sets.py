"""The public sets whose headers are wrong, and how their files are known."""

import re
from dataclasses import dataclass

from autoatria.geometry.correction import Correction, Geometry
from autoatria.geometry.grid import Grid


@dataclass(frozen=True)
class MisheadedSet:
    # A regular expression for a file's name without its suffix.
    file_name: str
    # What the header says, then what is true: the spacing in millimetres, and the orientation.
    header: tuple[tuple[float, float, float], str]
    true: tuple[tuple[float, float, float], str]
    # How many its scans have. A file with fewer may be a crop; one with more has been resampled, header and all.
    slices: range

    @property
    def correction(self) -> Correction:
        header, true = (Geometry(spacing=spacing, orientation=axes) for spacing, axes in (self.header, self.true))
        return Correction(header=header, true=true)

    def could_hold(self, grid: Grid) -> bool:
        return grid.shape[2] <= self.slices[-1] and self.correction.header.matches(Geometry.of(grid))

    def holds(self, file_stem: str, grid: Grid) -> bool:
        return bool(re.fullmatch(self.file_name, file_stem, re.IGNORECASE)) and self.could_hold(grid)


MISHEADED_SETS = (
    # The Decathlon's Task02_Heart.
    MisheadedSet(r"la_0\d\d(_0000)?", ((1.25, 1.25, 1.37), "RAS"), ((1.25, 1.25, 1.37), "ASR"), slices=range(80, 181)),
    # The 2018 Atrial Segmentation Challenge.
    MisheadedSet("lgemri|laendo|lawall", ((1, 1, 1), "LPS"), ((0.625, 0.625, 1.25), "LPS"), slices=range(88, 89)),
)
