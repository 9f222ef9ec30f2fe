"""Intensity augmentation of one z-scored sample."""

import numpy as np
import torch
from batchgeneratorsv2.transforms.intensity.brightness import MultiplicativeBrightnessTransform
from batchgeneratorsv2.transforms.intensity.contrast import ContrastTransform
from batchgeneratorsv2.transforms.intensity.gamma import GammaTransform
from batchgeneratorsv2.transforms.spatial.low_resolution import SimulateLowResolutionTransform
from torch import Tensor


class IntensityAugmentation:
    def __init__(self, strength: float) -> None:
        def either_way(factor: float) -> tuple[float, float]:
            return factor**-strength, factor**strength

        self.strength = strength
        self.chances = (
            (GammaTransform(either_way(1.4), 0.3, False, 1, p_retain_stats=1), 0.3),
            (ContrastTransform(either_way(1.25), True, False), 0.15),
            (SimulateLowResolutionTransform((2**-strength, 1), False, True, ()), 0.1),
            (MultiplicativeBrightnessTransform(either_way(1.2), False), 1),
        )

    def __call__(self, image: Tensor, random: np.random.Generator) -> Tensor:
        if not self.strength:
            return image
        # batchgenerators draws on its image's device and reads the draws back, which would stall a GPU.
        # So it draws for a stand-in on the CPU. Its noise and offset can't be applied that way.
        stand_in = torch.empty(()).expand(image.shape)
        for transform, chance in self.chances:
            if random.random() < chance:
                image = transform.apply({"image": image}, **transform.get_parameters(image=stand_in))["image"]
        if random.random() < 0.15:
            image.add_(torch.randn_like(image), alpha=random.uniform(0, 0.2 * self.strength))
        for channel in image:
            channel += random.normal(0, 0.12 * self.strength)
        return image
