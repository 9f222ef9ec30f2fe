"""What a DICOM file's header says of its images."""

import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from autoatria.errors import blaming_file
from autoatria.io.files import check_is_file
from autoatria.io.sniffing import start_of, starts_as_dicom, wrong_name
from autoatria.zips import open_file

# What tells apart the volumes of one series: a name for it, then its tags in enhanced and classic files.
VARIANTS = {
    "part": ("ComplexImageComponent",),
    "type": ("FrameType", "ImageType"),
    "echo time": ("EffectiveEchoTime", "EchoTime"),
    "b-value": ("DiffusionBValue",),
    "time point": ("TemporalPositionIndex", "TemporalPositionIdentifier"),
    "inversion time": ("InversionTimes", "InversionTime"),
    "trigger time": ("NominalCardiacTriggerDelayTime", "TriggerTime"),
    "stack": ("StackID",),
    "acquisition": ("AcquisitionNumber",),
    "echo": ("EchoNumbers",),
    "flip angle": ("FlipAngle",),
}
MASK_MODALITIES = ("SEG", "RTSTRUCT")
_GEOMETRY = ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing")
# The standard has these the same throughout a series, so they part series whose UIDs have been spoiled.
_IDENTITY = ("PatientID", "PatientName", "PatientBirthDate", "StudyDate", "SeriesDescription")
# In the order of GE's numbers, each with the words for it in other vendors' ImageType.
_PARTS = {
    "MAGNITUDE": {"M", "MAGNITUDE"},
    "PHASE": {"P", "PHASE", "PHASE MAP", "VELOCITY MAP"},
    "REAL": {"R", "REAL"},
    "IMAGINARY": {"I", "IMAGINARY"},
}
_GE_PART = (0x0043, 0x102F)


@dataclass(frozen=True, slots=True)
class Slice:
    """A slice is one image of a file. It keeps no tag that identifies a patient."""

    path: Path
    frame: int
    position: tuple[float, ...]
    axes: tuple[float, ...]
    pixel_spacing: tuple[float, ...]
    size: tuple[int, int]
    rescale: tuple[float, float]
    # One for each of VARIANTS.
    variant: tuple[float | str, ...]
    # Its file's instance number.
    number: float | str
    # Whether it is original or derived, and whether it is a localizer.
    kind: tuple[str, ...]
    # One of MAGNITUDE, PHASE, REAL and IMAGINARY, or empty.
    part: str
    is_colour: bool
    is_inverted: bool

    @property
    def normal(self) -> tuple[float, float, float]:
        a, b, c, d, e, f = self.axes
        return b * f - c * e, c * d - a * f, a * e - b * d


@dataclass(frozen=True)
class Header:
    series_uid: str
    series_number: str
    identity: tuple[str, ...]
    slices: list[Slice]


def is_dicom(path: Path) -> bool:
    check_is_file(path)
    if path.suffix.lower() in (".dcm", ".ima"):
        return True
    start = start_of(path)
    # A copy cut off this early has no mark yet, but a PACS's file names have no other suffix than a number.
    return starts_as_dicom(start) or (not any(start) and len(start) < 132 and not path.suffix[1:].isalpha())


@contextmanager
def opened(path: Path, with_pixels: bool = False) -> Iterator[Any]:
    """Yield a file's tags. pydicom parses each when it is first used, so the file is blamed for the whole block."""
    import pydicom

    # pydicom's warnings quote the values of tags.
    with blaming_file(path, "DICOM"), warnings.catch_warnings(action="ignore"):
        start = start_of(path)
        # pydicom would read a file of zeros to its end, eight bytes at a time.
        if not starts_as_dicom(start) or start[128:140] == b"DICM" + bytes(8):
            raise wrong_name(path) or ValueError("it does not start with a DICOM header")
        with open_file(path) as file:
            tags = pydicom.dcmread(file, stop_before_pixels=not with_pixels, force=True)
        if "TransferSyntaxUID" not in tags.file_meta:
            is_implicit, is_little_endian = tags.original_encoding
            explicit = pydicom.uid.ExplicitVRLittleEndian if is_little_endian else pydicom.uid.ExplicitVRBigEndian
            tags.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian if is_implicit else explicit
        yield tags


def read_header(path: Path) -> Header:
    """Read the slices of a scan's file. A mask, a report or a picture with no position has none."""
    with opened(path) as tags:
        kind = tags.file_meta.get("MediaStorageSOPClassUID") or tags.get("SOPClassUID")
        kind = kind and getattr(kind, "name", kind)
        is_image = "BitsAllocated" in tags and tags.get("Modality") not in (*MASK_MODALITIES, "RTDOSE")
        slices = [*filter(None, (frame.as_slice() for frame in frames_of(path, tags)))] if is_image else []
        is_whole = "BitsAllocated" in tags and (slices or not re.match("Enhanced (MR|CT) Image", kind or ""))
        if not is_whole and (not kind or "Image Storage" in kind):
            raise EOFError("the header ends before the image")
        number = _comparable(tags.get("SeriesNumber"))
        return Header(
            str(tags.get("SeriesInstanceUID") or ""),
            str(int(number)) if isinstance(number, float) else "0",
            tuple(str(tags.get(keyword, "")) for keyword in _IDENTITY),
            slices,
        )


@dataclass(frozen=True)
class Frame:
    """A frame's tags are looked for in its own functional groups, then in the shared ones, then in its file."""

    path: Path
    index: int
    places: list[Any]

    def tag(self, *keywords: str, default: Any = None) -> Any:
        values = (place.get(keyword) for keyword in keywords for place in self.places)
        return next((value for value in values if value is not None and value != ""), default)

    def as_slice(self) -> Slice | None:
        if any(self.tag(keyword) is None for keyword in _GEOMETRY):
            return None
        position, axes, pixel_spacing = (tuple(map(float, self.tag(keyword))) for keyword in _GEOMETRY)
        numbers = (*position, *axes, *pixel_spacing)
        if (len(position), len(axes), len(pixel_spacing)) != (3, 6, 2) or not all(abs(n) < 1e9 for n in numbers):
            raise ValueError("its position, orientation or pixel spacing is malformed")
        if not (any(axes[:3]) and any(axes[3:])):
            return None
        types = re.split(r"\s*,\s*", str(_comparable(self.tag("FrameType", "ImageType"))).upper())
        stated = self.tag("ComplexImageComponent") or self._ge_part()
        variant = [_comparable(self.tag(*keywords)) for keywords in VARIANTS.values()]
        return Slice(
            self.path,
            self.index,
            position,
            axes,
            pixel_spacing,
            size=(int(self.tag("Columns")), int(self.tag("Rows"))),
            rescale=(float(self.tag("RescaleSlope", default=1)), float(self.tag("RescaleIntercept", default=0))),
            variant=(_comparable(stated), *variant[1:]),
            number=_comparable(self.tag("InstanceNumber")),
            kind=(*types[:2], *{"LOCALIZER"} & {*types}),
            part=next((part for words in ({str(stated)}, {*types}) for part in _PARTS if _PARTS[part] & words), ""),
            is_colour=self.tag("SamplesPerPixel", default=1) > 1,
            # Hounsfield units mean the same however they are shown.
            is_inverted=self.tag("PhotometricInterpretation") == "MONOCHROME1" and self.tag("Modality") != "CT",
        )

    def _ge_part(self) -> str | None:
        """GE leaves the part out of ImageType, and numbers it in a private tag."""
        file = self.places[-1]
        makers = f"{file.get('Manufacturer', '')} {getattr(file.get((_GE_PART[0], 0x0010)), 'value', '')}"
        if _GE_PART not in file or not re.search(r"\bGE(MS_|\b)", makers.upper()):
            return None
        value = file[_GE_PART].value
        number = int.from_bytes(value, "little") if isinstance(value, bytes) else value
        return next((part for index, part in enumerate(_PARTS) if index == number), None)


def frames_of(path: Path, tags: Any) -> Iterator[Frame]:
    shared = (tags.get("SharedFunctionalGroupsSequence") or [[]])[0]
    for index, own in enumerate(tags.get("PerFrameFunctionalGroupsSequence") or [[]]):
        groups = [group for group in (*own, *shared) if group.VR == "SQ" and group.value and not group.is_private]
        yield Frame(path, index, [*(group.value[0] for group in groups), tags])


def _comparable(value: object) -> float | str:
    """Give a number as one, however it is written, and anything else as text."""
    text = "" if value is None else re.sub(r"[][']", "", str(value))
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number
    return text
