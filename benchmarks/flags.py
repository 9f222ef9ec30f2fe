"""Are bad masks flagged, and sound ones left alone? And what do flags, measures and the report cost?

python benchmarks/flags.py WORK OTHER_ORGAN

WORK has all its folds trained. Each scan is segmented, whole and damaged, by the fold that never trained on
it, with limits learned from the other folds' scans only. OTHER_ORGAN is a dataset with no atrium in it.
"""

import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import paths, save

import autoatria
from autoatria.datasets.corrections import ReadingSettings
from autoatria.datasets.layouts import find_dataset
from autoatria.datasets.loading import load_scan
from autoatria.geometry.grid import Grid
from autoatria.inference import cascade as cascade_module
from autoatria.inference.cascade import Cascade
from autoatria.inference.model import ModelFolder
from autoatria.jobs import batch, describe
from autoatria.jobs.summary import learn_quality, validations
from autoatria.networks.device import Device
from autoatria.planning.preprocess import Scan
from autoatria.planning.sources import Sources
from autoatria.planning.work import WorkFolder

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


def added_seconds(work, scans):
    """Time spent in the code for flags, measures, pictures and the report, during one `predict`."""
    spent = []

    def timed(owner, name):
        inner = getattr(owner, name)

        def wrapper(*arguments):
            start = time.monotonic()
            result = inner(*arguments)
            spent.append(time.monotonic() - start)
            return result

        setattr(owner, name, wrapper)

    for name in ("ensemble_readings", "contrast_readings", "shape_readings", "locator_readings"):
        timed(cascade_module, name)
    for owner, name in ((describe, "measure"), (describe.Description, "writers"), (batch, "write_results")):
        timed(owner, name)
    with tempfile.TemporaryDirectory() as output:
        count = len(autoatria.predict(scans, output, work).done)
    return round(sum(spent) / count, 3)


def main():
    options = paths(__doc__, "work", "other_organ").parse_args()
    work, random, rows = WorkFolder(options.work), np.random.default_rng(0), []
    prepared, strangers = work.load(), iter(find_dataset(options.other_organ).cases)
    results = validations(work, prepared)
    for fold in results:
        quality = learn_quality(prepared, [result for other, result in results.items() if other != fold])
        cascade = replace(Cascade.load(ModelFolder(work.model), [fold], Device.choose()), quality=quality)
        for case in prepared.validation_cases(fold):
            reference = np.asarray(work.cache.read(case, "mask")) > 0
            for kind, scan, region in damaged(work.cache.scan(case), case, random):
                result = cascade.segment(scan)
                mask = result.whole(scan.shape) > 0
                # Against the whole atrium: a mask of half of one gives a wrong volume.
                dice = 2 * (mask & reference[region]).sum() / (mask.sum() + reference.sum())
                rows.append(
                    {
                        "case": case.name,
                        "damage": kind,
                        "dice": round(float(dice), 3),
                        "flags": [f[:32] for f in result.flags],
                    }
                )
            stranger = load_scan(next(strangers), ReadingSettings())
            flags = cascade.segment(Scan.of(stranger.channels, stranger.grid)).flags
            rows.append(
                {"case": stranger.source.name, "damage": "another organ", "dice": 0, "flags": [f[:32] for f in flags]}
            )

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
    scan = Path(next(iter(Sources.load(work.sources).files)))
    save("flags", {"counts": counts, "misjudged": wrong, "added_seconds_for_one_scan": added_seconds(work.root, scan)})


if __name__ == "__main__":
    main()
