"""A network with its optimisers: one step, and everything needed to carry on from it."""

from collections.abc import Callable, Iterable
from statistics import fmean

import torch
from torch import Tensor, nn

from autoatria import console
from autoatria.planning.work import Prepared
from autoatria.runtime.device import Device
from autoatria.training.losses import total_loss
from autoatria.training.losses.comparison import Comparison, thinned, without_unlabelled
from autoatria.training.optimiser import build_optimisers
from autoatria.training.recipe import StageRecipe
from autoatria.training.team import ALONE, Team

# Beside a main structure's 1, in the Dice loss.
_EXTRA_WEIGHT = 0.25


class Learner:
    def __init__(
        self, network: nn.Module, recipe: StageRecipe, device: Device, team: Team = ALONE, data: Prepared | None = None
    ) -> None:
        # Whether any target may have unlabelled parts. Allowing for them costs time.
        self.is_partial = bool(data and data.is_partial)
        weights = [_EXTRA_WEIGHT if own.is_extra else 1.0 for own in data.plan.structures] if data else [1.0]
        self.dice_weights = torch.tensor(weights, device=device.where) / fmean(weights)
        self.network, self.recipe, self.device, self.team = device.place(network), recipe, device, team
        self.optimisers = build_optimisers(self.network, recipe.optimiser, device)
        self.scaler = torch.GradScaler("cuda" if device.is_gpu else "cpu", enabled=device.dtype == torch.float16)
        self.forward: Callable[[Tensor], Tensor] = team.share(self.network)
        self.are_norms_fixed = False
        self._enter_training()

    def step(self, images: Tensor, targets: Tensor, rate: float) -> Tensor:
        """Learn from a batch, and give the loss and each structure's soft Dice without waiting for the device."""
        with self.device.autocast():
            logits = self.forward(images)
        every = self.recipe.loss_every
        compared = self._labelled(thinned(logits, every), thinned(targets, every))
        comparison = Comparison(*compared, self.team.pool, self.dice_weights, targets, every)
        loss = total_loss(comparison, self.recipe.loss)
        self.scaler.scale(loss).backward()
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * rate
            self.scaler.step(optimiser)
            optimiser.zero_grad()
        self.scaler.update()
        return torch.cat([loss[None], comparison.soft_dice]).detach()

    @torch.no_grad()
    def assess(self, samples: Iterable[tuple[Tensor, Tensor]]) -> tuple[float, float]:
        """Give the mean loss and Dice over whole samples, and learn nothing from them."""
        self.network.eval()
        results = []
        for image, target in samples:
            with self.device.autocast():
                logits = self.network(image[None])
            logits, targets = self._labelled(logits, target[None])
            loss = total_loss(Comparison(logits, targets), self.recipe.loss)
            decided = torch.where(logits == logits.amax(1, keepdim=True), 0.0, -torch.inf)
            results.append(torch.stack([loss, Comparison(decided, (targets > 0.5).float()).soft_dice.mean()]))
        self._enter_training()
        mean_loss, mean_dice = torch.stack(results).mean(0).tolist()
        return mean_loss, mean_dice

    def compile(self, images: Tensor) -> None:
        """Try it on a batch first, since compiling fails late, and for reasons that are the machine's."""
        before = {name: tensor.clone() for name, tensor in self.network.state_dict().items()}
        try:
            compiled = torch.compile(self.forward, dynamic=False)
            with self.device.autocast():
                logits = compiled(images)
            logits.float().mean().backward()
            self.forward = compiled
        except Exception as error:
            console.say(f"torch.compile can't run here ({type(error).__name__}), so training goes on without it.")
        self.network.zero_grad()
        self.network.load_state_dict(before)

    def fix_norms(self) -> None:
        """Stop normalising by each batch. Two unlike samples give statistics that prediction never has."""
        if not self.are_norms_fixed:
            self.are_norms_fixed = True
            self._enter_training()

    def _labelled(self, logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        return without_unlabelled(logits, targets) if self.is_partial else (logits, targets)

    def _enter_training(self) -> None:
        self.network.train()
        for module in self.network.modules():
            # A frozen normalisation keeps its statistics too.
            is_frozen = any(not weights.requires_grad for weights in module.parameters(recurse=False))
            is_frozen |= self.are_norms_fixed and isinstance(module, nn.BatchNorm3d)
            if is_frozen or (isinstance(module, nn.Dropout3d) and not self.recipe.dropout):
                module.eval()

    def weights(self) -> dict[str, Tensor]:
        return {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in self.network.state_dict().items()}

    def state(self) -> dict[str, Tensor]:
        tensors = self.weights()
        scaling = self.scaler.state_dict()
        tensors |= {f"scaler/{name}": torch.tensor(value, dtype=torch.float64) for name, value in scaling.items()}
        for number, optimiser in enumerate(self.optimisers):
            for index, slots in optimiser.state_dict()["state"].items():
                tensors |= {f"{number}/{index}/{slot}": value.cpu().contiguous() for slot, value in slots.items()}
        return tensors

    def restore(self, tensors: dict[str, Tensor]) -> None:
        self.network.load_state_dict({name: tensor for name, tensor in tensors.items() if "/" not in name})
        scaling = {name[7:]: value.item() for name, value in tensors.items() if name.startswith("scaler/")}
        if scaling and self.scaler.is_enabled():
            self.scaler.load_state_dict(scaling | {k: int(scaling[k]) for k in ("growth_interval", "_growth_tracker")})
        for name, tensor in tensors.items():
            if name.count("/") == 2:
                number, index, slot = name.split("/")
                optimiser = self.optimisers[int(number)]
                weights = optimiser.param_groups[0]["params"][int(index)]
                # Fused optimisers need each moment laid out in memory as its weights are.
                like = torch.empty_like(weights) if tensor.shape == weights.shape else tensor.to(weights.device)
                optimiser.state[weights][slot] = like.copy_(tensor)
