"""What a user should know about a result. A flag is data; its sentence is made when it is shown."""

from collections.abc import Iterable
from typing import Self

from pydantic import model_validator

from autoatria.storage import Record

_CHECK = "check the mask"
_TEACH = "fine-tune on scans like this one"
_FINE_TUNE = f"{_CHECK}, and {_TEACH} if it is poor"
_HEADER = "set spacing= or orientation= if the header's are wrong"
_AND_HEADER = f"{_CHECK}, and {_HEADER}"

# Codes are stable; sentences may be reworded. These are the reasons to doubt that a predicted mask itself gives.
_OF_THE_MASK = {
    "not_found": f"Nothing was found of {{structure}}: check that the scan shows it, {_HEADER}, or {_TEACH}.",
    "volume": (
        "The volume of {structure}, {volume_ml:.3g} mL, is far outside the {smallest_ml:.3g} to {largest_ml:.3g} mL in "
        f"training: {_AND_HEADER}."
    ),
    "fold_disagreement": f"The folds disagree about {{structure}}: {_FINE_TUNE}.",
    "likely_wrong": f"{{structure}} is likely to be wrong, at an expected Dice of {{expected_dice:.2f}}: {_FINE_TUNE}.",
    "edge_contact": "{structure} touches the scan's edge, so its volume may be too small: use a scan that covers it.",
    # Output folders of format 2 hold these.
    "doubt": f"The network is less sure of {{structure}} than on any scan like its own: {_FINE_TUNE}.",
    "locator_dice": f"The locator and the ROI network disagree about {{structure}}: {_FINE_TUNE}.",
    "compactness": f"The shape of {{structure}} is unlike those in training: {_AND_HEADER}.",
    "brightness": f"The contrast of {{structure}} is unlike that in training: {_FINE_TUNE}.",
    "noise": f"The scan is noisier inside {{structure}} than those in training: {_FINE_TUNE}.",
}
# These are about an atrium's parts and what is made of them. The mask itself may be right.
_OF_THE_PARTS = {
    "parts_unsure": (
        "The parts of {structure} have no names, since {cause}: check the mask and orientation=, or label them in "
        "the parts volume."
    ),
    "veins_missing": "No {missing} was found in {structure}: check the veins' names, and correct the parts if need be.",
    "narrow_trunk": "The {trunk} of {structure} is no wider than one vein: check whether the mask lacks the other.",
    "stray_limb": "{structure} has a limb that is no vein or appendage, and counts as body: look for a leak there.",
    "vein_count": "{structure} has {veins} pulmonary veins, where three to six are usual: check its parts.",
    "stray_parts": "The parts of {structure} hold {found}, which are none of its own and count as body: correct them.",
    "not_opened": "{structure} has no open mesh, since {cause}: check its parts, or try another edge=.",
    "no_atrium": "There is no open mesh, since no structure is named as an atrium: name it, as in labels=LA:1.",
    "not_lge": (
        "The wall of {structure} is dark against the blood, so its fibrosis figures mean nothing: check that the scan "
        "is LGE, and that the mask stops at the wall."
    ),
}
# Its file, its geometry and the later steps give the others.
_OTHERS = {
    "no_orientation": "The header gives no orientation, so LPS was assumed: set orientation= if that is wrong.",
    "transforms_differ": (
        "The header's qform and sform disagree by {apart_mm:.1f} mm. The sform was used: check the mesh."
    ),
    "not_finite": "{voxels} voxels were NaN or infinite and were filled with the darkest value: check the scan.",
    "segments_overlap": "Segments '{other}' and '{structure}' overlap in {voxels} voxels, which went to the smaller.",
    "stale_geometry": (
        "This mask was once recorded as truly {recorded}, but that may no longer hold, so its header's {header} was "
        "used: set spacing= and orientation= to what is true now."
    ),
    "unsure_geometry": (
        "Nothing shows whether this header is right. As the header has it, and as measured here, the volume is "
        "{header_ml:.3g} mL; read as other scans with this header had to be, it is {other_ml:.3g} mL. Settle it with "
        "{header}, or with {other}."
    ),
    "reoriented": (
        "The scan seems to lie as orientation={taken}, not {believed}, and was segmented and meshed so: check the "
        "mesh's left and right, and set orientation= to settle it."
    ),
    "absent": "The mask holds no {structure}, so there is no mesh: check labels=.",
    "fibrosis_withheld": "{structure} is flagged, so it gets no fibrosis map: correct its mask, or set fibrosis=force.",
    "no_blood_pool": "{structure} has no fibrosis map: it has no blood pool of positive intensity to compare with.",
    # Format 2 held these two as doubts.
    "field_of_view": (
        f"The field of view is far larger than any in training, so it was searched in tiles: {_AND_HEADER}."
    ),
    "spacing": f"The spacing of {{spacing}} mm is far from any in training ({{known}}): {_HEADER}; else {_FINE_TUNE}.",
    # Format 1 stored only the sentence.
    "other": "{sentence}",
}
_DOUBTS = _OF_THE_MASK | _OF_THE_PARTS | _OTHERS
# What is worth knowing, and is no reason to doubt.
_NOTES = {
    "handles": "The mask of {structure} has loops, as where two veins touch. Its surface was rid of them: {count}.",
    "no_appendage": "No appendage was found in {structure}. If the mask has one, it has run together with a vein.",
    "geometry_corrected": "The scan fits {other} clearly better than its header's {header}, so it was read so.",
    "geometry_kept": "The scan fits its header's {header} clearly better than {other}, so the header stands.",
    "lge_offset": (
        "The scan was taken for LGE, whose walls are as bright as blood, so its masks were drawn in by "
        "{offset_mm:g} mm: set lge=false if it is not."
    ),
    "wide_view": "The field of view is far larger than any in training, so it was searched in tiles.",
    "unusual_spacing": f"The spacing of {{spacing}} mm is far from any in training ({{known}}): {_HEADER}.",
    "unusual_volume": (
        "The volume of {structure}, {volume_ml:.3g} mL, is far outside the {smallest_ml:.3g} to {largest_ml:.3g} mL in "
        f"training: {_HEADER}."
    ),
    "no_limits": (
        "The model has no calibration for its flags, so only gross faults are flagged. If it was trained on scans, "
        "running its 'train' command again adds one, and trains nothing."
    ),
    "replaced": "Another input was at this path before. Its results are now in {folder}.",
    "no_dicom_seg": "The scan is not DICOM, so it gets no DICOM SEG.",
}


class Flag(Record):
    """A flag is one remark on a result: a stable code, the structure that it concerns, and the values behind it.

    >>> str(Flag.of("not_finite", voxels=3))[:29]
    '3 voxels were NaN or infinite'
    """

    code: str
    structure: str | None = None
    values: dict[str, int | float | str] = {}

    @model_validator(mode="after")
    def _has_a_sentence(self) -> Self:
        try:
            str(self)
        except KeyError as error:
            raise ValueError(f"{error} is missing from this flag, or is no known code") from error
        return self

    @classmethod
    def of(cls, code: str, structure: str | None = None, **values: int | float | str) -> "Flag":
        return cls(code=code, structure=structure, values=values)

    @property
    def is_note(self) -> bool:
        """A note is worth knowing, and is no reason to doubt the result."""
        return self.code in _NOTES

    @property
    def judges_mask(self) -> bool:
        """Such a flag comes of the mask itself, and not of its scan's file or header."""
        return self.code in _OF_THE_MASK

    @property
    def is_about_parts(self) -> bool:
        """Such a flag casts no doubt on the mask or on its geometry."""
        return self.code in _OF_THE_PARTS

    def __str__(self) -> str:
        return (_NOTES if self.is_note else _DOUBTS)[self.code].format(structure=self.structure, **self.values)


def doubts(remarks: Iterable[Flag]) -> list[Flag]:
    return [flag for flag in remarks if not flag.is_note]
