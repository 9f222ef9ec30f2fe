"""Sorting the slices that claim one series into stacks, by where they lie and what they hold."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress

import numpy as np

from autoatria.errors import UserError
from autoatria.io.dicom_header import Slice, opened

MIN_SLICES = 3
AXES_TOLERANCE = 2e-3
SAME_PLACE_MM = 0.02
# How far a slice's corner may lie to the side of its neighbour's.
_SIDEWAYS_MM = 0.3
# Scouts, and reference pictures beside a volume, have fewer slices than this in any one plane.
_FEW_SLICES = 16


def grouped[Key: Hashable](slices: Iterable[Slice], key: Callable[[Slice], Key]) -> dict[Key, list[Slice]]:
    groups = defaultdict(list)
    for piece in slices:
        groups[key(piece)].append(piece)
    return dict(groups)


def positions(slices: Iterable[Slice]) -> set[tuple[float, ...]]:
    return {piece.position for piece in slices}


def sort_into_stacks(slices: Sequence[Slice]) -> tuple[list[list[Slice]], list[list[Slice]]]:
    """Give the stacks, and then the pictures that belong to none, folder by folder.

    An anonymiser may have given many scans one UID, and an export may have spilt one scan over many folders.
    """
    folders = grouped(slices, lambda piece: piece.path.parent)
    # Some exports have a folder for each slice.
    single = {folder for folder, own in folders.items() if len(positions(own)) == 1}
    stacks: list[list[Slice]] = []
    for own in grouped(slices, lambda piece: piece.path.parent in single or piece.path.parent).values():
        for line in _lines(own):
            if partner := next((stack for stack in stacks if _belong_together(stack, line)), None):
                partner.extend(line)
            else:
                stacks.append(line)
    longest: Counter[object] = Counter()
    for stack in stacks:
        longest |= {piece.path.parent: len(stack) for piece in stack}
    volumes, pictures = [], []
    for stack in stacks:
        count, folder = len(positions(stack)), stack[0].path.parent
        is_minor = count < _FEW_SLICES and (4 * len(stack) < longest[folder] or is_scout(folders[folder]))
        if count < MIN_SLICES or is_minor:
            pictures += stack
        else:
            volumes.append(stack)
    return volumes, [*grouped(pictures, lambda piece: piece.path.parent).values()]


def is_scout(slices: Sequence[Slice]) -> bool:
    """Tell whether these are a few slices in each of two or three perpendicular planes."""
    cosines = np.abs(np.array([piece.normal for piece in slices]) @ slices[0].normal)
    is_parallel, is_across = cosines > 0.99, cosines < 0.1
    return bool((is_parallel | is_across).all() and 0.1 < is_parallel.mean() < 0.7)


def _lines(slices: Sequence[Slice]) -> list[list[Slice]]:
    """Link each slice to one that it lies straight behind."""
    kinds = grouped(slices, lambda piece: piece.kind)
    # A reference picture may share the geometry of its volume, but not the type.
    odd = {kind for kind, own in kinds.items() if len(positions(own)) < MIN_SLICES or "LOCALIZER" in kind}
    lines: list[list[Slice]] = []
    for alike in grouped(slices, lambda piece: piece.kind in odd and piece.kind).values():
        own: list[list[Slice]] = []
        for piece in sorted(alike, key=lambda piece: _dot(piece.position, piece.normal)):
            if line := next((line for line in own if _are_in_line(line[-1], piece)), None):
                line.append(piece)
            else:
                own.append([piece])
        lines += own
    return lines


def _are_in_line(first: Slice, second: Slice) -> bool:
    step = [there - here for here, there in zip(first.position, second.position)]
    return (
        (first.size, first.is_colour) == (second.size, second.is_colour)
        and math.hypot(_dot(step, first.axes[:3]), _dot(step, first.axes[3:])) < _SIDEWAYS_MM
        and math.dist(first.axes, second.axes) < 2 * AXES_TOLERANCE
        and math.dist(first.pixel_spacing, second.pixel_spacing) < 2e-3 * first.pixel_spacing[0]
    )


def _belong_together(stack: list[Slice], line: list[Slice]) -> bool:
    """Tell the parts of one scan, whole or broken, from two scans."""
    first, other = stack[0], line[0]
    is_in_line = _are_in_line(first, line[-1]) or _are_in_line(stack[-1], other)
    if not is_in_line and (first.path.parent != other.path.parent or min(len(stack), len(line)) < MIN_SLICES):
        return False
    if abs(_dot(first.normal, other.normal)) < 0.9 or not {own.kind for own in stack} & {own.kind for own in line}:
        return False
    ours, theirs = (np.unique(np.array([*positions(own)]) @ first.normal) for own in (stack, line))
    gap = max(ours[0] - theirs[-1], theirs[0] - ours[-1])
    if not is_in_line:
        # Slabs that are shifted or tilted against each other are refused together, and not segmented one by one.
        return gap > 0 and not _numbers_clash(stack, line)
    # With the same ends, each is a whole scan, if perhaps the same one in another form.
    if np.abs([ours[0] - theirs[0], ours[-1] - theirs[-1]]).max() < SAME_PLACE_MM and len(ours) > 1:
        return False
    known = {(piece.position, piece.variant): piece for piece in stack}
    if repeats := [(known[key], piece) for piece in line if (key := (piece.position, piece.variant)) in known]:
        return _have_one_image(*repeats[len(repeats) // 2])
    steps = np.concatenate([np.diff(ours), np.diff(theirs)])
    return bool(steps.size and np.isclose(gap, steps.min(), rtol=0.1)) or not _numbers_clash(stack, line)


def _numbers_clash(stack: Sequence[Slice], line: Sequence[Slice]) -> bool:
    """Two scans use the same instance numbers. Numbers that have been removed, or made all alike, say nothing."""
    ours, theirs = ({piece.number: piece.position for piece in own} for own in (stack, line))
    return len(ours) > 1 and any(ours[number] != theirs[number] for number in ours.keys() & theirs.keys())


def _have_one_image(first: Slice, second: Slice) -> bool:
    """Compare the stored bytes. Decoding could crash, which only a worker may do."""
    with suppress(UserError), opened(first.path, with_pixels=True) as one, opened(second.path, with_pixels=True) as two:
        return bool(one.PixelData == two.PixelData)
    return False


def _dot(first: Sequence[float], second: Sequence[float]) -> float:
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]
