"""The one way from a case's files to a `Scan`, and to its mask if it has one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path

import numpy as np

from autoatria.datasets.case import Case, MaskFile
from autoatria.datasets.labels import Labelling, renumbered
from autoatria.errors import UserError
from autoatria.geometry.correction import Correction, GeometryNote
from autoatria.geometry.grid import Grid
from autoatria.geometry.values import values_in
from autoatria.io.files import stem
from autoatria.io.label_volumes import are_labels
from autoatria.io.reader import ScanSource, mask_error, on_grid, read_image, read_mask
from autoatria.io.segments import painted
from autoatria.io.volume import Volume
from autoatria.scans.scan import Scan, note_of
from autoatria.scans.true_geometry import InputSettings, check_field_of_view, with_true_geometry


def load_scan(
    case: Case, settings: InputSettings, learned: Sequence[Correction] = (), notes: Sequence[GeometryNote] = ()
) -> Scan:
    """Read a scan to be segmented. `learned` are the corrections of a model's training scans."""
    scan = _read_channels(case, settings)
    if are_labels(scan.file.voxels):
        raise mask_error(case.channels[0])
    return _placed(scan, case.channels[0], settings, notes, learned)


def _read_channels(case: Case, settings: InputSettings) -> Scan:
    """Read all channels onto the grid of the first."""
    source, *others = case.channels
    first = read_image(source, settings.volume)
    channels, flags = [first.voxels], first.flags
    for other in others:
        volume = read_image(other, settings.volume)
        channels.append(on_grid(volume, first.grid, other, source))
        flags += tuple(flag for flag in volume.flags if flag not in flags)
    return Scan(first, channels, flags=flags)


def load_labelled(
    case: Case, settings: InputSettings, labelling: Labelling, recorded: Correction | None = None
) -> tuple[Scan, np.ndarray]:
    """Read a case's scan if it has one, and its structures in LPS order.

    `recorded` is the correction that an output folder has on record for this mask.
    """
    masks = MaskFiles.read(case, labelling.segments, settings.volume)
    scan = masks.scan(settings, *filter(None, [recorded]))
    return scan, labelling.apply(masks.laid_on(scan), case.masks[-1].path)


@dataclass(frozen=True)
class MaskFiles:
    """These are a case's mask files as they were read, before it is settled which grid they lie on."""

    case: Case
    # The files that are named for their structures make one volume together, which comes first.
    layers: list[tuple[MaskFile, Volume]]
    _joined_on: dict[Grid, np.ndarray] = field(default_factory=dict)

    @classmethod
    def read(cls, case: Case, segments: Mapping[str, int], choice: int | None = None) -> "MaskFiles":
        """`segments` are the named structures to take. `choice` picks among the time points of a mask with several."""
        segments = case.numbering.segments if case.numbering else segments
        layers = [(file, read_mask(file.path, segments, choice)) for file in case.masks if not file.structure]
        if named := [file for file in case.masks if file.structure]:
            layers.insert(0, (MaskFile(named[-1].path), _structures_joined(named, segments, choice)))
        return cls(case, layers)

    @property
    def volumes(self) -> list[Volume]:
        return [volume for _, volume in self.layers]

    @property
    def is_cropped(self) -> bool:
        """A file of named segments may cover just a part of its scan."""
        return bool(self.volumes[-1].names)

    def notes(self, *recorded: Correction) -> list[GeometryNote]:
        """List what is on record of the masks' true geometry, then what their own header says of it."""
        return [*filter(None, (*map(note_of, (*recorded, self.case.correction)), self.volumes[-1].note))]

    def scan(self, settings: InputSettings, *recorded: Correction) -> Scan:
        """Load the case's scan if it has one, and otherwise make one with no channels."""
        notes = self.notes(*recorded)
        return self.with_scan(settings, notes) if self.case.has_scan else self.alone(settings, notes)

    def with_scan(self, settings: InputSettings, notes: Sequence[GeometryNote]) -> Scan:
        scan = _read_channels(self.case, settings)
        if are_labels(scan.file.voxels) and not are_labels(self.volumes[-1].voxels):
            raise UserError(self.case.channels[0], "it is a mask, and its mask is a scan", "Swap them.")
        return _placed(self._with_flags(scan), self.case.channels[0], settings, notes)

    def alone(self, settings: InputSettings, notes: Sequence[GeometryNote]) -> Scan:
        """Make a scan with no channels, on the masks' own grid."""
        return _placed(self._with_flags(Scan(self.volumes[-1], ())), self.case.masks[-1].path, settings, notes)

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
        if (grid := scan.file.grid) not in self._joined_on:
            partner = self.case.channels[0] if scan.channels else "the other mask"
            layers = []
            for file, volume in self.layers:
                own = on_grid(volume, grid, file.path, partner)
                layers.append((own > 0) * np.min_scalar_type(file.means).type(file.means) if file.means else own)
            self._joined_on[grid] = reduce(lambda below, above: np.where(above, above, below), layers)
        return scan.turn.apply(self._joined_on[grid])

    def _with_flags(self, scan: Scan) -> Scan:
        own = [flag for volume in self.volumes for flag in volume.flags if flag not in scan.flags]
        return replace(scan, flags=(*scan.flags, *own))


def _structures_joined(files: Sequence[MaskFile], wanted: Mapping[str, int], choice: int | None) -> Volume:
    """Paint binary files into one mask. Those that are not wanted might cover one that is, and are not read."""
    values = {
        file.structure: file.means for file in files if file.means and (not wanted or file.means in wanted.values())
    }
    *others, last = [file for file in files if file.structure in values] or files[-1:]
    base = read_mask(last.path, choice=choice)

    def inside(file: MaskFile) -> np.ndarray:
        volume = base if file is last else read_mask(file.path, choice=choice)
        if len(values_in(volume.voxels)) > 1:
            cause = f"it stands for one structure, {file.structure}, but holds several values"
            raise UserError(file.path, cause, "Make it binary, or make it its case's only mask.")
        return on_grid(volume, base.grid, file.path, last.path) > 0

    segments = ((values[file.structure], inside(file)) for file in (*others, last) if file.structure in values)
    mask = painted(base.grid, segments, values)
    return replace(base, voxels=mask.voxels, flags=(*base.flags, *mask.flags))


def _placed(
    scan: Scan,
    source: ScanSource,
    settings: InputSettings,
    notes: Sequence[GeometryNote],
    learned: Sequence[Correction] = (),
) -> Scan:
    scan = with_true_geometry(scan, stem(source) if isinstance(source, Path) else "", settings, notes, learned)
    if not (scan.file.has_spacing or settings.spacing or scan.correction):
        remedy = "Give its voxel size in millimetres, as in spacing=1.25,1.25,2.5."
        raise UserError(source, "its header has no spacing", remedy)
    if scan.is_orientation_set:
        scan = replace(scan, flags=tuple(flag for flag in scan.flags if flag.code != "no_orientation"))
    check_field_of_view(scan, source)
    return scan
