"""Dataset layouts. Each is a function from a folder to a `Dataset`, or to None if it is another layout."""

from collections import Counter
from pathlib import Path
from pkgutil import resolve_name

from autoatria.datasets.case import Dataset
from autoatria.datasets.label_names import name_values
from autoatria.datasets.layouts import table
from autoatria.datasets.layouts.structure_files import number_structures
from autoatria.errors import UserError
from autoatria.io.files import exists

# Modules of this package and their functions, in the order in which they are tried.
LAYOUTS = (
    "table:case_table",
    "manifest:decathlon_or_nnunet",
    "challenges:atria_2018",
    "challenges:mm_whs",
    "challenges:lasc_2013",
    "challenges:lascarqs_2022",
    "challenges:mbas_2024",
    "challenges:hvsmr_2",
    "bids:bids",
    "plain:paired_folders",
    "case_folders:folder_for_each_case",
)


def recognise(root: Path) -> Dataset | None:
    dataset = next(filter(None, (resolve_name(f"{__name__}.{layout}")(root) for layout in LAYOUTS)), None)
    if dataset:
        number_structures(dataset)
        name_values(dataset, root)
    return dataset


def find_dataset(root: Path) -> Dataset:
    if not exists(root):
        raise UserError(root, "no such folder", "Give the dataset's folder with -i.")
    dataset = recognise(root)
    if dataset is None or not (dataset.cases or dataset.problems):
        remedy = "Put scans in images/ and masks of the same names in labels/, or see docs/datasets.md."
        raise UserError(root, "no labelled scans were found in a known layout", remedy)
    if root.is_dir() and (unused := [path.name for path in table.tables_in(root) if path not in dataset.manifests]):
        dataset.notes.append(
            f"No cases or patients are taken from {', '.join(unused)}: no 'image' and 'label' columns."
        )
    for name, count in Counter(case.name.casefold() for case in dataset.cases).items():
        if count > 1:
            dataset.problems.append(UserError(root, f"{count} cases are named '{name}'", "Rename all but one."))
    return dataset
