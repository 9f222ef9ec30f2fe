"""One function for each command. Its keywords are the command line's `key=value` words.

Each function imports what it needs, so that no command pays for another's libraries.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from autoatria.errors import UserError
from autoatria.keywords import (
    EvaluateKeywords,
    ExportKeywords,
    MaskKeywords,
    MeshKeywords,
    ModelKeywords,
    PlanKeywords,
    PredictKeywords,
    RunKeywords,
    TrainKeywords,
    ViewKeywords,
)

if TYPE_CHECKING:
    from autoatria.commands.evaluate import Evaluation
    from autoatria.commands.in_memory import Model
    from autoatria.io.in_memory import ImageLike
    from autoatria.outputs.batch import Outcome
    from autoatria.planning.plan import Plan
    from autoatria.result import Result
    from autoatria.score import Score
    from autoatria.workers import Workers

PathLike = str | os.PathLike[str]
DEFAULT_WORK = Path("autoatria_work")
_PRODUCING = (
    "autoatria.outputs.production",
    "scipy.ndimage",
    "autoatria.anatomy.division",
    "autoatria.anatomy.atria",
    "autoatria.surfaces.extract",
    "autoatria.surfaces.formats",
    "vtkmodules.vtkIOXML",
    "vtkmodules.vtkIOGeometry",
    "autoatria.reporting.scene",
)


def plan_and_preprocess(
    dataset: PathLike | Sequence[PathLike] = ".",
    work: PathLike = DEFAULT_WORK,
    *,
    planner: PathLike = "default",
    **settings: Unpack[PlanKeywords],
) -> Plan:
    """Check, fingerprint and cache a dataset or several, and write its plan and folds to `work`."""
    with _workers(settings, "autoatria.planning.survey") as workers:
        from autoatria.commands.plan import plan_dataset
        from autoatria.planning.planner import load_planner
        from autoatria.planning.work import WorkFolder

        return plan_dataset(_paths(dataset), WorkFolder(_path(work)), load_planner(planner, settings), workers)


def train(
    stage: str = "cascade",
    work: PathLike = DEFAULT_WORK,
    *,
    trainer: PathLike | None = None,
    **settings: Unpack[TrainKeywords],
) -> list[Score]:
    """Train or resume folds, and return the validation scores of every finished fold."""
    from autoatria import console
    from autoatria.planning.work import WorkFolder
    from autoatria.training.recipe import load_recipe

    if stage not in ("cascade", "locator", "roi"):
        raise UserError(stage, "this is not something to train", "Write 'train cascade', 'locator' or 'roi'.")
    recipe = load_recipe(trainer, settings)
    with console.working("Loading PyTorch"):
        from autoatria.commands.train import train_folds

    return train_folds(stage, WorkFolder(_path(work)), recipe)


def run(
    dataset: PathLike | Sequence[PathLike],
    work: PathLike = DEFAULT_WORK,
    *,
    planner: PathLike = "default",
    trainer: PathLike | None = None,
    **settings: Unpack[RunKeywords],
) -> list[Score]:
    """Plan, train every fold and cross-validate. It takes the settings of both commands."""
    from autoatria.planning.planner import is_planner_setting
    from autoatria.settings import dotted
    from autoatria.training.recipe import load_recipe

    every = dotted(settings)
    planning = {key: value for key, value in every.items() if is_planner_setting(key)}
    training = {key: value for key, value in every.items() if key not in planning or key in ("seed", "overwrite")}
    load_recipe(trainer, training)  # A mistyped setting should stop the run before the long work.
    plan_and_preprocess(dataset, work, planner=planner, **planning)
    return train("cascade", work, trainer=trainer, **training)


def predict(
    scans: PathLike,
    output: PathLike,
    model: PathLike | Sequence[PathLike] | None = None,
    **settings: Unpack[PredictKeywords],
) -> Outcome:
    """Segment a scan or a folder, and write masks, meshes, `results.csv` and a report.

    Several models merge. With none, it is `autoatria_work` if that folder exists, and otherwise the bundled model.
    """
    with _workers(settings, *_PRODUCING) as workers:
        from autoatria.commands.predict import predict_folder
        from autoatria.outputs.production import PredictSettings
        from autoatria.settings import checked

        return predict_folder(_path(scans), _path(output), _models(model), checked(PredictSettings, settings), workers)


def mesh(masks: PathLike, output: PathLike, **settings: Unpack[MeshKeywords]) -> Outcome:
    """Write meshes and `results.csv` for existing masks."""
    with _workers(settings, *_PRODUCING) as workers:
        from autoatria.commands.mesh import mesh_folder
        from autoatria.outputs.production import MeshSettings
        from autoatria.settings import checked

        return mesh_folder(_path(masks), _path(output), checked(MeshSettings, settings), workers)


def evaluate(
    predictions: PathLike, references: PathLike, output: PathLike, **settings: Unpack[EvaluateKeywords]
) -> Evaluation:
    """Score masks against references, which are a folder of masks or a dataset, and write `metrics.csv`."""
    with _workers(settings, "autoatria.evaluation.comparison") as workers:
        from autoatria.commands.evaluate import EvaluateSettings, evaluate_folder
        from autoatria.settings import checked

        paths = _path(predictions), _path(references), _path(output)
        return evaluate_folder(*paths, checked(EvaluateSettings, settings), workers)


def export(work: PathLike, archive: PathLike, **settings: Unpack[ExportKeywords]) -> Path:
    """Write a work folder's model as one file, which `predict`, `load_model` and `from=` all take."""
    from autoatria.commands.export import ExportSettings, export_model
    from autoatria.settings import checked

    return export_model(_path(work), _path(archive), checked(ExportSettings, settings))


def view(
    mask: PathLike, picture: PathLike | None = None, scan: PathLike | None = None, **settings: Unpack[ViewKeywords]
) -> None:
    """Show a mask's surfaces over its scan in a window, or write `picture`, a PNG, with no display."""
    from autoatria.commands.view import ViewSettings, view_mask
    from autoatria.settings import checked

    scan_path, picture_path = (None if path is None else _path(path) for path in (scan, picture))
    view_mask(_path(mask), scan_path, picture_path, checked(ViewSettings, settings))


def review(output: PathLike, *, port: int = 0) -> None:
    """Serve an output folder's report on this machine until interrupted, and record decisions on its cases."""
    from autoatria.commands.review import ReviewSettings, review_folder
    from autoatria.settings import checked

    review_folder(_path(output), checked(ReviewSettings, {"port": port}))


def load_model(model: PathLike | Sequence[PathLike] | None = None, **settings: Unpack[ModelKeywords]) -> Model:
    """Load a model to call `.predict` on. It takes the models of `predict`, and its settings that shape a result."""
    from autoatria.commands.in_memory import Model
    from autoatria.settings import checked
    from autoatria.step_settings import ModelSettings

    return Model(_models(model), checked(ModelSettings, settings))


def describe_mask(mask: ImageLike, scan: ImageLike | None = None, **settings: Unpack[MaskKeywords]) -> Result:
    """Give the meshes, measures and fibrosis map of a mask of your own, from a file or from memory."""
    from autoatria.commands.in_memory import describe_own_mask
    from autoatria.settings import checked
    from autoatria.step_settings import MaskSettings

    return describe_own_mask(mask, scan, checked(MaskSettings, settings))


def download(name: str, output: PathLike = ".") -> Path:
    """Fetch a public dataset, `heart`, into a new folder inside `output`, and return that folder."""
    from autoatria.commands.download import download_set

    return download_set(name, _path(output))


def demo(
    output: PathLike = "autoatria_demo", *, trainer: PathLike | None = None, **settings: Unpack[TrainKeywords]
) -> Evaluation:
    """Segment synthetic phantoms with the bundled model, then train one on them. The settings go to training."""
    from autoatria import console
    from autoatria.datasets.phantom import write_demo_data
    from autoatria.training.recipe import load_recipe

    length = {} if "steps" in settings else {"budget": "60s"}
    training: dict[str, Any] = {"fold": 0, "locator_share": 0.25, **length, **settings}
    load_recipe(trainer, training)
    folder = _path(output)
    console.say("The demo's hearts are synthetic phantoms. Its scores say nothing about real scans.")
    dataset, scans, references = write_demo_data(folder)
    console.say("First, what works on install: both atria with their parts, meshes and a report.")
    predict(scans, folder / "bundled", "bundled")
    console.say("Then a model of your own, trained from scratch.")
    plan_and_preprocess(dataset, folder / "work")
    train("cascade", folder / "work", trainer=trainer, **training)
    predict(scans, folder / "predictions", folder / "work")
    return evaluate(folder / "predictions", references, folder / "evaluation")


def _path(given: object) -> Path:
    if not isinstance(given, str | os.PathLike):
        remedy = "Give a path. For images in memory there are load_model(...).predict and describe_mask."
        raise UserError(f"a {type(given).__name__}", "it is not a path", remedy)
    return Path(given)


def _paths(one_or_more: PathLike | Sequence[PathLike]) -> list[Path]:
    return [*map(_path, one_or_more if isinstance(one_or_more, list | tuple) and one_or_more else [one_or_more])]


def _models(one_or_more: PathLike | Sequence[PathLike] | None) -> list[Path]:
    if not one_or_more:
        return [DEFAULT_WORK if DEFAULT_WORK.exists() else Path("bundled")]
    return _paths(one_or_more)


def _workers(settings: Mapping[str, object], *modules: str) -> Workers:
    """Start the first worker at once, so that it loads its libraries while this process loads its own."""
    from autoatria.workers import Workers

    return Workers(*modules, early=str(settings.get("workers")) != "0")
