"""The `predict` command."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from autoatria import console
from autoatria.commands.outcome import show_outcome
from autoatria.datasets.loose import find_scans
from autoatria.io.dicom_seg import require_highdicom
from autoatria.outputs.batch import Job, Outcome, run_batch
from autoatria.outputs.production import PredictSettings, predict_case
from autoatria.outputs.training_scans import record_training_scans
from autoatria.runtime.choice import uses_gpu
from autoatria.segmentation.selection import Selection
from autoatria.storage import digest
from autoatria.version import __version__
from autoatria.workers import DEFAULT_TIMEOUT_S, Workers, cores, worker_count

# One worker reads and writes while the other has the GPU. More would only fill its memory.
_WORKERS_A_GPU = 2
_LARGE_MODEL_TIMEOUT_S = 12 * DEFAULT_TIMEOUT_S
_SHAPES_NO_RESULT = {"overwrite", "slurm", "fold", "workers", "timeout", "patients", "patient"}


def predict_folder(
    source: Path, output: Path, paths: Sequence[Path], settings: PredictSettings, workers: Workers
) -> Outcome:
    if settings.dicom_seg:
        require_highdicom()
    models = Selection(paths, settings)
    found = find_scans(source, len(models.channels))
    console.say(f"Segmenting {console.counted(len(found.cases), 'scan')} with {models.identity}.")
    labels = f"Labels: {', '.join(f'{name} {own[0]}' for name, own in models.structures.items())}."
    for line in (*models.passed_over(), *([labels] if len(paths) > 1 else ()), *found.notes):
        console.say(line)
    if not (models.is_small or settings.timeout):
        settings = settings.replace(timeout=_LARGE_MODEL_TIMEOUT_S)
    job = Job(
        command="predict",
        digest=digest(models.digests, settings.model_dump(exclude=_SHAPES_NO_RESULT), __version__),
        work=partial(predict_case, models, settings),
        settings=settings,
        count_workers=partial(_share_cores, models, settings),
    )
    outcome = run_batch(job, found, source, output, workers, settings.slurm)
    if outcome.done:
        record_training_scans(output, models.identity, models.sketches())
    return show_outcome(outcome, output)


def _share_cores(models: Selection, settings: PredictSettings, cases: int) -> int:
    """Count the workers, and leave the cores that they don't fill to each one's folds."""
    count = worker_count(settings.workers, cases)
    if settings.workers is None and count > 1:
        # A large network on a CPU takes every core by itself.
        count = min(count, _WORKERS_A_GPU) if uses_gpu(settings) else count if models.is_small else 1
    models.threads = max(cores() // max(count, 1), 1)
    return count
