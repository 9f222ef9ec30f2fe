"""Names for a mask's values from a file beside it: ITK-SNAP's label descriptions, or a BIDS `dseg.tsv`."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from autoatria.datasets.case import Dataset
from autoatria.datasets.labels import default_name
from autoatria.datasets.spreadsheets import plain_title, readings_of
from autoatria.errors import UserError, blaming_file
from autoatria.io.files import entries, is_folder
from autoatria.io.sniffing import start_of

# The value, a colour, an opacity, two switches and the name.
_SNAP_LINE = r'^[ \t]*(\d{1,9})(?:[ \t]+[\d.]+){6}[ \t]+"(.*)"[ \t\r]*$'
_MAX_BYTES = 1 << 23


def name_values(dataset: Dataset, root: Path) -> None:
    """Name the structures of a dataset that has no names, from the files that lie between `root` and its masks."""
    if dataset.labels:
        return
    top = root if is_folder(root) else root.parent
    masks = [mask.path for case in dataset.cases for mask in case.masks if isinstance(mask.path, Path)]
    folders = {folder for path in masks for folder in path.parents if folder.is_relative_to(top) and is_folder(folder)}
    named: dict[int, str] = {}
    for path, names in _descriptions(sorted(folders)):
        if clash := next((value for value in names if named.get(value, names[value]) != names[value]), None):
            cause = f"it calls value {clash} '{names[clash]}', and another file calls it '{named[clash]}'"
            raise UserError(path, cause, "Make the masks agree, or keep only the right file.")
        named |= names
        dataset.manifests.insert(0, path)
    # ITK-SNAP lists six labels that nobody has asked for.
    chosen = {value: name for value, name in named.items() if not re.fullmatch(rf"(Label {value})?", name)}
    if not chosen:
        return
    for value in sorted(named):
        name = chosen.get(value, default_name(value))
        dataset.labels[name] = (*dataset.labels.get(name, ()), value)
    dataset.default_labels = tuple(name for name in dataset.labels if name in chosen.values())
    unnamed = " Labels with no name of their own are left out." * (len(named) > len(chosen))
    dataset.notes.append(
        f"{dataset.manifests[0].name} names the structures: {', '.join(dataset.default_labels)}.{unnamed}"
    )


def _descriptions(folders: Iterable[Path]) -> Iterator[tuple[Path, dict[int, str]]]:
    for path in (path for folder in folders for path in entries(folder)):
        is_table, is_text = path.name.lower().endswith("dseg.tsv"), path.suffix.lower() in (".txt", ".label")
        if (is_table or is_text) and path.is_file() and path.stat().st_size <= _MAX_BYTES:
            pairs = _table_rows(path) if is_table else _snap_rows(path)
            if names := {int(value): name.strip() for value, name in pairs if int(value)}:
                yield path, names


def _table_rows(path: Path) -> list[tuple[str, str]]:
    for rows in readings_of(path):
        for number, titles in enumerate([*map(plain_title, row)] for row in rows):
            if {"index", "name"} <= {*titles}:
                cells = [dict(zip(titles, row)) for row in rows[number + 1 :]]
                pairs = [(own.get("index", "").removesuffix(".0"), own.get("name", "")) for own in cells]
                # A mask's value that a spoiled row leaves without a name is refused when the mask is read.
                return [(value, name) for value, name in pairs if re.fullmatch(r"\d{1,9}", value)]
    raise UserError(path, "it has no header row with 'index' and 'name'", "Add one, or delete the file.")


def _snap_rows(path: Path) -> list[tuple[str, str]]:
    if not re.search(_SNAP_LINE, start_of(path).decode("utf-8-sig", "replace"), re.MULTILINE):
        return []
    with blaming_file(path, "UTF-8 text", "Save it as UTF-8."):
        return re.findall(_SNAP_LINE, path.read_text(encoding="utf-8-sig"), re.MULTILINE)
