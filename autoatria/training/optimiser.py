"""AdamW, with Muon for the hidden convolutions."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from autoatria.runtime.device import Device
from autoatria.training.recipe import OptimiserRecipe

_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_ITERATIONS = 4
_MOMENTUM = 0.9


class ConvMuon(torch.optim.Optimizer):
    """This is momentum with each update made nearly orthogonal (Jordan et al. 2024).

    `torch.optim.Muon` takes only matrices, and always computes in bfloat16, which most CPUs emulate.
    """

    def __init__(self, kernels: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(kernels, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for kernel in group["params"]:
            state = self.state[kernel]
            if not state:
                state["momentum"] = torch.zeros_like(kernel)
            state["momentum"].lerp_(kernel.grad, 1 - _MOMENTUM)
            # In channels-last order the kernel is already a matrix with a row for each filter.
            update = kernel.grad.lerp(state["momentum"], _MOMENTUM).movedim(1, -1)
            update = orthogonalised(update.flatten(1)).view(update.shape).movedim(-1, 1)
            kernel.mul_(1 - group["lr"] * group["weight_decay"]).add_(update, alpha=-group["lr"])


def orthogonalised(matrix: Tensor) -> Tensor:
    """Keep a matrix's singular vectors, and push every singular value towards 1."""
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-7)
    # A kernel has far fewer rows than columns, so the iterations work on its Gram matrix, which needs float32.
    gram = matrix @ matrix.T
    product = identity = torch.eye(len(gram), device=gram.device)
    for _ in range(_ITERATIONS):
        factor = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic).add_(identity, alpha=linear)
        product, gram = factor @ product, factor @ gram @ factor
    return product @ matrix


def build_optimisers(network: nn.Module, recipe: OptimiserRecipe, device: Device) -> list[torch.optim.Optimizer]:
    trained = {name: weights for name, weights in network.named_parameters() if weights.requires_grad}
    first = next(name for name, _ in network.named_parameters())
    hidden = [
        trained.pop(name)
        for name, weights in list(trained.items())
        if recipe.muon_rate and weights.ndim == 5 and name != first and not name.startswith("head")
    ]
    adam = torch.optim.AdamW(
        trained.values(),
        recipe.learning_rate,
        betas=(0.9, recipe.beta2),
        eps=recipe.epsilon,
        weight_decay=recipe.weight_decay,
        fused=device.where.type in ("cpu", "cuda"),
    )
    return [adam, ConvMuon(hidden, recipe.muon_rate, recipe.weight_decay)] if hidden else [adam]


def rate_factor(progress: float, recipe: OptimiserRecipe) -> float:
    """Scale the learning rate up, then level, then down to zero at the end of the run, however long that is."""
    rising = 0.01 + progress / recipe.warm_up if recipe.warm_up else 1
    falling = (1 - progress) / recipe.decay if recipe.decay else 1
    return min(rising, falling, 1)
