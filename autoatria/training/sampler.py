"""Training batches. A sampler's batch depends only on the seed and its step, so a resumed run sees the same ones."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import reduce
from operator import or_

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
# The share of samples that leave the cuboid, so that extra structures are learned whole.
_AMONG_EXTRAS = 0.2
# The share of windows that lie anywhere in the cuboid. The others overlap the structures and this many voxels around.
_ANYWHERE, _WINDOW_MARGIN = 0.25, 6
# A coarse window's spacing and side, in millimetres, over those of a fine one.
_COARSE_SPACING, _COARSE_VIEW = 1.41, 1.3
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
        self.is_windowed, self.coarseness = False, 1.0
        # The locator errs by about one of its own voxels.
        jitter = np.divide(locator.spacing, grid.spacing) if locator else np.multiply(grid.shape, _UNLOCATED_JITTER)
        self.jitter = jitter * recipe.augmentation.shift
        self.painter = Painter(recipe.painting, [*examples.plan.labels])
        kinds = [[own for own in examples.items if own.case.is_painted == is_painted] for is_painted in (False, True)]
        self.pools = kinds if recipe.painting.share and all(kinds) else [examples.items]
        self.intensity = IntensityAugmentation(recipe.augmentation.intensity)
        self.is_z_scored = all(not own.hounsfield and own.z_score_over == "crop" for own in examples.plan.channels)
        strength = min(recipe.augmentation.intensity, 1) * self.is_z_scored
        self.other_scanners = recipe.augmentation.other_scanners * strength
        self.has_extras = len(examples.plan.main) < len(examples.plan.structures)

    def windowed(self, is_coarse: bool = False) -> "Sampler":
        """Give a sampler of windows as large as a typical case's structures, which cost a fraction of the cuboid."""
        grid, augmentation, small = self.examples.grid, self.recipe.augmentation, copy(self)
        typical = np.median([reduce(or_, own.main).shape for own in self.examples.items], axis=0)
        # At least half of each side, so that a whole cuboid costs no more than about eight windows.
        voxels = np.maximum(typical, np.divide(grid.shape, 2))
        if is_coarse:
            small.coarseness, voxels = _COARSE_SPACING, voxels * _COARSE_VIEW / _COARSE_SPACING
        shape = np.minimum(np.maximum(np.rint(voxels / grid.multiple), 2) * grid.multiple, grid.shape)
        small.shape, small.is_windowed = tuple(shape.astype(int).tolist()), True
        # The knots of a warp lie closer together in a window, so they must move less.
        elastic = augmentation.elastic * float(np.mean(shape) / np.mean(grid.shape))
        small.recipe = self.recipe.replace(augmentation=augmentation.replace(elastic=elastic))
        return small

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
        # batchgenerators, noise and dropout draw from the global generators, which a GPU has too.
        np.random.seed(random.integers(2**32))
        torch.manual_seed(int(random.integers(2**32)))
        zoom = self._zoom(example, random) / self.coarseness
        settings = self.recipe.augmentation
        is_plain = settings.plain and random.random() < settings.plain
        lattice = plain_lattice(self.shape) if is_plain else random_lattice(self.shape, example.grid, settings, random)
        centre = self._centre(example, zoom, random)
        image, target = self._cut(example, lattice / zoom + centre, random, self.recipe.painting.over_scans)
        if is_plain:
            return image, target
        if self.other_scanners and random.random() < self.other_scanners:
            # A scan may be cropped around one structure, and cut off the others.
            boxes = example.main
            kept = reduce(or_, boxes if len(boxes) == 1 or random.random() < 0.5 else [random.choice(np.array(boxes))])
            kept = Box.around((kept.centre - centre) * zoom + np.divide(self.shape, 2), np.multiply(kept.shape, zoom))
            return self._from_elsewhere(image, target, kept, random)
        return self.intensity(image, random), target

    def _zoom(self, example: Example, random: np.random.Generator) -> float:
        """Draw how much a sample is enlarged, so that its structures take the size that they have in another case."""
        share = self.recipe.augmentation.other_sizes
        if not share or random.random() >= share:
            return 1
        own, other = example.case.structures, self.examples.items[random.integers(len(self.examples.items))].case
        both = [(own[label].volume_ml, theirs.volume_ml) for label, theirs in other.structures.items() if label in own]
        return float(np.divide(*np.sum(both, axis=0)) ** (-1 / 3)) if both else 1

    def _from_elsewhere(
        self, image: Tensor, target: Tensor, kept: Box, random: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        """Show a sample as prediction would meet a scan of another kind: z-scored over what it covers, zero beyond."""
        inside = (slice(None), *smaller_view(self.shape, kept, random).slices)
        cut_image, cut_target, covered = torch.zeros_like(image), torch.zeros_like(target), image[inside] != 0
        other = z_scored(as_another_scanner(image[inside], random), covered)
        cut_image[inside] = self.intensity(other, random) * covered
        cut_target[inside] = target[inside]
        return cut_image, cut_target

    def _cut(
        self, example: Example, lattice: np.ndarray, random: np.random.Generator, painted_over: float = 0
    ) -> tuple[Tensor, Tensor]:
        corners = lattice.reshape(-1, 3)
        reach = Box(np.floor(corners.min(axis=0)).astype(int), np.ceil(corners.max(axis=0)).astype(int))
        needed = reach.grown(1, 1) & example.stored
        needed = example.stored if 0 in needed.shape else needed
        sample = warp(self.examples.crop(example, needed), lattice - needed.low, self.shape)
        case, plan, spacing = example.case, self.examples.plan, example.grid.spacing
        image, target, layers = sample.split([len(case.limits), len(plan.structures), len(case.layers)])
        marks = dict(zip(case.layers, layers))
        if case.is_painted or (painted_over and self.is_z_scored and random.random() < painted_over):
            shares = torch.cat([target, marks.get("trimmed", torch.zeros_like(target[0]))[None]])
            scans = [None for _ in plan.channels] if case.is_painted else [*_from_air_to_blood(image, target)]
            image = z_scored(self.painter(shares, spacing, random, scans), None if case.is_painted else image != 0)
        for share, label in zip(target, plan.names):
            if label in case.unlabelled:
                share.fill_(_UNLABELLED)
        if "ignored" in marks:
            target = target.masked_fill(marks["ignored"] > _TOUCHED, _UNLABELLED)
        return image, target

    def _centre(self, example: Example, zoom: float, random: np.random.Generator) -> np.ndarray:
        shift, structures = self.recipe.augmentation.shift, example.structures
        if self.examples.whole_scans and example.grid.fit == "resample" and shift and random.random() < 0.5:
            # The locator must find the structures anywhere in its view, not just where they usually are.
            return structures.centre + random.uniform(-0.3, 0.3, 3) * self.shape * shift / zoom
        if self.has_extras and random.random() < _AMONG_EXTRAS:
            return structures.centre + random.uniform(-0.3, 0.3, 3) * structures.shape
        if self.is_windowed:
            near = reduce(or_, example.main).grown(_WINDOW_MARGIN, _WINDOW_MARGIN)
            region = example.focus if random.random() < _ANYWHERE else near
            slack = np.abs(np.subtract(region.shape, np.divide(self.shape, zoom))) / 2 + _WINDOW_MARGIN / 2
            return Box.around(region.centre + random.uniform(-slack, slack), self.shape).centre
        slack = np.maximum(np.subtract(example.focus.shape, self.shape), 0) / 2
        centre = example.focus.centre + random.uniform(-slack, slack) + random.normal(0, self.jitter) / zoom
        return Box.around(centre, self.shape).centre


def _from_air_to_blood(image: Tensor, target: Tensor) -> Tensor:
    """Scale each channel so that its darkest is 0 and the structures' mean is 1."""
    lifted, inside = image - image.amin((1, 2, 3), keepdim=True), target.sum(0)
    level = (lifted * inside).sum((1, 2, 3), keepdim=True) / inside.sum().clamp(min=1)
    return lifted / level.clamp(min=1)
