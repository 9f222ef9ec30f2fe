"""A DICOM series to one volume: without its copies, parted from its other echoes and phases, and stacked."""

import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from autoatria.errors import UserError, raise_together
from autoatria.geometry.grid import Grid
from autoatria.io.dicom import Series
from autoatria.io.dicom_header import VARIANTS, Slice
from autoatria.io.dicom_pixels import decoded
from autoatria.io.dicom_stacks import AXES_TOLERANCE, MIN_SLICES, SAME_PLACE_MM, grouped, positions
from autoatria.io.volume import Volume, check_size, colour_error, pick_volume

# Each slice's position -> its place in the stack.
Places = Mapping[tuple[float, ...], int]

_EXPORT = "Export the whole 3D series again."
_MOST_LISTED = 12


def read_series(series: Series, choice: int | None) -> Volume:
    raise_together(series, series.unreadable)
    if any(piece.is_colour for piece in series.slices):
        raise colour_error(series)
    places = _places(series)
    volumes = _split(series, _without_copies(series.slices, places), places)
    if choice is None:
        volumes = _likeliest(volumes)
    listing = [f"{number}: {name}" for number, name in enumerate(volumes)]
    listing[_MOST_LISTED - 1 : -1] = ["…"] * (len(listing) > _MOST_LISTED)
    slices, grid = _stack(series, [*volumes.values()][pick_volume(series, len(volumes), choice, "; ".join(listing))])
    voxels, index = np.empty(grid.shape, np.float32, order="F"), {piece: at for at, piece in enumerate(slices)}
    for piece, pixels in decoded(slices):
        voxels[:, :, index[piece]] = pixels
    if inverted := [at for piece, at in index.items() if piece.is_inverted]:
        # The darkest value becomes 0, as air is in MRI, so that ratios of intensities hold.
        voxels[:, :, inverted] = voxels[:, :, inverted].max() - voxels[:, :, inverted]
    return Volume(voxels, grid, slices=tuple(slices))


def _places(series: Series) -> Places:
    """Number the positions along the slices' normal, and refuse slices that have none in common."""
    slices, first = series.slices, series.slices[0]
    if not np.allclose([piece.axes for piece in slices], first.axes, atol=AXES_TOLERANCE):
        raise UserError(series, "its slices are not parallel", _EXPORT)
    same_spacing = np.allclose([piece.pixel_spacing for piece in slices], first.pixel_spacing, rtol=1e-3)
    if not same_spacing or any(piece.size != first.size for piece in slices):
        raise UserError(series, "its slices differ in size", _EXPORT)
    ordered = sorted(positions(slices), key=lambda position: np.dot(position, first.normal))
    numbers = np.cumsum([0, *(np.diff(np.dot(ordered, first.normal)) > SAME_PLACE_MM)]).tolist()
    check_size(series, (*first.size, numbers[-1] + 1))
    return dict(zip(ordered, numbers))


def _without_copies(slices: Sequence[Slice], places: Places) -> Sequence[Slice]:
    """Drop what an export has repeated. Only slices that their tags or their number make suspect are compared."""
    piles = grouped(slices, lambda piece: places[piece.position]).values()
    usual, uses = min(map(len, piles)), Counter(piece.variant for piece in slices)
    suspects = [piece for pile in piles if len(pile) > min(usual, len({own.variant for own in pile})) for piece in pile]
    contents = {piece: zlib.crc32(pixels.tobytes()) for piece, pixels in decoded(suspects)}
    alike = grouped(slices, lambda piece: (places[piece.position], contents.get(piece, piece))).values()
    kept = [max(copies, key=lambda piece: uses[piece.variant]) for copies in alike]
    # Otherwise they are several volumes, whose blank slices are alike.
    return kept if len({(places[piece.position], piece.variant) for piece in kept}) == len(kept) else slices


def _split(series: Series, slices: Sequence[Slice], places: Places) -> dict[str, list[Slice]]:
    """Part a series by each tag that differs between slices at one place, and failing those by their order."""
    volumes = {"": [*slices]}
    for index, name in enumerate(VARIANTS):
        volumes = {
            f"{label} {name} {value}".strip() if value is not None else label: part
            for label, own in volumes.items()
            for value, part in _by_tag(series, own, index, places).items()
        }
    volumes = {
        f"{label} {name}".strip(): part
        for label, own in volumes.items()
        for name, part in _by_order(own, places).items()
    }
    return {label: own for label, own in volumes.items() if len(own) >= MIN_SLICES} or volumes


def _by_tag(series: Series, slices: list[Slice], index: int, places: Places) -> dict[str | None, list[Slice]]:
    def in_order(own: Sequence[Slice]) -> list[float | str]:
        values = {piece.variant[index] for piece in own}
        return sorted(values, key=lambda value: (len(value), value) if isinstance(value, str) else (-1, value))

    piles = {place: in_order(own) for place, own in grouped(slices, lambda piece: places[piece.position]).items()}
    values, counts = in_order(slices), {*map(len, piles.values())}
    if counts == {1}:
        return {None: slices}
    if len(values) == max(counts) or isinstance(values[-1], str):
        parts = grouped(slices, lambda piece: piece.variant[index])
        return {value if isinstance(value, str) else f"{value:.12g}": parts[value] for value in values}
    # Times vary from slice to slice, so the first at each place is the first volume's.
    if len(counts) > 1:
        raise UserError(series, f"images are missing: its slices have {min(counts)} to {max(counts)} each", _EXPORT)
    ranks = grouped(slices, lambda piece: piles[places[piece.position]].index(piece.variant[index]))
    spans = {rank: in_order(ranks[rank]) for rank in sorted(ranks)}
    return {f"{own[0]:.12g} to {own[-1]:.12g} ({rank + 1} of {len(ranks)})": ranks[rank] for rank, own in spans.items()}


def _by_order(slices: list[Slice], places: Places) -> dict[str, list[Slice]]:
    """Part volumes that only a private tag tells apart, if they are numbered volume by volume or place by place."""
    is_one_file = len({piece.path for piece in slices}) == 1
    number = {piece: piece.frame if is_one_file else piece.number for piece in slices}
    if len({*number.values()}) < len(slices) or any(isinstance(own, str) for own in number.values()):
        return {"": slices}
    piles = grouped(sorted(slices, key=number.__getitem__), lambda piece: places[piece.position]).values()
    if len({*map(len, piles)}) > 1 or len(piles) == len(slices):
        return {"": slices}
    volumes = [[*own] for own in zip(*piles)]

    def follow_each_other(runs: Sequence[Sequence[Slice]]) -> bool:
        return all(max(float(number[p]) for p in a) < min(float(number[p]) for p in b) for a, b in pairwise(runs))

    if not (follow_each_other(volumes) or follow_each_other([*piles])):
        return {"": slices}
    return {f"repeat {rank}": own for rank, own in enumerate(volumes, 1)}


def _likeliest(volumes: dict[str, list[Slice]]) -> dict[str, list[Slice]]:
    """Nobody segments a phase map, or the raw parts of a complex image. A real part alone may be wanted, as in PSIR."""
    is_raw = any(own[0].part == "IMAGINARY" for own in volumes.values())
    unwanted = {"PHASE", "REAL", "IMAGINARY"} if is_raw else {"PHASE"}
    wanted = {name: own for name, own in volumes.items() if own[0].part not in unwanted}
    return wanted if len(wanted) == 1 else volumes


def _stack(series: Series, slices: list[Slice]) -> tuple[list[Slice], Grid]:
    """Put slices in order along their normal, and refuse any that don't make a regular grid."""
    first = slices[0]
    check_size(series, (*first.size, len(slices)))
    slices = sorted(slices, key=lambda piece: np.dot(piece.position, first.normal))
    corners = np.array([piece.position for piece in slices])
    gaps = np.diff(corners @ first.normal)
    if gaps.min() <= SAME_PLACE_MM:
        cause = "several different images lie at one position, and no tag tells them apart"
        raise UserError(series, cause, "Put each scan in a folder of its own, or export the series again.")
    regular = np.linspace(corners[0], corners[-1], len(slices))
    if np.linalg.norm(corners - regular, axis=1).max() > 0.1 * gaps.mean():
        cause = f"slices are missing or unevenly spaced (gaps of {gaps.min():.2f} to {gaps.max():.2f} mm)"
        others = f", and {series.pictures} more are not parallel to them, or not in line" * bool(series.pictures)
        raise UserError(series, cause + others, _EXPORT)
    return slices, grid_of(first, corners[0], regular[1] - regular[0], len(slices))


def grid_of(plane: Slice, corner: np.ndarray, step: np.ndarray, count: int) -> Grid:
    """Give the grid of `count` slices like `plane`, which start at `corner` and lie `step` apart, in millimetres."""
    across, down = np.reshape(plane.axes, (2, 3))
    affine = np.eye(4)
    affine[:3] = np.column_stack([across * plane.pixel_spacing[1], down * plane.pixel_spacing[0], step, corner])
    return Grid((*plane.size, count), affine)
