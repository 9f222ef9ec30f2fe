"""Build the bundled model from a work folder, and measure what its card says.

python benchmarks/accuracy.py heart path/to/Task02_Heart scratch/heart
python benchmarks/bundled.py scratch/heart/autoatria_work path/to/LA2018 --install

Heart scans are only ever given to the fold that never trained on them, at 8 bits, with flag limits from the
other folds' scans.
"""

import shutil
import tempfile
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import fmean, median

import numpy as np
from common import paths, save
from skimage.measure import block_reduce

import autoatria
from autoatria import pipeline
from autoatria.commands.cross_validation import learn_quality, validations
from autoatria.datasets.case import Case
from autoatria.datasets.layouts import find_dataset
from autoatria.geometry.box import Box
from autoatria.geometry.grid import Grid, axis_directions
from autoatria.geometry.orientation import Turn
from autoatria.io.reader import read_mask
from autoatria.io.volume import Volume
from autoatria.models.archive import unpack
from autoatria.models.folder import BUNDLED
from autoatria.planning.work import WorkFolder
from autoatria.scans.loading import load_scan
from autoatria.segmentation.selection import Selection
from autoatria.step_settings import ModelSettings

BAD_DICE = 0.8
LA2018_SPACING = (0.625, 0.625, 1.25)


def install(work):
    with tempfile.TemporaryDirectory() as folder:
        archive = autoatria.export(work.root, Path(folder) / "model.zip", compact=True)
        for old in BUNDLED.glob("fold_*"):
            shutil.rmtree(old)
        for old in BUNDLED.glob("*.onnx"):
            old.unlink()
        unpack(archive, BUNDLED)


def judged(models, case, reference):
    result = pipeline.segment(load_scan(case, models.settings, models.corrections), models.cascades)
    mask = result.stored_mask() > 0
    return {
        "case": case.name,
        "dice": round(float(2 * (mask & reference).sum() / (mask.sum() + reference.sum())), 4),
        "volume_ratio": round(float(mask.sum() / reference.sum()), 3),
        "orientation": result.scan.geometry.orientation,
        "flags": result.flags,
        "mask_flags": [str(flag) for flag in result.remarks if flag.judges_mask],
    }


def verdict(row):
    outcome = {"LPS": "set right", row["header"]: "left"}.get(row["orientation"], "set wrong")
    return f"{outcome}, {'bad' if row['dice'] < BAD_DICE else 'sound'} mask, {'flagged' if row['flags'] else 'silent'}"


def changed(image, mask, spacing, random):
    """Each kind of change to a scan in LPS order, with its image, mask and spacing. None uses the training code."""
    yield "none", image, mask, spacing
    yield "square root of the intensities", np.sqrt(image), mask, spacing
    ramp = np.exp(np.linspace(-1.5, 1.5, image.shape[1], dtype=np.float32))[:, None]
    yield "a 20-fold bias from front to back", image * ramp, mask, spacing
    noise = random.standard_normal((2, *image.shape), np.float32) * 0.25 * image[mask].mean()
    yield "Rician noise, a quarter of the blood's signal", np.hypot(image + noise[0], noise[1]), mask, spacing
    thick = [block_reduce(one, (1, 1, 4), np.mean) for one in (image, mask)]
    yield "5 mm slices", thick[0], thick[1] >= 0.5, spacing * (1, 1, 4)
    middle, half = int(Box.bounding(mask).centre[2]), round(55 / spacing[2])
    slab, margin = np.s_[:, :, max(middle - half, 0) : middle + half], ((80, 80), (30, 30), (0, 0))
    wide = np.pad(image[slab], margin, "linear_ramp"), np.pad(mask[slab], margin)
    yield "an axial slab of 110 mm, padded to about 400 mm across", *wide, spacing
    for factor in (0.8, 1.25):
        yield f"{factor} times the size", image, mask, spacing * factor


def held_out(work, lies_a_scan):
    """Each scan as it is and changed, then under some of the 47 false orientations, taken in turn."""
    prepared, random, rows, lied_rows = work.load(), np.random.default_rng(0), defaultdict(list), []
    results = validations(work, prepared)
    lies = random.permutation([turn.orientation for turn in Turn.every() if turn.orientation != "LPS"])
    for fold in results:
        models = Selection([BUNDLED], ModelSettings(fold=[fold]))
        cascades = models.cascades
        others = [result for other, result in results.items() if other != fold]
        cascades[0] = replace(cascades[0], quality=learn_quality(prepared, others))

        def row(name, image, mask, spacing, header="LPS", models=models):
            volume = Volume(image, Grid.of(image.shape, spacing, axis_directions(header)))
            return {"header": str(header), **judged(models, Case(name, (volume,)), mask)}

        for case in prepared.validation_cases(fold):
            image, mask = np.array(work.cache.scan(case).channels[0], np.float32), work.cache.read(case, "mask") > 0
            for kind, *scan in changed(image, mask, np.array(case.spacing), random):
                rows[kind].append(row(case.name, *scan))
            headers = np.roll(lies, -len(lied_rows))[:lies_a_scan]
            lied_rows += [row(case.name, image, mask, case.spacing, header) for header in headers]
    summary = {
        kind: {
            "dice": round(fmean(row["dice"] for row in own), 4),
            "lowest": min(row["dice"] for row in own),
            "flagged": sum(bool(row["flags"]) for row in own),
            "reoriented": sum(row["orientation"] != "LPS" for row in own),
        }
        for kind, own in rows.items()
    }
    silent = [row for row in lied_rows if not row["flags"]]
    return {"heart": summary, "false_orientations": {"verdicts": Counter(map(verdict, lied_rows)), "silent": silent}}


def outside(dataset):
    models = Selection([BUNDLED], ModelSettings(spacing=LA2018_SPACING))
    rows = [judged(models, case, read_mask(case.masks[0].path).voxels > 0) for case in find_dataset(dataset).cases]
    bad = [row for row in rows if row["dice"] < BAD_DICE]

    def told_to_fine_tune(some, key):
        return sum("fine-tune" in " ".join(row[key]) for row in some)

    return {
        "scans": len(rows),
        "dice": round(fmean(row["dice"] for row in rows), 4),
        "median_volume_ratio": median(row["volume_ratio"] for row in rows),
        "reoriented": sum(row["orientation"] != "LPS" for row in rows),
        "bad": len(bad),
        "bad_told_to_fine_tune": told_to_fine_tune(bad, "flags"),
        "bad_told_so_without_the_spacing_flag": told_to_fine_tune(bad, "mask_flags"),
        "all_told_so_without_the_spacing_flag": told_to_fine_tune(rows, "mask_flags"),
        "each": {row["case"]: row["dice"] for row in rows},
    }


def main():
    parser = paths(__doc__, "work", "la2018")
    parser.add_argument("--install", action="store_true", help="first replace the package's model with the folder's")
    parser.add_argument("--lies", type=int, default=47, help="false orientations a scan")
    arguments = parser.parse_args()
    work = WorkFolder(arguments.work)
    if arguments.install:
        install(work)
    megabytes = round(sum(file.stat().st_size for file in BUNDLED.rglob("*.*")) / 1e6, 1)
    save("bundled", {"megabytes": megabytes, **held_out(work, arguments.lies), "la2018": outside(arguments.la2018)})


if __name__ == "__main__":
    main()
