"""`predict`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from autoatria import console
from autoatria.cluster import Slurm
from autoatria.datasets.case import Case
from autoatria.datasets.loose import find_scans
from autoatria.io.nifti import write_nifti
from autoatria.jobs.batch import Job, Outcome, run_batch
from autoatria.jobs.describe import corrected_copies, describe_mask
from autoatria.jobs.ledger import Findings, Writers
from autoatria.jobs.predictor import ModelSettings, Predictor, Segmented
from autoatria.storage import digest


class PredictSettings(ModelSettings):
    overwrite: bool = False
    slurm: Slurm = Slurm()


def predict_folder(source: Path, output: Path, models: Sequence[Path], settings: PredictSettings) -> Outcome:
    predictor = Predictor(models, settings)
    found = find_scans(source, len(predictor.plans[0].channels))
    console.say(f"Segmenting {len(found.cases)} scans with {predictor.identity}.")
    if len(models) > 1:
        console.say(f"Labels: {', '.join(f'{name} {own[0]}' for name, own in predictor.merger.structures.items())}.")
    job = Job(
        digest=digest(predictor.digests, settings.model_dump(exclude={"overwrite", "slurm", "fold"})),
        read=predictor.read,
        compute=predictor.segment,
        describe=partial(_describe, predictor),
        prepare=predictor.load_networks,
    )
    return run_batch(job, found, source, output, settings.overwrite, settings.slurm)


def _describe(predictor: Predictor, case: Case, segmented: Segmented) -> tuple[Findings, Writers]:
    loaded, mask = segmented.loaded, segmented.mask()
    findings, meshes = describe_mask(case.name, mask, loaded, predictor.merger.structures)
    images = {f"image{index or ''}": voxels for index, voxels in enumerate(loaded.channels)}
    writers: Writers = {
        f"{case.name}.nii.gz": partial(write_nifti, volume=loaded.overlay(mask)),
        **meshes,
        **corrected_copies(case.name, {**images, "mask": mask}, loaded),
    }
    return findings.replace(flags=[*findings.flags, *segmented.result.flags], model=predictor.identity), writers
