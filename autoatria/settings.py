"""`key=value` words and YAML presets, checked against a schema."""

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, Field, PositiveFloat, PositiveInt, ValidationError

from autoatria.errors import UserError, raise_together
from autoatria.storage import read_mapping

Schema = TypeVar("Schema", bound=BaseModel)
_MAX_BASES = 10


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
DeviceName = Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$"), AnyCase]
DeviceNames = Annotated[list[DeviceName], Field(min_length=1), Commas]
Precision = Annotated[Literal["auto", "float32", "bfloat16", "float16"], AnyCase]


def parse_words(words: Iterable[str]) -> dict[str, Any]:
    """Values stay text: the schema knows their types.

    >>> parse_words(["budget=10m", "roi.width=32"])
    {'budget': '10m', 'roi.width': '32'}
    """
    settings: dict[str, Any] = {}
    for word in words:
        key, equals, value = word.partition("=")
        if not (key and equals and value):
            raise UserError(word, "this is not a setting", "Write settings as key=value, with no spaces.")
        if _plain_key(key) in settings:
            raise UserError(key, "it is set twice", "Give it once.")
        settings[_plain_key(key)] = None if value.lower() == "null" else value
    return settings


def _plain_key(key: object) -> str:
    return re.sub(r"[-\s]", "_", str(key).strip().lower())


def merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Later layers win, key by key. Dotted keys nest."""
    result: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            head, dot, rest = _plain_key(key).partition(".")
            value = {rest: value} if dot else value
            # The keys under `labels` are the user's own names, not settings.
            if isinstance(value, Mapping) and head != "labels":
                value = merged(result[head] if isinstance(result.get(head), dict) else {}, value)
            result[head] = value
    return result


def preset_layers(kind: str, choice: str | Path, depth: int = 0) -> list[dict[str, Any]]:
    """The chosen `planner` or `trainer`, after its `base` or the default: it need only state what differs."""
    folder = resources.files(f"autoatria.{kind}s")
    shipped = {file.name[:-5]: Path(str(file)) for file in folder.iterdir() if file.name.endswith(".yaml")}
    path = shipped.get(str(choice).lower(), Path(choice))
    if not path.is_file() or depth > _MAX_BASES:
        remedy = f"Use one of {', '.join(sorted(shipped))}, or the path of a YAML file."
        raise UserError(f"{kind}={choice}", f"there is no such {kind}, or it is its own base", remedy)
    layer = merged(read_mapping(path))
    if path == shipped["default"]:
        return [layer]
    base = str(layer.pop("base", "default"))
    return [*preset_layers(kind, base if base.lower() in shipped else path.parent / base, depth + 1), layer]


def _known_keys(schema: type[BaseModel]) -> Iterator[str]:
    for name, field in schema.model_fields.items():
        yield field.alias or name
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            for key in _known_keys(field.annotation):
                yield from (key, f"{name}.{key}")


def checked(schema: type[Schema], settings: Mapping[str, Any], source: object = "settings") -> Schema:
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
