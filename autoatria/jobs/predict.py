"""`predict`."""

from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from autoatria import console
from autoatria.datasets.case import Case
from autoatria.datasets.corrections import ReadingSettings
from autoatria.datasets.loading import Loaded, load_scan
from autoatria.datasets.loose import find_scans
from autoatria.errors import UserError
from autoatria.geometry.orientation import Turn
from autoatria.inference.model import Folds, ModelFolder
from autoatria.io.nifti import write_nifti
from autoatria.jobs.batch import Job, Outcome, run_batch
from autoatria.jobs.describe import corrected_copies, describe_mask
from autoatria.jobs.ledger import Findings, Writers
from autoatria.planning.preprocess import Scan
from autoatria.settings import DeviceName, Precision
from autoatria.storage import digest

if TYPE_CHECKING:
    from autoatria.inference.cascade import Cascade, Segmentation


class PredictSettings(ReadingSettings):
    fold: Folds | None = None
    tta: bool = False
    device: DeviceName = "auto"
    precision: Precision = "auto"
    overwrite: bool = False


def predict_folder(source: Path, output: Path, model_path: Path, settings: PredictSettings) -> Outcome:
    model = ModelFolder.find(model_path)
    plan, folds = model.load_manifest().plan, model.ensemble(settings.fold)
    identity = f"fold {'+'.join(map(str, folds))}, {model.digest(folds)}"
    found = find_scans(source, len(plan.channels))
    console.say(f"Segmenting {len(found.cases)} scans with {model_path} ({identity}).")

    @cache
    def cascade() -> "Cascade":
        from autoatria.inference.cascade import Cascade
        from autoatria.networks.device import Device

        return Cascade.load(model, folds, Device.choose(settings.device, settings.precision), settings.tta)

    def read(case: Case) -> tuple[Loaded, Scan]:
        if len(case.channels) != len(plan.channels):
            names = ", ".join(channel.name for channel in plan.channels)
            remedy = f"Give the folder that holds them as {case.name}_0000, {case.name}_0001 and so on."
            raise UserError(case.channels[0], f"the model needs {len(plan.channels)} channels ({names})", remedy)
        loaded = load_scan(case, settings, plan.corrections)
        return loaded, Scan.of(loaded.channels, loaded.grid)

    def describe(case: Case, computed: tuple[Loaded, "Segmentation"]) -> tuple[Findings, Writers]:
        loaded, result = computed
        mask = np.zeros(loaded.grid.shape, result.labels.dtype, order="F")
        Turn.to_lps(loaded.grid).apply(mask)[result.box.slices] = result.labels
        findings, meshes = describe_mask(case.name, mask, loaded, plan.labels)
        images = {f"image{index or ''}": voxels for index, voxels in enumerate(loaded.channels)}
        writers = {
            f"{case.name}.nii.gz": partial(write_nifti, volume=loaded.overlay(mask)),
            **meshes,
            **corrected_copies(case.name, {**images, "mask": mask}, loaded),
        }
        return findings.replace(
            flags=[*findings.flags, *result.flags], model=f"{model_path.resolve().name}, {identity}"
        ), writers

    job = Job(
        digest=digest(identity, settings.replace(overwrite=False, fold=None)),
        read=read,
        compute=lambda pair: (pair[0], cascade().segment(pair[1])),
        describe=describe,
        prepare=cascade,
    )
    return run_batch(job, found, source, output, settings.overwrite)
