"""Which scans the models behind an output folder learned from, so that `evaluate` can mark their scores."""

from pathlib import Path

from autoatria.models.manifest import TrainedOn
from autoatria.ownership import RECORDS_FOLDER
from autoatria.storage import digest


def record_training_scans(output: Path, model: str, sketches: list[str]) -> None:
    TrainedOn(sketches=sketches).save(_path(output, model))


def training_scans(output: Path, model: str) -> list[str]:
    """List the sketches on record for a model, by the name that its results give it."""
    path = _path(output, model)
    return TrainedOn.load(path).sketches if path.exists() else []


def _path(output: Path, model: str) -> Path:
    return output / RECORDS_FOLDER / f"trained_on-{digest(model)}.json"
