"""The page of scores, for cross-validation and `evaluate` alike."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from autoatria.evaluation.metrics import Score
from autoatria.planning.preprocess import Scan
from autoatria.reporting.pages import Card, write_page
from autoatria.reporting.pictures import COMPARISON, as_jpeg, comparison_picture
from autoatria.reporting.tables import summarise
from autoatria.storage import digest, write_bytes

_SHOWN = ("structure", "dice", "hd95_mm", "assd_mm", "volume_ml", "reference_volume_ml")
_SUMMARISED = ("structure", "cases", "misses", "dice", "dice_sd", "hd95_mm", "assd_mm", "volume_error_ml")


def picture_path(folder: Path, case: str) -> Path:
    return folder / f"{digest(case)}.jpg"


def save_comparison(folder: Path, case: str, scan: Scan, predicted: np.ndarray, reference: np.ndarray) -> None:
    write_bytes(picture_path(folder, case), as_jpeg(comparison_picture(scan, predicted, reference)))


def write_score_page(
    path: Path, title: str, facts: Sequence[str], scores: Sequence[Score], pictures: Path, figures: Mapping[str, Path]
) -> None:
    by_case: dict[str, list[Score]] = defaultdict(list)
    for score in scores:
        by_case[score.case].append(score)
    cards = [
        Card(
            case,
            [{key: getattr(score, key) for key in _SHOWN} for score in own],
            [f"{score.structure}: {score.note}" for score in own if score.note],
            picture=picture_path(pictures, case),
        )
        for case, own in sorted(by_case.items(), key=lambda pair: min(score.dice for score in pair[1]))
    ]
    summary = [{key: row[key] for key in _SUMMARISED} for row in summarise(scores)]
    write_page(path, title, [*facts, "The lowest Dice comes first."], COMPARISON, cards, summary, figures)
