"""A worker's part in filling an output folder: one case through the pipeline, and into a hidden folder of its own."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from autoatria import pipeline
from autoatria.cluster import Slurm
from autoatria.datasets.case import Case
from autoatria.datasets.labels import Labelling
from autoatria.errors import stopping_at_full_disk
from autoatria.flags import Flag
from autoatria.geometry.correction import Correction
from autoatria.outputs.entry import Entry
from autoatria.outputs.writers import OutputSettings, Writers, description_writers, mask_writers
from autoatria.result import Summary
from autoatria.segmentation.selection import Selection
from autoatria.step_settings import MaskSettings, ModelSettings
from autoatria.storage import digest_files

Work = Callable[[Case], tuple[Summary, Writers]]


class PredictSettings(ModelSettings, OutputSettings):
    dicom_seg: bool = False
    slurm: Slurm = Field(default_factory=Slurm)


class MeshSettings(MaskSettings, OutputSettings):
    pass


@dataclass(frozen=True)
class Assignment:
    case: Case
    # Its entry as far as that is known before the case is read.
    blank: Entry
    old: Entry | None
    output: Path
    staged: Path


def predict_case(models: Selection, settings: PredictSettings, case: Case) -> tuple[Summary, Writers]:
    result = pipeline.from_scan(case, models, settings)
    if settings.dicom_seg and not result.scan.file.slices:
        result = result.with_remarks(Flag.of("no_dicom_seg"))
    masks = mask_writers(case.name, result, settings.uncertainty, settings.dicom_seg)
    return result.summary, masks | description_writers(case.name, result, settings)


def mesh_case(
    labelling: Labelling, corrections: Mapping[object, Correction], settings: MeshSettings, case: Case
) -> tuple[Summary, Writers]:
    result = pipeline.from_mask(case, labelling, settings, corrections.get(case.masks[-1].path))
    return result.summary, description_writers(case.name, result, settings)


def produce(work: Work, assignment: Assignment) -> Entry | None:
    """Write a case's files and give its entry, or give None if the files that it has are up to date."""
    case, old, staged = assignment.case, assignment.old, assignment.staged
    case.check_headers()
    entry = assignment.blank.replace(input_digest=digest_files(case.files))
    is_same = old and not old.failure and (old.input_digest, old.job_digest) == (entry.input_digest, entry.job_digest)
    if old and is_same and all(old.standing(assignment.output, name) == "ours" for name in old.files):
        return None
    summary, writers = work(case)

    def write(name: str) -> str:
        writers[name](staged / name)
        return digest_files([staged / name])

    # Compressing leaves Python free to draw the picture meanwhile.
    with stopping_at_full_disk(), ThreadPoolExecutor(1) as aside:
        volumes = {name: aside.submit(write, name) for name in writers if name.endswith(".gz")}
        others = {name: write(name) for name in writers if name not in volumes}
        return entry.replace(summary=summary, files={name: own.result() for name, own in volumes.items()} | others)
