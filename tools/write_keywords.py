"""Write autoatria/keywords.py, the types of the API's keywords, from the settings' own definitions.

python tools/write_keywords.py
"""

import subprocess
import sys
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

from pydantic import BaseModel

from autoatria.cluster import Slurm
from autoatria.commands.evaluate import EvaluateSettings
from autoatria.commands.export import ExportSettings
from autoatria.commands.view import ViewSettings
from autoatria.datasets.labels import LabelText
from autoatria.outputs.production import MeshSettings, PredictSettings
from autoatria.planning.planner import PlannerSettings
from autoatria.settings import Seconds
from autoatria.step_settings import MaskSettings, ModelSettings
from autoatria.training.recipe import Recipe, StageRecipe

TARGET = Path(__file__).parents[1] / "autoatria" / "keywords.py"
HEADING = '''"""The types of the API's keywords. `make keywords` writes this file from the settings' own definitions."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Literal, TypedDict
'''
# A trainer takes a stage's settings at its top level too, for both stages.
COMMANDS = {
    "Plan": [PlannerSettings],
    "Train": [Recipe, StageRecipe],
    "Run": [PlannerSettings, Recipe, StageRecipe],
    "Predict": [PredictSettings],
    "Model": [ModelSettings],
    "Mesh": [MeshSettings],
    "Mask": [MaskSettings],
    "Evaluate": [EvaluateSettings],
    "Export": [ExportSettings],
    "View": [ViewSettings],
}
# These are converted from more than their own type.
WIDER = {
    Seconds: ["float", "str"],
    LabelText: ["str", "int", "Sequence[str | int]", "Mapping[str, int | str | Sequence[int | str]]"],
    Path: ["str", "PathLike[str]"],
    NoneType: ["None"],
}


def accepted(kind, classes: dict[str, str]) -> list[str]:
    """List the types that a setting may be given as."""
    origin, parts = get_origin(kind), get_args(kind)
    if wider := next((names for known, names in WIDER.items() if known == kind), None):
        return wider
    if origin is Annotated:
        return accepted(parts[0], classes)
    if origin in (Union, UnionType):
        return [name for part in parts for name in accepted(part, classes)]
    if origin is Literal:
        return [f"Literal[{', '.join(map(repr, parts))}]"]
    if origin is dict:
        return [f"Mapping[str, {declare(parts[1].__name__, [parts[1]], classes)}]"]
    if origin in (list, tuple):
        item = accepted(parts[0], classes)
        return [f"Sequence[{union(item)}]", *(item if origin is list else ()), "str"]
    return [kind.__name__]


def union(names: list[str]) -> str:
    return " | ".join(sorted(dict.fromkeys(names), key=lambda name: name == "None"))


def declare(name: str, schemas: list[type[BaseModel]], classes: dict[str, str]) -> str:
    """Add a class to `classes`, after those of its groups. A key that several schemas have takes all their keys."""
    fields = {}
    for schema in schemas:
        for key, field in schema.model_fields.items():
            # `from` is a reserved word.
            fields.setdefault(f"{field.alias}_" if field.alias else key, []).append(field.rebuild_annotation())
    lines = []
    for key, kinds in fields.items():
        if groups := [kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)]:
            own = declare("And".join(group.__name__ for group in groups), groups, classes)
            lines.append(f"    {key}: {own}{' | bool' if Slurm in groups else ''}")
        else:
            lines.append(f"    {key}: {union([name for kind in kinds for name in accepted(kind, classes)])}")
    classes[name] = "\n".join([f"class {name}Keywords(TypedDict, total=False):", *lines])
    return f"{name}Keywords"


def source() -> str:
    classes = {}
    for name, schemas in COMMANDS.items():
        declare(name, schemas, classes)
    formatter = [sys.executable, "-m", "ruff", "format", f"--stdin-filename={TARGET}"]
    return subprocess.check_output(formatter, input="\n\n".join([HEADING, *classes.values()]), text=True)


if __name__ == "__main__":
    TARGET.write_text(source())
