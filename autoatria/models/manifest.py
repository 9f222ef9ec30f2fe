"""What a model says of itself: its plan, the sizes of its networks, and the scans that it learned from."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import BeforeValidator, PositiveInt, model_validator

from autoatria.networks.spec import NetworkSpec
from autoatria.planning.plan import Plan, Stage
from autoatria.planning.work import Prepared
from autoatria.settings import Millimetres
from autoatria.storage import Record, Stored

if TYPE_CHECKING:
    from torch import nn

StageName = Literal["locator", "roi"]
NetworkName = Literal["locator", "roi", "wide_locator"]
FoldName = int | Literal["all"]


def _fold_names(value: object) -> object:
    if isinstance(value, str | int):
        value = str(value).split(",")
    names = [str(name).strip().lower() for name in value] if isinstance(value, Sequence) else [""]
    if not names or not all(name.isdecimal() or name == "all" for name in names):
        raise ValueError("give numbers, such as 0 or 0,1, or all")
    return [name if name == "all" else int(name) for name in dict.fromkeys(names)]


Folds = Annotated[list[FoldName], BeforeValidator(_fold_names)]


class SizedStage(Record):
    """This is a planned stage once it has been fitted to the device and the budget."""

    grid: Stage
    network: NetworkSpec
    batch_size: PositiveInt = 2
    # With the background. It is set only for a network that was trained for another plan's structures.
    classes: PositiveInt | None = None

    def build(self, plan: Plan) -> "nn.Module":
        classes = self.classes or len(plan.structures) + 1
        return self.network.build(len(plan.channels), classes, self.grid.strides, self.grid.kernels)


class WideLocator(Record):
    """A fine-tuned model keeps its source's locator for scans that are far larger than its own."""

    stage: SizedStage
    largest_scan_mm: Millimetres
    # Its class for each of the plan's structures, unless it has just those, in that order.
    classes: list[PositiveInt] | None = None


class Manifest(Stored):
    plan: Plan
    data_digest: str
    stages: dict[StageName, SizedStage]
    wide_locator: WideLocator | None = None

    @model_validator(mode="after")
    def _has_the_plans_stages(self) -> Self:
        if self.stages.keys() != self.plan.stages.keys():
            raise ValueError(f"'stages' must hold {' and '.join(self.plan.stages)}, as the plan does")
        return self

    @property
    def networks(self) -> dict[NetworkName, SizedStage]:
        trained: dict[NetworkName, SizedStage] = {name: self.stages[name] for name in self.stages}
        return trained | {"wide_locator": self.wide_locator.stage} if self.wide_locator else trained

    def differs_from(self, prepared: Prepared) -> str | None:
        """Name what has changed since the model was trained, if anything has."""
        if self.data_digest != prepared.data_digest:
            return "the dataset or its folds"
        return "the plan" if self.plan != prepared.plan else None


class TrainedOn(Stored):
    """This has a sketch of each scan that a fold has learned from, with those of the model it started from."""

    sketches: list[str]
