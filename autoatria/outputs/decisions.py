"""What a reviewer has decided about each case. A decision holds only for the mask that it was taken on."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

from pydantic import StringConstraints

from autoatria.outputs.entry import Entry
from autoatria.outputs.places import mask_name, true_mask_name
from autoatria.outputs.writers import parts_name
from autoatria.ownership import RECORDS_FOLDER
from autoatria.storage import Stored, digest

Review = Literal["", "accepted", "rejected"]


class Decision(Stored):
    """It has a file of its own, so that `review` and `predict` never write the same record."""

    case: str
    # The entry's, when the decision was taken.
    fingerprint: str
    review: Review
    comment: Annotated[str, StringConstraints(max_length=2000)] = ""

    def store(self, root: Path) -> None:
        self.save(_path(root, self.case))


@dataclass(frozen=True)
class CaseState:
    """This is a case as it stands now: its record, the last decision on it, and the edits that await measuring."""

    entry: Entry
    decision: Decision | None
    unmeasured: list[str]

    @classmethod
    def of(cls, root: Path, entry: Entry) -> "CaseState":
        path, case = _path(root, entry.case), entry.case
        names = [parts_name(case), *((mask_name(case), true_mask_name(case)) if entry.command == "predict" else ())]
        unmeasured = [name for name in names if name in entry.files and entry.standing(root, name) == "edited"]
        return cls(entry, Decision.load(path) if path.exists() else None, unmeasured)

    @cached_property
    def fingerprint(self) -> str:
        """It is empty while there is nothing to decide on, because the case's pictures don't show its mask."""
        return "" if self.entry.failure or self.unmeasured else self.entry.fingerprint

    @property
    def has_lapsed(self) -> bool:
        decision = self.decision
        return bool(decision and (decision.review or decision.comment) and decision.fingerprint != self.fingerprint)

    @property
    def review(self) -> Review:
        return self.decision.review if self.decision and not self.has_lapsed else ""

    @property
    def comment(self) -> str:
        return self.decision.comment if self.decision and not self.has_lapsed else ""

    @property
    def status(self) -> str:
        return "failed" if self.entry.failure else "check" if self.entry.summary.flags or self.unmeasured else "ok"

    @property
    def expected_dice(self) -> float | None:
        """This is the lowest of its structures'."""
        return None if self.entry.failure else min(self.entry.summary.expected_dice.values(), default=None)


def worst_first(states: Iterable[CaseState]) -> list[CaseState]:
    """Put failures first and flagged cases next, each by rising expected Dice."""

    def rank(state: CaseState) -> tuple[int, float, str]:
        summary, dice = state.entry.summary, state.expected_dice
        is_empty = any(not own.volume_ml for own in summary.measures.values())
        severity = ("failed", "check", "ok").index(state.status)
        return severity, 0 if is_empty else 1 if dice is None else dice, state.entry.case

    return sorted(states, key=rank)


def _path(root: Path, case: str) -> Path:
    return root / RECORDS_FOLDER / f"review-{digest(case)}.json"
