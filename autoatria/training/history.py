"""What a stage's training was asked to do, and how it went."""

from autoatria.storage import Record, Stored
from autoatria.training.recipe import StageRecipe


class Order(Record):
    """Two runs with the same order are one run, so the second resumes the first."""

    seconds: float | None
    steps: int | None
    seed: int
    recipe: StageRecipe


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

    def progress(self, steps: int, seconds: float) -> float:
        return steps / self.order.steps if self.order.steps else seconds / (self.order.seconds or 1e-9)
