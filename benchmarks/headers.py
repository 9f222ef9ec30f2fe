"""Do real scans under ordinary names get their true geometry?

python benchmarks/headers.py LA2018 HEART SCRATCH [--only-bundled]

It trains two models: fold 0 of four on LA2018 for 10 minutes, and `fold=all` on 12 Heart scans for 4. Each model is
given only scans that it never trained on.
"""

from collections import Counter
from statistics import fmean

import numpy as np
from accuracy import read
from common import RESULTS, autoatria, link, paths, save

from autoatria import load_model
from autoatria.datasets.labels import Labelling
from autoatria.datasets.layouts import find_dataset
from autoatria.geometry.box import Box
from autoatria.geometry.grid import Grid, axis_directions
from autoatria.geometry.resample import resample
from autoatria.io.itk import to_image
from autoatria.io.volume import Volume
from autoatria.models.folder import BUNDLED, ModelFolder
from autoatria.planning.duplicates import seen_before, signature, sketches
from autoatria.planning.work import WorkFolder
from autoatria.scans.loading import load_labelled
from autoatria.scans.true_geometry import InputSettings

HEART_SPACING = (1.25, 1.25, 1.37)
WITHIN = 0.25


def labelled(root):
    dataset = find_dataset(root)
    labelling = Labelling.of(dataset, None)
    return {case.name: (case, *load_labelled(case, InputSettings(), labelling)) for case in dataset.cases}


def judged(model, voxels, spacing, letters, true_ml, reference=None):
    """An image in memory has no name, so nothing can recognise it as a public set's."""
    result = model.predict(to_image(Volume(voxels, Grid.of(voxels.shape, spacing, axis_directions(letters)))))
    row = {
        "volume_ratio": round(result.volume_ml() / true_ml, 3),
        "taken": str(result.scan.geometry),
        "codes": [flag.code for flag in result.remarks],
        "flagged": bool(result.flags),
    }
    if reference is not None:
        mask = result.stored_mask() > 0
        row["dice"] = round(float(2 * (mask & reference).sum() / (mask.sum() + reference.sum())), 4)
    return row


def summary(rows):
    wrong = [row for row in rows if abs(row["volume_ratio"] - 1) > WITHIN]
    dices = [row["dice"] for row in rows if "dice" in row]
    return {
        "scans": len(rows),
        "volume_within_25_percent": len(rows) - len(wrong),
        "others_unflagged": sum(not row["flagged"] for row in wrong),
        "flagged": sum(row["flagged"] for row in rows),
        "unsure": sum("unsure_geometry" in row["codes"] for row in rows),
        "taken": Counter(row["taken"] for row in rows),
        "volume_ratio": [min(row["volume_ratio"] for row in rows), max(row["volume_ratio"] for row in rows)],
    } | ({"dice": round(fmean(dices), 4), "lowest": min(dices)} if dices else {})


def one_millimetre(model, scans):
    """Each LGE scan under its false 1 mm header, and resampled to a true 1 mm."""
    false, true = [], []
    for _, scan, mask in scans:
        true_ml, (image,) = np.count_nonzero(mask) * scan.grid.voxel_ml, scan.channels
        false.append(judged(model, image, (1, 1, 1), "LPS", true_ml))
        resampled = resample(image, 1 / scan.spacing, scan.extent((1, 1, 1)))
        true.append(judged(model, resampled, (1, 1, 1), "LPS", true_ml))
    return {"false_header": summary(false), "true_header": summary(true)}


def chest_rows(model, scans, kinds):
    rows = {kind: [] for kind in kinds}
    for _, scan, mask in scans:
        image, inside = scan.stored_channels[0], scan.in_file_order(mask, Box.whole(scan.shape)) > 0
        true_ml = np.count_nonzero(inside) * scan.grid.voxel_ml
        for kind in kinds:
            if kind == "honest RAS":
                # The slices of 1.37 mm become axial ones, so the voxels are resampled to suit the header.
                step = np.divide(HEART_SPACING, (1.37, 1.25, 1.25))
                box = Box.whole(image.transpose(2, 0, 1).shape).scaled(1 / step)
                turned, target = (resample(own.transpose(2, 0, 1), step, box) for own in (image, inside))
                rows[kind].append(judged(model, turned, HEART_SPACING, "RAS", true_ml, target >= 0.5))
            else:
                rows[kind].append(judged(model, image, HEART_SPACING, kind.split()[-1], true_ml, inside))
    return rows


def trained(scratch, name, cases, planning, training):
    for case, *_ in cases:
        link(case.channels[0], scratch / name / "images" / f"{case.name}{''.join(case.channels[0].suffixes)}")
        link(case.masks[-1].path, scratch / name / "labels" / f"{case.name}{''.join(case.channels[0].suffixes)}")
    work = scratch / name / "work"
    autoatria("plan_and_preprocess", "-i", scratch / name, "-w", work, *planning, quiet=True)
    autoatria("train", "cascade", "-w", work, *training, quiet=True)
    return work


def main():
    parser = paths(__doc__, "la2018", "heart", "scratch")
    parser.add_argument("--only-bundled", action="store_true", help="train nothing, and keep the other saved results")
    options = parser.parse_args()
    scratch, lge, chests = options.scratch, labelled(options.la2018), labelled(options.heart)
    result = read(RESULTS / "headers.json") if options.only_bundled else {}

    def report(name, figures):
        result[name] = figures
        save("headers", result)

    autoatria("plan_and_preprocess", "-i", options.la2018, "-w", scratch / "la2018", "folds=4", quiet=True)
    held_out = [lge[name] for name in WorkFolder(scratch / "la2018").load().splits.folds[0].val]
    prints = sketches(np.array([signature(scan, mask) for _, scan, mask in chests.values()]))
    seen = dict(zip(chests, seen_before(prints, ModelFolder(BUNDLED).sketches([0]))))
    unseen, others = ([own for name, own in chests.items() if seen[name] == is_seen] for is_seen in (False, True))

    bundled = load_model("bundled", labels="LA")
    report("bundled_on_la2018", one_millimetre(bundled, held_out))
    rows = chest_rows(bundled, unseen, ("renamed, under RAS", "honest RAS"))
    report("bundled_on_heart", {kind: summary(own) for kind, own in rows.items()})
    if options.only_bundled:
        return

    autoatria("train", "cascade", "-w", scratch / "la2018", "fold=0", "budget=10m", quiet=True)
    report("la2018_model", one_millimetre(load_model(scratch / "la2018"), held_out))
    work = trained(scratch, "all", others, ["labels=LA:1"], ["fold=all", "budget=4m"])
    rows = chest_rows(load_model(work), unseen, ("true ASR", "flipped PSR", "flipped AIR", "flipped ASL"))
    report("fold_all", {kind: summary(own) for kind, own in rows.items()})


if __name__ == "__main__":
    main()
