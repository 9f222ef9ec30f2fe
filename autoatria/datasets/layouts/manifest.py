"""The Decathlon and nnU-Net layouts, described by `dataset.json`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from autoatria.datasets.case import Case, Dataset
from autoatria.datasets.layouts.plain import paired_folders
from autoatria.datasets.partial import mark_unlabelled
from autoatria.errors import UserError, blaming_file
from autoatria.io.files import child, stem, volume_suffix
from autoatria.io.reader import Step
from autoatria.storage import read_mapping


def decathlon_or_nnunet(root: Path) -> Dataset | None:
    path = child(root, "dataset.json")
    dataset = paired_folders(root) if path else None
    if not (path and dataset):
        return None
    manifest = {key.strip().lower(): value for key, value in read_mapping(path).items()}
    dataset.manifests.append(path)
    with blaming_file(path, "dataset.json", "Compare it with docs/datasets.md."):
        _read_labels(dataset, path, manifest["labels"])
        lists = {name: own if isinstance(own, list) else [own] for name, own in manifest.get("unlabelled", {}).items()}
        unlabelled = {name: [*map(str, own)] for name, own in lists.items()}
        dataset.cases = mark_unlabelled(dataset.cases, unlabelled, dataset.labels, path)
        channels = manifest.get("channel_names") or manifest.get("modality") or {}
        if isinstance(channels, dict):
            channels = [channels[number] for number in sorted(channels, key=int)]
        dataset.modalities = [
            str(name or "").strip() for name in (channels if isinstance(channels, list) else [channels])
        ]
        listed = {stem(Path(entry["image"].replace("\\", "/"))) for entry in manifest.get("training", ())}
    if dataset.layout == "Decathlon" and len(dataset.modalities) > 1:
        dataset.cases = [_with_steps(case, len(dataset.modalities)) for case in dataset.cases]
    present = {case.name for case in dataset.cases}
    if listed and (absent := sorted(listed - present)):
        dataset.notes.append(f"{path} lists cases that are not in its folders: {', '.join(absent)}.")
    if listed and (unlisted := sorted(present - listed)):
        dataset.notes.append(f"These cases are used although {path} does not list them: {', '.join(unlisted)}.")
    _read_splits(dataset, root)
    return dataset


def _with_steps(case: Case, count: int) -> Case:
    """The Decathlon has all of a scan's channels in one file, along its fourth axis."""
    path, *others = case.channels
    if others or not (isinstance(path, Path) and volume_suffix(path)) or stem(path) != case.name:
        return case
    return replace(case, channels=tuple(Step(path, index, count) for index in range(count)))


def _read_labels(dataset: Dataset, path: Path, labels: dict[str, Any]) -> None:
    by_number = any(key.strip() == "0" for key in labels) or all(key.strip().isdigit() for key in labels)
    dataset.layout = "Decathlon" if by_number else "nnU-Net"
    for key, entry in labels.items():
        name, value = (str(entry).strip(), key) if by_number else (key.strip(), entry)
        parts = [str(part).strip().removesuffix(".0") for part in (value if isinstance(value, list) else [value])]
        if not (parts and all(part.isdecimal() and len(part) < 10 for part in parts)):
            raise UserError(path, f"label '{name}' has the value {value}", "Give it a whole number.")
        values = tuple(map(int, parts))
        if name.lower() == "ignore":
            dataset.cases = [replace(case, ignore=values[0]) for case in dataset.cases]
        elif values != (0,):
            dataset.labels[name] = dataset.labels.get(name, ()) + values


def _read_splits(dataset: Dataset, root: Path) -> None:
    # nnU-Net keeps its splits with the preprocessed data, beside nnUNet_raw.
    preprocessed = root.resolve().parent.parent / "nnUNet_preprocessed" / root.resolve().name
    folders = [folder for folder in (root, preprocessed) if folder.is_dir()]
    path = next((found for folder in folders if (found := child(folder, "splits_final.json"))), None)
    if path:
        with blaming_file(path, "list of folds", "Each fold needs a 'train' and a 'val' list."):
            folds = json.loads(path.read_bytes())
            dataset.splits = [([*map(str, fold["train"])], [*map(str, fold["val"])]) for fold in folds]
        dataset.manifests.append(path)
