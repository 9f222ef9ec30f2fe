"""Build the bundled model from public data: first a left atrium model, then the whole heart from that.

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
LEFT_ATRIUM_STEPS, STEPS = 2700, 9900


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


def trained(dataset, work, planning, training):
    if not work.model.exists():
        autoatria("plan_and_preprocess", "-i", dataset, "-w", work.root, "planner=bundled", *planning)
        splits, held = work.load().splits, {*HELD_OUT_ADULTS, *HELD_OUT_CHILDREN}
        # A copy of a held-out scan, under another name, is kept out of training too.
        train = sorted(name for group in splits.groups if held.isdisjoint(group) for name in group)
        val = sorted(name for group in splits.groups for name in group if name in held)
        splits.replace(folds=[Fold(train=train, val=val)]).save(work.splits)
    autoatria("train", "cascade", "-w", work.root, "fold=0", *training)
    return work.root


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("heart", "hvsmr", "maps", "scratch"):
        parser.add_argument(name, type=lambda text: Path(text).absolute())
    parser.add_argument("--steps", type=int, default=STEPS, help="of the whole heart, both stages together")
    parser.add_argument("--start", help="a model to train further, such as bundled, in place of the left atrium's")
    options = parser.parse_args()
    scratch = options.scratch
    scratch.mkdir(parents=True, exist_ok=True)
    start = options.start or trained(
        options.heart, WorkFolder(scratch / "left_atrium"), ["labels=LA:1", "main=LA"], [f"steps={LEFT_ATRIUM_STEPS}"]
    )
    (scratch / "datasets.yaml").write_text(yaml.safe_dump(listing(options), sort_keys=False))
    training = ["trainer=bundled", f"steps={options.steps}", f"from={start}"]
    work = trained(scratch / "datasets.yaml", WorkFolder(scratch / "whole_heart"), [], training)
    autoatria("export", "-w", work, "-o", scratch / "model.zip", "compact=true", "overwrite=true")


if __name__ == "__main__":
    main()
