"""What a stage's training was asked to do, and how it went."""

from typing import Any

from autoatria.storage import Record, Stored

# Each setting that came with a change of defaults, and what those defaults were until then.
_DEFAULTS_BEFORE: dict[str, dict[str, Any]] = {
    "windows": {"optimiser": {"fixed_norms": 0}, "augmentation": {"other_scanners": 0.6}},
    "plain": {"loss": {"cross_entropy": 1}},
}


class Order(Record):
    """Two runs with the same order are one run, so the second resumes the first."""

    seconds: float | None
    steps: int | None
    seed: int
    # Plain values, so that a run can be resumed by a release that knows more settings.
    recipe: dict[str, Any]
    # The digest of the weights that it starts from.
    source: str | None = None

    def is_repeated_by(self, new: "Order") -> bool:
        """The command that began a run under an earlier release's defaults still resumes it."""
        recipe, known = self.recipe, {*self.recipe, *self.recipe.get("augmentation", ())}
        for setting, defaults in _DEFAULTS_BEFORE.items():
            if setting not in known:
                recipe = _without(recipe, defaults)
        return _is_part(self.replace(recipe=recipe).model_dump(), new.model_dump())


def _without(settings: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _without(value, defaults.get(key, {})) if isinstance(value, dict) else value
        for key, value in settings.items()
        if key not in defaults or value != defaults[key]
    }


def _is_part(old: object, new: object) -> bool:
    if isinstance(old, dict) and isinstance(new, dict):
        return all(_is_part(value, new.get(key)) for key, value in old.items())
    return old == new


class Epoch(Record):
    """These are one epoch's scores on the inner split."""

    step: int
    loss: float
    dice: float


class CurvePoint(Record):
    step: int
    seconds: float
    loss: float
    soft_dice: list[float]


class History(Stored):
    order: Order
    device: str
    steps: int = 0
    seconds: float = 0
    curve: list[CurvePoint] = []
    epochs: list[Epoch] = []

    def progress(self, steps: int, seconds: float) -> float:
        return steps / self.order.steps if self.order.steps else seconds / (self.order.seconds or 1e-9)
