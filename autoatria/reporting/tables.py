"""CSV files and printed summaries."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean, pstdev
from typing import TYPE_CHECKING

from autoatria import console
from autoatria.storage import write_bytes

if TYPE_CHECKING:
    from autoatria.evaluation.metrics import Score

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


def summarise(scores: Sequence["Score"]) -> list[dict[str, object]]:
    """A row for each structure, with the mean and deviation of each metric over every case."""
    rows = []
    for structure in dict.fromkeys(score.structure for score in scores):
        own = [score for score in scores if score.structure == structure]
        row: dict[str, object] = {
            "structure": structure,
            "cases": len(own),
            "misses": sum(bool(s.note) for s in own),
        }
        for metric in SUMMARY_METRICS:
            values = [getattr(score, metric) for score in own]
            row |= {metric: fmean(values), f"{metric}_sd": pstdev(values)}
        rows.append(row)
    return rows


def show_scores(title: str, groups: Mapping[str, Sequence["Score"]]) -> None:
    rows = [
        (
            name,
            row["structure"],
            f"{row['cases']}" + f" ({row['misses']} missed)" * bool(row["misses"]),
            f"{row['dice']:.4f} ± {row['dice_sd']:.4f}",
            f"{row['hd95_mm']:.2f}",
            f"{row['assd_mm']:.2f}",
        )
        for name, scores in groups.items()
        for row in summarise(scores)
    ]
    console.show_table(title, ("", "structure", "cases", "Dice", "HD95 mm", "ASSD mm"), rows)


def write_scores(folder: Path, scores: Sequence["Score"]) -> None:
    summary = summarise(scores)
    write_csv(folder / "metrics.csv", type(scores[0]).model_fields, (score.model_dump() for score in scores))
    write_csv(folder / "summary.csv", summary[0], summary)
