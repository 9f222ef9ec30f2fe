"""Files of named arrays: safetensors with a checksum, and with the kernels in full or at 8 bits."""

import math
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load, save

from autoatria.errors import blaming_file

Arrays = dict[str, np.ndarray]

SCALE = ":scale"
_LARGEST = 127
_CHECKSUM = "crc32"
DAMAGED = "Copy the model again, or train this fold again with overwrite=true."


def packed(arrays: Mapping[str, np.ndarray], notes: Mapping[str, str] | None = None) -> bytes:
    """Give the content of a file that holds the arrays, the notes, and a checksum of the arrays."""
    arrays = {name: np.require(array, requirements="C") for name, array in arrays.items()}
    return save(dict(arrays), {**(notes or {}), _CHECKSUM: _checksum(arrays)})


def read_notes(path: Path) -> dict[str, str]:
    with safe_open(path, "np") as file:
        return file.metadata() or {}


def read_arrays(path: Path) -> Arrays:
    """Raise a ValueError if they are not what was saved. Format 1 had no checksum."""
    arrays, checksum = load(path.read_bytes()), read_notes(path).get(_CHECKSUM)
    if checksum and checksum != _checksum(arrays):
        raise ValueError("its checksum does not match")
    return arrays


def load_weights(path: Path, is_8_bit: bool = False) -> Arrays:
    """Read a network's weights, with the kernels in full or at 8 bits, however they are stored."""
    with blaming_file(path, "weights", DAMAGED):
        arrays = read_arrays(path)
        if not all(np.isfinite(array).all() for array in arrays.values() if array.dtype.kind == "f"):
            raise ValueError("some weights are NaN or infinite")
        if is_8_bit:
            return at_8_bits(arrays)
        return {
            name: array * arrays[name + SCALE] if name + SCALE in arrays else array
            for name, array in arrays.items()
            if not name.endswith(SCALE)
        }


def count_weights(path: Path) -> int:
    """Count them from the file's header alone."""
    with blaming_file(path, "weights", DAMAGED), safe_open(path, "np") as file:
        return sum(math.prod(file.get_slice(name).get_shape()) for name in file.keys())  # noqa: SIM118


def at_8_bits(weights: Arrays) -> Arrays:
    """Make each filter whole numbers times a scale of its own, which takes a quarter of the room."""
    compact = dict(weights)
    for name, kernel in weights.items():
        if kernel.ndim == 5 and kernel.dtype.kind == "f" and not name.endswith(SCALE):
            scale = np.abs(kernel).max((1, 2, 3, 4), keepdims=True).clip(min=1e-12) / _LARGEST
            compact |= {name: np.rint(kernel / scale).astype(np.int8), name + SCALE: scale}
    return compact


def _checksum(arrays: Mapping[str, np.ndarray]) -> str:
    total = 0
    for name, array in sorted(arrays.items()):
        total = zlib.crc32(array.reshape(-1).data, zlib.crc32(f"{name}{array.shape}".encode(), total))
    return f"{total:08x}"
