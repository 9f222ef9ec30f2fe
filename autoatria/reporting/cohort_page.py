"""The report of an output folder: one page with the cohort's table and plots, and a viewer for each case."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import TypedDict

from autoatria.parts import PART_COLOURS, PART_NAMES
from autoatria.reporting.colours import NOT_WALL, RATIO_SCALE, RATIO_TITLE, WALLS
from autoatria.reporting.pages import DISCLAIMER, TITLES, template

_SCRIPTS = ("elements", "cohort", "plots", "scene", "slices", "surface", "viewer", "decisions", "main")


class ShownCase(TypedDict):
    """This is all that the page itself holds of a case. Its voxels and surfaces load when it is opened."""

    name: str
    status: str
    # The lowest of its structures'.
    expected_dice: float | None
    flags: Sequence[str]
    codes: Sequence[str]
    notes: Sequence[str]
    # Structure -> column -> value.
    measures: Mapping[str, Mapping[str, float | None]]
    edited: str
    review: str
    comment: str
    # What a decision on it is about. It is empty where none can be taken.
    fingerprint: str
    # The paths of its scene, or else of the one picture that formats 1 and 2 stored.
    scene: str | None
    still: str | None


def cohort_page(cases: Sequence[ShownCase], facts: Sequence[str], takes_decisions: bool) -> bytes:
    """Make the page, which lists `cases` in their order until it is sorted."""
    folder = resources.files("autoatria.reporting") / "templates"
    script = "\n".join(['"use strict";', *((folder / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)])
    content = {
        "cases": cases,
        "takesDecisions": takes_decisions,
        "titles": TITLES,
        "parts": {int(part): {"name": name, "colour": PART_COLOURS[part]} for part, name in PART_NAMES.items()},
        "fibrosis": {"title": RATIO_TITLE, "scale": [*RATIO_SCALE.items()], "walls": WALLS, "notWall": NOT_WALL},
    }
    page = template("report.html").render(
        content=content,
        facts=[*facts, DISCLAIMER],
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return page.encode(errors="replace")
