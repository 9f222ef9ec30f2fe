"""Xia et al.'s ablation of the loss and the augmentation. It resumes.

python benchmarks/xia2018.py SCRATCH --la2018 FOLDER [--scale published]
"""

import shutil
from pathlib import Path
from statistics import fmean

import numpy as np
from common import BASIC_RECIPE, save
from papers import SMOKE_PLAN, SMOKE_TRAINING, arguments, dice, planned, scored, sharing_cache

import autoatria
from autoatria import console
from autoatria.commands.cross_validation import validations
from autoatria.training.losses import TERMS

STILL = {f"roi.augmentation.{key}": 0 for key in ("rotation", "scaling", "elastic", "shift", "mirror", "intensity")}
# Loss, augmentation, then the paper's five-fold Dice of the locator, the ROI network and the whole cascade.
ROWS = (
    ("squared_dice", True, 0.884, 0.923, 0.923),
    ("squared_dice", False, 0.884, 0.912, None),
    ("weighted_cross_entropy", True, 0.865, 0.875, None),
    ("weighted_cross_entropy", False, 0.865, 0.906, 0.906),
)
PAPER_BARYCENTRE_VOXELS = (0.54, 0.31, 0.54)
SETTINGS = {
    "published": ({"planner": "xia2018"}, {"trainer": "xia2018"}),
    "reduced": ({}, {"fold": 0, "steps": 500, "roi.coarsen": 2.83, **BASIC_RECIPE}),
    "smoke": ({"planner": "xia2018", **SMOKE_PLAN}, {"trainer": "xia2018", "fold": 0, **SMOKE_TRAINING}),
}


def measure(work):
    prepared = work.load()
    results = validations(work, prepared)
    given = [scored(work.root, fold, work, prepared.splits.folds[fold].val, crop_given=True) for fold in results]
    placements = [placement for result in results.values() for placement in result.placements.values()]
    offsets = [np.abs(p.offset_mm) / prepared.plan.roi.spacing for p in placements if p.offset_mm]
    return {
        "locator_dice": round(fmean(placement.dice for placement in placements), 4) if placements else None,
        "barycentre_voxels": np.mean(offsets, axis=0).round(2).tolist() if offsets else None,
        "roi_dice": dice(*given)["mean"],
        "cascade_dice": dice(*results.values()),
    }


def main(argv=None):
    parser = arguments(__doc__)
    parser.add_argument("--la2018", type=Path, required=True)
    options = parser.parse_args(argv)
    planning, training = SETTINGS[options.scale]
    base = planned(options.la2018, options.scratch / "planned", **planning)
    rows = (*ROWS, *[("default", True, None, None, None)] * (options.scale == "reduced"))
    results, table = {}, []
    for loss, augmented, *paper in rows:
        name = loss + "_augmented" * augmented
        work, twin = sharing_cache(base, options.scratch / name), options.scratch / f"{loss}_augmented/model"
        if not augmented and not work.model.exists():
            # The locator is not augmented either way, so one serves both rows.
            shutil.copytree(twin, work.model, ignore=shutil.ignore_patterns("roi.*", "validation.json"))
        weights = {f"loss.{term}": int(term == loss) for term in TERMS if loss != "default"}
        autoatria.train("cascade", work.root, **training, **weights, **({} if augmented else STILL))
        own = results[name] = measure(work)
        save(f"xia2018_{options.scale}", {"settings": training, "rows": results})
        ours = own["locator_dice"], own["roi_dice"], own["cascade_dice"]["mean"]
        table.append((name, *(f"{a or '-'} ({b or '-'})" for a, b in zip(ours, paper))))
    console.show_table("Dice here (and in the paper, on the official scans):", ("", "locator", "ROI", "cascade"), table)
    error = results["squared_dice_augmented"]["barycentre_voxels"]
    console.say(f"Barycentre error in voxels: {error or 'no locator'} {PAPER_BARYCENTRE_VOXELS}")


if __name__ == "__main__":
    main()
