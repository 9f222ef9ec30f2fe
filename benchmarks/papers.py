"""What the scripts that reproduce published tables share."""

import shutil
from pathlib import Path
from statistics import fmean, pstdev

from common import link, paths

import autoatria
from autoatria.models.folder import ModelFolder
from autoatria.planning.work import WorkFolder
from autoatria.runtime.device import Device
from autoatria.runtime.with_torch import TorchRuntime
from autoatria.segmentation.cascade import Cascade
from autoatria.training.validation import Validation, validate

SCALES = {
    "published": "the paper's preset at its own size and length: days on a GPU",
    "reduced": "a plain form of the default recipe: minutes on a CPU",
    "smoke": "the preset, tiny: seconds, and meaningless figures",
}
SMOKE_PLAN = {"roi.shape": "32,32,32", "locator.shape": "32,32,32"}
SMOKE_TRAINING = {"steps": 2, "width": 2}


def arguments(description: str):
    parser = paths(description, "scratch")
    parser.add_argument("--scale", choices=SCALES, default="reduced", help="; ".join(map(": ".join, SCALES.items())))
    return parser


def planned(dataset: Path, work: Path, **settings) -> WorkFolder:
    autoatria.plan_and_preprocess(dataset, work, **settings)
    return WorkFolder(work)


def sharing_cache(base: WorkFolder, root: Path) -> WorkFolder:
    """Another work folder for the same plan and folds."""
    work = WorkFolder(root)
    link(base.cache.folder, work.cache.folder)
    for name in ("plan", "fingerprint", "splits"):
        shutil.copy(getattr(base, name), getattr(work, name))
    return work


def scored(model: Path, fold, scans: WorkFolder, names, crop_given: bool) -> Validation:
    """A model's one fold on cached scans that it never trained on."""
    cases = [case for case in scans.load().fingerprint.cases if case.name in names]
    return validate(
        Cascade.load(ModelFolder.find(model), [fold], TorchRuntime(Device.choose())), scans.cache, cases, crop_given
    )


def dice(*results: Validation) -> dict:
    values = {score.case: round(score.dice, 4) for result in results for score in result.scores}
    return {"mean": round(fmean(values.values()), 4), "sd": round(pstdev(values.values()), 4), "cases": values}
