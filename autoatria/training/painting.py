"""Painting a scan for a mask that has none, afresh for each sample and on the training device.

No one painting is true to life. They vary so widely that a real scan is, to the network, just one more.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from autoatria.datasets.labels import is_same_name
from autoatria.training.recipe import Painting, Span
from autoatria.training.warp import stretched

# A blurred half-space has fallen to this at one deviation from its face.
_AT_ONE_DEVIATION = 0.16
_SEPTUM_MM = 1.2
# The sizes of the blobs of the surroundings, of the bends of their vessels, and of the patches on a wall.
_BLOB_MM, _BEND_MM, _PATCH_MM = (15, 70), (30, 70), (10, 30)


class Painter:
    def __init__(self, painting: Painting, names: Sequence[str]) -> None:
        self.painting = painting
        # What was trimmed off the structures comes last. It is painted like any structure, and is open to all.
        self.looks = [*(painting.look_of(name) for name in names), painting.look]
        self.parted = np.pad([[self._is_parted(first, second) for first in names] for second in names], (0, 1))

    def __call__(self, shares: Tensor, spacing_mm: Sequence[float], random: np.random.Generator) -> Tensor:
        """Paint one channel, on a scale where 1 is bright blood. `shares` has each structure's, then the trimmings'."""
        canvas, painting = _Canvas(shares, np.array(spacing_mm), random), self.painting
        inside = shares.sum(0).clamp_(0, 1)
        image = self._surroundings(canvas)

        def draw(span: Span) -> float:
            return random.uniform(*span)

        is_patchy, unevenness = random.random() < painting.patchy_walls, canvas.field(_PATCH_MM)
        image.lerp_(
            canvas.flat(draw(painting.fat)), canvas.around(inside, draw(painting.fat_mm), canvas.field(_BLOB_MM))
        )
        # A thin wall next to a thick one is part of it, so the thickest is painted last.
        for look in sorted(dict.fromkeys(self.looks), key=lambda look: look.wall_mm):
            own = sum((share for share, other in zip(shares, self.looks) if other == look), canvas.flat(0))
            wall = canvas.flat(draw(look.wall))
            if is_patchy:
                wall = wall.lerp(
                    canvas.flat(draw(painting.patches)), _step(canvas.field(_PATCH_MM) - draw((0, 1.2)), 3)
                )
            image.lerp_(wall, canvas.around(own, draw(look.wall_mm), unevenness * 0.5))

        # Half of the time the structures are alike, as a blood pool's chambers are.
        places = random.random(1 if random.random() < 0.5 else len(self.looks)) * np.ones(len(self.looks))
        levels = [low + place * (high - low) for place, (low, high) in zip(places, (own.inside for own in self.looks))]
        pool = torch.tensordot(canvas.tensor(levels), shares, 1) / shares.sum(0).clamp_(min=1e-3)
        image.lerp_(pool, inside)
        image.lerp_(canvas.flat(draw(painting.look.wall)), self._septa(shares, canvas).mul_(random.uniform(0.3, 1)))

        image.mul_(canvas.field((4, 15)).mul_(draw(painting.texture)).add_(1))
        image = canvas.blurred(image, draw(painting.blur_mm))
        return image.add_(torch.randn_like(image), alpha=draw(painting.noise)).abs_()

    def _surroundings(self, canvas: "_Canvas") -> Tensor:
        painting, random = self.painting, canvas.random
        image = canvas.flat(random.uniform(*painting.surroundings[0])).clone()
        for span in random.permutation(painting.surroundings):
            blobs = _step(canvas.field(_BLOB_MM) - random.uniform(0, 1), 12)
            image.lerp_(canvas.flat(random.uniform(*span)), blobs)
        for _ in range(painting.vessels):
            # Two smooth fields are both near zero along curves.
            apart = canvas.field(_BEND_MM).square_().add_(canvas.field(_BEND_MM).square_()).sqrt_()
            tubes = _step(random.uniform(0.05, 0.35) - apart, 25)
            image.lerp_(canvas.flat(random.uniform(*painting.look.inside)), tubes)
        return image

    def _septa(self, shares: Tensor, canvas: "_Canvas") -> Tensor:
        """Mark where two structures touch that don't open into each other."""
        near = canvas.blurred(shares, _SEPTUM_MM)
        return (torch.tensordot(canvas.tensor(self.parted), near, 1) * near).sum(0).mul_(2).clamp_(0, 1)

    def _is_parted(self, first: str, second: str) -> bool:
        pairs = [pair.split("+") for pair in self.painting.joined]
        is_joined = any(
            all(map(is_same_name, order, (first, second))) for pair in pairs for order in (pair, pair[::-1])
        )
        return first != second and not is_joined


class _Canvas:
    """A canvas makes the fields that one sample is painted with. Its lengths are in millimetres."""

    def __init__(self, like: Tensor, spacing: np.ndarray, random: np.random.Generator) -> None:
        self.shape, self.device, self.spacing, self.random = like.shape[1:], like.device, spacing, random

    def tensor(self, values: object) -> Tensor:
        return torch.from_numpy(np.asarray(values, np.float32)).to(self.device, non_blocking=True)

    def flat(self, value: float) -> Tensor:
        return torch.full((), value, device=self.device).expand(self.shape)

    def field(self, sizes_mm: Span) -> Tensor:
        """Draw smooth noise with a deviation near 1, whose features have a size within this span."""
        knots = np.ceil(self.spacing * self.shape / self.random.uniform(*sizes_mm)).astype(int) + 1
        # Interpolating twice, through knots that don't line up, rounds off the corners that once would leave.
        coarse = stretched(self.tensor(self.random.normal(0, 1.9, (1, *knots))), (knots * 5 // 3).tolist())
        return stretched(coarse, self.shape)[0]

    def blurred(self, image: Tensor, deviation_mm: float) -> Tensor:
        across, down, deep = (self._gaussian(size, deviation_mm / step) for size, step in zip(self.shape, self.spacing))
        planes = down @ (image @ deep.T)
        return (across @ planes.flatten(-2)).view(image.shape)

    def around(self, inside: Tensor, reach_mm: float, unevenness: Tensor) -> Tensor:
        """Mark what lies within about `reach_mm` of a structure, and less far where `unevenness` is high."""
        level = unevenness.mul(0.7).exp_().mul_(_AT_ONE_DEVIATION)
        return _step(self.blurred(inside, reach_mm).div_(level).sub_(1), 0.6)

    def _gaussian(self, size: int, deviation: float) -> Tensor:
        places = np.arange(size)
        # Weights too small for float32's usual form would slow every product that they enter.
        weights = np.exp(-0.5 * ((places[:, None] - places) / max(deviation, 1e-3)) ** 2).round(6)
        return self.tensor(weights / weights.sum(axis=1, keepdims=True))


def _step(values: Tensor, steepness: float) -> Tensor:
    """Go from 0 where the values are negative to 1 where they are positive."""
    return values.mul_(steepness).add_(0.5).clamp_(0, 1)
