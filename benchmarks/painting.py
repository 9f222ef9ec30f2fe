"""Do scans painted from label maps teach a right atrium that no real training scan has labelled?

python benchmarks/painting.py MAPS INDEX HVSMR HEART SCRATCH

MAPS is a folder of whole-heart label maps with HVSMR's values, and INDEX a table of `case`, `age` and
`usual_arrangement`. Fold 0 trains on the maps of usual hearts from 10 years up, and on Heart scans, which label only
the left atrium. It is scored on its Heart validation scans, and on four children's MRI whose headers are enlarged until
the four chambers hold 380 mL.
"""

import csv
from statistics import fmean, median

import numpy as np
import yaml
from common import autoatria, paths, save
from headers import labelled

from autoatria import load_model
from autoatria.geometry.grid import Grid
from autoatria.io.itk import to_image
from autoatria.io.volume import Volume
from autoatria.planning.work import WorkFolder

CHILDREN, CHAMBERS_ML = ("pat22", "pat25", "pat28", "pat55"), 380
PLANNING = ("roi.spacing=2.5,2.5,2.5", "roi.margin_voxels=2", "roi.margin=0", "locator.voxels_across=16")
TRAINING = ("fold=0", "coarsen=1", "painting.share=0.7", "augmentation.other_scanners=0.3")
LABELS = {"LA": 3, "RA": 4, "LV": 1, "RV": 2, "aorta": 5, "PA": 6, "SVC": 7, "IVC": 8}


def listing(maps, index, heart):
    with index.open() as file:
        usual = [
            row["case"] for row in csv.DictReader(file) if row["usual_arrangement"] == "True" and int(row["age"]) >= 10
        ]
    present = {path.name.split(".")[0] for path in maps.iterdir()}
    common = {"path": str(maps), "masks_only": True, "labels": LABELS}
    # The Toronto maps count the venae cavae as right atrium.
    toronto = {"cases": ["toronto_*"], "trim": ["LA", "RA"], "unlabelled": {"SVC": ["*"], "IVC": ["*"]}}
    hvsmr = {"cases": [f"hvsmr_{case}" for case in usual if f"hvsmr_{case}" in present], "trim": ["LA"]}
    return {"datasets": [{"path": str(heart), "labels": "LA:1"}, common | hvsmr, common | toronto]}


def scored(model, scan, spacing, references):
    result = model.predict(to_image(Volume(scan.channels[0], Grid.of(scan.shape, spacing, scan.grid.direction))))
    mask, row = result.stored_mask(), {}
    for name, reference in references.items():
        found = mask == model.labels[name]
        row[name] = round(float(2 * (found & reference).sum() / (found.sum() + reference.sum())), 4)
        row[f"{name}_volume_ratio"] = round(float(found.sum() / reference.sum()), 3)
    return row


def summary(rows):
    keys = next(iter(rows.values()))
    middle = {key: (median if "ratio" in key else fmean)(row[key] for row in rows.values()) for key in keys}
    return {key: round(value, 4) for key, value in middle.items()} | {"each": rows}


def main():
    parser = paths(__doc__, "maps", "index", "hvsmr", "heart", "scratch")
    parser.add_argument("--budget", default="12m")
    options = parser.parse_args()
    listed, work = options.scratch / "maps.yaml", options.scratch / "work"
    options.scratch.mkdir(parents=True, exist_ok=True)
    listed.write_text(yaml.safe_dump(listing(options.maps, options.index, options.heart), sort_keys=False))
    autoatria("plan_and_preprocess", "-i", listed, "-w", work, *PLANNING)
    autoatria("train", "cascade", "-w", work, f"budget={options.budget}", *TRAINING)

    model, children = load_model(work), {}
    for name, (_, scan, mask) in labelled(options.hvsmr).items():
        if name in CHILDREN:
            factor = (CHAMBERS_ML / (np.isin(mask, (1, 2, 3, 4)).sum() * scan.grid.voxel_ml)) ** (1 / 3)
            children[name] = scored(
                model, scan, scan.spacing * factor, {own: mask == LABELS[own] for own in ("RA", "LV", "RV")}
            )
    held_out = WorkFolder(work).load().splits.folds[0].val
    chests = {
        name: scored(model, scan, scan.spacing, {"LA": mask > 0})
        for name, (_, scan, mask) in labelled(options.heart).items()
        if name in held_out
    }
    save("painting", {"budget": options.budget, "children_enlarged": summary(children), "heart": summary(chests)})


if __name__ == "__main__":
    main()
