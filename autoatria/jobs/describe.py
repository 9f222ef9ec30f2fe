"""From a mask to its meshes, measures and picture, for `predict`, `mesh` and the Python API alike."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal
from urllib.parse import quote

import numpy as np
from pydantic import PositiveFloat

from autoatria.datasets.case import Labels
from autoatria.datasets.loading import Loaded
from autoatria.evaluation.measures import Measures, measure
from autoatria.geometry.box import Box
from autoatria.geometry.orientation import Turn
from autoatria.geometry.surface import Surface
from autoatria.io.nifti import write_nifti
from autoatria.io.volume import Volume
from autoatria.jobs.ledger import Findings, Writers, picture_name
from autoatria.planning.preprocess import Scan
from autoatria.settings import AnyCase, Commas
from autoatria.storage import Record, write_bytes

if TYPE_CHECKING:
    from PIL.Image import Image

    from autoatria.surfaces.formats import Mesh


class SurfaceSettings(Record):
    edge: PositiveFloat | None = None
    formats: Annotated[list[Annotated[Literal["vtp", "vtk", "stl", "ply", "obj", "carp"], AnyCase]], Commas] = [
        "vtp",
        "stl",
    ]
    frame: Annotated[Literal["lps", "ras"], AnyCase] = "lps"
    fibrosis: Annotated[Literal["force"], AnyCase] | bool = False
    fibrosis_thresholds: Annotated[list[PositiveFloat], Commas] = [1.2, 1.32]


@dataclass(frozen=True)
class Description:
    """`mask` lies on `loaded`'s grid. `scan` is None where there is only a mask."""

    loaded: Loaded
    scan: Scan | None
    mask: np.ndarray
    meshes: dict[str, "Mesh"]
    findings: Findings

    def picture(self, side: int = 240) -> "Image":
        from autoatria.reporting.pictures import case_picture

        structures, grid = self.findings.structures, self.loaded.grid
        surfaces = [self.meshes[name].surface if name in self.meshes else None for name in structures]
        labels = [label for label, *_ in structures.values()]
        return case_picture(self.scan or Scan.blank(grid), Turn.to_lps(grid).apply(self.mask), labels, surfaces, side)

    def writers(self, case: str, settings: SurfaceSettings) -> Writers:
        from autoatria.reporting.pictures import as_jpeg
        from autoatria.surfaces.formats import mesh_writers

        writers: dict[str, Callable[[Path], None]] = {
            f"meshes/{file_name(f'{case}_{structure}')}{ending}": write
            for structure, mesh in self.meshes.items()
            for file_format in settings.formats
            for ending, write in mesh_writers(mesh, file_format, settings.frame).items()
        }
        if self.loaded.correction:
            images = {f"image{index or ''}": voxels for index, voxels in enumerate(self.loaded.channels) if self.scan}
            for role, voxels in {**images, "mask": self.mask}.items():
                volume = Volume(voxels, self.loaded.grid)
                writers[f"corrected/{file_name(case)}_{role}.nii.gz"] = partial(write_nifti, volume=volume)
        writers[picture_name(case)] = partial(write_bytes, content=as_jpeg(self.picture()))
        return writers


def file_name(text: str) -> str:
    """Escape what a file system would act on or refuse. Different texts stay different.

    >>> file_name("../left atrium")
    '..%2Fleft atrium'
    """
    return re.sub(r'[\x00-\x1f/\\:*?"<>|%]', lambda match: quote(match[0], safe=""), text)


def describe(
    loaded: Loaded,
    scan: Scan | None,
    mask: np.ndarray,
    structures: Labels,
    flags: Sequence[str],
    settings: SurfaceSettings,
) -> Description:
    from autoatria.surfaces.extract import extract_surface
    from autoatria.surfaces.formats import Mesh

    flags = [*loaded.stored.flags, *flags]
    maps_fibrosis = settings.fibrosis == "force" or (settings.fibrosis and not flags)
    if settings.fibrosis and not maps_fibrosis:
        flags.append("A flagged mask gets no fibrosis map: correct it, or set fibrosis=force.")
    box = Box.bounding(mask) or Box.whole((1, 1, 1))
    grid = loaded.grid.cropped(box.slices)
    meshes, measures = {}, dict.fromkeys(structures, Measures())
    for name, (label, *_) in structures.items():
        inside = mask[box.slices] == label
        if (surface := extract_surface(inside, grid)) is None:
            continue
        measures[name] = measure(np.count_nonzero(inside) * grid.voxel_ml, surface)
        if settings.edge:
            from autoatria.surfaces.remesh import remesh

            surface = remesh(surface, settings.edge)
        meshes[name] = Mesh(surface, label)
        if maps_fibrosis and (ratio := _intensity_ratio(loaded, inside, box, surface)) is not None:
            from autoatria.evaluation.fibrosis import share_above

            shares = {f"iir_above_{t:g}": share_above(ratio, surface, t) for t in settings.fibrosis_thresholds}
            meshes[name], measures[name] = (
                Mesh(surface, label, {"IIR": ratio}, shares),
                measures[name].replace(fibrosis=shares),
            )
        elif maps_fibrosis:
            flags.append(f"{name} has no fibrosis map: it has no blood pool of positive intensity to compare with.")
    findings = Findings(structures=structures, measures=measures, flags=flags, correction=str(loaded.correction or ""))
    return Description(loaded, scan, mask, meshes, findings)


def _intensity_ratio(loaded: Loaded, inside: np.ndarray, box: Box, surface: Surface) -> np.ndarray | None:
    from autoatria.evaluation.fibrosis import blood_pool_mean, wall_intensity

    pool = blood_pool_mean(loaded.channels[0][box.slices], inside, loaded.grid)
    return wall_intensity(loaded.channels[0], loaded.grid, surface) / pool if pool and pool > 0 else None
