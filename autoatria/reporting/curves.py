"""Learning curves as a picture."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from autoatria.storage import atomic


def draw_curves(path: Path, stages: Mapping[str, np.ndarray], structures: Sequence[str]) -> None:
    """Draw a panel for each stage, whose array has a row a point: seconds, loss, then each structure's soft Dice."""
    figure = Figure(figsize=(5 * len(stages), 3.5), layout="constrained")
    for axes, (stage, points) in zip(figure.subplots(1, len(stages), squeeze=False)[0], stages.items()):
        lines = axes.plot(points[:, 0] / 60, points[:, 1:])
        legend = axes.legend(lines, ["loss", *(f"soft Dice, {name}" for name in structures)], loc="center right")
        for text in legend.get_texts():
            text.set_parse_math(False)
        axes.set(title=f"{stage}, on augmented training samples", xlabel="minutes", ylim=(0, 1.2))
        axes.grid(alpha=0.3)
    with atomic(path) as partial:
        figure.savefig(partial, dpi=110)
