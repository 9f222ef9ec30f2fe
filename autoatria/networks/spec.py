"""What it takes to rebuild a network. Importing this does not load torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator, NonNegativeInt, PositiveInt

from autoatria.storage import Record

if TYPE_CHECKING:
    from torch import nn

# Each is a module of this package, with a class `Network(layout)`. The class names its output layers
# `head`, and lists in `last_layers` those that shallow fine-tuning trains.
ARCHITECTURES = ("lean", "vnet", "residual_unet")


def _known(name: str) -> str:
    if name.lower() not in ARCHITECTURES:
        raise ValueError(f"the architectures are {', '.join(ARCHITECTURES)}")
    return name.lower()


Architecture = Annotated[str, AfterValidator(_known)]


@dataclass(frozen=True)
class Layout:
    channels: int
    classes: int
    # Of the first level; each architecture widens the deeper ones in its own way.
    width: int
    extra_convolutions: int
    strides: Sequence[tuple[int, int, int]]
    kernels: Sequence[tuple[int, int, int]]


class NetworkSpec(Record):
    architecture: Architecture
    width: PositiveInt
    extra_convolutions: NonNegativeInt = 0

    def build(self, channels: int, classes: int, strides: Sequence, kernels: Sequence) -> "nn.Module":
        module = import_module(f"autoatria.networks.{self.architecture}")
        return module.Network(Layout(channels, classes, self.width, self.extra_convolutions, strides, kernels))
