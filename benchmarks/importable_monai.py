"""MONAI, for the tests and benchmarks that compare with it. Version 1.6 uses a decorator that PyTorch has removed."""

from unittest.mock import patch

import torch

with patch.object(torch.jit, "interface", lambda kind: kind, create=True):
    from monai import metrics
    from monai.losses import DiceLoss
    from monai.networks.nets import UNet

__all__ = ["DiceLoss", "UNet", "metrics"]
