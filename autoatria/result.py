"""The one type that a scan leaves as. Each step of the pipeline takes a result and gives a fuller one."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from autoatria.datasets.case import Labels
from autoatria.flags import Flag, doubts
from autoatria.geometry.box import Box
from autoatria.geometry.correction import Correction
from autoatria.geometry.grid import Grid
from autoatria.geometry.surface import Mesh
from autoatria.scans.location import Location
from autoatria.scans.scan import Scan
from autoatria.storage import Record

if TYPE_CHECKING:
    from autoatria.io.itk import Image

# Structure name -> signal -> value. A structure that was not found has no entry.
Readings = dict[str, dict[str, float]]


class Ostium(Record):
    """An ostium is the cross-section where a vein or the appendage leaves the body."""

    max_mm: float
    min_mm: float
    area_mm2: float


class Measures(Record):
    """These give the size and shape of one structure. docs/prediction.md and docs/anatomy.md define each."""

    volume_ml: float = 0
    surface_cm2: float | None = None
    extent_lr_mm: float | None = None
    extent_ap_mm: float | None = None
    extent_si_mm: float | None = None
    sphericity: float | None = None
    # An atrium has these once its parts are named.
    body_volume_ml: float | None = None
    appendage_volume_ml: float | None = None
    body_sphericity: float | None = None
    body_ap_mm: float | None = None
    veins: int | None = None
    ostia: dict[str, Ostium] = {}
    # The patient's body surface area, where a table gave height and weight.
    bsa_m2: float | None = None
    # The share of the whole surface above each threshold of the image intensity ratio, where that was asked for.
    fibrosis: dict[str, float] = {}
    # Such shares of the body's wall alone, of each of its regions, and of the blood pool.
    wall_fibrosis: dict[str, float] = {}

    def row(self) -> dict[str, float | None]:
        """Give the columns of `results.csv`. Those that only some cases have come last."""
        always = self.model_dump(exclude={"ostia", "bsa_m2", "fibrosis", "wall_fibrosis"})
        ostia = {f"{name}_{key}": size for name, own in self.ostia.items() for key, size in own.model_dump().items()}
        return always | self._indexed() | ostia | self.fibrosis | self.wall_fibrosis

    def _indexed(self) -> dict[str, float | None]:
        if not self.bsa_m2:
            return {}
        volumes = self.model_dump(include={"volume_ml", "body_volume_ml", "appendage_volume_ml"})
        return {"bsa_m2": self.bsa_m2} | {f"{name}_m2": ml and ml / self.bsa_m2 for name, ml in volumes.items()}


class Summary(Record):
    """A summary is what is known of a case once its voxels and surfaces have been written."""

    structures: Labels = {}
    measures: dict[str, Measures] = {}
    expected_dice: dict[str, float] = {}
    # Flags and notes as data.
    remarks: list[Flag] = []
    corrected: Correction | None = None
    model: str = ""

    def about(self, structure: str) -> "Summary":
        """Keep the remarks on one structure and on the case as a whole."""
        others = {*self.structures} - {structure}
        return self.replace(remarks=[flag for flag in self.remarks if flag.structure not in others])

    @property
    def flags(self) -> list[str]:
        """A sentence gives each reason to doubt the result. There are none when all is well."""
        return [str(flag) for flag in doubts(self.remarks)]

    @property
    def notes(self) -> list[str]:
        """A sentence gives each thing that is worth knowing, and is no reason to doubt."""
        return [str(flag) for flag in self.remarks if flag.is_note]

    @property
    def correction(self) -> str:
        """It says what was taken in place of the header's spacing or orientation, and is empty if nothing was."""
        return str(self.corrected or "")


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A result is a scan with its mask, meshes, measures and flags."""

    scan: Scan
    structures: Labels
    # These fill `box` of the scan's grid, in LPS order. The rest is background.
    labels: np.ndarray
    box: Box
    # The probability of each voxel's likeliest class. A user's own mask has none.
    confidence: np.ndarray | None = None
    location: Location | None = None
    readings: Readings = field(default_factory=dict)
    # The model's estimate of each structure's Dice, where it has been calibrated.
    expected_dice: dict[str, float] = field(default_factory=dict)
    # Flags and notes as data.
    remarks: tuple[Flag, ...] = ()
    # In true patient millimetres, for each structure that was found.
    meshes: dict[str, Mesh] = field(default_factory=dict)
    # With `open=true`, each atrium's sheet, which is open at its veins and its valve.
    open_meshes: dict[str, Mesh] = field(default_factory=dict)
    measures: dict[str, Measures] = field(default_factory=dict)
    model: str = ""
    # The value of each atrial voxel's `Part`, over `box` like `labels`. It is 0 in an atrium whose parts have no names.
    parts: np.ndarray | None = None
    # Where the structures that `with_only` dropped lie within `box`, by name. They show an atrium's valve and veins.
    neighbours: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of_mask(cls, scan: Scan, structures: Labels, mask: np.ndarray) -> "Result":
        """Start from a mask in LPS order that no model made."""
        box = Box.bounding(mask) or Box.whole((1, 1, 1))
        return cls(scan, structures, np.array(mask[box.slices]), box, remarks=scan.flags)

    @property
    def mask(self) -> "Image":
        """The mask is a SimpleITK image on the scan's own grid."""
        return self._as_image(self.stored_mask())

    @property
    def uncertainty(self) -> "Image | None":
        """It gives the chance in per cent that each voxel's class is wrong, as an image like the mask."""
        return None if self.confidence is None else self._as_image(self.stored_uncertainty())

    @property
    def parts_mask(self) -> "Image | None":
        """It gives each atrial voxel's part, as an image like the mask."""
        return None if self.parts is None else self._as_image(self.stored_parts())

    @property
    def summary(self) -> Summary:
        return Summary(
            structures=self.structures,
            measures=self.measures,
            expected_dice={name: dice for name, dice in self.expected_dice.items() if name in self.structures},
            remarks=list(self.remarks),
            corrected=self.scan.correction,
            model=self.model,
        )

    @property
    def flags(self) -> list[str]:
        """A sentence gives each reason to doubt the result. There are none when all is well."""
        return self.summary.flags

    @property
    def notes(self) -> list[str]:
        """A sentence gives each thing that is worth knowing, and is no reason to doubt."""
        return self.summary.notes

    @property
    def correction(self) -> str:
        """It says what was taken in place of the header's spacing or orientation, and is empty if nothing was."""
        return self.summary.correction

    @property
    def grid(self) -> Grid:
        """It says where the voxels of `labels` lie in the patient."""
        return self.scan.grid.cropped(self.box.slices)

    def volume_ml(self, label: int | None = None) -> float:
        """Measure the structure with this value in the mask, or else all of them together."""
        return float(np.count_nonzero(self.labels == label if label else self.labels) * self.scan.grid.voxel_ml)

    def with_only(self, structures: Labels) -> "Result":
        """Drop the other structures from the mask, and the flags that concern only them."""
        if structures == self.structures:
            return self
        labels = self.labels * np.isin(self.labels, [own[0] for own in structures.values()])
        remarks = tuple(flag for flag in self.remarks if flag.structure in (None, *structures))
        dropped = {name: self.labels == own[0] for name, own in self.structures.items() if name not in structures}
        return replace(
            self, structures=structures, labels=labels, remarks=remarks, neighbours=self.neighbours | dropped
        )

    def with_stored_parts(self, parts: np.ndarray) -> "Result":
        """Take a user's own parts, which fill the scan in its file's axis order. They are then used as they are."""
        return replace(self, parts=np.array(self.scan.turn.apply(parts)[self.box.slices]))

    def with_remarks(self, *remarks: Flag) -> "Result":
        return replace(self, remarks=(*self.remarks, *remarks))

    def stored_mask(self) -> np.ndarray:
        """Give the whole mask in its file's axis order."""
        return self.scan.in_file_order(self.labels, self.box)

    def stored_parts(self) -> np.ndarray:
        """Give the whole parts volume in its file's axis order."""
        assert self.parts is not None
        return self.scan.in_file_order(self.parts, self.box)

    def stored_uncertainty(self) -> np.ndarray:
        """Give 100 less each voxel's confidence in per cent, in the file's axis order."""
        assert self.confidence is not None
        return self.scan.in_file_order(np.rint(100 * (1 - self.confidence).clip(0, 1)).astype(np.uint8), self.box)

    def _as_image(self, voxels: np.ndarray) -> "Image":
        from autoatria.io.itk import to_image

        return to_image(self.scan.overlay(voxels))

    def __repr__(self) -> str:
        volumes = ", ".join(f"{name} {own.volume_ml:.1f} mL" for name, own in self.measures.items())
        return f"<Result: {volumes or 'not measured'}; flags {[flag.code for flag in doubts(self.remarks)]}>"
