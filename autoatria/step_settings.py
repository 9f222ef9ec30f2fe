"""The settings of the pipeline's steps, which the commands and the Python API share. docs/settings.md explains them."""

from typing import Annotated, Literal

from pydantic import PositiveFloat

from autoatria.datasets.labels import LabelText
from autoatria.models.manifest import Folds
from autoatria.runtime.choice import RuntimeSettings
from autoatria.scans.true_geometry import InputSettings
from autoatria.settings import AnyCase, Commas
from autoatria.storage import Record


class DescribeSettings(Record):
    """These settings say what is made of a mask."""

    edge: PositiveFloat | None = None
    frame: Annotated[Literal["lps", "ras"], AnyCase] = "lps"
    fibrosis: Annotated[Literal["force"], AnyCase] | bool = False
    fibrosis_rule: Annotated[Literal["mean", "max"], AnyCase] = "mean"
    fibrosis_thresholds: Annotated[list[PositiveFloat], Commas] = [1.2, 1.32]


class ModelSettings(InputSettings, RuntimeSettings, DescribeSettings):
    """These settings say how a scan is read, segmented and described."""

    fold: Folds | None = None
    # Names among the model's structures, or `all`.
    labels: LabelText | None = None
    tta: bool = False
    # Whether `predict` writes it. A result in memory always has it.
    uncertainty: bool = False


class LabelSettings(InputSettings):
    """These settings say how an existing mask is read."""

    labels: LabelText | None = None


class MaskSettings(LabelSettings, DescribeSettings):
    """These settings say how an existing mask is read and described."""
