"""The `export` command."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Literal

from autoatria import console
from autoatria.errors import UserError
from autoatria.models.archive import GRAPHS_DESCRIPTION, pack
from autoatria.models.folder import ModelFolder
from autoatria.models.manifest import FoldName, Folds
from autoatria.models.weights import load_weights, packed
from autoatria.settings import AnyCase
from autoatria.storage import Record, locked

Members = Iterator[tuple[Path, bytes]]


class ExportSettings(Record):
    fold: Folds | None = None
    format: Annotated[Literal["autoatria", "onnx"], AnyCase] = "autoatria"
    compact: bool = False
    overwrite: bool = False


def export_model(work: Path, archive: Path, settings: ExportSettings) -> Path:
    """Write one file that holds no case's name, score or picture."""
    if settings.compact and settings.format == "onnx":
        raise UserError("compact=true", "graphs for other programs hold their weights in full", "Leave it out.")
    model = ModelFolder.find(work)
    folds = model.ensemble(settings.fold)
    for line in () if settings.fold else model.passed_over(folds):
        console.say(line)
    busy = UserError(archive, "another command is writing it", "Give another file name with -o.")
    with locked(archive.with_name(f".{archive.name}.lock"), busy, is_removed=True), console.working("Exporting"):
        if archive.is_dir() or (archive.exists() and not settings.overwrite):
            raise UserError(archive, "it exists", "Give another file name with -o, or set overwrite=true.")
        is_graphs = settings.format == "onnx"
        pack(_for_other_programs(model, folds) if is_graphs else _own_files(model, folds, settings.compact), archive)
    console.say(f"Wrote fold {', '.join(map(str, folds))} to {archive} ({archive.stat().st_size / 1e6:.1f} MB).")
    return archive


def _own_files(model: ModelFolder, folds: Sequence[FoldName], compact: bool) -> Members:
    """Yield what prediction and fine-tuning need, with any graph that an earlier release's model lacks."""
    from autoatria.runtime.graphs import missing_graphs

    for file in (*model.files(folds), *map(model.trained_on, folds)):
        if file.suffix == ".safetensors":
            weights = load_weights(file, is_8_bit=compact)
            content = packed(weights) if compact else file.read_bytes()
        else:
            content = file.read_bytes()
        yield file.relative_to(model.root), content
    for path, graph in missing_graphs(model, folds[0]):
        yield path.relative_to(model.root), graph


def _for_other_programs(model: ModelFolder, folds: Sequence[FoldName]) -> Members:
    from autoatria.models.description import describe_inputs
    from autoatria.runtime.graphs import whole_graph
    from autoatria.runtime.with_torch import load_module

    manifest = model.load_manifest()
    for name, sized in manifest.networks.items():
        for fold in folds:
            if (weights := model.weights(fold, name)).exists():
                graph = whole_graph(load_module(model, manifest, fold, name), sized, len(manifest.plan.channels))
                yield weights.relative_to(model.root).with_suffix(".onnx"), graph
    yield Path(GRAPHS_DESCRIPTION), describe_inputs(manifest).encode()
