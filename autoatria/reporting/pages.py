"""Self-contained HTML pages."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import jinja2

from autoatria.parts import Colour
from autoatria.storage import atomic
from autoatria.version import __version__

Rows = Sequence[Mapping[str, object]]

DISCLAIMER = f"autoatria {__version__}. For research; not a medical device."
TITLES = {
    "volume_ml": "volume, mL",
    "reference_volume_ml": "reference, mL",
    "volume_error_ml": "volume error, mL",
    "surface_cm2": "surface, cm²",
    "extent_lr_mm": "left–right, mm",
    "extent_ap_mm": "front–back, mm",
    "extent_si_mm": "foot–head, mm",
    "body_volume_ml": "body, mL",
    "appendage_volume_ml": "appendage, mL",
    "body_ap_mm": "body front–back, mm",
    "expected_dice": "expected Dice",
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
    stream = template("page.html").stream(
        title=title,
        facts=[*facts, DISCLAIMER],
        legend=legend,
        cards=sorted(cards, key=lambda card: not card.flags),
        flagged=sum(bool(card.flags) for card in cards),
        summary=summary,
        figures=figures or {},
    )
    with atomic(path) as partial:
        stream.dump(str(partial), "utf-8", "replace")


@cache
def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("autoatria.reporting"), autoescape=True, trim_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {
        "embedded": _embedded,
        "cell": _cell,
        "heading": lambda key: TITLES.get(key, key.replace("_", " ")),
    }
    return environment.get_template(name)


def _embedded(path: Path) -> str:
    kind = "png" if path.suffix == ".png" else "jpeg"
    return f"data:image/{kind};base64,{base64.b64encode(path.read_bytes()).decode()}"


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.3f}" if abs(value) < 2 else f"{value:.1f}"
    return "" if value is None else value
