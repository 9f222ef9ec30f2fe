"""The `view` command."""

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np

from autoatria import console, pipeline
from autoatria.datasets.case import Case
from autoatria.datasets.labels import Labelling
from autoatria.errors import UserError
from autoatria.geometry.resample import to_unit
from autoatria.outputs.edits import with_parts_beside
from autoatria.outputs.entry import Entry
from autoatria.outputs.existing_masks import ExistingMasks
from autoatria.outputs.own_scans import ScanFinder
from autoatria.ownership import refuse_foreign, writing
from autoatria.reporting.colours import RATIO_SCALE, RATIO_TITLE, coloured_meshes, has_map
from autoatria.reporting.pictures import as_png, result_picture
from autoatria.result import Result
from autoatria.settings import AnyCase
from autoatria.step_settings import LabelSettings, MaskSettings
from autoatria.storage import write_bytes

_PICTURE_SIDE = 480


class ViewSettings(LabelSettings):
    case: str | None = None
    # By default, a mask whose results have a fibrosis map shows it.
    fibrosis: Annotated[Literal["force"], AnyCase] | bool | None = None
    fibrosis_rule: Annotated[Literal["mean", "max"], AnyCase] = "mean"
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
        entry = masks.ledger.entry_of_mask(case.name)
        channels = (
            (scan,) if scan else ScanFinder().channels_of(entry) if entry and entry.command == "predict" else None
        )
        case = replace(case, channels=channels or case.channels)
        how = _how_to_describe(case, entry, settings)
        labelling = Labelling.of(found, settings.labels).lenient()
        drawn = pipeline.as_drawn(case, labelling, how, masks.ledger.correction_of_mask(case.name))
        result = pipeline.describe(with_parts_beside(drawn, case), how)
    if not case.has_scan:
        console.say("No scan is known for this mask. Give one with -s to see its slices.")
    if how.fibrosis:
        console.say(f"The fibrosis map is by fibrosis_rule={how.fibrosis_rule}.")
        for flag in result.flags:
            console.warn(flag)
    if picture:
        with writing(picture.parent, "view", [picture.name]):
            write_bytes(picture, as_png(result_picture(result, _PICTURE_SIDE)))
    else:
        _open_window(case.name, result)


def _how_to_describe(case: Case, entry: Entry | None, settings: ViewSettings) -> MaskSettings:
    if settings.fibrosis and not case.has_scan:
        raise UserError("fibrosis", "a fibrosis map needs the scan", "Give it with -s.")
    fibrosis = settings.fibrosis
    if fibrosis is None:
        is_mapped = entry and any(own.fibrosis for own in entry.summary.measures.values())
        fibrosis = "force" if is_mapped and case.has_scan else False
    shared = settings.model_dump(include={*LabelSettings.model_fields, "fibrosis_rule"})
    return MaskSettings(**shared, fibrosis=fibrosis)


def _open_window(title: str, result: Result) -> None:
    from autoatria.surfaces.window import ColourBar, show

    scan = result.scan
    # VTK's slice widgets ignore a tilt, so the surfaces move into the scan's own frame.
    to_scan = np.diag([*scan.grid.spacing, 1]) @ np.linalg.inv(scan.grid.affine)
    surfaces = [(mesh.transformed(to_scan), colours) for mesh, colours in coloured_meshes(result)]
    image = to_unit(scan.channels[0], scan.limits[0]) if scan.channels else None
    console.say("Drag beside the slices to turn the view. The middle button moves a slice; q closes the window.")
    show(title, surfaces, image, scan.grid.spacing, ColourBar(RATIO_TITLE, RATIO_SCALE) if has_map(result) else None)
