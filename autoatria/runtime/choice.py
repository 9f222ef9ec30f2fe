"""The one interface to a network, array to logits, and the choice of what runs it."""

import ctypes
import math
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal, Protocol

import numpy as np

from autoatria.errors import UserError
from autoatria.geometry.resample import Engine
from autoatria.models.folder import ModelFolder
from autoatria.models.manifest import FoldName, Manifest, NetworkName
from autoatria.models.weights import count_weights
from autoatria.settings import AnyCase, DeviceName, Precision
from autoatria.storage import Record

# Takes float32 [channel, x, y, z], and gives a new array of float32 logits [class, x, y, z].
Network = Callable[[np.ndarray], np.ndarray]

# Past either of these, one scan takes so long that importing torch no longer matters.
_SMALL_WEIGHTS, _SMALL_VOXELS = 8_000_000, 2_500_000


class Runtime(Protocol):
    @property
    def engine(self) -> Engine:
        """It resamples scans, on the device that the networks are on."""

    @property
    def is_single_threaded(self) -> bool:
        """If each network takes one thread, folds can run side by side, and give the same logits however many do."""

    def load(self, model: ModelFolder, manifest: Manifest, fold: FoldName, name: NetworkName) -> Network: ...


class RuntimeSettings(Record):
    device: DeviceName = "auto"
    precision: Precision = "auto"
    runtime: Annotated[Literal["auto", "onnx", "torch"], AnyCase] = "auto"


def is_small(model: ModelFolder, fold: FoldName) -> bool:
    voxels = math.prod(model.load_manifest().stages["roi"].grid.shape)
    return voxels <= _SMALL_VOXELS and count_weights(model.weights(fold, "roi")) <= _SMALL_WEIGHTS


def choose_runtime(model: ModelFolder, fold: FoldName, settings: RuntimeSettings) -> Runtime:
    """Take ONNX Runtime for a small model with graphs on a CPU, and torch otherwise. The scans have no say."""
    has_graphs = all(model.graph(name).exists() for name in model.load_manifest().networks)
    suits_graphs = settings.device in ("auto", "cpu") and settings.precision in ("auto", "float32")
    if settings.runtime == "onnx" and not has_graphs:
        raise UserError(model, "it has no graphs for runtime=onnx", "Export it, and use the exported file.")
    if settings.runtime == "onnx" and not suits_graphs:
        raise UserError(
            "runtime=onnx", "it runs only on a CPU, and has no half precision", "Leave out device= and precision=."
        )
    small = is_small(model, fold)
    is_quicker = has_graphs and suits_graphs and small and find_spec("onnxruntime") and not uses_gpu(settings)
    if settings.runtime == "onnx" or (settings.runtime == "auto" and is_quicker):
        from autoatria.runtime.with_onnx import OnnxRuntime

        return OnnxRuntime(takes_8_bits=settings.precision == "auto" and has_8_bit_instructions())
    from autoatria.runtime.device import Device
    from autoatria.runtime.with_torch import TorchRuntime

    return TorchRuntime.for_prediction(Device.choose(settings.device, settings.precision), small)


def uses_gpu(settings: RuntimeSettings) -> bool:
    """Ask torch only if the machine has a GPU's driver, since importing it takes longer than segmenting a scan."""
    if settings.device != "auto":
        return settings.device != "cpu"
    if not _has_gpu_driver():
        return False
    from autoatria.runtime.gpus import auto_device

    return auto_device() != "cpu"


def has_8_bit_instructions() -> bool:
    """Tell whether the CPU has VNNI, without which ONNX Runtime's 8-bit sums can overflow. Only Linux is asked."""
    with suppress(OSError):
        return bool(re.search(r"\b(avx512_vnni|avx_vnni)\b", Path("/proc/cpuinfo").read_text()))
    return False


def _has_gpu_driver() -> bool:
    with suppress(OSError):
        return bool(ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"))
    # AMD's, which torch also calls cuda.
    return Path("/dev/kfd").exists()
