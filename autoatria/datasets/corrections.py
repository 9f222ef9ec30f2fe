"""Deciding a scan's true geometry."""

import re
from collections.abc import Sequence

from pydantic import NonNegativeInt

from autoatria.geometry.correction import Correction, Geometry, Orientation
from autoatria.io.volume import Volume
from autoatria.settings import Millimetres
from autoatria.storage import Record

# Public sets whose headers are wrong: file name, the header's spacing and orientation, and the true ones.
_PUBLIC = (
    (r"la_0\d\d(_0000)?", ((1.25, 1.25, 1.37), "RAS"), ((1.25, 1.25, 1.37), "ASR")),
    (r"lgemri|laendo|lawall", ((1, 1, 1), "LPS"), ((0.625, 0.625, 1.25), "LPS")),
)


class ReadingSettings(Record):
    """The settings of every command that reads scans."""

    spacing: Millimetres | None = None
    orientation: Orientation | None = None
    volume: NonNegativeInt | None = None


def find_correction(
    volume: Volume, file_stem: str, settings: ReadingSettings, learned: Sequence[Correction] = ()
) -> Correction | None:
    """The user's word comes first, then our own masks' headers, a public set's faults, and a model's."""
    header = Geometry.of(volume.grid)
    public = [
        Correction(**{key: Geometry(spacing=s, orientation=o) for key, (s, o) in zip(("header", "true"), pair)})
        for pattern, *pair in _PUBLIC
        if re.fullmatch(pattern, file_stem, re.IGNORECASE)
    ]
    known = (correction.true for correction in (*public, *learned) if correction.header.matches(header))
    base = volume.declared or next(known, header)
    true = Geometry(spacing=settings.spacing or base.spacing, orientation=settings.orientation or base.orientation)
    return None if true.matches(header) else Correction(header=header, true=true)
