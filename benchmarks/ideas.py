"""Changes to the default recipe, each tried alone on fold 0 at an equal, short budget.

python benchmarks/ideas.py path/to/Task02_Heart scratch/ideas

Each idea is patched in for its own run, and changes only the ROI network. Two seeds of the default show the noise.
"""

import shutil
from contextlib import ExitStack
from statistics import fmean
from unittest.mock import patch

import torch
from accuracy import fold_result
from common import paths, save
from torch import nn
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

import autoatria
from autoatria.allocator import reuse_freed_memory
from autoatria.networks import lean
from autoatria.networks.layers import Conv
from autoatria.runtime.with_torch import load_module
from autoatria.training.losses import total_loss
from autoatria.training.stage import StageRun


def on_roi_loop(change):
    """`change(run, loop)` sees the ROI network's loop before it starts."""
    build = StageRun.loop

    def loop(run, *arguments):
        built = build(run, *arguments)
        if run.name == "roi":
            change(run, built)
        return built

    return patch.object(StageRun, "loop", loop)


def averaged_weights(run, loop):
    learner, step = loop.learner, loop.learner.step
    average = AveragedModel(learner.network, multi_avg_fn=get_ema_multi_avg_fn(0.95), use_buffers=True)

    def averaging(*batch):
        result = step(*batch)
        average.update_parameters(learner.network)
        return result

    learner.step = averaging
    learner.weights = lambda: {name: tensor.contiguous() for name, tensor in average.module.state_dict().items()}


def coarse_to_fine(run, loop):
    """About two thirds of the resolution for the first third of the time."""
    batch, multiple = loop.sampler.batch, loop.sampler.examples.grid.multiple
    shape = [round(size / 1.5 / unit) * unit for size, unit in zip(loop.sampler.shape, multiple)]

    def early_ones_smaller(step):
        is_early = loop.history.seconds < run.order.seconds / 3
        return [functional.interpolate(part, shape, mode="trilinear") if is_early else part for part in batch(step)]

    loop.sampler.batch = early_ones_smaller


def from_the_locator(run, loop):
    model, network = run.job.model, loop.learner.network
    theirs, ours = load_module(model, model.load_manifest(), run.fold, "locator").state_dict(), network.state_dict()
    network.load_state_dict(ours | {name: own for name, own in theirs.items() if own.shape == ours[name].shape})


def boundary_term(run, loop):
    """Cross-entropy once more, over the voxels that a border runs through."""

    def with_border(comparison, weights):
        target, found = comparison.target, comparison.foreground.clamp(1e-5, 1 - 1e-5)
        border = target * (1 - target)
        entropy = functional.binary_cross_entropy(found, target.clamp(0, 1), border, reduction="sum")
        return total_loss(comparison, weights) + 0.5 * entropy / border.sum().clamp(min=1)

    loop.learner.step = patch("autoatria.training.learner.total_loss", with_border)(loop.learner.step)


class Refined(lean.Network):
    """One narrow convolution at full resolution, over the image and the logits. The shallower locator has none."""

    def __init__(self, layout):
        super().__init__(layout)
        self.head_refined = None
        if len(layout.strides) > 3:
            inputs = layout.channels + layout.classes
            self.head_refined = nn.Sequential(Conv(inputs, 8, (3, 3, 3)), nn.ReLU(), Conv(8, layout.classes, (1, 1, 1)))

    def forward(self, x):
        logits = super().forward(x)
        return logits + self.head_refined(torch.cat([x, logits], 1)) if self.head_refined else logits


# Each idea's settings and patches.
IDEAS = {
    "default": ({}, []),
    "default, another seed": ({"seed": 1}, []),
    "averaged weights": ({}, [on_roi_loop(averaged_weights)]),
    "coarse to fine": ({}, [on_roi_loop(coarse_to_fine)]),
    "start from the locator": ({}, [on_roi_loop(from_the_locator)]),
    "boundary term": ({}, [on_roi_loop(boundary_term)]),
    "refinement layer": ({}, [patch.object(lean, "Network", Refined)]),
}


def main():
    reuse_freed_memory()
    parser = paths(__doc__, "dataset", "scratch")
    parser.add_argument("--budget", default="90s")
    options = parser.parse_args()
    autoatria.plan_and_preprocess(options.dataset, options.scratch)
    results = {}
    for name, (settings, patches) in IDEAS.items():
        shutil.rmtree(options.scratch / "model", ignore_errors=True)
        with ExitStack() as stack:
            for change in patches:
                stack.enter_context(change)
            scores = autoatria.train(
                "cascade", options.scratch, fold=0, budget=options.budget, coarsen=1, width=16, **settings
            )
        dice = round(fmean(score.dice for score in scores), 4)
        results[name] = {"dice": dice, **fold_result(options.scratch / "model/fold_0")}
        save("ideas", {"budget": options.budget, "ideas": results})


if __name__ == "__main__":
    main()
