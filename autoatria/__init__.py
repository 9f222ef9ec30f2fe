"""Self-configuring segmentation of the atria from 3D cardiac MRI."""

from importlib import import_module
from typing import TYPE_CHECKING

from autoatria.api import (
    demo,
    describe_mask,
    download,
    evaluate,
    export,
    load_model,
    mesh,
    plan_and_preprocess,
    predict,
    review,
    run,
    train,
    view,
)
from autoatria.errors import UserError
from autoatria.version import __version__

# These load on first use, so that importing the package loads no large library.
_HOMES = {
    "Evaluation": "commands.evaluate",
    "Flag": "flags",
    "Measures": "result",
    "Mesh": "geometry.surface",
    "Model": "commands.in_memory",
    "Outcome": "outputs.batch",
    "Plan": "planning.plan",
    "Result": "result",
    "Score": "score",
    "Summary": "result",
}

if TYPE_CHECKING:
    from autoatria import console
    from autoatria.commands.evaluate import Evaluation
    from autoatria.commands.in_memory import Model
    from autoatria.flags import Flag
    from autoatria.geometry.surface import Mesh
    from autoatria.outputs.batch import Outcome
    from autoatria.planning.plan import Plan
    from autoatria.result import Measures, Result, Summary
    from autoatria.score import Score
else:

    def __getattr__(name: str) -> object:
        if name == "console":
            return import_module("autoatria.console")
        if name in _HOMES:
            return getattr(import_module(f"autoatria.{_HOMES[name]}"), name)
        raise AttributeError(f"module 'autoatria' has no attribute '{name}'")


__all__ = [
    "Evaluation",
    "Flag",
    "Measures",
    "Mesh",
    "Model",
    "Outcome",
    "Plan",
    "Result",
    "Score",
    "Summary",
    "UserError",
    "__version__",
    "console",
    "demo",
    "describe_mask",
    "download",
    "evaluate",
    "export",
    "load_model",
    "mesh",
    "plan_and_preprocess",
    "predict",
    "review",
    "run",
    "train",
    "view",
]
