"""Recipes compared at equal work, with the spread between seeds.

python benchmarks/ideas.py path/to/Task02_Heart scratch/ideas

The ROI network's clock counts work in place of time, so a machine's speed of the moment plays no part. The locator is
trained once for each fold and seed, and shared.
"""

from contextlib import contextmanager
from itertools import product
from types import SimpleNamespace
from unittest.mock import patch

from accuracy import fold_result, mean_dice
from common import paths, save

import autoatria
from autoatria.allocator import reuse_freed_memory
from autoatria.training import loop
from autoatria.training.learner import Learner

RECIPES = {
    "default": {"windows": 0.7},
    "no coarse windows": {"windows": 0.7, "coarse_windows": 0},
    "no windows": {"windows": 0},
}
# What a step of the default network takes on two AVX2 cores, in float32.
SECONDS_A_STEP, SECONDS_A_VOXEL = 0.04, 0.45e-6
LOCATOR_STEPS = 150


@contextmanager
def clock_of_work():
    clock, step, run = SimpleNamespace(seconds=0), Learner.step, loop.Loop.run

    def counted(learner, images, *others):
        clock.seconds += SECONDS_A_STEP + SECONDS_A_VOXEL * images.numel()
        return step(learner, images, *others)

    with (
        patch.object(Learner, "step", counted),
        patch.object(loop, "time", SimpleNamespace(monotonic=lambda: clock.seconds)),
        patch.object(loop.Loop, "run", lambda self, _: run(self, clock.seconds)),
    ):
        yield


def main(argv=None):
    parser = paths(__doc__, "dataset", "scratch")
    parser.add_argument("--budget", default="2m")
    parser.add_argument("--folds", type=int, nargs="+", default=range(5))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    given = parser.parse_args(argv)
    autoatria.plan_and_preprocess(given.dataset, work := given.scratch)
    runs = {name: {} for name in RECIPES}
    for seed, fold in product(given.seeds, given.folds):
        shared = {"fold": fold, "seed": seed, "coarsen": 1, "width": 16, "batch_size": 2, "overwrite": True}
        autoatria.train("locator", work, steps=2 * LOCATOR_STEPS, locator_share=0.5, **shared)
        for name, settings in RECIPES.items():
            with clock_of_work():
                autoatria.train("roi", work, budget=given.budget, **shared, **settings)
            runs[name].setdefault(seed, {})[fold] = fold_result(work / f"model/fold_{fold}")
        dice = {name: {seed: mean_dice(folds.values()) for seed, folds in own.items()} for name, own in runs.items()}
        save("ideas", {"budget": given.budget, "dice_by_seed": dice, "runs": runs})


if __name__ == "__main__":
    reuse_freed_memory()
    main()
