"""A network with its optimisers: one step, and everything needed to carry on from it."""

import torch
from torch import Tensor, nn

from autoatria.networks.device import Device
from autoatria.training.losses import Comparison, total_loss
from autoatria.training.optimiser import build_optimisers
from autoatria.training.recipe import StageRecipe


class Learner:
    def __init__(self, network: nn.Module, recipe: StageRecipe, device: Device) -> None:
        self.network, self.recipe, self.device = device.place(network).train(), recipe, device
        self.optimisers = build_optimisers(self.network, recipe.optimiser, device)
        self.scaler = torch.GradScaler(device.where.type, enabled=device.dtype == torch.float16)

    def step(self, images: Tensor, targets: Tensor, rate: float) -> Tensor:
        """Returns the loss, then each structure's soft Dice, without waiting for the device."""
        with self.device.autocast():
            logits = self.network(images)
        comparison = Comparison(logits, targets)
        loss = total_loss(comparison, self.recipe.loss)
        self.scaler.scale(loss).backward()
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * rate
            self.scaler.step(optimiser)
            optimiser.zero_grad()
        self.scaler.update()
        return torch.cat([loss[None], comparison.soft_dice]).detach()

    def weights(self) -> dict[str, Tensor]:
        return {name: tensor.cpu().contiguous() for name, tensor in self.network.state_dict().items()}

    def state(self) -> dict[str, Tensor]:
        tensors = self.weights()
        for number, optimiser in enumerate(self.optimisers):
            for index, slots in optimiser.state_dict()["state"].items():
                tensors |= {f"{number}/{index}/{slot}": value.cpu().contiguous() for slot, value in slots.items()}
        return tensors

    def restore(self, tensors: dict[str, Tensor]) -> None:
        self.network.load_state_dict({name: tensor for name, tensor in tensors.items() if "/" not in name})
        for name, tensor in tensors.items():
            if "/" in name:
                number, index, slot = name.split("/")
                optimiser = self.optimisers[int(number)]
                weights = optimiser.param_groups[0]["params"][int(index)]
                # Fused optimisers need each moment laid out in memory as its weights are.
                like = torch.empty_like(weights) if tensor.shape == weights.shape else tensor.to(weights.device)
                optimiser.state[weights][slot] = like.copy_(tensor)
