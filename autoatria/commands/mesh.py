"""The `mesh` command."""

from dataclasses import asdict
from functools import partial
from pathlib import Path

from autoatria import console
from autoatria.commands.outcome import show_outcome
from autoatria.datasets.labels import Labelling
from autoatria.errors import UserError
from autoatria.outputs.batch import Job, Outcome, run_batch
from autoatria.outputs.existing_masks import ExistingMasks
from autoatria.outputs.production import MeshSettings, mesh_case
from autoatria.storage import digest
from autoatria.version import __version__
from autoatria.workers import Workers, worker_count


def mesh_folder(source: Path, output: Path, settings: MeshSettings, workers: Workers) -> Outcome:
    masks = ExistingMasks.find(source)
    found = masks.dataset
    if settings.fibrosis and not all(case.has_scan for case in found.cases):
        raise UserError(source, "a fibrosis map needs the scans", "Give a folder with images/ and labels/.")
    for note in found.notes:
        console.say(note)
    labelling, corrections = Labelling.of(found, settings.labels).lenient(), masks.corrections
    shaping = settings.model_dump(exclude={"overwrite", "workers", "timeout", "patients", "patient"})
    job = Job(
        command="mesh",
        digest=digest(asdict(labelling), shaping, sorted({*map(str, corrections.values())}), __version__),
        work=partial(mesh_case, labelling, corrections, settings),
        settings=settings,
        count_workers=partial(worker_count, settings.workers),
    )
    return show_outcome(run_batch(job, found, source, output, workers), output)
