"""Networks run by torch, on any device."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import nn

from autoatria import worker_process
from autoatria.errors import blaming_file
from autoatria.geometry.resample import Engine
from autoatria.models.folder import ModelFolder
from autoatria.models.manifest import FoldName, Manifest, NetworkName
from autoatria.models.weights import DAMAGED, load_weights
from autoatria.networks.layers import without_batch_norm
from autoatria.runtime.choice import Network
from autoatria.runtime.device import Device
from autoatria.workers import cores


@dataclass(frozen=True)
class TorchRuntime:
    device: Device
    is_single_threaded: bool = False

    @classmethod
    def for_prediction(cls, device: Device, is_small: bool) -> "TorchRuntime":
        """In a worker, the model's size alone sets a network's threads, so the number of workers changes no logit."""
        if not worker_process.is_worker or device.where.type != "cpu":
            return cls(device)
        torch.set_num_threads(1 if is_small else cores())
        return cls(device, is_single_threaded=is_small)

    @property
    def engine(self) -> Engine:
        return self.device.engine

    def load(self, model: ModelFolder, manifest: Manifest, fold: FoldName, name: NetworkName) -> Network:
        return self.wrap(without_batch_norm(load_module(model, manifest, fold, name)))

    def wrap(self, module: nn.Module) -> Network:
        return partial(_logits, self.device.place(module), self.device)


def load_module(model: ModelFolder, manifest: Manifest, fold: FoldName, name: NetworkName) -> nn.Module:
    """Build a stored network on the CPU, ready to predict."""
    # Drawing random weights only to replace them would take longer than segmenting a scan.
    with torch.device("meta"):
        module = manifest.networks[name].build(manifest.plan)
    weights = {key: torch.from_numpy(array) for key, array in load_weights(model.weights(fold, name)).items()}
    with blaming_file(model.weights(fold, name), "weights", DAMAGED):
        module.load_state_dict(weights, assign=True)
    return module.eval()


@torch.inference_mode()
def _logits(module: nn.Module, device: Device, image: np.ndarray) -> np.ndarray:
    with device.autocast():
        logits = module(torch.from_numpy(image)[None].to(device.where))[0]
    return logits.float().contiguous().cpu().numpy()
