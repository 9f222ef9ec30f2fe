"""The `view` command."""

import os
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from autoatria import console, pipeline
from autoatria.datasets.case import Case
from autoatria.datasets.labels import Labelling
from autoatria.datasets.loose import find_scans
from autoatria.errors import UserError
from autoatria.geometry.resample import to_unit
from autoatria.outputs.entry import Entry
from autoatria.outputs.existing_masks import ExistingMasks
from autoatria.ownership import refuse_foreign, writing
from autoatria.reporting.colours import colour_of
from autoatria.reporting.pictures import as_png, result_picture
from autoatria.result import Result
from autoatria.step_settings import LabelSettings, MaskSettings
from autoatria.storage import digest_files, write_bytes

_PICTURE_SIDE = 480


class ViewSettings(LabelSettings):
    case: str | None = None
    overwrite: bool = False


def view_mask(path: Path, scan: Path | None, picture: Path | None, settings: ViewSettings) -> None:
    if picture and picture.suffix.lower() != ".png":
        raise UserError(picture, "a picture is written as PNG", "End its name in .png.")
    if picture and not settings.overwrite:
        refuse_foreign(picture.parent, "view", [picture.name], "file name")
    if not picture and sys.platform == "linux" and not os.environ.get("DISPLAY"):
        raise UserError("view", "there is no display", "Write a picture with -o picture.png.")
    masks = ExistingMasks.find(path)
    found = masks.dataset
    cases = [case for case in found.cases if settings.case in (None, case.name)]
    if len(cases) != 1:
        names = ", ".join(case.name for case in found.cases[:10])
        raise UserError(path, f"it holds {len(found.cases)} masks ({names})", "Pick one with case=NAME.")
    with console.working("Meshing"):
        (case,) = cases
        case = replace(case, channels=(scan,)) if scan else _with_its_scan(case, masks.ledger.entry_of_mask(case.name))
        how = MaskSettings(**settings.model_dump(include={*LabelSettings.model_fields}))
        labelling = Labelling.of(found, settings.labels).lenient()
        result = pipeline.from_mask(case, labelling, how, masks.ledger.correction_of_mask(case.name))
    if not case.has_scan:
        console.say("No scan is known for this mask. Give one with -s to see its slices.")
    if picture:
        with writing(picture.parent, "view", [picture.name]):
            write_bytes(picture, as_png(result_picture(result, _PICTURE_SIDE)))
    else:
        _open_window(case.name, result)


def _with_its_scan(case: Case, entry: Entry | None) -> Case:
    """Add the scan that `predict` made the mask from, if it is still where and as it was."""
    for source in entry.trail.ends() if entry else ():
        with suppress(UserError):
            for candidate in find_scans(source).cases:
                if entry and digest_files(candidate.files) == entry.input_digest:
                    return replace(case, channels=candidate.channels)
    return case


def _open_window(title: str, result: Result) -> None:
    from autoatria.surfaces.window import show

    scan = result.scan
    # VTK's slice widgets ignore a tilt, so the surfaces move into the scan's own frame.
    to_scan = np.diag([*scan.grid.spacing, 1]) @ np.linalg.inv(scan.grid.affine)
    surfaces = [
        (result.meshes[name].transformed(to_scan), colour_of(index))
        for index, name in enumerate(result.structures)
        if name in result.meshes
    ]
    console.say("Drag beside the slices to turn the view. The middle button moves a slice; q closes the window.")
    show(title, surfaces, to_unit(scan.channels[0], scan.limits[0]) if scan.channels else None, scan.grid.spacing)
