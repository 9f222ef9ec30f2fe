"""Cross-entropy, averaged over the voxels."""

from torch import Tensor

from autoatria.training.losses.comparison import Comparison


def loss(comparison: Comparison) -> Tensor:
    return -(comparison.shares * comparison.log_probabilities).mean() * comparison.shares.shape[1]
