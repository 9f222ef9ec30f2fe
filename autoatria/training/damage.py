"""Ways to spoil a scan whose mask is known, so that a model's calibration has seen it fail."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from autoatria.geometry.box import Box
from autoatria.geometry.resample import resample


@dataclass(frozen=True)
class Specimen:
    """A specimen is a scan in LPS order, with its channels first and scaled from 0 to 1, and its reference mask."""

    image: np.ndarray
    mask: np.ndarray
    spacing: np.ndarray

    @property
    def box(self) -> Box:
        return Box.bounding(self.mask) or Box.whole(self.mask.shape)

    @property
    def level(self) -> float:
        """This is the structures' usual brightness."""
        return float(self.image[:, *self.box.slices].mean())

    def cropped(self, box: Box) -> "Specimen":
        slices = (box & Box.whole(self.mask.shape)).slices
        return replace(self, image=self.image[:, *slices], mask=self.mask[slices])


def _noisy(own: Specimen, strength: float, random: np.random.Generator) -> Specimen:
    noise = random.standard_normal(own.image.shape, np.float32) * (1.5 * strength * own.level)
    return replace(own, image=np.abs(own.image + noise))


def _blurred(own: Specimen, strength: float, random: np.random.Generator) -> Specimen:
    axis = int(random.integers(3))
    width = 1 + round(strength * own.box.shape[axis] / 2)
    return replace(own, image=ndimage.uniform_filter1d(own.image, width, axis + 1))


def _shaded(own: Specimen, strength: float, random: np.random.Generator) -> Specimen:
    return replace(own, image=own.image * np.exp(1.2 * strength * _field(own, 2, random)))


def _mottled(own: Specimen, strength: float, random: np.random.Generator) -> Specimen:
    return replace(own, image=np.abs(own.image + strength * own.level * _field(own, 8, random)))


def _recoloured(own: Specimen, strength: float, random: np.random.Generator) -> Specimen:
    knots = np.linspace(0, 1, 6)
    return replace(own, image=np.interp(own.image, knots, knots + random.normal(0, 0.5 * strength, len(knots))))


def _resized(own: Specimen, strength: float, random: np.random.Generator) -> Specimen:
    return replace(own, spacing=own.spacing * 2 ** (strength * (random.choice((-1, 1)) + random.normal(0, 0.3, 3))))


def _closely_cropped(own: Specimen, strength: float, random: np.random.Generator) -> Specimen:
    below, above = np.rint(random.uniform(0, 1 - strength, (2, 3)) * own.box.shape / 2).astype(int)
    return own.cropped(own.box.grown(below, above))


def _turned(own: Specimen, strength: float, random: np.random.Generator) -> Specimen:
    order, flips = random.permutation(3).tolist(), tuple(axis for axis in range(3) if random.random() < strength)
    image = np.stack([np.flip(channel, flips).transpose(order) for channel in own.image])
    return Specimen(image, np.flip(own.mask, flips).transpose(order), own.spacing[order])


def _field(own: Specimen, waves: float, random: np.random.Generator) -> np.ndarray:
    """Draw smooth noise with about this many features across the structures."""
    step = waves / np.maximum(own.box.shape, waves)
    knots = random.standard_normal(np.ceil(step * own.mask.shape).astype(int) + 1, np.float32)
    return resample(knots, step, Box.whole(own.mask.shape))


Damage = Callable[[Specimen, float, np.random.Generator], Specimen]
_KINDS: list[Damage] = [_noisy, _blurred, _shaded, _mottled, _recoloured, _resized, _closely_cropped, _turned]


def damaged(specimen: Specimen, number: int, random: np.random.Generator) -> Specimen:
    """Do the kind of damage whose turn `number` is, at any strength, and often a little of another."""
    specimen = _KINDS[number % len(_KINDS)](specimen, random.random(), random)
    if random.random() < 0.5:
        specimen = _KINDS[random.integers(_KINDS.index(_turned))](specimen, random.random() / 2, random)
    return specimen
