"""A scan's way to its result, step by step. The commands, the API, validation and the benchmarks all go this way.

    case ─ load ─ Scan ─ segment ─ Result ─ describe ─ Result

A user's own mask joins after `segment`, so every later step works on it too.
"""

from collections.abc import Sequence
from dataclasses import replace

from autoatria.datasets.case import Case
from autoatria.datasets.labels import Labelling
from autoatria.flags import Flag
from autoatria.geometry.correction import Correction
from autoatria.quality.own_masks import own_mask_flags
from autoatria.result import Measures, Result
from autoatria.scans.loading import load_labelled, load_scan
from autoatria.scans.location import Location
from autoatria.scans.scan import Scan
from autoatria.segmentation.candidates import in_likeliest_geometry
from autoatria.segmentation.cascade import Cascade
from autoatria.segmentation.extras import with_extras
from autoatria.segmentation.merge import segment_with_all
from autoatria.segmentation.orientations import in_likeliest_orientation
from autoatria.segmentation.selection import Selection
from autoatria.step_settings import DescribeSettings, MaskSettings, ModelSettings


def from_scan(case: Case, models: Selection, settings: ModelSettings) -> Result:
    """Take a case from its files to its mask, meshes, measures and flags."""
    return describe(segmented(case, models, settings), settings)


def from_mask(case: Case, labelling: Labelling, settings: MaskSettings, recorded: Correction | None = None) -> Result:
    """Take a user's own mask, with its scan if the case has one, to its meshes, measures and flags."""
    return describe(as_drawn(case, labelling, settings, recorded), settings)


def segmented(case: Case, models: Selection, settings: ModelSettings) -> Result:
    """Take a case from its files to the models' mask and its flags."""
    models.check_channels(case)
    scan = load_scan(case, settings, models.corrections)
    result = segment(scan, models.cascades, extras=models.wants_extras)
    return replace(result.with_only(models.structures), model=models.identity)


def as_drawn(case: Case, labelling: Labelling, settings: MaskSettings, recorded: Correction | None = None) -> Result:
    """Read a user's own mask, and flag what the mask alone shows."""
    scan, mask = load_labelled(case, settings, labelling, recorded)
    result = Result.of_mask(scan, labelling.structures_in(mask), mask)
    return result.with_remarks(*own_mask_flags(result))


def segment(scan: Scan, cascades: Sequence[Cascade], given: Location | None = None, extras: bool = False) -> Result:
    """Find the scan's mask, and with it the geometry that the scan truly has.

    `given` stands in for the locator. Without `extras`, a model's extra structures end near its main ones.
    """
    if given:
        result = segment_with_all(scan, cascades, given)
    else:
        result = in_likeliest_orientation(in_likeliest_geometry(scan, cascades), cascades)
    return with_extras(result, cascades, given) if extras else result


def describe(result: Result, settings: DescribeSettings) -> Result:
    """Add all that follows from a mask. Parts that the result already has are a user's, and are used as they are."""
    from autoatria.anatomy import atria
    from autoatria.anatomy.division import with_parts

    result = _with_measures(_with_surfaces(with_parts(result)))
    walls = atria.walls_of(result)
    result = atria.with_body_measures(result, walls)
    if settings.edge:
        result = _remeshed(result, settings.edge)
        walls = atria.walls_of(result)
    result = atria.with_cell_data(result, walls)
    if settings.fibrosis:
        from autoatria.anatomy.fibrosis import with_fibrosis

        result = with_fibrosis(result, settings)
    if settings.open:
        result = atria.with_open_meshes(result, walls, settings.vein_length)
    return _in_frame(result, settings.frame.upper())


def _with_surfaces(result: Result) -> Result:
    from autoatria.anatomy.structures import atria_in
    from autoatria.surfaces.extract import extract_mesh

    # No atrium has a true ring, as a ventricle's muscle may.
    atria = atria_in(result)
    meshes = {
        name: extract_mesh(result.labels, own[0], result.grid, keeps_rings=name not in atria)
        for name, own in result.structures.items()
    }
    found = {name: mesh for name, mesh in meshes.items() if mesh}
    notes = [
        Flag.of("handles", name, count=mesh.removed_handles) for name, mesh in found.items() if mesh.removed_handles
    ]
    return replace(result, meshes=found).with_remarks(*notes)


def _with_measures(result: Result) -> Result:
    from autoatria.anatomy.measures import measure

    found = {name: measure(result.volume_ml(mesh.label), mesh) for name, mesh in result.meshes.items()}
    return replace(result, measures=dict.fromkeys(result.structures, Measures()) | found)


def _in_frame(result: Result, frame: str) -> Result:
    closed = {name: mesh.in_frame(frame) for name, mesh in result.meshes.items()}
    sheets = {name: mesh.in_frame(frame) for name, mesh in result.open_meshes.items()}
    return replace(result, meshes=closed, open_meshes=sheets)


def _remeshed(result: Result, edge_mm: float) -> Result:
    from autoatria.surfaces.remesh import remesh

    return replace(result, meshes={name: remesh(mesh, edge_mm) for name, mesh in result.meshes.items()})
