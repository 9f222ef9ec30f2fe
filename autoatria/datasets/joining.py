"""Several datasets as one, with their structures matched by name. docs/datasets.md describes a list of them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveInt

from autoatria.datasets.case import USUAL_ROOTS, Case, Dataset, Labels, Numbering
from autoatria.datasets.labels import Labelling, LabelText, is_unnamed, values_named
from autoatria.datasets.layouts import find_dataset
from autoatria.datasets.loose import find_masks
from autoatria.datasets.partial import mark_unlabelled, matching
from autoatria.errors import UserError
from autoatria.settings import checked
from autoatria.storage import Record, read_mapping


def _as_list(value: object) -> object:
    if isinstance(value, list):
        return [str(part) for part in value]
    return [part.strip() for part in str(value).split(",")]


Names = Annotated[list[str], BeforeValidator(_as_list)]


class Member(Record):
    """A member is one dataset in a list of them, with what its own files don't say."""

    path: Path
    labels: LabelText | None = None
    masks_only: bool = False
    model_labelled: bool = False
    # Patterns of case names, with * and ?.
    cases: Names = ["*"]
    exclude: Names = []
    # A structure's name -> patterns of the cases in which it has not been labelled.
    unlabelled: dict[str, Names] = {}
    # The structures that are cut back to their body and the roots of their branches.
    trim: Names = []
    roots: NonNegativeFloat = USUAL_ROOTS


class _Listing(Record):
    datasets: Annotated[list[object], Field(min_length=1)]
    # The values that structures take in the joined dataset, where its members' own won't do.
    labels: dict[str, PositiveInt] = {}


def find_datasets(roots: Sequence[Path], find: Callable[[Path], Dataset] = find_dataset) -> Dataset:
    """Find a dataset, or join several. Each path is a dataset, or a YAML file that lists some."""
    listings = [root for root in roots if root.suffix.lower() in (".yaml", ".yml")]
    if len(roots) == 1 and not listings:
        return find(roots[0])
    members = [member for root in roots for member in (listed_in(root) if root in listings else [Member(path=root)])]
    joined = Dataset("joined", manifests=listings)
    for listing in listings:
        joined.labels |= {name: (value,) for name, value in _read(listing).labels.items()}
    if len({*joined.labels.values()}) < len(joined.labels):
        raise UserError(listings[-1], "two structures have the same value", "Give each its own under 'labels'.")
    parts = [(member, _found(member, find)) for member in members]
    for member, dataset in parts:
        _add(joined, member, dataset)
    joined.cases = _with_distinct_names(joined.cases, [member.path for member, own in parts for _ in own.cases])
    joined.cases = [_knowing_only_its_own(case, joined.labels) for case in joined.cases]
    if len({name.upper().startswith("CT") for _, dataset in parts for name in dataset.modalities[:1]}) > 1:
        joined.problems.append(UserError(roots[0], "its datasets mix CT and MRI", "Plan for each on its own."))
    joined.modalities = next((dataset.modalities for _, dataset in parts if dataset.modalities), [])
    return joined


def listed_in(path: Path) -> list[Member]:
    """Read a list of datasets, whose paths start from the list's own folder."""
    entries = _read(path).datasets
    members = [checked(Member, entry if isinstance(entry, dict) else {"path": entry}, path) for entry in entries]
    return [member.replace(path=path.parent / member.path.expanduser()) for member in members]


def _read(path: Path) -> _Listing:
    return checked(_Listing, read_mapping(path), path)


def _found(member: Member, find: Callable[[Path], Dataset]) -> Dataset:
    dataset = find_masks(member.path) if member.masks_only else find(member.path)
    wanted = matching(dataset.cases, member.cases, member.path) - matching(dataset.cases, member.exclude, member.path)
    dataset.cases = [case for case in dataset.cases if case.name in wanted]
    return dataset


def _add(joined: Dataset, member: Member, dataset: Dataset) -> None:
    """A structure keeps the name that it first had, and its value unless another has that already."""
    own = Labelling.of(dataset, member.labels)
    if is_unnamed(own.structures):
        remedy = "List it in a YAML file with a line such as 'labels: LA:1,RA:2', as docs/datasets.md shows."
        raise UserError(member.path, "its structures have no names to be matched by", remedy)
    values = dict.fromkeys(own.expected or (), 0)
    for name, theirs in own.structures.items():
        if not values_named(name, joined.labels):
            taken = {value for ours in joined.labels.values() for value in ours}
            joined.labels[name] = (max(*taken, *own.names) + 1 if theirs[0] in taken else theirs[0],)
        values |= dict.fromkeys(theirs, values_named(name, joined.labels)[0])
    if unknown := [name for name in member.trim if not values_named(name, own.structures)]:
        raise UserError(member.path, f"it has no {unknown[0]} to trim", f"Name some of {', '.join(own.structures)}.")
    trimmed = tuple(values_named(name, joined.labels)[0] for name in member.trim)
    numbering = Numbering(values, own.segments, is_complete=own.expected is not None)
    cases = mark_unlabelled(dataset.cases, member.unlabelled, own.structures, member.path)
    joined.cases += [
        replace(
            case,
            numbering=numbering,
            unlabelled=tuple(values[value] for value in case.unlabelled if values.get(value)),
            trimmed=trimmed,
            roots=member.roots,
            is_model_labelled=member.model_labelled,
        )
        for case in cases
    ]
    kind = "masks without scans" if member.masks_only else f"cases in the {dataset.layout} layout"
    joined.notes += [f"{member.path}: {len(cases)} {kind}, with {', '.join(own.structures)}.", *dataset.notes]
    joined.notes += [f"The folds that {member.path} brings are not used."] if dataset.splits else []
    joined.manifests += dataset.manifests
    joined.problems += dataset.problems


def _knowing_only_its_own(case: Case, labels: Labels) -> Case:
    """A structure that a case's own dataset lacks is unlabelled in it, and not absent."""
    known = case.numbering.values.values() if case.numbering else ()
    return replace(case, unlabelled=(*case.unlabelled, *(own[0] for own in labels.values() if own[0] not in known)))


def _with_distinct_names(cases: Sequence[Case], homes: Sequence[Path]) -> list[Case]:
    uses = Counter(case.name.casefold() for case in cases)
    named = [
        replace(case, name=f"{home.resolve().stem}_{case.name}") if uses[case.name.casefold()] > 1 else case
        for case, home in zip(cases, homes)
    ]
    for name, count in Counter(case.name.casefold() for case in named).items():
        if count > 1:
            raise UserError(homes[0], f"{count} cases are named '{name}'", "List each case once, or rename a folder.")
    return named
