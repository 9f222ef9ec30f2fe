"""Telling a label volume from a scan by its voxels, whatever its name and place."""

import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from autoatria.errors import UserError, blaming_file
from autoatria.io.files import NIFTI_SUFFIXES, check_is_file, text_header, volume_suffix, with_data_file
from autoatria.io.reader import MAX_LABELS, read_mask
from autoatria.io.sniffing import GZIP
from autoatria.workers import Workers
from autoatria.zips import open_file

_SAMPLE_VOXELS, _ENOUGH_VOXELS = 30_000, 500
# No scan has so few grey levels.
_FEW_VALUES = 8
# Of a label map's voxels, more than this share equal their neighbour along each axis. Noise leaves a scan far fewer.
_FLAT_SHARE = 0.6
# With as many values as an 8-bit scan, it must be flatter than one that was enlarged by repeating its voxels.
_MANY_VALUES, _FLAT_SHARE_OF_MANY = 32, 0.82
_CHUNK_BYTES, _MOST_CHUNKS = 1 << 17, 256
# Labels shrink to a few hundredths of their size, and scans to no less than a fifth.
_NOISY_SHARE = 0.125


def are_labels(voxels: np.ndarray) -> bool:
    """Tell whether a volume has only a few values, or flat regions of up to 255."""
    # A regular sample could fall in step with the blocks of an enlarged scan.
    points = np.random.default_rng(0).integers(np.subtract(voxels.shape, 1), size=(_SAMPLE_VOXELS, 3))
    values, counts = np.unique(sample := voxels[*points.T], return_counts=True)
    if len(values) > MAX_LABELS + 1:
        return False
    background = values[counts.argmax()]
    if len(points := points[sample != background]) < _ENOUGH_VOXELS:
        points = np.argwhere(voxels[:-1, :-1, :-1] != background)
    here = voxels[*points.T]
    if (count := len(np.unique(here))) < _FEW_VALUES:
        return True
    least = _FLAT_SHARE if count < _MANY_VALUES else _FLAT_SHARE_OF_MANY
    return all(np.mean(here == voxels[*(points + step).T]) > least for step in np.eye(3, dtype=int))


def masks_among(paths: Iterable[Path]) -> dict[Path, bool]:
    """Find the volume files that hold labels, and whether each is empty. A scan costs a millisecond and no library."""
    suspects = [path for path in paths if not is_noisy(path)]
    # ITK can crash on a damaged file, so only a worker may run it.
    count = int(any(volume_suffix(path) not in NIFTI_SUFFIXES for path in suspects))
    with Workers() as workers:
        answers = dict(workers.map(_is_empty_mask, suspects, count))
    return {path: answer for at, path in enumerate(suspects) if isinstance(answer := answers[at], bool)}


def _is_empty_mask(path: Path) -> bool | None:
    """Give None for what is no mask."""
    labels = read_mask(path, choice=0).voxels
    return bool(labels.min() == labels.max()) if are_labels(labels) else None


def is_noisy(path: Path) -> bool:
    """Tell whether a stretch of a file's first 32 MiB compresses as poorly as a scan, or can't be read."""
    with suppress(UserError):
        # A header, or a short rest, compresses poorly too.
        chunks = islice(_chunks(path), _MOST_CHUNKS)
        return any(len(zlib.compress(chunk, 1)) > _NOISY_SHARE * len(chunk) + 1024 for chunk in chunks)
    return True


def _chunks(path: Path) -> Iterator[bytes]:
    check_is_file(data := with_data_file(path)[-1])
    has_text = data == path and volume_suffix(path) not in NIFTI_SUFFIXES
    with blaming_file(data, "data"), open_file(data) as file:
        file.read(len(text_header(path).encode()) if has_text else 0)
        waiting = file.read(_CHUNK_BYTES)
        waiting = waiting.removeprefix(b"= LOCAL").lstrip(b"\r\n") if has_text else waiting
        is_packed = waiting.startswith((GZIP, b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda"))
        unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)
        while waiting and not unpacker.eof:
            yield unpacker.decompress(waiting, _CHUNK_BYTES) if is_packed else waiting
            waiting = unpacker.unconsumed_tail or file.read(_CHUNK_BYTES)
