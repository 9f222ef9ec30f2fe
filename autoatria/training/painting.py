"""Painting a scan for a mask, afresh for each sample and on the training device.

No one painting is true to life. They vary so widely that a real scan is, to the network, just one more.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from autoatria.datasets.labels import is_same_name
from autoatria.training.styles import Look, Painting, Span, Style
from autoatria.training.warp import stretched

# A blurred half-space has fallen to this at one deviation from its face.
_AT_ONE_DEVIATION = 0.16
_SEPTUM_MM = 0.8
# The normal distribution is close to a logistic curve of this slope.
_LOGISTIC = 1.7
# In a real scan, what is brighter than this share of the structures' level is taken for blood.
_BLOOD = 0.75
# The sizes of the blobs of the surroundings, of the bends of their vessels, and of the patches on a wall.
_BLOB_MM, _BEND_MM, _PATCH_MM = (15, 70), (30, 70), (10, 30)


class Painter:
    def __init__(self, painting: Painting, names: Sequence[str]) -> None:
        self.painting, self.names = painting, names
        self.parted = np.pad([[self._is_parted(first, second) for first in names] for second in names], (0, 1))

    def __call__(
        self, shares: Tensor, spacing_mm: Sequence[float], random: np.random.Generator, scans: Sequence[Tensor | None]
    ) -> Tensor:
        """Paint a channel for each of `scans`, on a scale where 1 is bright blood.

        `shares` has each structure's, then the trimmings'. A scan on that same scale gives a channel's surroundings.
        """
        canvas, style = _Canvas(shares, np.array(spacing_mm), random), self.painting.style_at(random.random())
        if inset_mm := canvas.draw(style.inset_mm):
            inside = shares.sum(0).clamp_(1e-3, 1)
            shares = shares * canvas.within(inside, inset_mm).div_(inside).clamp_(max=1)
        return torch.stack([self._channel(shares, style, canvas, scan) for scan in scans])

    def _channel(self, shares: Tensor, style: Style, canvas: "_Canvas", scan: Tensor | None) -> Tensor:
        random = canvas.random
        total, draw = shares.sum(0), canvas.draw
        inside = total.clamp(0, 1)
        # What was trimmed off the structures is painted like any structure, and is open to all.
        looks = [*(style.look_of(name) for name in self.names), style.look]
        if scan is None:
            image = _surroundings(style, canvas)
            image.lerp_(canvas.flat(draw(style.fat)), canvas.around(inside, draw(style.fat_mm), canvas.field(_BLOB_MM)))
            _add_walls(image, shares, looks, style, canvas)
        else:
            plain = _toned(scan, [draw(span) for span in style.tones])
            # A wall across blood that nobody has labelled would give away where the label ends.
            image = _add_walls(plain.clone(), shares, looks, style, canvas).lerp_(plain, _step(scan - _BLOOD, 6))

        # Half of the time the structures are alike, as a blood pool's chambers are.
        places = random.random(1 if random.random() < 0.5 else len(looks)) * np.ones(len(looks))
        levels = [low + place * (high - low) for place, (low, high) in zip(places, (own.inside for own in looks))]
        image.lerp_(torch.tensordot(canvas.tensor(levels), shares, 1).div_(total.clamp_(min=1e-3)), inside)
        image.lerp_(canvas.flat(draw(style.septa)), self._septa(shares, canvas).mul_(random.uniform(0.3, 1)))

        image.mul_(canvas.field((4, 15)).mul_(draw(style.texture)).add_(1))
        image = canvas.blurred(image, draw(style.blur_mm))
        return image.add_(torch.randn_like(image), alpha=draw(style.noise)).abs_()

    def _septa(self, shares: Tensor, canvas: "_Canvas") -> Tensor:
        """Mark the voxels that two structures share which don't open into each other."""
        shared = torch.tensordot(canvas.tensor(self.parted), shares, 1).mul_(shares).sum(0)
        return canvas.blurred(shared, _SEPTUM_MM).mul_(5).clamp_(0, 1)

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

    def draw(self, span: Span) -> float:
        return self.random.uniform(*span)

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

    def within(self, inside: Tensor, depth_mm: float) -> Tensor:
        """Give each voxel's share of what lies deeper than `depth_mm` inside a structure."""
        step = float(self.spacing.mean())
        deviation = max(depth_mm, step)
        # Resampling has already blurred the structure by about half a voxel.
        depth = self.blurred(inside, deviation).logit_(1e-4).mul_(np.hypot(deviation, step / 2) / _LOGISTIC)
        return _step(depth.sub_(depth_mm), 0.7 / step)

    def _gaussian(self, size: int, deviation: float) -> Tensor:
        places = np.arange(size)
        # Weights too small for float32's usual form would slow every product that they enter.
        weights = np.exp(-0.5 * ((places[:, None] - places) / max(deviation, 1e-3)) ** 2).round(6)
        return self.tensor(weights / weights.sum(axis=1, keepdims=True))


def _surroundings(style: Style, canvas: _Canvas) -> Tensor:
    image = canvas.flat(canvas.draw(style.surroundings[0])).clone()
    for span in canvas.random.permutation(style.surroundings):
        blobs = _step(canvas.field(_BLOB_MM).sub_(canvas.draw((0, 1))), 12)
        image.lerp_(canvas.flat(canvas.draw(span)), blobs)
    for _ in range(style.vessels):
        # Two smooth fields are both near zero along curves.
        apart = canvas.field(_BEND_MM).square_().add_(canvas.field(_BEND_MM).square_()).sqrt_()
        image.lerp_(canvas.flat(canvas.draw(style.look.inside)), _step(canvas.draw((0.05, 0.35)) - apart, 25))
    return image


def _add_walls(image: Tensor, shares: Tensor, looks: Sequence[Look], style: Style, canvas: _Canvas) -> Tensor:
    unevenness, patches = canvas.field(_PATCH_MM).mul_(0.5), None
    if canvas.random.random() < style.patchy_walls:
        patches = _step(canvas.field(_PATCH_MM).sub_(canvas.draw((0, 1.2))), 3)
    # A thin wall next to a thick one is part of it, so the thickest is painted last.
    for wall, wall_mm in sorted({(look.wall, look.wall_mm) for look in looks}, key=lambda own: own[::-1]):
        is_walled_so = canvas.tensor([(look.wall, look.wall_mm) == (wall, wall_mm) for look in looks])
        level = canvas.flat(canvas.draw(wall))
        # Scar in a thick wall is rare, and would be taken for blood.
        if patches is not None and wall_mm == style.look.wall_mm:
            level = level.lerp(canvas.flat(canvas.draw(style.patches)), patches)
        image.lerp_(level, canvas.around(torch.tensordot(is_walled_so, shares, 1), canvas.draw(wall_mm), unevenness))
    return image


def _toned(scan: Tensor, tones: Sequence[float]) -> Tensor:
    """Bend a scan's brightness so that even steps from 0 to 1 become these tones."""
    steps, result = scan * (len(tones) - 1), torch.full_like(scan, tones[0])
    for index, rise in enumerate(np.diff(tones)):
        result.add_((steps - index).clamp_(0, 1), alpha=rise)
    return result


def _step(values: Tensor, steepness: float) -> Tensor:
    """Go from 0 where the values are negative to 1 where they are positive."""
    return values.mul_(steepness).add_(0.5).clamp_(0, 1)
