"""Train MONAI's U-Net in place of the ROI network. `peers.py` runs this in the peers' environment.

python benchmarks/monai_unet.py WORK budget=10m

It gets our locator, crops, augmentation, batch, loss, schedule, precision and memory layout. The network is that
of MONAI's 3D tutorials, and its optimiser is AdamW.
"""

import sys

from monai.networks.nets import UNet

import autoatria
from autoatria.allocator import reuse_freed_memory
from autoatria.networks import spec
from autoatria.words import parse_words


class Network(UNet):
    def __init__(self, layout):
        widths = [layout.width * 2**level for level in range(len(layout.strides) + 1)]
        super().__init__(3, layout.channels, layout.classes, widths, layout.strides, num_res_units=2, norm="batch")


if __name__ == "__main__":
    sys.modules["autoatria.networks.monai"] = sys.modules[__name__]
    spec.ARCHITECTURES += ("monai",)
    roi = {"architecture": "monai", "width": 16, "coarsen": 1, "optimiser": {"muon_rate": 0}}
    reuse_freed_memory()
    autoatria.train("cascade", sys.argv[1], fold=0, roi=roi, **parse_words(sys.argv[2:]))
