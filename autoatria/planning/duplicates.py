"""Finding scans that are one scan twice, even if rescaled, cropped, resampled or labelled anew."""

import hashlib
from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy import ndimage

from autoatria.geometry.box import Box
from autoatria.geometry.resample import resample
from autoatria.scans.scan import Scan
from autoatria.storage import digest

_SIDE = 20
_SKETCH_BITS = 1024
# Different subjects reach about 0.6 in the Decathlon and 2018 sets.
SAME_SCAN = 0.8


def signature(scan: Scan, mask: np.ndarray) -> np.ndarray:
    """Make two thumbnails of fine detail: the whole scan, and the structures' surroundings, which survive a crop."""
    thumbnails = np.zeros((2, _SIDE**3), np.float32)
    if not scan.channels:
        return thumbnails
    views = [(np.zeros(3), np.array(scan.shape, float))]
    if box := Box.bounding(mask):
        # Moments barely move when a mask is drawn again; its bounding box does.
        points = np.argwhere(mask[box.slices]) + box.low + 0.5
        size = 4 * points.std(axis=0) + 2
        views.append((points.mean(axis=0) - size / 2, size))
    for thumbnail, (corner, size) in zip(thumbnails, views):
        small = resample(scan.channels[0], size / _SIDE, Box.whole((_SIDE,) * 3), start=-corner)
        small = small.clip(*scan.limits[0]).astype(np.float64)
        # All hearts look alike at a distance, so only the detail counts.
        detail = (small - ndimage.gaussian_filter(small, 1.0)).ravel()
        thumbnail[:] = detail / max(float(np.linalg.norm(detail)), 1e-30)
    return thumbnails


def outline(mask: np.ndarray) -> str:
    """Digest where a mask is not background, whatever its values and however it has been cropped."""
    box = Box.bounding(mask)
    return digest(box.shape, hashlib.sha256(np.packbits(mask[box.slices] > 0).tobytes()).hexdigest()) if box else ""


def find_duplicates(names: Sequence[str], signatures: np.ndarray) -> list[tuple[str, str, float]]:
    """List the pairs of cases whose thumbnails correlate as only one scan's do."""
    likeness = np.maximum(*(view @ view.T for view in signatures.transpose(1, 0, 2)))
    pairs = np.argwhere(np.triu(likeness, 1) > SAME_SCAN).tolist()
    return [(names[first], names[second], float(likeness[first, second])) for first, second in pairs]


def sketches(signatures: np.ndarray) -> list[str]:
    """Take a few signs of random sums of each signature: enough to know the scan again, too few to picture it."""
    return [np.packbits(views @ _directions() > 0).tobytes().hex() for views in signatures]


@cache
def _directions() -> np.ndarray:
    bits = np.frombuffer(hashlib.shake_128(b"autoatria").digest(_SIDE**3 * _SKETCH_BITS // 8), np.uint8)
    return np.unpackbits(bits).reshape(-1, _SKETCH_BITS).astype(np.float32) - 0.5


def seen_before(own: Sequence[str], earlier: Sequence[str]) -> np.ndarray:
    """Tell for each of `own` sketches whether its scan is among the `earlier` ones."""

    def signs(texts: Sequence[str]) -> np.ndarray:
        bits = np.unpackbits(np.frombuffer(bytes.fromhex("".join(texts)), np.uint8)).reshape(-1, 2, _SKETCH_BITS)
        # An empty mask has no second thumbnail, and so no bit set.
        return ((2.0 * bits - 1) * bits.any(axis=2, keepdims=True)).transpose(1, 0, 2)

    agreement = (signs(own) @ signs(earlier).transpose(0, 2, 1)).max(axis=(0, 2), initial=0) / _SKETCH_BITS
    return np.sin(agreement * np.pi / 2) > SAME_SCAN
