"""The page of scores, for cross-validation and `evaluate` alike."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from autoatria.reporting.colours import COMPARISON
from autoatria.reporting.pages import Card, write_page
from autoatria.reporting.pictures import as_jpeg, comparison_picture
from autoatria.reporting.tables import score_row, score_warnings, summarise
from autoatria.scans.scan import Scan
from autoatria.score import Score, counted
from autoatria.storage import digest, write_bytes

_SHOWN = ("structure", "dice", "hd95_mm", "assd_mm", "volume_ml", "reference_volume_ml")
_SUMMARISED = ("structure", "cases", "misses", "absent", "dice", "dice_sd", "hd95_mm", "assd_mm", "volume_error_ml")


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
            [{key: score_row(score)[key] for key in _SHOWN} for score in own],
            [f"{score.structure}: {score.remark}" for score in counted(own) if score.remark],
            [f"{score.structure}: {score.remark}" for score in own if score.is_absent],
            picture_path(pictures, case),
        )
        for case, own in sorted(
            by_case.items(), key=lambda pair: min((score.dice for score in counted(pair[1])), default=1)
        )
    ]
    summary = [{key: row[key] for key in _SUMMARISED} for row in summarise(scores)]
    write_page(
        path,
        title,
        [*facts, *score_warnings(scores), "The lowest Dice comes first."],
        COMPARISON,
        cards,
        summary,
        figures,
    )
