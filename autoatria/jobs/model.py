"""A model in memory, for use from Python."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from autoatria.datasets.case import Case
from autoatria.evaluation.measures import Measures
from autoatria.geometry.surface import Surface
from autoatria.io.itk import Image, from_image, to_image
from autoatria.io.reader import Source
from autoatria.jobs.predictor import ModelSettings, Predictor
from autoatria.settings import checked

Input: TypeAlias = str | Path | Image


@dataclass(frozen=True)
class Prediction:
    # On the scan's own grid.
    mask: Image
    # Points in true LPS millimetres and their triangles, for each structure that was found.
    meshes: dict[str, Surface]
    measures: dict[str, Measures]
    # Empty when all is well.
    flags: list[str]
    # What was taken in place of the header's spacing or orientation, if anything.
    correction: str


class Model:
    def __init__(self, paths: Sequence[Path], settings: dict[str, Any]) -> None:
        self._predictor = Predictor(paths, checked(ModelSettings, settings))
        self._predictor.load_networks()

    @property
    def labels(self) -> dict[str, int]:
        return {name: label for name, (label, *_) in self._predictor.merger.structures.items()}

    def predict(self, scan: Input | Sequence[Input]) -> Prediction:
        """`scan` is a file, a DICOM folder or a SimpleITK image; or a list with one of those for each channel."""
        channels: Sequence[Any] = scan if isinstance(scan, list | tuple) else [scan]
        sources: list[Source] = [from_image(one) if isinstance(one, Image) else Path(one) for one in channels]
        predictor = self._predictor
        description = predictor.describe(predictor.segment(predictor.read(Case("scan", tuple(sources)))))
        findings = description.findings
        return Prediction(
            mask=to_image(description.loaded.overlay(description.mask)),
            meshes={name: mesh.surface for name, mesh in description.meshes.items()},
            measures=findings.measures,
            flags=findings.flags,
            correction=findings.correction,
        )
