"""From a mask to its meshes and measures, for `predict` and `mesh` alike."""

import re
from functools import partial
from urllib.parse import quote

import numpy as np

from autoatria.datasets.case import Labels
from autoatria.datasets.loading import Loaded
from autoatria.evaluation.measures import Measures, measure
from autoatria.geometry.box import Box
from autoatria.io.volume import Volume
from autoatria.jobs.ledger import Findings, Writers


def file_name(text: str) -> str:
    """Escape what a file system would act on or refuse. Different texts stay different.

    >>> file_name("../left atrium")
    '..%2Fleft atrium'
    """
    return re.sub(r'[\x00-\x1f/\\:*?"<>|%]', lambda match: quote(match[0], safe=""), text)


def describe_mask(name: str, mask: np.ndarray, loaded: Loaded, structures: Labels) -> tuple[Findings, Writers]:
    """`mask` lies on `loaded`'s grid."""
    from autoatria.surfaces.extract import extract_surface
    from autoatria.surfaces.formats import SUFFIXES, write_surface

    box = Box.bounding(mask) or Box.whole((1, 1, 1))
    crop, grid = mask[box.slices], loaded.grid.cropped(box.slices)
    measures, writers = {}, {}
    for structure, (label, *_) in structures.items():
        inside = crop == label
        surface = extract_surface(inside, grid)
        measures[structure] = measure(np.count_nonzero(inside) * grid.voxel_ml, surface) if surface else Measures()
        for suffix in SUFFIXES if surface else ():
            writers[f"meshes/{file_name(f'{name}_{structure}')}{suffix}"] = partial(write_surface, surface=surface)
    findings = Findings(
        structures=structures,
        measures=measures,
        flags=list(loaded.stored.flags),
        correction=str(loaded.correction or ""),
    )
    return findings, writers


def corrected_copies(name: str, volumes: dict[str, np.ndarray], loaded: Loaded) -> Writers:
    """Where a header was corrected: copies in the true geometry, which the meshes overlay."""
    from autoatria.io.nifti import write_nifti

    return {
        f"corrected/{file_name(name)}_{role}.nii.gz": partial(write_nifti, volume=Volume(voxels, loaded.grid))
        for role, voxels in volumes.items()
        if loaded.correction
    }
