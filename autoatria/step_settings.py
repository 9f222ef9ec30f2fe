"""The settings of the pipeline's steps, which the commands and the Python API share. docs/settings.md explains them."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat

from autoatria.datasets.labels import LabelText
from autoatria.models.manifest import Folds
from autoatria.runtime.choice import RuntimeSettings
from autoatria.scans.true_geometry import InputSettings
from autoatria.settings import AnyCase, Commas
from autoatria.storage import Record


class DescribeSettings(Record):
    """These settings say what is made of a mask."""

    edge: PositiveFloat | None = None
    open: bool = False
    # How many millimetres of each vein an open mesh keeps.
    vein_length: Annotated[float, Field(ge=0, le=100)] = 10
    frame: Annotated[Literal["lps", "ras"], AnyCase] = "lps"
    fibrosis: Annotated[Literal["force"], AnyCase] | bool = False
    fibrosis_rule: Annotated[Literal["mean", "max"], AnyCase] = "mean"
    fibrosis_thresholds: Annotated[list[PositiveFloat], Commas] = [1.2, 1.32]
    # Thresholds in standard deviations above the blood pool's mean.
    fibrosis_deviations: Annotated[list[PositiveFloat], Commas] = [3.3]


class ModelSettings(InputSettings, RuntimeSettings, DescribeSettings):
    """These settings say how a scan is read, segmented and described."""

    fold: Folds | None = None
    # Names among the model's structures, or `all`.
    labels: LabelText | None = None
    tta: bool = False
    # Whether the scans are LGE, for a model that has an offset for them.
    lge: Annotated[Literal["auto"], AnyCase] | bool = "auto"
    # Whether `predict` writes it. A result in memory always has it.
    uncertainty: bool = False


class LabelSettings(InputSettings):
    """These settings say how an existing mask is read."""

    labels: LabelText | None = None


class MaskSettings(LabelSettings, DescribeSettings):
    """These settings say how an existing mask is read and described."""
