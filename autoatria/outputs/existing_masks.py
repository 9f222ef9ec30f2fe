"""Existing masks as input, with what their output folder has on record of them if they lie in one."""

from dataclasses import dataclass
from pathlib import Path

from autoatria.datasets.case import Dataset
from autoatria.datasets.layouts import recognise
from autoatria.datasets.loose import find_masks
from autoatria.geometry.correction import Correction
from autoatria.outputs.decisions import CaseState
from autoatria.outputs.ledger import Ledger
from autoatria.outputs.places import mask_name


@dataclass(frozen=True)
class ExistingMasks:
    dataset: Dataset
    ledger: Ledger

    @classmethod
    def find(cls, path: Path) -> "ExistingMasks":
        """Find the masks of a dataset, or else loose ones, with the names that a prediction gave their values."""
        ledger, is_table = Ledger.around(path), path.suffix.lower() in (".csv", ".tsv")
        if (path.is_dir() or is_table) and (dataset := recognise(path)):
            return cls(dataset, ledger)
        dataset = find_masks(path)
        entries = filter(None, (ledger.entry_of_mask(case.name) for case in dataset.cases))
        named = [entry.summary.structures for entry in entries if entry.summary.structures]
        if named and all(structures == named[0] for structures in named):
            dataset.labels = named[0]
        return cls(dataset, ledger)

    def how_drawn(self, name: str) -> str:
        """Say what a person has done with a mask that `predict` drew. It is empty for any other mask."""
        entry = self.ledger.entry_of_mask(name) if self.dataset.layout == "loose masks" else None
        if not entry or mask_name(entry.case) not in entry.files:
            return ""
        state = CaseState.of(self.ledger.root, entry)
        is_edited = "mask" in entry.edited or name != entry.case or mask_name(name) in state.unmeasured
        return "edited" if is_edited else "accepted" if state.review == "accepted" else "unreviewed"

    @property
    def corrections(self) -> dict[object, Correction]:
        """Each mask file that has a correction on record is listed with it."""
        found = {case.masks[-1].path: self.ledger.correction_of_mask(case.name) for case in self.dataset.cases}
        return {path: correction for path, correction in found.items() if correction}
