"""Are bad masks flagged, and sound ones left alone?

python benchmarks/flags.py WORK OTHER_ORGAN

WORK has all its folds trained. Each scan is segmented, whole and damaged, by the fold that never trained on
it, with limits learned from the other folds' scans only. OTHER_ORGAN is a dataset with no atrium in it.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np
from common import paths, save

from autoatria import pipeline
from autoatria.commands.cross_validation import learn_quality, validations
from autoatria.datasets.layouts import find_dataset
from autoatria.geometry.grid import Grid
from autoatria.models.folder import ModelFolder
from autoatria.planning.work import WorkFolder
from autoatria.runtime.device import Device
from autoatria.runtime.with_torch import TorchRuntime
from autoatria.scans.loading import load_scan
from autoatria.scans.scan import Scan
from autoatria.scans.true_geometry import InputSettings
from autoatria.segmentation.cascade import Cascade

BAD_DICE = 0.8


def scan_of(voxels, spacing):
    return Scan.of([voxels], Grid.of(voxels.shape, spacing, np.eye(3)))


def damaged(scan, case, random):
    """Each kind of damage, its scan, and the part of the original that this scan still covers."""
    image, whole = np.asarray(scan.channels[0], np.float32), np.s_[:, :, :]
    yield "none", scan, whole
    for _ in range(2):
        axis = random.integers(3)
        cut = int(case.box.low[axis] + random.uniform(0.35, 0.65) * case.box.shape[axis])
        region = (slice(None),) * axis + (slice(cut) if random.random() < 0.5 else slice(cut, None),)
        yield "cropped through the atrium", scan_of(image[region], scan.spacing), region
    for low, high in ((0.45, 0.8), (1.25, 2)):
        yield "wrong spacing", scan_of(image, scan.spacing * random.uniform(low, high)), whole
    for low, high in ((1, 3), (3, 8)):
        noise = random.normal(0, image.std() * random.uniform(low, high), (2, *image.shape)).astype(np.float32)
        yield "heavy noise", scan_of(np.hypot(image + noise[0], noise[1]), scan.spacing), whole


def codes(result):
    return [flag.code for flag in result.remarks if not flag.is_note]


def main():
    options = paths(__doc__, "work", "other_organ").parse_args()
    work, random, rows = WorkFolder(options.work), np.random.default_rng(0), []
    prepared, strangers = work.load(), iter(find_dataset(options.other_organ).cases)
    results = validations(work, prepared)
    for fold in results:
        quality = learn_quality(prepared, [result for other, result in results.items() if other != fold])
        cascade = replace(Cascade.load(ModelFolder(work.model), [fold], TorchRuntime(Device.choose())), quality=quality)
        for case in prepared.validation_cases(fold):
            reference = np.asarray(work.cache.read(case, "mask")) > 0
            for kind, scan, region in damaged(work.cache.scan(case), case, random):
                result = pipeline.segment(scan, [cascade])
                mask = result.stored_mask() > 0
                # Against the whole atrium: a mask of half of one gives a wrong volume.
                dice = 2 * (mask & reference[region]).sum() / (mask.sum() + reference.sum())
                rows.append(
                    {
                        "case": case.name,
                        "damage": kind,
                        "dice": round(float(dice), 3),
                        "flags": codes(result),
                    }
                )
            stranger = load_scan(other := next(strangers), InputSettings())
            flags = codes(pipeline.segment(stranger, [cascade]))
            rows.append({"case": other.name, "damage": "another organ", "dice": 0, "flags": flags})

    counts = defaultdict(lambda: defaultdict(int))
    for row in rows:
        verdict = "bad" if row["dice"] < BAD_DICE else "sound"
        counts[row["damage"]][verdict] += 1
        counts[row["damage"]][f"{verdict}_flagged"] += bool(row["flags"])
    print(*(f"{kind}: {dict(own)}" for kind, own in counts.items()), sep="\n")
    wrong = [
        row
        for row in rows
        if (not row["flags"] if row["dice"] < BAD_DICE else row["flags"] and row["damage"] == "none")
    ]
    save("flags", {"counts": counts, "misjudged": wrong})


if __name__ == "__main__":
    main()
