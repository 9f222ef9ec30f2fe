"""MONAI's U-Net in place of the ROI network, beside the default, over every fold and two seeds.

python benchmarks/monai_unet.py HEART SCRATCH

The network is that of MONAI's tutorials, with AdamW. It gets our locator, crops, windows, augmentation, batch, loss,
schedule, precision and memory layout, and our rule for coarsening the spacing. Its rate is the best of three on fold 0,
which is then scored too, in its favour. The two take turns, so that both meet the machine at the same speed.
"""

import shutil
import sys
from itertools import product

from accuracy import fold_result, mean_dice, read
from common import paths, save
from importable_monai import UNet

import autoatria
from autoatria.allocator import reuse_freed_memory
from autoatria.networks import spec

RATES, SEEDS = (0.002, 0.005, 0.015), (0, 1)


class Network(UNet):
    def __init__(self, layout):
        widths = [layout.width * 2**level for level in range(len(layout.strides) + 1)]
        super().__init__(3, layout.channels, layout.classes, widths, layout.strides, num_res_units=2, norm="batch")


def as_monai(rate):
    return {"architecture": "monai", "width": 16, "optimiser": {"muon_rate": 0, "learning_rate": rate}}


def trained(work, fold, **settings):
    shutil.rmtree(work / "model", ignore_errors=True)
    autoatria.train("cascade", work, fold=fold, **settings)
    spacing = read(work / "model/model.json")["stages"]["roi"]["grid"]["spacing"]
    return {"spacing": spacing, **fold_result(work / f"model/fold_{fold}")}


def main():
    parser = paths(__doc__, "heart", "scratch")
    parser.add_argument("--budgets", nargs="+", default=["1m", "3m"])
    given = parser.parse_args()
    sys.modules["autoatria.networks.monai"] = sys.modules[__name__]
    spec.ARCHITECTURES += ("monai",)
    reuse_freed_memory()
    autoatria.plan_and_preprocess(given.heart, work := given.scratch)
    rates = {rate: mean_dice([trained(work, 0, budget=given.budgets[0], roi=as_monai(rate))]) for rate in RATES}
    networks, runs = {"ours": {}, "monai": as_monai(max(rates, key=rates.get))}, {}
    for budget, seed in product(given.budgets, SEEDS):
        folds = [
            {name: trained(work, fold, budget=budget, seed=seed, roi=roi) for name, roi in networks.items()}
            for fold in range(5)
        ]
        dice = {name: mean_dice(fold[name] for fold in folds) for name in networks}
        runs[f"{budget}, seed {seed}"] = {"dice": dice, "folds": folds}
        save("monai_unet", {"dice_by_rate": rates, "runs": runs})


if __name__ == "__main__":
    main()
