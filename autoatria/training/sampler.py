"""Training batches. A batch depends only on the seed and its step, so a resumed run sees the same ones."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from autoatria.geometry.box import Box
from autoatria.training.examples import Example, Examples
from autoatria.training.intensity import IntensityAugmentation
from autoatria.training.painting import Painter
from autoatria.training.recipe import StageRecipe
from autoatria.training.scanners import as_another_scanner, smaller_view, z_scored
from autoatria.training.team import ALONE, Team
from autoatria.training.warp import plain_lattice, random_lattice, warp

# Without a locator the cuboid sits on the scan's centre, and scans differ in how they are framed.
_UNLOCATED_JITTER = 0.06
_UNLABELLED = -1
# A voxel with more than this share of ignored ones in it may hide a structure's edge.
_TOUCHED = 0.1


class Sampler:
    def __init__(
        self, examples: Examples, recipe: StageRecipe, batch_size: int, seed: Sequence[int], team: Team = ALONE
    ) -> None:
        self.examples, self.recipe, self.batch_size, self.seed, self.team = examples, recipe, batch_size, seed, team
        grid, locator = examples.grid, examples.plan.locator
        self.shape = grid.shape
        # The locator errs by about one of its own voxels.
        jitter = np.divide(locator.spacing, grid.spacing) if locator else np.multiply(grid.shape, _UNLOCATED_JITTER)
        self.jitter = jitter * recipe.augmentation.shift
        self.painter = Painter(recipe.painting, [*examples.plan.labels])
        kinds = [[own for own in examples.items if own.case.is_painted == is_painted] for is_painted in (False, True)]
        self.pools = kinds if recipe.painting.share and all(kinds) else [examples.items]
        self.intensity = IntensityAugmentation(recipe.augmentation.intensity)
        is_z_scored = all(not own.hounsfield and own.z_score_over == "crop" for own in examples.plan.channels)
        self.other_scanners = recipe.augmentation.other_scanners * min(recipe.augmentation.intensity, 1) * is_z_scored

    def batch(self, step: int) -> tuple[Tensor, Tensor]:
        """Give a step's images, and each structure's share of every voxel, or -1 where it is unlabelled.

        A team's batches join into that of one process.
        """
        first = (step * self.team.size + self.team.rank) * self.batch_size
        images, targets = zip(*map(self._sample, range(first, first + self.batch_size)))
        return torch.stack(images), torch.stack(targets)

    def unchanged(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield every example once, with no augmentation."""
        for example in self.examples.items:
            centre = Box.around(example.focus.centre, self.shape).centre
            yield self._cut(example, plain_lattice(self.shape) + centre, np.random.default_rng(0))

    def _example(self, number: int) -> Example:
        """Go through the cases in a new order each time round. Painted ones have rounds of their own, given a share."""
        items, turn = self.pools[0], number
        if len(self.pools) > 1:
            before, after = (int(count * (self.recipe.painting.share or 0)) for count in (number, number + 1))
            items, turn = (self.pools[1], before) if after > before else (items, number - before)
        epoch, place = divmod(turn, len(items))
        return items[np.random.default_rng([*self.seed, 0, epoch]).permutation(len(items))[place]]

    def _sample(self, number: int) -> tuple[Tensor, Tensor]:
        example = self._example(number)
        random = np.random.default_rng([*self.seed, 1, number])
        # batchgenerators, noise and dropout draw from the global generators.
        np.random.seed(random.integers(2**32))
        torch.default_generator.manual_seed(int(random.integers(2**32)))
        lattice = random_lattice(self.shape, example.grid, self.recipe.augmentation, random)
        centre = self._centre(example, random)
        image, target = self._cut(example, lattice + centre, random)
        if self.other_scanners and random.random() < self.other_scanners:
            return self._from_elsewhere(image, target, example.structures, centre, random)
        return self.intensity(image, random), target

    def _from_elsewhere(
        self, image: Tensor, target: Tensor, structures: Box, centre: np.ndarray, random: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        """Show a sample as prediction would meet a scan of another kind: z-scored over what it covers, zero beyond."""
        view = smaller_view(self.shape, structures.shifted(-Box.around(centre, self.shape).low), random)
        inside = (slice(None), *view.slices)
        cut_image, cut_target = torch.zeros_like(image), torch.zeros_like(target)
        cut_image[inside] = self.intensity(z_scored(as_another_scanner(image[inside], random)), random)
        cut_target[inside] = target[inside]
        return cut_image, cut_target

    def _cut(self, example: Example, lattice: np.ndarray, random: np.random.Generator) -> tuple[Tensor, Tensor]:
        corners = lattice.reshape(-1, 3)
        reach = Box(np.floor(corners.min(axis=0)).astype(int), np.ceil(corners.max(axis=0)).astype(int))
        needed = reach.grown(1, 1) & example.stored
        needed = example.stored if 0 in needed.shape else needed
        sample = warp(self.examples.crop(example, needed), lattice - needed.low, self.shape)
        case, plan = example.case, self.examples.plan
        image, target, layers = sample.split([len(case.limits), len(plan.structures), len(case.layers)])
        marks = dict(zip(case.layers, layers))
        if case.is_painted:
            shares = torch.cat([target, marks.get("trimmed", torch.zeros_like(target[0]))[None]])
            image = z_scored(torch.stack([self.painter(shares, example.grid.spacing, random) for _ in plan.channels]))
        for share, label in zip(target, plan.names):
            if label in case.unlabelled:
                share.fill_(_UNLABELLED)
        if "ignored" in marks:
            target = target.masked_fill(marks["ignored"] > _TOUCHED, _UNLABELLED)
        return image, target

    def _centre(self, example: Example, random: np.random.Generator) -> np.ndarray:
        shift = self.recipe.augmentation.shift
        if self.examples.whole_scans and example.grid.fit == "resample" and shift and random.random() < 0.5:
            # The locator must find the structures anywhere in its view, not just where they usually are.
            return example.structures.centre + random.uniform(-0.3, 0.3, 3) * self.shape * shift
        slack = np.maximum(np.subtract(example.focus.shape, self.shape), 0) / 2
        centre = example.focus.centre + random.uniform(-slack, slack) + random.normal(0, self.jitter)
        return Box.around(centre, self.shape).centre
