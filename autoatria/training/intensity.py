"""Intensity augmentation of one z-scored sample."""

from collections.abc import Callable

from batchgeneratorsv2.transforms.intensity.brightness import (
    BrightnessAdditiveTransform,
    MultiplicativeBrightnessTransform,
)
from batchgeneratorsv2.transforms.intensity.contrast import ContrastTransform
from batchgeneratorsv2.transforms.intensity.gamma import GammaTransform
from batchgeneratorsv2.transforms.intensity.gaussian_noise import GaussianNoiseTransform
from batchgeneratorsv2.transforms.spatial.low_resolution import SimulateLowResolutionTransform
from batchgeneratorsv2.transforms.utils.compose import ComposeTransforms
from batchgeneratorsv2.transforms.utils.random import RandomTransform
from torch import Tensor


def intensity_augmentation(strength: float) -> Callable[[Tensor], Tensor]:
    def either_way(factor: float) -> tuple[float, float]:
        return factor**-strength, factor**strength

    chances = (
        (GammaTransform(either_way(1.4), 0.3, False, 1, p_retain_stats=1), 0.3),
        (ContrastTransform(either_way(1.25), True, False), 0.15),
        (SimulateLowResolutionTransform((2**-strength, 1), False, True, ()), 0.1),
        (GaussianNoiseTransform((0, 0.2 * strength)), 0.15),
        (MultiplicativeBrightnessTransform(either_way(1.2), False), 1),
        (BrightnessAdditiveTransform(0, 0.12 * strength, False), 1),
    )
    transform = ComposeTransforms([RandomTransform(*chance) for chance in chances] if strength else [])
    return lambda image: transform(image=image)["image"]
