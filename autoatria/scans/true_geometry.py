"""Deciding a scan's true geometry, as far as that can be done without a model."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic import NonNegativeInt

from autoatria.datasets.public_sets import MISHEADED_SETS
from autoatria.errors import UserError
from autoatria.flags import Flag
from autoatria.geometry.correction import Correction, Geometry, GeometryNote, Orientation
from autoatria.geometry.grid import triple
from autoatria.scans.scan import Candidate, Scan
from autoatria.settings import Millimetres
from autoatria.storage import Record

# A CT from head to toe is about 700 × 700 × 2000 mm, and the thickest clinical slices are about 15 mm.
MAX_SPACING_MM, MAX_LENGTH_MM, MAX_LITRES = 25, 2500, 1200


class InputSettings(Record):
    """Every command that reads scans or masks has these settings."""

    spacing: Millimetres | None = None
    orientation: Orientation | None = None
    volume: NonNegativeInt | None = None

    def laid_over(self, base: Geometry) -> Geometry:
        return Geometry(spacing=self.spacing or base.spacing, orientation=self.orientation or base.orientation)


def with_true_geometry(
    scan: Scan,
    file_stem: str,
    settings: InputSettings,
    notes: Sequence[GeometryNote] = (),
    learned: Sequence[Correction] = (),
) -> Scan:
    """Apply the user's word, or else a note about this very header, or else the fault of the file's public set.

    A correction that merely fits the header, from `learned` or a public set, becomes a candidate for a model to weigh.
    """
    grid, header = scan.file.grid, Geometry.of(scan.file.grid)
    sets = [known for known in MISHEADED_SETS if known.could_hold(grid)]
    public = [known.correction for known in sets]
    likely = [*learned, *(known.correction for known in sets if grid.shape[2] in known.slices)]
    recognised = [known.correction.true for known in MISHEADED_SETS if known.holds(file_stem, grid)]
    certain = [note.true for note in notes if _holds_for(note, header, public)] + recognised
    true = settings.laid_over(certain[0] if certain else header)

    candidates: list[Candidate] = []
    for correction in () if certain else (*learned, *public):
        other = settings.laid_over(correction.true)
        is_new = not any(other.matches(known) for known in (true, *(own.geometry for own in candidates)))
        if is_new and correction.header.matches(header):
            candidates.append(Candidate(other, correction in likely))

    flags = scan.flags
    if notes and not (certain or settings.spacing or settings.orientation or notes[0].true.matches(header)):
        flags += (Flag.of("stale_geometry", recorded=str(notes[0].true), header=str(header)),)
    is_set = bool(settings.orientation)
    return replace(scan.read_as(true), candidates=tuple(candidates), is_orientation_set=is_set, flags=flags)


def unsure_geometry(scan: Scan, other: Geometry, header_ml: float, other_ml: float) -> Flag:
    return Flag(
        code="unsure_geometry", values={**scan.geometry.against(other), "header_ml": header_ml, "other_ml": other_ml}
    )


def unweighed_flags(scan: Scan, voxels: int) -> list[Flag]:
    """Flag each likely candidate where there is no model to weigh it, for a mask of this many voxels."""
    others = [scan.read_as(candidate.geometry) for candidate in scan.candidates if candidate.is_likely]
    return [
        unsure_geometry(scan, own.geometry, voxels * scan.grid.voxel_ml, voxels * own.grid.voxel_ml) for own in others
    ]


def check_field_of_view(scan: Scan, subject: object) -> None:
    """Refuse a geometry that no real scan has. Searching it would take hours, and its volumes would be absurd."""
    size = scan.size_mm
    if scan.spacing.max() > MAX_SPACING_MM or size.max() > MAX_LENGTH_MM or size.prod() > MAX_LITRES * 1e6:
        cause = (
            f"with voxels of {triple(scan.spacing)} mm it would span {triple(size)} mm, past the limit of "
            f"{MAX_SPACING_MM} mm a voxel, {MAX_LENGTH_MM} mm a side and {MAX_LITRES} litres"
        )
        raise UserError(subject, cause, "Give its true voxel size in millimetres with spacing=.")


def _holds_for(note: GeometryNote, header: Geometry, public: Sequence[Correction]) -> bool:
    if note.header:
        return note.header.matches(header)
    # A note that names no header is trusted only where a public set shows which one it was about.
    return any(known.true.matches(note.true) for known in public)
