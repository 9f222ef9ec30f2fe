"""The files that a result becomes."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import quote

from autoatria.io.nifti import write_nifti
from autoatria.io.volume import Volume
from autoatria.outputs.patients import Patient
from autoatria.result import Result
from autoatria.settings import AnyCase, Commas, WorkerSettings
from autoatria.storage import write_bytes

# Path within the output folder -> the function that writes it.
Writers = dict[str, Callable[[Path], None]]
MeshFormat = Annotated[Literal["vtp", "vtk", "stl", "ply", "obj", "carp", "carto", "ensite"], AnyCase]


class OutputSettings(WorkerSettings):
    """The commands that fill an output folder share these settings."""

    formats: Annotated[list[MeshFormat], Commas] = ["vtp", "stl"]
    # A CSV file with each case's height and weight, or identity.
    patients: Path | None = None
    # One case's identity for `carto`: first name, last name and ID.
    patient: str | None = None
    overwrite: bool = False


def parts_name(case: str) -> str:
    return f"parts/{case}.nii.gz"


def file_name(text: str) -> str:
    """Escape what a file system would act on or refuse. Different texts stay different.

    >>> file_name("../left atrium")
    '..%2Fleft atrium'
    """
    return re.sub(r'[\x00-\x1f/\\:*?"<>|%]', lambda match: quote(match[0], safe=""), text)


def mask_writers(case: str, result: Result, uncertainty: bool, dicom_seg: bool) -> Writers:
    """List the files that hold a predicted mask, each on its scan's own voxels."""
    scan, mask = result.scan, result.stored_mask()
    writers: Writers = {f"{case}.nii.gz": partial(write_nifti, volume=scan.overlay(mask))}
    if uncertainty:
        writers[f"uncertainty/{case}.nii.gz"] = partial(write_nifti, volume=scan.overlay(result.stored_uncertainty()))
    if dicom_seg and scan.file.slices and result.labels.any():
        from autoatria.io.dicom_seg import write_dicom_seg

        names = {label: name for name, (label, *_) in result.structures.items()}
        writers[f"dicom_seg/{case}.dcm"] = partial(write_dicom_seg, mask=mask, names=names, slices=scan.file.slices)
    return writers


def description_writers(case: str, result: Result, settings: OutputSettings, patient: Patient | None = None) -> Writers:
    """List a result's meshes and parts, and its copies in the true geometry if its header was corrected."""
    writers = _surface_writers(case, result, settings, patient or Patient())
    scan = result.scan
    if result.parts is not None:
        writers[parts_name(case)] = partial(write_nifti, volume=scan.overlay(result.stored_parts()))
    if scan.correction:
        images = {f"image{index or ''}": voxels for index, voxels in enumerate(scan.stored_channels)}
        for role, voxels in {**images, "mask": result.stored_mask()}.items():
            volume = Volume(voxels, scan.stored_grid)
            writers[f"corrected/{file_name(case)}_{role}.nii.gz"] = partial(write_nifti, volume=volume)
    return writers


def _surface_writers(case: str, result: Result, settings: OutputSettings, patient: Patient) -> Writers:
    from autoatria.reporting.colours import RATIO_SCALE, colour_of, ratio_colours
    from autoatria.surfaces.formats import mesh_writers
    from autoatria.surfaces.landmark_files import landmark_texts
    from autoatria.surfaces.mapping_systems import Caption

    writers: Writers = {}
    ratio_range = min(RATIO_SCALE), max(RATIO_SCALE)
    for kind, meshes in (("", result.meshes), ("_open", result.open_meshes)):
        for structure, mesh in meshes.items():
            colour = colour_of([*result.structures].index(structure))
            caption = Caption(structure, colour, patient.identity(case), ratio_range, ratio_colours)
            start = f"meshes/{file_name(f'{case}_{structure}')}{kind}"
            for file_format in settings.formats:
                writers |= {start + ending: write for ending, write in mesh_writers(mesh, file_format, caption).items()}
            for ending, text in landmark_texts(mesh).items() if mesh.rims else ():
                writers[start + ending] = partial(write_bytes, content=text.encode())
    return writers
