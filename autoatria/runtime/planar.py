"""3D convolutions rewritten for tracing, in the forms that ONNX Runtime runs fastest on a CPU.

It has fast kernels only in 2D. So the planes of a volume become a batch, and their neighbours further channels.
"""

import copy
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from autoatria.models.weights import SCALE, at_8_bits
from autoatria.networks.layers import Conv, batch_norms_after_convolutions

# A batch norm's output is taken to stay within this many of its deviations, which sets its scale at 8 bits.
_DEVIATIONS = 8
_ZERO = 128
# Layers of these widths have the largest maps.
_SHALLOW = range(8, 32)


def in_planes(module: nn.Module, is_8_bit: bool) -> nn.Module:
    """Copy a network with its convolutions rewritten. Its weights keep their names.

    With `is_8_bit` it takes all kernels at 8 bits, and computes so where a batch norm and a ReLU follow.
    """
    module = copy.deepcopy(module)
    norms = dict(batch_norms_after_convolutions(module))
    rectified = rectified_convolutions(module) if is_8_bit else []
    for conv in [layer for layer in module.modules() if isinstance(layer, Conv)]:
        if is_8_bit:
            compact = at_8_bits({"weight": conv.weight.detach().numpy()})
            del conv.weight
            for name, array in compact.items():
                conv.register_buffer(name, torch.from_numpy(array))
        forward = _at_8_bits if conv in rectified else _in_full
        conv.forward = partial(forward, conv, norms.get(conv))  # type: ignore[method-assign]
        if conv in norms:
            norms[conv].forward = lambda input: input  # type: ignore[method-assign]
    return module


def rectified_convolutions(module: nn.Module) -> list[Conv]:
    """List the convolutions that can run at 8 bits. The first, which takes the image itself, is not among them."""
    first = next(layer for layer in module.modules() if isinstance(layer, nn.Conv3d))
    units = [unit for unit in module.modules() if isinstance(unit, nn.Sequential)]
    return [
        unit[0]
        for unit in units
        if [*map(type, unit)] == [Conv, nn.BatchNorm3d, nn.ReLU] and isinstance(unit[0], Conv) and unit[0] is not first
    ]


def _in_full(conv: Conv, norm: nn.BatchNorm3d | None, x: Tensor) -> Tensor:
    kernel: Tensor = conv.weight
    bias: Tensor | None = conv.bias
    if not kernel.is_floating_point():
        kernel = kernel.float() * conv.get_buffer("weight" + SCALE)
    if norm:
        gain, bias = _gain_and_bias(conv, norm)
        kernel = kernel * gain.view(-1, 1, 1, 1, 1)
    neighbours, convolve = (
        _neighbours(conv, x, 0),
        partial(functional.conv2d, stride=conv.stride[1:], padding=conv.padding[1:]),
    )
    if conv.in_channels not in _SHALLOW:
        y = convolve(torch.cat(neighbours, 1), _flat(kernel), bias)
    else:
        # Joining them would take three times the memory, and no less time.
        y = convolve(neighbours[0], kernel[:, :, 0], bias)
        for depth, planes in enumerate(neighbours[1:], 1):
            y = convolve(planes, kernel[:, :, depth]) + y
    return y.unsqueeze(0).transpose(1, 2)


def _at_8_bits(conv: Conv, norm: Any, x: Tensor) -> Tensor:
    """The input's scale comes of its own largest value and the output's of the batch norm, so nothing is calibrated."""
    gain, bias = _gain_and_bias(conv, norm)
    # An input with no negative value in the traced example comes of ReLUs, and has all 8 bits for its size.
    offset = _ZERO if x.min() < 0 else 0
    in_scale = (x.abs() if offset else x).max().clamp(min=1e-6) / (255 - offset)
    in_zero = torch.tensor(offset, dtype=torch.uint8)
    kernel_scale = conv.get_buffer("weight" + SCALE).flatten() * gain
    # The output is taken before its bias. Whatever lies lower than this range, the ReLU would take anyway.
    below = bias.max().clamp(min=0)
    above = (norm.bias + _DEVIATIONS * norm.weight.abs() - bias).max().clamp(min=1e-6)
    out_scale = (below + above) / 254
    zero = (below / out_scale).ceil().byte()

    stacked = torch.cat(
        _neighbours(conv, _Operator.apply("QuantizeLinear", {}, x.byte(), x, in_scale, in_zero), offset), 1
    )
    kernel, shape = _flat(conv.weight), {"strides_i": conv.stride[1:], "pads_i": conv.padding[1:] * 2}
    like = functional.conv2d(stacked.float(), kernel.float(), None, conv.stride[1:], conv.padding[1:])
    operands = stacked, in_scale, in_zero, kernel, kernel_scale, torch.tensor(0, dtype=torch.int8)
    y = _Operator.apply("QLinearConv", shape, like.byte(), *operands, out_scale, zero)
    # The bias comes afterwards. At 8 bits it would vary with the input's scale, which rules out the fastest kernel.
    y = _Operator.apply("DequantizeLinear", {}, like, y, out_scale, zero) + bias.view(-1, 1, 1)
    return y.unsqueeze(0).transpose(1, 2)


def _gain_and_bias(conv: Conv, norm: nn.BatchNorm3d) -> tuple[Tensor, Tensor]:
    gain = norm.weight / (norm.get_buffer("running_var") + norm.eps).sqrt()
    return gain, norm.bias + gain * ((0 if conv.bias is None else conv.bias) - norm.get_buffer("running_mean"))


def _neighbours(conv: Conv, x: Tensor, padding: int) -> list[Tensor]:
    """For each plane of the kernel, give the batch of planes that it meets."""
    depth, stride, reach = conv.kernel_size[0], conv.stride[0], int(conv.padding[0])
    # torch's own squeeze would be traced with a test of the axis's size.
    planes = _Operator.apply("Squeeze", {}, x[0], x, torch.tensor([0])).transpose(0, 1)
    planes = functional.pad(planes, (0, 0, 0, 0, 0, 0, reach, reach), value=padding) if reach else planes
    return [planes[first : (first - depth + 1) or None : stride] for first in range(depth)]


def _flat(kernel: Tensor) -> Tensor:
    return kernel.transpose(1, 2).flatten(1, 2)


class _Operator(torch.autograd.Function):
    """This traces an ONNX operator that torch lacks, given a stand-in with its output's shape and type."""

    @staticmethod
    def forward(context: Any, name: str, attributes: dict[str, Any], like: Tensor, *operands: Tensor) -> Tensor:
        return like.clone()

    @staticmethod
    def symbolic(graph: Any, name: str, attributes: dict[str, Any], like: Any, *operands: Any) -> Any:
        return graph.op(name, *operands, **attributes)
