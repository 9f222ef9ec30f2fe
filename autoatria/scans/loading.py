"""The one way from a case's files to a `Scan`, and to its mask if it has one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path

import numpy as np

from autoatria.datasets.case import Case
from autoatria.datasets.labels import Labelling, renumbered
from autoatria.geometry.correction import Correction, GeometryNote
from autoatria.io.files import stem
from autoatria.io.reader import ScanSource, on_grid, read_image, read_mask
from autoatria.io.volume import Volume
from autoatria.scans.scan import Scan, note_of
from autoatria.scans.true_geometry import InputSettings, check_field_of_view, with_true_geometry


def load_scan(
    case: Case, settings: InputSettings, learned: Sequence[Correction] = (), notes: Sequence[GeometryNote] = ()
) -> Scan:
    """Read all channels onto the grid of the first. `learned` are the corrections of a model's training scans."""
    source, *others = case.channels
    first = read_image(source, settings.volume)
    channels, flags = [first.voxels], first.flags
    for other in others:
        volume = read_image(other, settings.volume)
        channels.append(on_grid(volume, first.grid, other, source))
        flags += volume.flags
    return _placed(Scan(first, channels, flags=flags), source, settings, notes, learned)


def load_labelled(
    case: Case, settings: InputSettings, labelling: Labelling, recorded: Correction | None = None
) -> tuple[Scan, np.ndarray]:
    """Read a case's scan if it has one, and its structures in LPS order.

    `recorded` is the correction that an output folder has on record for this mask.
    """
    masks = MaskFiles.read(case, labelling.segments)
    scan = masks.scan(settings, *filter(None, [recorded]))
    return scan, labelling.apply(masks.laid_on(scan), case.masks[-1].path)


@dataclass(frozen=True)
class MaskFiles:
    """These are a case's mask files as they were read, before it is settled which grid they lie on."""

    case: Case
    volumes: list[Volume]

    @classmethod
    def read(cls, case: Case, segments: Mapping[str, int]) -> "MaskFiles":
        segments = case.numbering.segments if case.numbering else segments
        return cls(case, [read_mask(file.path, segments) for file in case.masks])

    @property
    def is_cropped(self) -> bool:
        """Slicer's segmentations may cover just a part of their scan."""
        return bool(self.volumes[-1].names)

    def notes(self, *recorded: Correction) -> list[GeometryNote]:
        """List what is on record of the masks' true geometry, then what their own header says of it."""
        return [*filter(None, (*map(note_of, (*recorded, self.case.correction)), self.volumes[-1].note))]

    def scan(self, settings: InputSettings, *recorded: Correction) -> Scan:
        """Load the case's scan if it has one, and otherwise make one with no channels."""
        notes = self.notes(*recorded)
        return self.with_scan(settings, notes) if self.case.has_scan else self.alone(settings, notes)

    def with_scan(self, settings: InputSettings, notes: Sequence[GeometryNote]) -> Scan:
        return self._with_flags(load_scan(self.case, settings, notes=notes))

    def alone(self, settings: InputSettings, notes: Sequence[GeometryNote]) -> Scan:
        """Make a scan with no channels, on the masks' own grid."""
        return self._with_flags(_placed(Scan(self.volumes[-1], ()), self.case.masks[-1].path, settings, notes))

    def laid_on(self, scan: Scan) -> np.ndarray:
        """Give the mask on the scan's voxels, in LPS order and with its dataset's values. Ignored voxels are 0."""
        mask, numbering = self._joined(scan), self.case.numbering
        if self.case.ignore:
            mask = mask * (mask != self.case.ignore)
        if not numbering:
            return mask
        groups = {
            own: tuple(theirs for theirs, ours in numbering.values.items() if ours == own)
            for own in numbering.values.values()
            if own
        }
        return renumbered(
            mask, groups, [*numbering.values] if numbering.is_complete else None, self.case.masks[-1].path
        )

    def ignored_on(self, scan: Scan) -> np.ndarray | None:
        """Mark the voxels in which nothing has been labelled, if there are any."""
        ignored = self._joined(scan) == self.case.ignore if self.case.ignore else None
        return ignored if ignored is not None and ignored.any() else None

    def _joined(self, scan: Scan) -> np.ndarray:
        """Join the files into one mask, in which later ones lie over earlier ones."""
        partner = self.case.channels[0] if scan.channels else "the other mask"
        layers = []
        for file, volume in zip(self.case.masks, self.volumes):
            layer = on_grid(volume, scan.file.grid, file.path, partner)
            layers.append((layer > 0) * np.min_scalar_type(file.means).type(file.means) if file.means else layer)
        return scan.turn.apply(reduce(lambda below, above: np.where(above, above, below), layers))

    def _with_flags(self, scan: Scan) -> Scan:
        own = [flag for volume in self.volumes for flag in volume.flags if flag not in scan.flags]
        return replace(scan, flags=(*scan.flags, *own))


def _placed(
    scan: Scan,
    source: ScanSource,
    settings: InputSettings,
    notes: Sequence[GeometryNote],
    learned: Sequence[Correction] = (),
) -> Scan:
    scan = with_true_geometry(scan, stem(source) if isinstance(source, Path) else "", settings, notes, learned)
    check_field_of_view(scan, source)
    return scan
