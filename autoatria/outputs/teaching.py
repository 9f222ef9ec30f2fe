"""An output folder as a dataset: the masks that its user has accepted or edited, with their scans."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from autoatria.datasets.case import Case, Dataset, Labels, MaskFile
from autoatria.datasets.joining import find_datasets
from autoatria.datasets.layouts import find_dataset, recognise
from autoatria.errors import UserError
from autoatria.outputs.decisions import CaseState
from autoatria.outputs.entry import load_entries
from autoatria.outputs.overview import case_states
from autoatria.outputs.own_scans import ScanFinder
from autoatria.outputs.places import mask_name
from autoatria.ownership import holds_cases


def find_training_data(roots: Sequence[Path]) -> Dataset:
    """Find or join datasets, of which any may be an output folder. Folders of bare scans may come with one."""
    outputs = [root for root in roots if _holds_predictions(root)]
    homes = [root for root in roots if outputs and root not in outputs and root.is_dir() and not recognise(root)]
    finder = ScanFinder(homes)

    def find(root: Path) -> Dataset:
        return _reviewed(root, finder) if _holds_predictions(root) else find_dataset(root)

    dataset = find_datasets([root for root in roots if root not in homes], find)
    for home in finder.unused_homes():
        remedy = "Give the scans that were predicted on, or a dataset as docs/datasets.md describes it."
        dataset.problems.append(UserError(home, "it holds neither a dataset nor a reviewed case's scan", remedy))
    return dataset


def _holds_predictions(root: Path) -> bool:
    # A dataset that has had results written into it is still that dataset.
    is_output = holds_cases(root) and any(entry.command == "predict" for entry in load_entries(root).values())
    return is_output and not recognise(root)


def _reviewed(root: Path, finder: ScanFinder) -> Dataset:
    dataset, states = Dataset("reviewed predictions"), case_states(root)
    for state in states:
        entry = state.entry
        path = root / mask_name(entry.case)
        if state.unmeasured:
            remedy = "Run the same predict command again, which keeps your edit."
            dataset.problems.append(UserError(root / state.unmeasured[0], "it has changed since predict ran", remedy))
        elif kind := _kind(state):
            if channels := finder.channels_of(entry):
                _add_structures(dataset.labels, entry.summary.structures, path)
                case = Case(entry.case, channels, (MaskFile(path),))
                dataset.cases.append(replace(case, correction=entry.summary.corrected, model_drawn=kind))
            else:
                remedy = "Add the folder that holds it now with another -i."
                dataset.problems.append(UserError(path, "its scan has been moved or changed", remedy))
    if not (dataset.cases or dataset.problems):
        remedy = "Accept cases with 'autoatria review', or edit masks and run predict again."
        raise UserError(root, "none of its masks has been accepted or edited", remedy)
    structures = {state.entry.case: state.entry.summary.structures for state in states}
    dataset.cases = [
        replace(case, unlabelled=_lacking(structures[case.name], dataset.labels)) for case in dataset.cases
    ]
    kinds = Counter(map(_kind, states))
    dataset.notes.append(f"Accepted: {kinds['accepted']}. Edited: {kinds['edited']}. Left out: {kinds['']}.")
    return dataset


def _kind(state: CaseState) -> str:
    """Say why a case is fit to learn from, if it is. A correction of the parts alone says nothing about the mask."""
    if state.entry.failure or state.entry.command != "predict" or state.review == "rejected":
        return ""
    return "edited" if "mask" in state.entry.edited else state.review


def _add_structures(labels: Labels, structures: Labels, mask: Path) -> None:
    for name, (value, *_) in structures.items():
        if labels.setdefault(name, (value,)) != (value,) or [*labels.values()].count((value,)) > 1:
            remedy = "Predict with each model into a folder of its own, and give each folder with -i."
            raise UserError(mask, f"it has {name} as value {value}, unlike the folder's other masks", remedy)


def _lacking(structures: Mapping[str, object], labels: Labels) -> tuple[int, ...]:
    """A structure that a case was predicted without is unlabelled in it, and not absent."""
    return tuple(own[0] for name, own in labels.items() if name not in structures)
