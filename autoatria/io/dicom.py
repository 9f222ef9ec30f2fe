"""DICOM files to series. Their UIDs count only as far as their geometry and content bear them out."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from autoatria.errors import UserError
from autoatria.io.dicom_header import Header, Slice, opened, read_header
from autoatria.io.dicom_stacks import MIN_SLICES, is_scout, positions, sort_into_stacks
from autoatria.io.files import walk


@dataclass(frozen=True)
class Series:
    number: str
    slices: tuple[Slice, ...]
    # Single images are no volume, nor are scouts, a cine of one slice, or the reference pictures in a series.
    is_volume: bool
    # How many such pictures were among its files.
    pictures: int = 0
    unreadable: tuple[UserError, ...] = ()

    @property
    def files(self) -> tuple[Path, ...]:
        return tuple(dict.fromkeys(piece.path for piece in self.slices))

    def __str__(self) -> str:
        files = self.files
        return str(files[0]) if len(files) == 1 else f"{files[0].parent} (series {self.number})"


def find_series(paths: Iterable[Path]) -> tuple[list[Series], list[UserError]]:
    """Group DICOM files by their headers. Also returns the unreadable files that lie beside no series."""
    headers = []
    order: dict[Path, int] = {}
    unreadable: dict[Path, list[UserError]] = defaultdict(list)
    for path in paths:
        order[path] = len(order)
        try:
            headers.append(read_header(path))
        except UserError as error:
            unreadable[path.parent].append(error)
    found, spoiled = [], set()
    for series in _series_in(headers):
        # An unreadable neighbour may be this series' last slice, whose loss would leave no gap.
        homes = {path.parent for path in series.files} if len(series.files) > 1 else set()
        slices = tuple(sorted(series.slices, key=lambda piece: (order[piece.path], piece.frame)))
        found.append(
            replace(series, slices=slices, unreadable=tuple(e for at in sorted(homes) for e in unreadable[at]))
        )
        spoiled |= homes if series.is_volume else set()
    return found, [error for folder, errors in unreadable.items() if folder not in spoiled for error in errors]


def _series_in(headers: list[Header]) -> Iterator[Series]:
    reach: dict[object, set[object]] = defaultdict(set)
    for header in headers:
        for mark in (header.series_uid, header.identity):
            reach[header.series_number, mark] |= positions(header.slices)
    claims: dict[tuple[str, str | Path, object], list[Slice]] = defaultdict(list)
    for header in filter(lambda header: header.slices, headers):
        # Some anonymisers draw a new UID or name for each file. The folder then stands in for the UID.
        uid, identity = (
            mark if len(reach[header.series_number, mark]) > 1 else "" for mark in (header.series_uid, header.identity)
        )
        claims[header.series_number, str(uid) or header.slices[0].path.parent, identity] += header.slices
    for (number, claim, _), slices in claims.items():
        stacks, leftovers = sort_into_stacks(slices)
        stacked = Counter(piece.path.parent for stack in stacks for piece in stack)
        pictures = {own[0].path.parent: len(own) for own in leftovers}
        for stack in stacks:
            yield Series(number, tuple(stack), is_volume=True, pictures=pictures.get(stack[0].path.parent, 0))
        for own in leftovers:
            # A series that is mostly out of line is refused with the cause, and not passed over.
            is_most = isinstance(claim, str) and len(own) > stacked[own[0].path.parent]
            yield Series(number, tuple(own), is_most and len(positions(own)) >= MIN_SLICES and not is_scout(own))


def is_dicomdir(path: Path) -> bool:
    return _as_on_a_disc(path.name) == "DICOMDIR" and not path.is_dir()


def listed_in(dicomdir: Path) -> list[Path]:
    """Find the files that a disc's index names."""
    with opened(dicomdir) as tags:
        named = [record.get("ReferencedFileID") for record in tags.DirectoryRecordSequence]
        listed = {_as_on_a_disc(name if isinstance(name, str) else "/".join(name)) for name in named if name}
    folders = {"/".join(name.split("/")[:depth]) for name in listed for depth in range(1, name.count("/") + 1)}

    def name_of(path: Path) -> str:
        return _as_on_a_disc(path.relative_to(dicomdir.parent).as_posix())

    present = {name_of(path): path for path in walk(dicomdir.parent, lambda own: name_of(own) not in folders, [])}
    if missing := sorted(listed - present.keys()):
        cause = f"{len(missing)} of the {len(listed)} files that it lists are missing, such as {Path(missing[0]).name}"
        raise UserError(dicomdir, cause, "Copy the whole disc, or give its folder to read the files that are there.")
    return [path for name, path in present.items() if name in listed]


def _as_on_a_disc(name: str) -> str:
    """A disc's names may be shown in lower case, and with a version."""
    return name.upper().removesuffix(";1").rstrip(". ")
