"""`mesh`."""

from dataclasses import asdict
from pathlib import Path

from autoatria.datasets.case import Case
from autoatria.errors import UserError
from autoatria.jobs.batch import Job, Outcome, run_batch
from autoatria.jobs.describe import Description, SurfaceSettings
from autoatria.jobs.ledger import Findings, Writers
from autoatria.jobs.masks import MaskSettings, describe_existing, find_labelled, has_scan, lenient_labelling
from autoatria.storage import digest


class MeshSettings(MaskSettings, SurfaceSettings):
    overwrite: bool = False


def mesh_folder(source: Path, output: Path, settings: MeshSettings) -> Outcome:
    found = find_labelled(source)
    if settings.fibrosis and not all(map(has_scan, found.cases)):
        raise UserError(source, "a fibrosis map needs the scans", "Give a folder with images/ and labels/.")
    labelling = lenient_labelling(found, settings.labels)

    def outputs(case: Case, description: Description) -> tuple[Findings, Writers]:
        return description.findings, description.writers(case.name, settings)

    job = Job(
        digest=digest("mesh", asdict(labelling), settings.replace(overwrite=False)),
        read=lambda case: describe_existing(case, settings, labelling, settings),
        compute=lambda description: description,
        describe=outputs,
    )
    return run_batch(job, found, source, output, settings.overwrite)
