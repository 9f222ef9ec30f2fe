"""The work folder: where each thing is kept."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from autoatria.datasets.splits import Splits
from autoatria.errors import UserError
from autoatria.planning.cache import Cache
from autoatria.planning.fingerprint import CasePrint, Fingerprint
from autoatria.planning.plan import Plan
from autoatria.storage import digest


@dataclass(frozen=True)
class Prepared:
    """This is all that training takes from planning."""

    plan: Plan
    fingerprint: Fingerprint
    splits: Splits

    def training_cases(self, fold: int | Literal["all"]) -> list[CasePrint]:
        return [c for c in self.fingerprint.cases if fold == "all" or c.name in self.splits.folds[fold].train]

    def validation_cases(self, fold: int | Literal["all"]) -> list[CasePrint]:
        return [c for c in self.fingerprint.cases if fold != "all" and c.name in self.splits.folds[fold].val]

    @property
    def is_partial(self) -> bool:
        """A dataset is partly labelled if any case leaves out a structure or some voxels."""
        return any(case.unlabelled or "ignored" in case.layers for case in self.fingerprint.cases)

    @property
    def data_digest(self) -> str:
        return digest([case.key for case in self.fingerprint.cases], self.splits.folds)


class WorkFolder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.plan = root / "plan.yaml"
        self.fingerprint = root / "fingerprint.json"
        self.splits = root / "splits.json"
        self.model = root / "model"
        self.report = root / "report.html"
        self.pictures = root / "cache" / "pictures"
        self.cache = Cache(root / "cache")
        self.sources = root / "cache" / "sources.json"
        # The plan as the planner wrote it, which tells whether the user has edited theirs.
        self.planned = root / "cache" / "planned.yaml"
        # Exists while planning replaces its files, so that a kill can't leave a mixture in use.
        self.unfinished = root / "cache" / "unfinished"

    def is_planned(self) -> bool:
        return not self.unfinished.exists() and all(
            path.exists() for path in (self.plan, self.fingerprint, self.splits)
        )

    def lock(self, name: str) -> Path:
        return self.root / ".locks" / name

    def load(self) -> Prepared:
        if not self.is_planned():
            remedy = "Run 'autoatria plan_and_preprocess -i DATASET' first, or name the work folder with -w."
            raise UserError(self.root, "it holds no finished plan", remedy)
        return Prepared(Plan.load(self.plan), Fingerprint.load(self.fingerprint), Splits.load(self.splits))
