"""The thesis's way to both atria, on real scans: a model for each atrium, fine-tuned and merged.

python benchmarks/two_atria.py HVSMR SOURCE SCRATCH

SOURCE is a work folder trained on LA2018. Each atrium's model gets half the budget of `accuracy.py hvsmr`, whose one
model for both atria is scored on the same folds.
"""

from accuracy import dice_by_structure, read
from common import RESULTS, autoatria, link, paths, save

from autoatria import api
from autoatria.datasets.layouts import find_dataset
from autoatria.planning.work import WorkFolder
from autoatria.score import counted

ATRIA, BUDGET = ("LA", "RA"), "150s"


def merged_scores(dataset, works, fold, scratch):
    scans, masks = scratch / "scans", scratch / "masks"
    (names,) = {tuple(WorkFolder(work).load().splits.folds[fold].val) for work in works}
    for case in find_dataset(dataset).cases:
        if case.name in names:
            link(case.first_file, scans / f"{case.name}.nii.gz")
    api.predict(scans, masks, works, fold=fold)
    evaluation = api.evaluate(masks, dataset, scratch / "scores", missing="skip", reference_labels=",".join(ATRIA))
    return [score.model_dump(include={"case", "structure", "dice"}) for score in counted(evaluation.scores)]


def main():
    parser = paths(__doc__, "hvsmr", "source", "scratch")
    parser.add_argument("--folds", type=int, nargs="+", default=range(5))
    given = parser.parse_args()
    works = [given.scratch / name for name in ATRIA]
    for work in works:
        autoatria("plan_and_preprocess", "-i", given.hvsmr, "-w", work, f"labels={work.name}")
    both, scores = read(RESULTS / "accuracy_hvsmr.json")["folds"], {"merged": [], "one_model": []}
    for fold in given.folds:
        for work in works:
            autoatria("train", "cascade", "-w", work, f"fold={fold}", f"from={given.source}", f"budget={BUDGET}")
        scores["merged"] += merged_scores(given.hvsmr, works, fold, given.scratch / f"fold_{fold}")
        scores["one_model"] += both[str(fold)]["scores"]
        dice = {name: dice_by_structure(own) for name, own in scores.items()}
        save("two_atria", {"budget": BUDGET, "dice": dice, "merged": scores["merged"]})


if __name__ == "__main__":
    main()
