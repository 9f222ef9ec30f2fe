"""Masks as DICOM Segmentation objects. Unlike every other output, these carry the patient's identity."""

import logging
import math
import warnings
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from autoatria.errors import UserError
from autoatria.io.dicom_header import Slice, opened
from autoatria.storage import atomic
from autoatria.version import __version__

# The standard wants these present, even if empty; anonymisers often remove them.
_MAY_BE_EMPTY = "PatientName PatientID PatientBirthDate PatientSex AccessionNumber StudyID StudyDate StudyTime"
_SHARED_UIDS = "StudyInstanceUID SeriesInstanceUID FrameOfReferenceUID"
_UTF_8 = "ISO_IR 192"


def require_highdicom() -> None:
    if find_spec("highdicom") is None:
        raise UserError("dicom_seg=true", "highdicom is not installed", "Install it: pip install highdicom")


def write_dicom_seg(path: Path, mask: np.ndarray, names: Mapping[int, str], slices: Sequence[Slice]) -> None:
    """Write a mask so that it refers to its scan's `slices`, which are in the order of the mask's last axis."""
    import highdicom
    from pydicom.sr.codedict import codes

    # It would log a patient's name that it finds malformed.
    logging.getLogger("highdicom").setLevel(logging.ERROR)
    numbered = np.zeros(max(names) + 1, np.uint8)
    numbered[list(names)] = range(1, len(names) + 1)
    algorithm = highdicom.AlgorithmIdentificationSequence("autoatria", codes.DCM.ArtificialIntelligence, __version__)
    structure = codes.SCT.AnatomicalStructure
    segments = [
        highdicom.seg.SegmentDescription(
            number, name[:64].replace("\\", "/"), structure, structure, "AUTOMATIC", algorithm
        )
        for number, name in enumerate(names.values(), 1)
    ]
    with warnings.catch_warnings(action="ignore"):
        sources = _sources(slices)
        frames = numbered[mask.T]
        if len(sources) == 1:
            # One enhanced file, whose frames come in its own order.
            if int(sources[0].NumberOfFrames) != len(slices):
                cause = "it holds several volumes, and a DICOM SEG can refer only to a file with one"
                raise UserError(slices[0].path, cause, "Export that volume alone, or leave dicom_seg= out.")
            frames = frames[np.argsort([piece.frame for piece in slices])]
            # Philips repeats these in every frame; highdicom looks for them only among the shared groups.
            own, shared = (
                sources[0].PerFrameFunctionalGroupsSequence[slices[0].frame],
                sources[0].SharedFunctionalGroupsSequence[0],
            )
            for keyword in ("PixelMeasuresSequence", "PlaneOrientationSequence"):
                shared.setdefault(keyword, own.get(keyword))
        try:
            segmentation = highdicom.seg.Segmentation(
                sources,
                frames,
                "BINARY",
                segments,
                series_instance_uid=highdicom.UID(),
                series_number=900,
                sop_instance_uid=highdicom.UID(),
                instance_number=1,
                manufacturer="autoatria",
                manufacturer_model_name="autoatria",
                software_versions=__version__,
                device_serial_number="0",
                series_description="autoatria, for research only",
            )
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            # The text of other errors may quote a tag's value.
            detail = error if isinstance(error, AttributeError) else "its tags are inconsistent"
            cause = f"a DICOM SEG can't refer to it ({detail})"
            raise UserError(slices[0].path, cause, "Export it with its study tags, or leave dicom_seg= out.") from error
        segmentation.SpecificCharacterSet = _UTF_8
        with atomic(path) as partial:
            segmentation.save_as(partial)


def _sources(slices: Sequence[Slice]) -> list[Any]:
    """Read the tags of the scan's files, and make valid whatever an anonymiser has removed or spoiled."""
    from pydicom.uid import generate_uid
    from pydicom.valuerep import DA, TM

    sources = []
    for path in dict.fromkeys(piece.path for piece in slices):
        with opened(path) as tags:
            tags.remove_private_tags()
            tags.decode()
            sources.append(tags)
    first = sources[0]
    shared = {key: first.get(key) or generate_uid() for key in _SHARED_UIDS.split()}
    shared |= {key: first.get(key, "") for key in _MAY_BE_EMPTY.split()}
    for key, kind in (("PatientBirthDate", DA), ("StudyDate", DA), ("StudyTime", TM)):
        try:
            kind(shared[key])
        except ValueError:
            shared[key] = ""
    shared["PatientSex"] = shared["PatientSex"] if shared["PatientSex"] in ("M", "F", "O") else ""
    step_mm = round(math.dist(slices[0].position, slices[1].position), 6)
    for source in sources:
        source.update(shared)
        source.SOPInstanceUID = source.get("SOPInstanceUID") or generate_uid()
        if len(sources) > 1:
            source.SliceThickness, source.SpacingBetweenSlices = source.get("SliceThickness") or step_mm, step_mm
    return sources
