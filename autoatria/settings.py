"""Settings from words, keywords and YAML presets, checked against a schema."""

import difflib
import os
import re
from collections.abc import Iterator, Mapping
from importlib import resources
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError

from autoatria.errors import UserError, raise_together
from autoatria.storage import Record, read_mapping
from autoatria.words import plain_key

_MAX_BASES = 10
_KEYED_BY_NAMES = ("labels", "reference_labels", "unlabelled")


def _split_commas(value: object) -> object:
    if isinstance(value, str):
        return re.split(r"\s*[,x×]\s*|\s+", value.strip("[]() "))
    return [value] if isinstance(value, int | float) else value


def _seconds(value: object) -> object:
    if not isinstance(value, str):
        return value
    part = r"(\d*\.?\d+)\s*(s|m|h|d)(?:ec(?:ond)?|in(?:ute)?|our|r|ay)?s?\s*"
    if not re.fullmatch(f"(?:{part})+", value.strip().lower()):
        raise ValueError("write a time with its unit, such as 90s, 10m or 1h30m")
    units = {"s": 1, "m": 60, "h": 3600, "d": 86400}
    return sum(float(number) * units[unit] for number, unit in re.findall(part, value.lower()))


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


Commas = BeforeValidator(_split_commas)
AnyCase = BeforeValidator(_lower)
Millimetres = Annotated[tuple[PositiveFloat, PositiveFloat, PositiveFloat], Commas]
Voxels = Annotated[tuple[PositiveInt, PositiveInt, PositiveInt], Commas]
Seconds = Annotated[PositiveFloat, BeforeValidator(_seconds)]
Fraction = Annotated[float, Field(ge=0, le=1)]
DeviceName = Annotated[str, Field(pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$"), AnyCase]
DeviceNames = Annotated[list[DeviceName], Field(min_length=1), Commas]
Precision = Annotated[Literal["auto", "float32", "bfloat16", "float16"], AnyCase]


class WorkerSettings(Record):
    """Every command that works on many cases has these settings."""

    # The number of processes. None follows the cores and memory, and 0 does the work in the calling process.
    workers: NonNegativeInt | None = None
    # The longest that one case may take.
    timeout: Seconds | None = None


def merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Join layers of settings. Later layers win, key by key, and dotted keys nest."""
    result: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            head, dot, rest = plain_key(key).partition(".")
            value = {rest: value} if dot else value
            # The keys under these are the user's own names, not settings.
            if isinstance(value, Mapping) and head not in _KEYED_BY_NAMES:
                value = merged(result[head] if isinstance(result.get(head), dict) else {}, value)
            result[head] = value
    return result


def dotted(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Flatten groups into dotted keys, which undoes `merged`.

    >>> dotted({"roi": {"margin": 0.2}, "labels": {"LA": 1}})
    {'roi.margin': 0.2, 'labels': {'LA': 1}}
    """
    flat: dict[str, Any] = {}
    for key, value in merged(settings).items():
        is_group = isinstance(value, Mapping) and key not in _KEYED_BY_NAMES
        flat |= {f"{key}.{inner}": own for inner, own in dotted(value).items()} if is_group else {key: value}
    return flat


def preset_layers(kind: str, choice: str | PathLike[str], depth: int = 0) -> list[dict[str, Any]]:
    """List the chosen `planner` or `trainer` after its `base` or the default, so it need state only what differs."""
    folder = resources.files(f"autoatria.{kind}s")
    shipped = {file.name[:-5]: Path(str(file)) for file in folder.iterdir() if file.name.endswith(".yaml")}
    path = shipped.get(str(choice).lower(), Path(choice))
    if not os.path.isfile(path) or depth > _MAX_BASES:  # noqa: PTH113
        remedy = f"Use one of {', '.join(sorted(shipped))}, or the path of a YAML file."
        raise UserError(f"{kind}={choice}", f"there is no such {kind}, or it is its own base", remedy)
    layer = merged(read_mapping(path))
    if path == shipped["default"]:
        return [layer]
    base = str(layer.pop("base", None) or "default")
    return [*preset_layers(kind, base if base.lower() in shipped else path.parent / base, depth + 1), layer]


def _known_keys(schema: type[BaseModel]) -> Iterator[str]:
    for name, field in schema.model_fields.items():
        yield field.alias or name
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            for key in _known_keys(field.annotation):
                yield from (key, f"{name}.{key}")


def checked[Schema: BaseModel](
    schema: type[Schema], settings: Mapping[str, Any], source: object = "settings"
) -> Schema:
    try:
        return schema.model_validate(merged(settings))
    except ValidationError as error:
        problems = {}
        for fault in error.errors():
            key = ".".join(part for part in fault["loc"] if isinstance(part, str))
            if fault["type"] == "extra_forbidden":
                known = sorted({*_known_keys(schema)})
                nearest = difflib.get_close_matches(key, known, n=1)
                remedy = f"Did you mean '{nearest[0]}'?" if nearest else "docs/settings.md lists them all."
                problems[key] = UserError(source, f"'{key}' is not a setting here", remedy)
            else:
                cause = "too few values" if fault["type"] == "missing" else fault["msg"]
                cause = f"{key}={fault['input']} is not valid ({cause.removeprefix('Value error, ')})"
                problems[key] = UserError(source, cause, "Correct the value.")
        raise_together(source, list(problems.values()))
        raise
