"""Training settings. `trainers/default.yaml` explains each one. Importing this does not load torch."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from autoatria.errors import UserError
from autoatria.inference.model import Folds, StageName
from autoatria.networks.spec import Architecture
from autoatria.settings import DeviceName, Fraction, Precision, Seconds, checked, merged, preset_layers
from autoatria.storage import Record


class LossWeights(Record):
    dice: NonNegativeFloat
    cross_entropy: NonNegativeFloat

    @model_validator(mode="after")
    def _some_term(self) -> Self:
        if not any(self.model_dump().values()):
            raise ValueError("at least one term needs a weight")
        return self


class OptimiserRecipe(Record):
    learning_rate: PositiveFloat
    muon_rate: NonNegativeFloat
    weight_decay: NonNegativeFloat
    warm_up: Fraction
    decay: Fraction


class Augmentation(Record):
    rotation: Annotated[float, Field(ge=0, le=180)]
    scaling: Fraction
    elastic: Fraction
    shift: NonNegativeFloat
    mirror: bool
    intensity: Annotated[float, Field(ge=0, le=3)]


class StageRecipe(Record):
    architecture: Architecture
    width: PositiveInt | None
    coarsen: Annotated[float, Field(ge=1)] | None
    batch_size: PositiveInt
    loss: LossWeights
    optimiser: OptimiserRecipe
    augmentation: Augmentation


class Recipe(Record):
    fold: Folds | None = None
    overwrite: bool = False
    budget: Seconds | None
    steps: PositiveInt | None
    locator_share: Annotated[float, Field(gt=0, lt=1)]
    seed: NonNegativeInt
    device: DeviceName
    precision: Precision
    locator: StageRecipe
    roi: StageRecipe

    def stage(self, name: StageName) -> StageRecipe:
        return self.locator if name == "locator" else self.roi


def load_recipe(trainer: str | Path, settings: Mapping[str, Any]) -> Recipe:
    layers = [merged(layer) for layer in (*preset_layers("trainer", trainer), settings)]
    for index, layer in enumerate(layers):
        if layer.get("budget") and layer.get("steps"):
            raise UserError("budget and steps", "both are set", "Give one: steps replaces the budget.")
        if layer.get("budget") or layer.get("steps"):
            layer = {"budget": None, "steps": None} | layer
        shared = {key: layer.pop(key) for key in StageRecipe.model_fields if key in layer}
        layers[index] = merged({"locator": shared, "roi": shared}, layer)
    return checked(Recipe, merged(*layers), f"trainer={trainer}")
