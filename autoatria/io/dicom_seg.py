"""Masks as DICOM Segmentation objects. Unlike every other output, these carry the patient's identity."""

import warnings
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from autoatria.errors import UserError
from autoatria.io.dicom import Slice
from autoatria.storage import atomic
from autoatria.version import __version__

# The standard wants these present, even if empty; anonymisers often remove them.
_MAY_BE_EMPTY = "PatientName PatientID PatientBirthDate PatientSex AccessionNumber StudyID StudyDate StudyTime"


def require_highdicom() -> None:
    if find_spec("highdicom") is None:
        raise UserError("dicom_seg=true", "highdicom is not installed", "Install it: pip install highdicom")


def write_dicom_seg(path: Path, mask: np.ndarray, names: Mapping[int, str], slices: Sequence[Slice]) -> None:
    """Write a mask so that it refers to its scan's `slices`, which are in the order of the mask's last axis."""
    import highdicom
    import pydicom
    from pydicom.sr.codedict import codes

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
        files = dict.fromkeys(piece.path for piece in slices)
        sources = [pydicom.dcmread(file, stop_before_pixels=True, force=True) for file in files]
        for source in sources:
            for keyword in _MAY_BE_EMPTY.split():
                source.setdefault(keyword, "")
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
        except (AttributeError, ValueError) as error:
            # The text of other errors may quote a tag's value.
            detail = error if isinstance(error, AttributeError) else "its tags are inconsistent"
            cause = f"a DICOM SEG can't refer to it ({detail})"
            raise UserError(slices[0].path, cause, "Export it with its study tags, or leave dicom_seg= out.") from error
        with atomic(path) as partial:
            segmentation.save_as(partial)
