"""Training settings. `trainers/default.yaml` explains each one. Importing this does not load torch."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    create_model,
    model_validator,
)

from autoatria.cluster import Slurm
from autoatria.datasets.labels import is_same_name
from autoatria.errors import UserError
from autoatria.models.manifest import Folds, StageName
from autoatria.networks.spec import Architecture
from autoatria.settings import (
    AnyCase,
    Commas,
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


class Augmentation(Record):
    rotation: Annotated[float, Field(ge=0, le=180)]
    scaling: Fraction
    elastic: Fraction
    shift: NonNegativeFloat
    mirror: bool
    intensity: Annotated[float, Field(ge=0, le=3)]
    other_scanners: Fraction


Span = Annotated[tuple[NonNegativeFloat, NonNegativeFloat], Commas, AfterValidator(lambda ends: tuple(sorted(ends)))]


def _at_commas(value: object) -> object:
    return value.split(",") if isinstance(value, str) else value


class Look(Record):
    """A look says how a structure is painted. Each value is drawn from its span, anew for each sample."""

    inside: Span
    wall: Span
    wall_mm: Span


class OwnLook(Record):
    """This is what differs for one structure from the look of all others."""

    inside: Span | None = None
    wall: Span | None = None
    wall_mm: Span | None = None


class Painting(Record):
    share: Annotated[float, Field(gt=0, lt=1)] | None
    look: Look
    structures: dict[str, OwnLook]
    joined: Annotated[list[Annotated[str, Field(pattern=r"^[^+]+\+[^+]+$")]], BeforeValidator(_at_commas)]
    patchy_walls: Fraction
    patches: Span
    fat: Span
    fat_mm: Span
    surroundings: Annotated[list[Span], Field(min_length=1)]
    vessels: NonNegativeInt
    texture: Span
    blur_mm: Span
    noise: Span

    def look_of(self, name: str) -> Look:
        own = next((look for key, look in self.structures.items() if is_same_name(key, name)), OwnLook())
        return self.look.replace(**own.model_dump(exclude_none=True))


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
    placement: Annotated[Literal["reference", "locator"], AnyCase]
    tuning: Annotated[Literal["deep", "shallow"], AnyCase]
    monitor: MonitorRecipe
    loss: LossWeights  # type: ignore[valid-type]
    optimiser: OptimiserRecipe
    augmentation: Augmentation
    painting: Painting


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
