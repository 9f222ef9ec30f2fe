"""Networks run by ONNX Runtime on a CPU, which loads in a twentieth of torch's time."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from autoatria.errors import CommandError, UserError, blaming_file
from autoatria.geometry.resample import Engine, in_slabs
from autoatria.models.folder import ModelFolder
from autoatria.models.manifest import FoldName, Manifest, NetworkName
from autoatria.models.weights import load_weights
from autoatria.runtime.choice import Network
from autoatria.worker_process import importing_meanwhile

# Its official builds report to Microsoft unless this is set before they load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

# This covers a program that had imported it already, and Windows' own tracing.
onnxruntime.disable_telemetry_events()

# All folds share one working memory, which grows by just what is asked for. The calling program may have set one up.
with suppress(RuntimeError):
    onnxruntime.create_and_register_allocator(
        onnxruntime.OrtMemoryInfo(
            "Cpu", onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
        ),
        onnxruntime.OrtArenaCfg({"arena_extend_strategy": 1}),
    )

_ERRORS_ONLY = 3


@dataclass(frozen=True)
class OnnxRuntime:
    # Whether a network that has an 8-bit graph runs by it.
    takes_8_bits: bool
    engine: Engine = in_slabs
    is_single_threaded: bool = True

    def load(self, model: ModelFolder, manifest: Manifest, fold: FoldName, name: NetworkName) -> Network:
        is_8_bit = self.takes_8_bits and name == "roi" and model.graph_at_8_bits.exists()
        path = model.graph_at_8_bits if is_8_bit else model.graph(name)
        network = _StoredNetwork(path, load_weights(model.weights(fold, name), is_8_bit))
        # Only the ROI network runs for long enough.
        return partial(_beside_imports, network) if name == "roi" else network


def _beside_imports(network: Network, image: np.ndarray) -> np.ndarray:
    with importing_meanwhile():
        return network(image)


class _StoredNetwork:
    """Its session is made on first use, so that one fold is being set up while another runs."""

    def __init__(self, graph: Path, weights: Mapping[str, np.ndarray]) -> None:
        with blaming_file(graph, "graph"):
            self._path, self._graph, self._weights = graph, graph.read_bytes(), weights
        self._session: Network | None = None

    def __call__(self, image: np.ndarray) -> np.ndarray:
        if self._session is None:
            try:
                with blaming_file(self._path, "graph for these weights", "Copy the model again, or set runtime=torch."):
                    self._session = session(self._graph, self._weights)
            except UserError as error:
                raise CommandError(*error.args) from error
            self._weights = {}
        return self._session(image)


def session(graph: bytes, weights: Mapping[str, np.ndarray]) -> Network:
    """Join a graph that has no weights with one fold's."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, _ERRORS_ONLY
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.add_session_config_entry("session.use_env_allocators", "1")
    # A batch norm's count of its batches is no part of a graph.
    weights = {name: array for name, array in weights.items() if array.ndim}
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in weights.values()]
    options.add_external_initializers(list(weights), values)
    loaded = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    return lambda image: loaded.run(None, {"image": image[None]})[0][0]


def simplified(graph: bytes) -> bytes:
    """Work out once all that a traced graph computes from constants, in a way that suits every machine."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.log_severity_level = _ERRORS_ONLY
    with TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder, "graph.onnx"))
        onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        return Path(options.optimized_model_filepath).read_bytes()
