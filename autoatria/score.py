"""One structure's scores on one case."""

from collections.abc import Iterable

from autoatria.storage import Record


class Score(Record):
    """docs/prediction.md defines each metric. Errors are the prediction's value less the reference's."""

    case: str
    structure: str
    dice: float
    jaccard: float
    hd95_mm: float
    hausdorff_mm: float
    assd_mm: float
    volume_ml: float
    reference_volume_ml: float
    volume_error_ml: float
    diameter_error_mm: float
    note: str
    # Whether the model, or one that it was fine-tuned from, is known to have learned from this scan.
    trained_on: bool = False
    # Where a model drew the reference: whether a person then `accepted` or `edited` it, or it is `unreviewed`.
    model_drawn: str = ""

    @property
    def is_absent(self) -> bool:
        """A structure that neither mask has is no error and no success. It is counted apart, and enters no mean."""
        return not (self.volume_ml or self.reference_volume_ml)

    @property
    def remark(self) -> str:
        """It says what to know before the numbers are read, and is empty if there is nothing."""
        note = "Absent from both masks, so it enters no mean." if self.is_absent else self.note
        leak = "The model has trained on this scan, so the score is too high." if self.trained_on else ""
        drawn = f"A model drew this reference ({self.model_drawn}), so the score may be too high."
        return " ".join(filter(None, (note, leak, drawn if self.model_drawn else "")))


def counted(scores: Iterable[Score]) -> list[Score]:
    """Keep the scores that enter a mean."""
    return [score for score in scores if not score.is_absent]
