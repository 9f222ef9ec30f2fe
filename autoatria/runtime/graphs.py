"""ONNX graphs, traced from the torch modules so that each architecture is written once."""

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from autoatria import console
from autoatria.models.folder import ModelFolder
from autoatria.models.manifest import FoldName, SizedStage
from autoatria.runtime.choice import has_8_bit_instructions
from autoatria.runtime.planar import in_planes, rectified_convolutions
from autoatria.runtime.with_torch import load_module

_OPSET = 17
_FREE_AXES = {2: "x", 3: "y", 4: "z"}
# The mean error allowed, as a share of the mean logit: in full, and at 8 bits.
_TOLERANCES = {False: 1e-4, True: 0.02}
# A smaller network is quick enough in full, and its few voxels would feel the rounding more.
_FEWEST_VOXELS_FOR_8_BITS = 400_000


def missing_graphs(model: ModelFolder, fold: FoldName) -> Iterator[tuple[Path, bytes]]:
    """Yield the path and content of each graph that a model lacks. With none, a model still runs on torch."""
    manifest = model.load_manifest()
    # A bare GPU node has neither library.
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        return
    for name, sized in manifest.networks.items():
        if model.graph(name).exists() or not model.weights(fold, name).exists():
            continue
        module, channels = load_module(model, manifest, fold, name), len(manifest.plan.channels)
        try:
            graph = shared_graph(module, sized, channels)
        except Exception as error:
            console.say(f"The {name} can't be made a graph ({type(error).__name__}), so it will run on torch.")
            continue
        # A locator stays in full, since the least change in its mask can move the cuboid.
        if (
            name == "roi"
            and math.prod(sized.grid.shape) >= _FEWEST_VOXELS_FOR_8_BITS
            and rectified_convolutions(module)
        ):
            with suppress(ValueError):
                yield model.graph_at_8_bits, shared_graph(module, sized, channels, is_8_bit=True)
        yield model.graph(name), graph


def whole_graph(module: nn.Module, sized: SizedStage, channels: int) -> bytes:
    """Export a network as it is written, with its weights, for other programs."""
    return _traced(module, _example(sized, channels, 2), with_weights=True)


def shared_graph(module: nn.Module, sized: SizedStage, channels: int, is_8_bit: bool = False) -> bytes:
    """Export a network without its weights, in the form that ONNX Runtime runs fastest on a CPU.

    It raises if the graph gives other logits than the module, on another shape than it was traced with.
    """
    import onnx

    from autoatria.runtime.with_onnx import session, simplified

    planar = in_planes(module, is_8_bit)
    weights = {name: tensor.numpy() for name, tensor in planar.state_dict().items() if tensor.ndim}
    model = onnx.load_from_string(simplified(_traced(planar, _example(sized, channels, 2), with_weights=False)))
    del model.graph.input[1:], model.graph.value_info[:]
    for name in weights:
        kind = onnx.helper.np_dtype_to_tensor_dtype(weights[name].dtype)
        placeholder = model.graph.initializer.add(name=name, dims=weights[name].shape, data_type=kind)
        placeholder.data_location = onnx.TensorProto.EXTERNAL
        placeholder.external_data.add(key="location", value="weights")
    graph, image = model.SerializeToString(), _example(sized, channels, (3, 2, 4))
    with torch.no_grad():
        expected = module(image)[0].numpy()
    error = session(graph, weights)(image[0].numpy()) - expected
    # Without the instructions for them, 8-bit sums overflow. Such a machine never runs this graph either.
    is_checkable = has_8_bit_instructions() or not is_8_bit
    if is_checkable and not np.abs(error).mean() <= _TOLERANCES[is_8_bit] * np.abs(expected).mean():
        raise ValueError("the graph gives other logits than the network")
    return graph


def _example(sized: SizedStage, channels: int, blocks: int | tuple[int, int, int]) -> Tensor:
    shape = (1, channels, *(sized.grid.multiple * blocks).tolist())
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def _traced(module: nn.Module, example: Tensor, with_weights: bool) -> bytes:
    content = io.BytesIO()
    # The tracing exporter is deprecated, but takes a fraction of a second where its successor takes many.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            module,
            (example,),
            content,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=_OPSET,
            input_names=["image"],
            output_names=["logits"],
            dynamic_axes={"image": _FREE_AXES, "logits": _FREE_AXES},
            export_params=with_weights,
            do_constant_folding=with_weights,
        )
    return content.getvalue()
