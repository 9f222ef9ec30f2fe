"""`export`."""

from pathlib import Path

from autoatria import console
from autoatria.errors import UserError
from autoatria.inference.archive import pack
from autoatria.inference.model import Folds, ModelFolder
from autoatria.storage import Record


class ExportSettings(Record):
    fold: Folds | None = None
    overwrite: bool = False


def export_model(work: Path, archive: Path, settings: ExportSettings) -> Path:
    """The file holds what prediction and fine-tuning need, and no case's name, score or picture."""
    model = ModelFolder.find(work)
    folds, manifest = model.ensemble(settings.fold), model.load_manifest()
    if archive.is_dir() or (archive.exists() and not settings.overwrite):
        raise UserError(archive, "it exists", "Give another file name with -o, or set overwrite=true.")
    for fold in folds:
        for stage in manifest.stages:
            model.load_network(manifest, fold, stage)  # Damaged weights should fail here, not on another machine.
    pack(model.root, [*model.files(folds), *map(model.trained_on, folds)], archive)
    console.say(f"Wrote fold {', '.join(map(str, folds))} to {archive} ({archive.stat().st_size / 1e6:.1f} MB).")
    return archive
