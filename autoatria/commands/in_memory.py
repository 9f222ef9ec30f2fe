"""The pipeline for Python callers, on images in memory as well as on files. It writes nothing."""

from collections.abc import Sequence
from pathlib import Path

from autoatria import console, pipeline
from autoatria.datasets.case import Case, Dataset, MaskFile
from autoatria.datasets.labels import Labelling
from autoatria.errors import UserError
from autoatria.io.in_memory import ImageLike, as_source
from autoatria.outputs.edits import with_parts_beside
from autoatria.outputs.existing_masks import ExistingMasks
from autoatria.result import Result
from autoatria.segmentation.selection import Selection
from autoatria.step_settings import MaskSettings, ModelSettings


class Model:
    """This holds one or several trained models, loaded and ready to segment scans."""

    def __init__(self, paths: Sequence[Path], settings: ModelSettings) -> None:
        self._models, self._settings = Selection(paths, settings), settings
        for line in self._models.passed_over():
            console.say(line)
        # Damaged weights should fail here, and the first scan should be no slower than the rest.
        _ = self._models.cascades

    @property
    def labels(self) -> dict[str, int]:
        """Each structure's name is listed with its value in the masks."""
        return {name: label for name, (label, *_) in self._models.structures.items()}

    def predict(self, scan: ImageLike | Sequence[ImageLike]) -> Result:
        """Segment a file, a DICOM folder, or a SimpleITK or nibabel image. A list holds one for each channel."""
        channels = scan if isinstance(scan, list | tuple) and scan else [scan]
        try:
            return pipeline.from_scan(Case("scan", tuple(map(as_source, channels))), self._models, self._settings)
        except UserError as error:
            raise UserError(error.subject or as_source(channels[0]), error.cause, error.remedy) from error


def describe_own_mask(mask: ImageLike, scan: ImageLike | None, settings: MaskSettings) -> Result:
    if settings.fibrosis and scan is None:
        raise UserError("fibrosis", "a fibrosis map needs the scan", "Give it as scan=.")
    source, recorded = as_source(mask), None
    case = Case("mask", (source if scan is None else as_source(scan),), (MaskFile(source),))
    dataset = Dataset("one mask", [case])
    if isinstance(source, Path) and not source.is_dir():
        existing = ExistingMasks.find(source)
        dataset, recorded = existing.dataset, existing.corrections.get(source)
    drawn = pipeline.as_drawn(case, Labelling.of(dataset, settings.labels).lenient(), settings, recorded)
    return pipeline.describe(with_parts_beside(drawn, case), settings)
