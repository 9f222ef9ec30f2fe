"""CSV files and printed summaries."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean, pstdev

from autoatria import console
from autoatria.score import Score, counted
from autoatria.storage import write_bytes

SCORE_FILES = ("metrics.csv", "summary.csv")
_COUNTED_APART = {
    "misses": "missed",
    "absent": "more without it",
    "trained_on": "trained on",
    "model_drawn": "model-drawn",
}
SUMMARY_METRICS = (
    "dice",
    "jaccard",
    "hd95_mm",
    "hausdorff_mm",
    "assd_mm",
    "volume_error_ml",
    "diameter_error_mm",
)


def write_csv(path: Path, columns: Iterable[str], rows: Iterable[Mapping[str, object]]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(columns))
    writer.writeheader()
    writer.writerows({column: _cell(value) for column, value in row.items()} for row in rows)
    write_bytes(path, text.getvalue().encode(errors="replace"))


def _cell(value: object) -> object:
    if isinstance(value, float):
        return round(value, 4)
    # A spreadsheet would run these as formulas.
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value


def summarise(scores: Sequence[Score]) -> list[dict[str, object]]:
    """Give a row for each structure, with the mean and deviation of each metric over the cases that have it."""
    rows = []
    for structure in dict.fromkeys(score.structure for score in scores):
        every = [score for score in scores if score.structure == structure]
        own = counted(every)
        row: dict[str, object] = {"structure": structure, "cases": len(own), "misses": sum(bool(s.note) for s in own)}
        for metric in SUMMARY_METRICS:
            values = [getattr(score, metric) for score in own]
            row |= {metric: fmean(values) if own else None, f"{metric}_sd": pstdev(values) if own else None}
        row |= {"absent": len(every) - len(own), "trained_on": sum(score.trained_on for score in own)}
        rows.append(row | {"model_drawn": sum(bool(score.model_drawn) for score in own)})
    return rows


def score_row(score: Score) -> dict[str, object]:
    """Give a score as it is shown. A structure that neither mask has shows no metric."""
    return score.model_dump() | dict.fromkeys(SUMMARY_METRICS if score.is_absent else ()) | {"note": score.remark}


def score_warnings(scores: Sequence[Score]) -> list[str]:
    """Give each reason why some of these scores are higher than the model deserves."""
    warnings = []
    if cases := ", ".join(sorted({score.case for score in scores if score.trained_on})):
        warnings.append(
            f"The model, or one that it was fine-tuned from, has trained on {cases}: those scores are too high."
        )
    if drawn := {score.case for score in scores if score.model_drawn}:
        warnings.append(
            f"A model drew the reference of {console.counted(len(drawn), 'case')}. Those scores show agreement with "
            "that model, which is higher than accuracy."
        )
    return warnings


def show_scores(title: str, groups: Mapping[str, Sequence[Score]]) -> None:
    rows = []
    for name, scores in groups.items():
        for row in summarise(scores):
            apart = ", ".join(f"{row[key]} {word}" for key, word in _COUNTED_APART.items() if row[key])
            means = ("", "", "")
            if row["cases"]:
                means = f"{row['dice']:.4f} ± {row['dice_sd']:.4f}", f"{row['hd95_mm']:.2f}", f"{row['assd_mm']:.2f}"
            rows.append((name, row["structure"], f"{row['cases']} ({apart})" if apart else row["cases"], *means))
    console.show_table(title, ("", "structure", "cases", "Dice", "HD95 mm", "ASSD mm"), rows)
    for warning in score_warnings([score for scores in groups.values() for score in scores]):
        console.warn(warning)


def write_scores(folder: Path, scores: Sequence[Score]) -> None:
    summary = summarise(scores)
    write_csv(folder / SCORE_FILES[0], Score.model_fields, map(score_row, scores))
    write_csv(folder / SCORE_FILES[1], summary[0], summary)
