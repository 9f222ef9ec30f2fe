"""A user's corrections to a case's mask and parts, put into its result before that is measured and meshed."""

import hashlib
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from autoatria.datasets.case import Case, Labels
from autoatria.errors import UserError
from autoatria.geometry.box import Box
from autoatria.geometry.values import values_in
from autoatria.io.files import stem
from autoatria.io.reader import on_grid, read_mask
from autoatria.outputs.entry import Entry, entry_path
from autoatria.outputs.places import mask_name, true_mask_name
from autoatria.outputs.writers import parts_name
from autoatria.quality.own_masks import own_mask_flags
from autoatria.result import Result
from autoatria.scans.scan import Scan
from autoatria.storage import digest_files


def voxel_digest(values: np.ndarray, box: Box | None = None) -> str:
    """Digest values in LPS order that fill `box` of their scan, or all of it. How they are stored changes nothing."""
    if (found := Box.bounding(values)) is None:
        return ""
    place = np.array([found.low + (box.low if box else 0), found.shape], "<i8")
    return hashlib.sha256(place.tobytes() + values[found.slices].astype("<u2").tobytes()).hexdigest()[:16]


def structure_digests(labels: np.ndarray, structures: Labels, box: Box | None = None) -> dict[str, str]:
    return {name: voxel_digest(labels == own[0], box) for name, own in structures.items()}


@dataclass(frozen=True)
class _Saved:
    name: str
    # In LPS order, over the whole scan.
    voxels: np.ndarray
    # Whether the file lies on the scan's own voxels under the scan's own header, as it was written.
    overlays_scan: bool


@dataclass
class Edits:
    """This applies one case's edits, and notes what it finds. With no earlier entry there are none."""

    root: Path
    old: Entry | None
    # `mask` and `parts`, where those are the user's.
    edited: list[str] = field(default_factory=list)
    # The digest of each file that was read, and the names of those that are to stay exactly as they are.
    read: dict[str, str] = field(default_factory=dict)
    kept: list[str] = field(default_factory=list)
    # The user's own, in LPS order over the whole scan.
    parts: np.ndarray | None = None

    def read_parts(self, scan: Scan) -> None:
        """Find the user's parts. A file that was only saved again is no edit."""
        if not ((old := self.old) and _may_have_own_parts(self.root, old)):
            return
        saved = self._read(parts_name(old.case), scan)
        if "parts" in old.edited or voxel_digest(saved.voxels) != old.parts_digest:
            self.parts = saved.voxels
            self.edited.append("parts")
            self.kept += [saved.name] if saved.overlays_scan else []

    def with_parts(self, result: Result) -> Result:
        return result if self.parts is None else _with_parts(result, self.parts)

    def keep(self, name: str) -> None:
        """Leave a file of an earlier run as it is, if there is one."""
        if self.old and self.old.standing(self.root, name) == "ours":
            self.read[name] = digest_files([self.root / name])
            self.kept.append(name)

    def with_mask(self, predicted: Result) -> Result:
        """Put the user's mask in place of the model's. A mask whose parts were corrected stays as it is, too."""
        old = self.old
        if not (old and old.summary.structures):
            return predicted
        structures, own_name = old.summary.structures, mask_name(old.case)
        names = [name for name in (own_name, true_mask_name(old.case)) if old.standing(self.root, name) == "edited"]
        saved = [self._read(name, predicted.scan, structures) for name in names]
        news = [own for own in saved if structure_digests(own.voxels, structures) != old.mask_digests]
        if len(news) > 1 and not np.array_equal(news[0].voxels, news[1].voxels):
            cause = f"both it and {names[1]} have been edited, and they differ"
            raise UserError(self.root / own_name, cause, "Move the one that is not to count out of the folder.")
        if news:
            mask = news[0]
        elif (self.root / own_name).exists() and ("mask" in old.edited or self.parts is not None):
            mask = self._read(own_name, predicted.scan, structures)
        else:
            return predicted
        digests = structure_digests(mask.voxels, structures)
        if digests == structure_digests(predicted.labels, predicted.structures, predicted.box):
            return predicted
        self.edited[:0] = ["mask"] if news or "mask" in old.edited else []
        self.kept += [own_name] if mask.name == own_name and mask.overlays_scan else []
        untouched = [name for name in structures if digests[name] == old.mask_digests.get(name)]
        result = _with_voxels(predicted, mask.voxels, structures)
        return _judged(
            result, old, untouched, [name for name in structures if _is_as_predicted(name, result, predicted)]
        )

    def _read(self, name: str, scan: Scan, structures: Labels | None = None) -> _Saved:
        path = self.root / name
        self.read[name] = digest_files([path])
        voxels, overlays_scan = _laid_on(scan, path)
        if structures:
            _check_values(path, voxels, structures)
        return _Saved(name, voxels, overlays_scan)


def corrected_parts_beside(case: Case) -> Path | None:
    """Find the parts that a user has corrected for a mask, if that lies in the folder that `predict` wrote it to."""
    mask = case.masks[-1].path if case.masks else None
    if not (isinstance(mask, Path) and (record := entry_path(mask.parent, stem(mask))).exists()):
        return None
    entry = Entry.load(record)
    return mask.parent / parts_name(entry.case) if _may_have_own_parts(mask.parent, entry) else None


def with_parts_beside(result: Result, case: Case) -> Result:
    """Let a correction of the parts hold for every command that reads their mask."""
    path = corrected_parts_beside(case)
    return _with_parts(result, _laid_on(result.scan, path)[0]) if path else result


def _may_have_own_parts(root: Path, entry: Entry) -> bool:
    standing = entry.standing(root, parts_name(entry.case))
    return standing == "edited" or (standing == "ours" and "parts" in entry.edited)


def _with_parts(result: Result, parts: np.ndarray) -> Result:
    return result.with_stored_parts(result.scan.in_file_order(parts, Box.whole(result.scan.shape)))


def _laid_on(scan: Scan, path: Path) -> tuple[np.ndarray, bool]:
    """Give a file's voxels over the whole scan in LPS order, and whether it overlays the scan as that is stored.

    It may also have been saved in the scan's true geometry, or cropped as Slicer does.
    """
    volume = read_mask(path)
    with suppress(UserError):
        return scan.turn.apply(on_grid(volume, scan.file.grid, path, "its scan")), True
    # A volume that has named segments may cover just a part of the grid.
    cropped = replace(volume, names={0: ""})
    with suppress(UserError):
        return scan.turn.apply(on_grid(cropped, scan.stored_grid, path, "its scan")), False
    try:
        return scan.turn.apply(on_grid(cropped, scan.file.grid, path, "its scan")), False
    except UserError as error:
        raise UserError(path, error.cause, "Export your edit again, with the scan as its reference volume.") from error


def _check_values(path: Path, mask: np.ndarray, structures: Labels) -> None:
    known = {own[0]: name for name, own in structures.items()}
    if stray := [str(value) for value in values_in(mask) if value not in known]:
        cause = f"your edit holds values that are no structure's: {', '.join(stray)}"
        meanings = ", ".join(f"{value} for {name}" for value, name in known.items())
        raise UserError(path, cause, f"Save it with {meanings}; the files in colours/ name them for your editor.")


def _with_voxels(predicted: Result, mask: np.ndarray, structures: Labels) -> Result:
    """Swap the mask. What the model saw of other structures still shows where the valves are."""
    box = predicted.box | (Box.bounding(mask) or predicted.box)
    labels, neighbours = np.array(mask[box.slices]), {}
    for name, inside in predicted.neighbours.items():
        neighbours[name] = np.zeros(box.shape, bool)
        neighbours[name][predicted.box.within(box)] = inside
        neighbours[name] &= labels == 0
    return replace(predicted, structures=structures, labels=labels, box=box, confidence=None, neighbours=neighbours)


def _is_as_predicted(name: str, result: Result, predicted: Result) -> bool:
    """A structure that has only lost voxels to a neighbour was painted over, which is no correction of it."""
    if name not in predicted.structures:
        return False
    before = np.zeros(result.box.shape, bool)
    before[predicted.box.within(result.box)] = predicted.labels == predicted.structures[name][0]
    now = result.labels == result.structures[name][0]
    return not (now & ~before).any() and bool(result.labels[before].all())


def _judged(result: Result, old: Entry, untouched: Collection[str], predicted_still: Collection[str]) -> Result:
    """A model's doubts hold only for what it drew. An untouched structure keeps the verdict that it had."""
    earlier = {*untouched} - {*predicted_still}
    drawn = {*result.structures} - {*untouched} - {*predicted_still}
    own = [flag for flag in own_mask_flags(result) if flag.structure]
    remarks = [
        *(flag for flag in result.remarks if not flag.judges_mask or flag.structure in predicted_still),
        *(flag for flag in old.summary.remarks if flag.judges_mask and flag.structure in earlier),
        *(flag for flag in own if flag.structure in drawn or (flag.structure in earlier and not flag.judges_mask)),
    ]
    expected_dice = {name: dice for name, dice in result.expected_dice.items() if name in predicted_still}
    expected_dice |= {name: dice for name, dice in old.summary.expected_dice.items() if name in earlier}
    return replace(result, remarks=tuple(remarks), expected_dice=expected_dice, model=old.summary.model)
