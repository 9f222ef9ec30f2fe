"""Do the published presets run at their own size, and do they learn at a smaller one?

python benchmarks/presets.py SCRATCH published --la2018 FOLDER    a few steps on six real scans
python benchmarks/presets.py SCRATCH phantoms                      reduced size, to a useful Dice
"""

from pathlib import Path
from statistics import fmean

from common import autoatria, link, paths, save, words

from autoatria.datasets.layouts import find_dataset
from autoatria.datasets.phantom import write_phantom
from autoatria.io.reader import read_image, read_mask
from autoatria.models.folder import ModelFolder
from autoatria.training.validation import Validation

REDUCED = {
    "xia2018": (
        {"roi.shape": "48,32,32", "locator.shape": "32,32,32", "locator.step": "2,2,1.5"},
        {"width": 4, "steps": 900, "locator_share": 0.25, "epoch_steps": 50},
    ),
    "jia2018": (
        # A ball of radius 2 voxels would take the veins off at this spacing.
        {"roi.shape": "48,32,32", "locator.shape": "48,32,32", "clean_up.opening_radius": 1},
        {"width": 8, "steps": 1800, "locator_share": 0.35},
    ),
}


def at_published_size(name, scratch, la2018):
    cases = find_dataset(la2018).cases[:6]
    for case in cases:
        link(case.channels[0].parent, scratch / "six" / case.name)
    work, out, scan = scratch / f"{name}_published", scratch / f"{name}_out", cases[0].channels[0]
    result = {
        "plan": autoatria("plan_and_preprocess", "-i", scratch / "six", "-w", work, f"planner={name}", "folds=6"),
        "train": autoatria("train", "cascade", "-w", work, f"trainer={name}", "fold=0", "steps=4"),
        "predict": autoatria("predict", "-i", scan, "-o", out, "-m", work),
    }
    assert read_mask(out / f"{cases[0].name}.nii.gz").grid.shape == read_image(scan).grid.shape
    stages = ModelFolder.find(work).load_manifest().stages
    return result | {stage: {"shape": own.grid.shape, **own.network.model_dump()} for stage, own in stages.items()}


def on_phantoms(name, scratch, _):
    for seed in range(20):
        files = (scratch / "phantoms" / folder / f"p{seed}.nii.gz" for folder in ("images", "labels"))
        write_phantom(seed, *files, spacing=(3.4, 3.4, 3.8))
    planning, training = REDUCED[name]
    work = scratch / f"{name}_phantoms"
    autoatria(
        "plan_and_preprocess",
        "-i",
        scratch / "phantoms",
        "-w",
        work,
        f"planner={name}",
        "labels=LA:1,RA:2",
        *words(planning),
    )
    usage = autoatria("train", "cascade", "-w", work, f"trainer={name}", "fold=0", *words(training))
    scores = Validation.load(work / "model/fold_0/validation.json").scores
    dice = {
        structure: round(fmean(s.dice for s in scores if s.structure == structure), 4) for structure in ("LA", "RA")
    }
    return {"settings": planning | training, "train": usage, "dice": dice}


def main():
    parser = paths(__doc__, "scratch")
    parser.add_argument("what", choices=("published", "phantoms"))
    parser.add_argument("--la2018", type=Path)
    parser.add_argument("--only", choices=REDUCED)
    options = parser.parse_args()
    run = at_published_size if options.what == "published" else on_phantoms
    for name in [options.only] if options.only else REDUCED:
        save(f"preset_{name}_{options.what}", run(name, options.scratch, options.la2018))


if __name__ == "__main__":
    main()
