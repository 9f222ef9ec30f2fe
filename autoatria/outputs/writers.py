"""The files that a result becomes."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import quote

from autoatria.io.nifti import write_nifti
from autoatria.io.volume import Volume
from autoatria.result import Result
from autoatria.settings import AnyCase, Commas, WorkerSettings

# Path within the output folder -> the function that writes it.
Writers = dict[str, Callable[[Path], None]]
MeshFormat = Annotated[Literal["vtp", "vtk", "stl", "ply", "obj", "carp"], AnyCase]


class OutputSettings(WorkerSettings):
    """The commands that fill an output folder share these settings."""

    formats: Annotated[list[MeshFormat], Commas] = ["vtp", "stl"]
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


def description_writers(case: str, result: Result, settings: OutputSettings) -> Writers:
    """List a result's meshes and parts, and its copies in the true geometry if its header was corrected."""
    from autoatria.surfaces.formats import mesh_writers

    writers: Writers = {
        f"meshes/{file_name(f'{case}_{structure}')}{ending}": write
        for structure, mesh in result.meshes.items()
        for file_format in settings.formats
        for ending, write in mesh_writers(mesh, file_format).items()
    }
    scan = result.scan
    if result.parts is not None:
        writers[parts_name(case)] = partial(write_nifti, volume=scan.overlay(result.stored_parts()))
    if scan.correction:
        images = {f"image{index or ''}": voxels for index, voxels in enumerate(scan.stored_channels)}
        for role, voxels in {**images, "mask": result.stored_mask()}.items():
            volume = Volume(voxels, scan.stored_grid)
            writers[f"corrected/{file_name(case)}_{role}.nii.gz"] = partial(write_nifti, volume=volume)
    return writers
