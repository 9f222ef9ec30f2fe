"""Training settings. `trainers/default.yaml` explains each one. Importing this does not load torch."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    create_model,
    model_validator,
)

from autoatria.cluster import Slurm
from autoatria.errors import UserError
from autoatria.models.manifest import Folds, StageName
from autoatria.networks.spec import Architecture
from autoatria.settings import (
    AnyCase,
    DeviceNames,
    Fraction,
    Precision,
    Seconds,
    checked,
    merged,
    preset_layers,
)
from autoatria.storage import Record
from autoatria.training.losses import TERMS
from autoatria.training.styles import Painting


class _Weights(Record):
    @model_validator(mode="after")
    def _some_term(self) -> Self:
        if not any(self.model_dump().values()):
            raise ValueError("at least one term needs a weight")
        return self


_EACH_TERM: dict[str, Any] = dict.fromkeys(TERMS, (NonNegativeFloat, 0))
LossWeights = create_model("LossWeights", __base__=_Weights, __module__=__name__, **_EACH_TERM)


class OptimiserRecipe(Record):
    learning_rate: PositiveFloat
    beta2: Annotated[float, Field(gt=0, lt=1)]
    epsilon: PositiveFloat
    muon_rate: NonNegativeFloat
    weight_decay: NonNegativeFloat
    warm_up: Fraction
    decay: Fraction
    fixed_norms: Fraction


class Augmentation(Record):
    plain: Fraction
    rotation: Annotated[float, Field(ge=0, le=180)]
    scaling: Fraction
    other_sizes: Fraction
    elastic: Fraction
    shift: NonNegativeFloat
    mirror: bool
    intensity: Annotated[float, Field(ge=0, le=3)]
    other_scanners: Fraction


class MonitorRecipe(Record):
    inner_split: Annotated[float, Field(ge=0, le=0.5)]
    metric: Annotated[Literal["dice", "loss"], AnyCase]
    halve_after: PositiveInt | None
    stop_after: PositiveInt | None


class StageRecipe(Record):
    architecture: Architecture
    width: PositiveInt | None
    coarsen: Annotated[float, Field(ge=1)] | None
    extra_convolutions: NonNegativeInt
    dropout: bool
    batch_size: PositiveInt | None
    epochs: PositiveInt | None
    epoch_steps: PositiveInt | None
    windows: Annotated[float, Field(ge=0, le=0.9)] | None
    coarse_windows: Annotated[float, Field(ge=0, le=1)]
    placement: Annotated[Literal["reference", "locator"], AnyCase]
    tuning: Annotated[Literal["deep", "shallow"], AnyCase]
    monitor: MonitorRecipe
    loss: LossWeights  # type: ignore[valid-type]
    loss_every: PositiveInt
    optimiser: OptimiserRecipe
    augmentation: Augmentation
    painting: Painting

    @model_validator(mode="after")
    def _contours_are_whole(self) -> Self:
        if self.loss_every > 1 and self.loss.contour:  # type: ignore[attr-defined]
            raise ValueError("the contour loss needs every voxel, so set loss_every=1")
        return self


class Recipe(Record):
    fold: Folds | None = None
    overwrite: bool = False
    budget: Seconds | None
    steps: PositiveInt | None
    locator_share: Annotated[float, Field(gt=0, lt=1)]
    seed: NonNegativeInt
    source: Path | None = Field(alias="from")
    device: DeviceNames
    compile: Annotated[Literal["auto"], AnyCase] | bool
    slurm: Slurm = Slurm()
    precision: Precision
    locator: StageRecipe
    roi: StageRecipe

    def stage(self, name: StageName) -> StageRecipe:
        return self.locator if name == "locator" else self.roi


def load_recipe(trainer: str | PathLike[str] | None, settings: Mapping[str, Any]) -> Recipe:
    """Lay settings over a trainer. `from_` is Python's spelling of `from`, with which the default is `finetune`."""
    settings = {"from" if key == "from_" else key: value for key, value in settings.items()}
    trainer = trainer or ("finetune" if settings.get("from") else "default")
    layers = [merged(layer) for layer in (*preset_layers("trainer", trainer), settings)]
    for index, layer in enumerate(layers):
        if layer.get("budget") and layer.get("steps"):
            raise UserError("budget and steps", "both are set", "Give one: steps replaces the budget.")
        if layer.get("budget") or layer.get("steps"):
            layer = {"budget": None, "steps": None} | layer
        shared = {key: layer.pop(key) for key in StageRecipe.model_fields if key in layer}
        layers[index] = merged({"locator": shared, "roi": shared}, layer)
    return checked(Recipe, merged(*layers), f"trainer={trainer}")
