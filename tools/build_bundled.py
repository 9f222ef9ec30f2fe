"""Build the bundled model from public data, in rounds that each start from the one before.

python tools/build_bundled.py HEART HVSMR MAPS SCRATCH --budgets 16m,35m,16m,52m

HEART is the Decathlon's Task02_Heart. HVSMR is HVSMR-2.0's scans with their labels. MAPS holds whole-heart label maps
with HVSMR's values, named hvsmr_patN and toronto_N. Run it again with more budgets to add rounds.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import yaml

from autoatria.datasets.splits import Fold
from autoatria.planning.work import WorkFolder

OURS = {"LA": 1, "RA": 2, "LV": 3, "RV": 4, "aorta": 5, "PA": 6, "SVC": 7, "IVC": 8}
HVSMRS = OURS | {"LA": 3, "RA": 4, "LV": 1, "RV": 2}
# No round trains on these, as scan or as map: Heart's fold 0, and the children whose chambers lie as usual.
HELD_OUT_ADULTS = ["la_004", "la_005", "la_007", "la_026"]
HELD_OUT_CHILDREN = ["pat22", "pat25", "pat28", "pat55"]
# The other children with two atria, each on its usual side. The ventricles of the last four have swapped places.
CHILDREN = ["pat44", "pat46", "pat4", "pat36", "pat41", "pat42"]
USUAL_HEARTS = [0, 1, 2, 3, 5, 6, 7, 8, 10, 11, 12, 13, 14, 15, 17, 18, 19, 23, 26, 27, 29, 34, 51, 53]
# At the first rates, weight decay and the noise of small batches undo much of what a round starts with.
GENTLER = [
    f"optimiser.{setting}"
    for setting in ("muon_rate=0.008", "learning_rate=0.003", "weight_decay=0.02", "fixed_norms=0.5")
]


def autoatria(*arguments):
    subprocess.run([sys.executable, "-m", "autoatria", *map(str, arguments)], check=True)


def listing(options):
    heart, maps = {"path": str(options.heart), "labels": "LA:1"}, {"path": str(options.maps), "masks_only": True}
    # These sets follow the veins much further than Heart does, and Toronto's RA takes in the venae cavae.
    whole = {"labels": HVSMRS, "trim": ["LA"], "roots": 1}
    toronto = {"cases": ["toronto_*"], "trim": ["LA", "RA"], "roots": 0.5, "unlabelled": {"SVC": "*", "IVC": "*"}}
    swapped = {"LV": CHILDREN[2:], "RV": CHILDREN[2:]}
    return {
        "labels": OURS,
        "datasets": [
            heart,
            whole | {"path": str(options.hvsmr), "cases": CHILDREN + HELD_OUT_CHILDREN, "unlabelled": swapped},
            whole | maps | {"cases": [f"hvsmr_pat{number}" for number in USUAL_HEARTS]},
            whole | maps | toronto,
        ],
    }


def hold_out(work):
    splits, held = work.load().splits, HELD_OUT_ADULTS + HELD_OUT_CHILDREN
    names = sorted(name for group in splits.groups for name in group if not {*group} & {*held})
    splits.replace(folds=[Fold(train=names, val=held)]).save(work.splits)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("heart", "hvsmr", "maps", "scratch"):
        parser.add_argument(name, type=lambda text: Path(text).absolute())
    parser.add_argument("--budgets", required=True, type=lambda text: text.split(","))
    options, earlier = parser.parse_args(), None
    for number, budget in enumerate(options.budgets, 1):
        folder = options.scratch / f"round_{number}"
        work = WorkFolder(folder / "work")
        if not work.model.exists():
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "datasets.yaml").write_text(yaml.safe_dump(listing(options), sort_keys=False))
            autoatria("plan_and_preprocess", "-i", folder / "datasets.yaml", "-w", work.root, "planner=bundled")
            hold_out(work)
        if not work.report.exists():
            start = [f"from={earlier.root}", *(GENTLER if number > 2 else ())] if earlier else []
            settings = ["trainer=bundled", "fold=0", f"budget={budget}", f"seed={number}", *start]
            autoatria("train", "cascade", "-w", work.root, *settings)
        earlier = work
    autoatria("export", "-w", earlier.root, "-o", options.scratch / "model.zip", "compact=true", "overwrite=true")


if __name__ == "__main__":
    main()
