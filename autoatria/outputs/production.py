"""A worker's part in filling an output folder: one case through the pipeline, and into a hidden folder of its own."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pydantic import Field

from autoatria import pipeline
from autoatria.cluster import Slurm
from autoatria.datasets.case import Case
from autoatria.datasets.labels import Labelling
from autoatria.errors import stopping_at_full_disk
from autoatria.flags import Flag
from autoatria.geometry.box import Box
from autoatria.geometry.correction import Correction
from autoatria.io.nifti import write_nifti
from autoatria.outputs.edits import Edits, corrected_parts_beside, structure_digests, voxel_digest, with_parts_beside
from autoatria.outputs.entry import Entry
from autoatria.outputs.patients import Patient
from autoatria.outputs.places import mask_name, scene_name, unedited_name
from autoatria.outputs.writers import OutputSettings, Writers, description_writers, mask_writers, parts_name
from autoatria.result import Result
from autoatria.segmentation.selection import Selection
from autoatria.step_settings import MaskSettings, ModelSettings
from autoatria.storage import digest, digest_files, write_bytes

Work = Callable[[Case, Patient, Edits], tuple[Result, Writers]]


class PredictSettings(ModelSettings, OutputSettings):
    dicom_seg: bool = False
    slurm: Slurm = Field(default_factory=Slurm)


class MeshSettings(MaskSettings, OutputSettings):
    pass


@dataclass(frozen=True)
class Assignment:
    case: Case
    patient: Patient
    # Its entry as far as that is known before the case is read.
    blank: Entry
    old: Entry | None
    output: Path
    staged: Path
    overwrite: bool


@dataclass(frozen=True)
class Produced:
    entry: Entry
    # The digest of each edited file that went into it.
    read: dict[str, str]


def predict_case(
    models: Selection, settings: PredictSettings, case: Case, patient: Patient, edits: Edits
) -> tuple[Result, Writers]:
    # The model runs for an edited case too, since it settles the true geometry and sees the ventricles.
    predicted = pipeline.segmented(case, models, settings)
    edits.read_parts(predicted.scan)
    masked = edits.with_mask(predicted)
    result = patient.indexed(pipeline.describe(edits.with_parts(masked), settings))
    if settings.dicom_seg and not result.scan.file.slices:
        result = result.with_remarks(Flag.of("no_dicom_seg"))
    is_models = masked is predicted
    writers = mask_writers(case.name, result, settings.uncertainty and is_models, settings.dicom_seg)
    if not is_models:
        models_own = mask_writers(case.name, predicted, settings.uncertainty, dicom_seg=False)
        writers[unedited_name(case.name)] = models_own.pop(mask_name(case.name))
        writers |= models_own
        edits.keep(unedited_name(case.name))
    return result, writers | description_writers(case.name, result, settings, patient)


def mesh_case(
    labelling: Labelling,
    corrections: Mapping[object, Correction],
    settings: MeshSettings,
    case: Case,
    patient: Patient,
    edits: Edits,
) -> tuple[Result, Writers]:
    drawn = pipeline.as_drawn(case, labelling, settings, corrections.get(case.masks[-1].path))
    edits.read_parts(drawn.scan)
    result = patient.indexed(pipeline.describe(edits.with_parts(with_parts_beside(drawn, case)), settings))
    return result, description_writers(case.name, result, settings, patient)


def produce(work: Work, assignment: Assignment) -> Produced | None:
    """Write a case's files and give its entry, or give None if the files that it has are up to date."""
    from autoatria.reporting.scene import scene_script

    case, old, staged = assignment.case, assignment.old, assignment.staged
    case.check_headers()
    entry = assignment.blank.replace(input_digest=digest_files(case.files))
    if parts_file := corrected_parts_beside(case):
        entry = entry.replace(job_digest=digest(entry.job_digest, digest_files([parts_file])))
    if old and _is_up_to_date(old, entry, assignment):
        return None
    is_same_case = old and (old.command, old.input_digest) == (entry.command, entry.input_digest)
    edits = Edits(assignment.output, old if is_same_case and not assignment.overwrite else None)
    result, writers = work(case, assignment.patient, edits)
    writers[scene_name(case.name)] = lambda path: write_bytes(path, scene_script(result))
    parts, parts_box = result.parts, result.box
    if edits.parts is not None:
        parts, parts_box = edits.parts, Box.whole(result.scan.shape)
        volume = result.scan.overlay(result.scan.in_file_order(parts, parts_box))
        writers[parts_name(case.name)] = partial(write_nifti, volume=volume)

    def write(name: str) -> str:
        if name in edits.kept:
            return edits.read[name]
        writers[name](staged / name)
        return digest_files([staged / name])

    # Compressing leaves Python free to make the scene meanwhile.
    with stopping_at_full_disk(), ThreadPoolExecutor(1) as aside:
        volumes = {name: aside.submit(write, name) for name in writers if name.endswith(".gz")}
        others = {name: write(name) for name in writers if name not in volumes}
        entry = entry.replace(
            summary=result.summary,
            edited=edits.edited,
            mask_digests=structure_digests(result.labels, result.structures, result.box),
            parts_digest="" if parts is None else voxel_digest(parts, parts_box),
        )
        return Produced(entry.replace(files={name: own.result() for name, own in volumes.items()} | others), edits.read)


def _is_up_to_date(old: Entry, fresh: Entry, assignment: Assignment) -> bool:
    if old.failure or (old.edited and assignment.overwrite):
        return False
    is_same = (old.input_digest, old.job_digest) == (fresh.input_digest, fresh.job_digest)
    return is_same and all(old.standing(assignment.output, name) == "ours" for name in old.files)
