"""Build the bundled model from public data. It takes minutes on a GPU, and over a day on a CPU.

python tools/build_bundled.py HEART HVSMR MAPS SCRATCH [--steps N] [--start MODEL]

HEART is the Decathlon's Task02_Heart. HVSMR is HVSMR-2.0's scans with their labels. MAPS holds whole-heart label maps
with HVSMR's values, named hvsmr_patN and toronto_N. The same command resumes.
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
# Nothing trains on these, as scan or as map: Heart's fold 0, and the children whose chambers lie as usual.
HELD_OUT_ADULTS = ["la_004", "la_005", "la_007", "la_026"]
HELD_OUT_CHILDREN = ["pat22", "pat25", "pat28", "pat55"]
# The other children with two atria, each on its usual side. The ventricles of the last four have swapped places.
CHILDREN = ["pat44", "pat46", "pat4", "pat36", "pat41", "pat42"]
USUAL_HEARTS = [0, 1, 2, 3, 5, 6, 7, 8, 10, 11, 12, 13, 14, 15, 17, 18, 19, 23, 26, 27, 29, 34, 51, 53]
STEPS = 24_700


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


def plan(dataset, work):
    autoatria("plan_and_preprocess", "-i", dataset, "-w", work.root, "planner=bundled")
    splits, held = work.load().splits, {*HELD_OUT_ADULTS, *HELD_OUT_CHILDREN}
    # A copy of a held-out scan, under another name, is kept out of training too.
    train = sorted(name for group in splits.groups if held.isdisjoint(group) for name in group)
    val = sorted(name for group in splits.groups for name in group if name in held)
    splits.replace(folds=[Fold(train=train, val=val)]).save(work.splits)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("heart", "hvsmr", "maps", "scratch"):
        parser.add_argument(name, type=lambda text: Path(text).absolute())
    parser.add_argument("--steps", type=int, default=STEPS, help="of both stages together")
    parser.add_argument("--start", help="a model to train further, such as bundled")
    options = parser.parse_args()
    scratch, work = options.scratch, WorkFolder(options.scratch / "work")
    if not work.model.exists():
        scratch.mkdir(parents=True, exist_ok=True)
        (scratch / "datasets.yaml").write_text(yaml.safe_dump(listing(options), sort_keys=False))
        plan(scratch / "datasets.yaml", work)
    start = [f"from={options.start}"] if options.start else []
    autoatria("train", "cascade", "-w", work.root, "fold=0", "trainer=bundled", f"steps={options.steps}", *start)
    autoatria("export", "-w", work.root, "-o", scratch / "model.zip", "compact=true", "overwrite=true")


if __name__ == "__main__":
    main()
