"""`cohort.csv`: each measure's spread over the cases of an output folder."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from autoatria.reporting.tables import write_csv

COHORT_FILE = "cohort.csv"
_QUANTILES = {"min": 0, "q1": 0.25, "median": 0.5, "q3": 0.75, "max": 1}
_COLUMNS = ("structure", "measure", "cases", "left_out", "mean", "sd", *_QUANTILES)


def write_cohort(path: Path, rows: Iterable[Mapping[str, Any]], measures: Iterable[str]) -> None:
    """Summarise these columns of `results.csv`'s rows, over those that are accepted, or `ok` and not rejected."""
    sound, totals = defaultdict(list), Counter[str]()
    for row in rows:
        totals[row["structure"]] += 1
        if row.get("review") == "accepted" or (row["status"] == "ok" and row.get("review") != "rejected"):
            sound[row["structure"]].append(row)
    summary = [
        {"structure": structure, "measure": measure, "left_out": totals[structure] - len(values), **_spread(values)}
        for structure, own in sound.items()
        for measure in dict.fromkeys(measures)
        if (values := [row[measure] for row in own if row.get(measure) is not None])
    ]
    write_csv(path, _COLUMNS, summary)


def _spread(values: list[float]) -> dict[str, float | None]:
    deviation = float(np.std(values, ddof=1)) if len(values) > 1 else None
    quantiles = dict(zip(_QUANTILES, np.quantile(values, [*_QUANTILES.values()]).tolist()))
    return {"cases": len(values), "mean": float(np.mean(values)), "sd": deviation, **quantiles}
