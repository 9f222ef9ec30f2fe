"""Self-contained HTML pages."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from autoatria.reporting.colours import Colour
from autoatria.storage import atomic
from autoatria.version import __version__

Rows = Sequence[Mapping[str, object]]

_TITLES = {
    "volume_ml": "volume, mL",
    "reference_volume_ml": "reference, mL",
    "volume_error_ml": "volume error, mL",
    "surface_cm2": "surface, cm²",
    "extent_lr_mm": "left–right, mm",
    "extent_ap_mm": "front–back, mm",
    "extent_si_mm": "foot–head, mm",
    "dice": "Dice",
    "dice_sd": "± SD",
    "hd95_mm": "HD95, mm",
    "assd_mm": "ASSD, mm",
}


@dataclass(frozen=True)
class Card:
    """A card is what a page shows of one case."""

    name: str
    rows: Rows
    flags: Sequence[str] = ()
    notes: Sequence[str] = ()
    picture: Path | None = None


def write_page(
    path: Path,
    title: str,
    facts: Sequence[str],
    legend: Mapping[str, Colour],
    cards: Sequence[Card],
    summary: Rows = (),
    figures: Mapping[str, Path] | None = None,
) -> None:
    """Write a page with the flagged cases first, and `cards` otherwise in their order."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("autoatria.reporting"), autoescape=True, trim_blocks=True
    )
    environment.filters |= {
        "embedded": _embedded,
        "cell": _cell,
        "heading": lambda key: _TITLES.get(key, key.replace("_", " ")),
    }
    stream = environment.get_template("page.html").stream(
        title=title,
        facts=[*facts, f"autoatria {__version__}. For research; not a medical device."],
        legend=legend,
        cards=sorted(cards, key=lambda card: not card.flags),
        flagged=sum(bool(card.flags) for card in cards),
        summary=summary,
        figures=figures or {},
    )
    with atomic(path) as partial:
        stream.dump(str(partial), "utf-8", "replace")


def _embedded(path: Path) -> str:
    kind = "png" if path.suffix == ".png" else "jpeg"
    return f"data:image/{kind};base64,{base64.b64encode(path.read_bytes()).decode()}"


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.3f}" if abs(value) < 2 else f"{value:.1f}"
    return "" if value is None else value
