"""How scans are painted, as data. `trainers/default.yaml` explains each value. Importing this does not load torch."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, model_validator

from autoatria.datasets.labels import is_same_name
from autoatria.settings import Commas, Fraction, merged
from autoatria.storage import Record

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


class Style(Record):
    """A style is one kind of scan."""

    look: Look
    structures: dict[str, OwnLook]
    inset_mm: Span
    patchy_walls: Fraction
    patches: Span
    septa: Span
    fat: Span
    fat_mm: Span
    surroundings: Annotated[list[Span], Field(min_length=1)]
    tones: Annotated[list[Span], Field(min_length=2)]
    vessels: NonNegativeInt
    texture: Span
    blur_mm: Span
    noise: Span

    def look_of(self, name: str) -> Look:
        own = next((look for key, look in self.structures.items() if is_same_name(key, name)), OwnLook())
        return self.look.replace(**own.model_dump(exclude_none=True))


class OtherStyle(Style):
    chance: Fraction


class Painting(Style):
    """Its own style is used wherever none of the others is drawn, and gives them the values that they leave out."""

    share: Annotated[float, Field(gt=0, lt=1)] | None
    over_scans: Fraction
    joined: Annotated[list[Annotated[str, Field(pattern=r"^[^+]+\+[^+]+$")]], BeforeValidator(_at_commas)]
    styles: dict[str, OtherStyle]

    @model_validator(mode="before")
    @classmethod
    def _completed(cls, values: Any) -> Any:
        if not (isinstance(values, dict) and isinstance(styles := values.get("styles"), dict)):
            return values
        plain = {key: value for key, value in values.items() if key in Style.model_fields}
        whole = {name: merged(plain, own) if isinstance(own, dict) else own for name, own in styles.items()}
        return values | {"styles": whole}

    @model_validator(mode="after")
    def _chances_fit(self) -> Self:
        if round(sum(style.chance for style in self.styles.values()), 6) > 1:
            raise ValueError("the chances of the styles add up to more than 1")
        return self

    def style_at(self, draw: float) -> Style:
        """Give the style that a uniform draw from 0 to 1 falls on."""
        for style in self.styles.values():
            if (draw := draw - style.chance) < 0:
                return style
        return self
