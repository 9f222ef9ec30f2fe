"""Plan and train on a public dataset with default settings, and record Dice, time and memory.

python benchmarks/accuracy.py heart path/to/Task02_Heart scratch/heart
"""

import json
from pathlib import Path
from statistics import fmean

from common import RESULTS, autoatria, link, paths, save

from autoatria.score import Score, counted

# Folds, and the settings that differ from the defaults in planning and in training. A CPU's default budget is 10m.
RUNS = {
    "heart": (range(5), [], []),
    "heart_2m": (range(5), [], ["budget=2m"]),
    "la2018": ([0, 1], [], ["budget=15m"]),
    "hippocampus": ([0], [], ["budget=5m"]),
    "hvsmr": (range(5), ["labels=LA,RA"], ["budget=5m"]),
}
METRICS = {"case", "structure", "dice", "hd95_mm", "assd_mm", "volume_ml", "reference_volume_ml"}


def read(path):
    return json.loads(path.read_text())


def fold_result(folder):
    validation = read(folder / "validation.json")
    stages = {path.stem: read(path.with_suffix(".json")) for path in sorted(folder.glob("*.safetensors"))}
    return {
        "device": stages["roi"]["device"],
        "training_seconds": round(sum(stage["seconds"] for stage in stages.values()), 1),
        "steps": {name: stage["steps"] for name, stage in stages.items()},
        "locator": validation["placements"],
        "scores": [
            {
                key: round(value, 4) if isinstance(value, float) else value
                for key, value in score.model_dump(include=METRICS).items()
            }
            for score in counted(map(Score.model_validate, validation["scores"]))
        ],
    }


def mean_dice(folds):
    return round(fmean(score["dice"] for fold in folds for score in fold["scores"]), 4)


def dice_by_structure(scores):
    names = dict.fromkeys(score["structure"] for score in scores)
    return {name: round(fmean(own["dice"] for own in scores if own["structure"] == name), 4) for name in names}


def main():
    parser = paths(__doc__)
    parser.add_argument("name", choices=RUNS)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--folds", type=int, nargs="+", help="measure only these, and keep the others' saved results")
    arguments = parser.parse_args()
    folds, planning, settings = RUNS[arguments.name]
    kept = read(RESULTS / f"accuracy_{arguments.name}.json")["folds"] if arguments.folds else {}

    # With links to the dataset in the current folder, the commands need no option at all.
    scratch = arguments.scratch
    for entry in arguments.dataset.iterdir():
        link(entry, scratch / entry.name)
    model = scratch / "autoatria_work" / "model"
    result = {"settings": planning + settings, "folds": kept}
    result["plan"] = autoatria("plan_and_preprocess", *planning, cwd=scratch)
    for fold in arguments.folds or folds:
        usage = autoatria("train", "cascade", f"fold={fold}", *settings, cwd=scratch)
        result["folds"][str(fold)] = {"process": usage, **fold_result(model / f"fold_{fold}")}
        scores = [score for own in result["folds"].values() for score in own["scores"]]
        result["mean"] = {
            key: round(fmean(score[key] for score in scores), 4) for key in ("dice", "hd95_mm", "assd_mm")
        }
        result["dice"] = dice_by_structure(scores)
        result["networks"] = {
            name: {"spacing": stage["grid"]["spacing"], **stage["network"]}
            for name, stage in read(model / "model.json")["stages"].items()
        }
        save(f"accuracy_{arguments.name}", result)


if __name__ == "__main__":
    main()
