"""Measure what the bundled model's card says, on real scans that it never trained on.

python benchmarks/bundled.py HEART HVSMR LA2018 SCRATCH
python benchmarks/bundled.py HEART HVSMR LA2018 SCRATCH --install model.zip

The second form first replaces the package's model with one that tools/build_bundled.py has made.
"""

import shutil
from collections import Counter, defaultdict
from pathlib import Path
from statistics import fmean

import numpy as np
from common import autoatria, link, paths, save
from scoring import TUNED_ON, judged, names_in, opened, subjects, summary
from skimage.measure import block_reduce

from autoatria.datasets.layouts import find_dataset
from autoatria.geometry.box import Box
from autoatria.geometry.orientation import Turn
from autoatria.models.archive import unpack
from autoatria.models.folder import BUNDLED, ModelFolder

BAD_DICE = 0.8
VALIDATION_SCANS = 8
CHILDREN, CHAMBERS_ML = ("pat22", "pat25", "pat28", "pat55"), 380
CHAMBERS = {"LV": 1, "RV": 2, "LA": 3, "RA": 4}


def install(archive):
    for old in BUNDLED.glob("fold_*"):
        shutil.rmtree(old)
    for old in BUNDLED.glob("*.onnx"):
        old.unlink()
    unpack(archive, BUNDLED)


def calibrate_on_lge(la2018):
    """Let the LGE scans that may be tuned on count towards the left atrium's typical error, as validation scans do."""
    models, folder = opened(BUNDLED), ModelFolder(BUNDLED)
    rows = [judged(models, own, "LA") for own in subjects(la2018, {"LA": None}, names=names_in(la2018)[:TUNED_ON])]
    ratio = np.median([(1 - row["dice"]) / (1 - row["expected_dice"]) for row in rows])
    quality = folder.load_quality()
    error = (1 - quality.structures["LA"].typical_dice) * ratio ** (TUNED_ON / (TUNED_ON + VALIDATION_SCANS))
    anchored = quality.structures["LA"].replace(typical_dice=float(1 - error))
    quality.replace(structures=quality.structures | {"LA": anchored}).save(folder.quality)


def changed(subject, random):
    """Yield each kind of change to a whole chest, with the changed scan. None uses the training code."""
    image, mask, spacing = subject.image, subject.references["LA"], subject.spacing

    def with_(image, mask=mask, spacing=spacing):
        return subject.changed(image=image, spacing=spacing, references={"LA": mask})

    yield "none", subject
    yield "square root of the intensities", with_(np.sqrt(image))
    ramp = np.exp(np.linspace(-1.5, 1.5, image.shape[1], dtype=np.float32))[:, None]
    yield "a 20-fold bias from front to back", with_(image * ramp)
    noise = random.standard_normal((2, *image.shape), np.float32) * 0.25 * image[mask].mean()
    yield "Rician noise, a quarter of the blood's signal", with_(np.hypot(image + noise[0], noise[1]))
    thick = [block_reduce(one, (1, 1, 4), np.mean) for one in (image, mask)]
    yield "5 mm slices", with_(thick[0], thick[1] >= 0.5, spacing * (1, 1, 4))
    close = (Box.bounding(mask).grown(8, 8) & Box.whole(mask.shape)).slices
    yield "cropped to 10 mm around the left atrium", with_(image[close], mask[close])
    middle, half = int(Box.bounding(mask).centre[2]), round(55 / spacing[2])
    slab, margin = np.s_[:, :, max(middle - half, 0) : middle + half], ((80, 80), (30, 30), (0, 0))
    wide = np.pad(image[slab], margin, "linear_ramp"), np.pad(mask[slab], margin)
    yield "an axial slab of 110 mm, padded to about 400 mm across", with_(*wide)
    for factor in (0.6, 1.4):
        yield f"{factor} times the size", with_(image, spacing=spacing * factor)


def verdict(row, header):
    outcome = {"LPS": "set right", header: "left"}.get(row["orientation"], "set wrong")
    return f"{outcome}, {'bad' if row['dice'] < BAD_DICE else 'sound'} mask, {'flagged' if row['flags'] else 'silent'}"


def chests(models, heart):
    """Score each scan as it is and changed. Between them, the scans also get all 47 false orientations."""
    held_out, random, rows = (
        [*subjects(heart, {"LA": None}, unseen_by=models)],
        np.random.default_rng(0),
        defaultdict(list),
    )
    for subject in held_out:
        for kind, other in changed(subject, random):
            rows[kind].append(judged(models, other, "LA"))
    lies = [str(turn.orientation) for turn in Turn.every() if turn.orientation != "LPS"]
    verdicts = [verdict(judged(models, held_out[n % len(held_out)], "LA", lie), lie) for n, lie in enumerate(lies)]
    return {"heart": {kind: summary(own) for kind, own in rows.items()}, "false_orientations": Counter(verdicts)}


def children(models, hvsmr):
    true, enlarged = [], []
    for subject in subjects(hvsmr, CHAMBERS, unseen_by=models, names=CHILDREN):
        chambers_ml = sum(own.sum() for own in subject.references.values()) * subject.spacing.prod() / 1000
        adult = subject.changed(spacing=subject.spacing * (CHAMBERS_ML / chambers_ml) ** (1 / 3))
        true.append(judged(models, subject, "RA"))
        enlarged.append(judged(models, adult, "RA"))
    silent = sum(row["dice"] < BAD_DICE and not row["flags"] for row in true)
    return {"ra_enlarged": summary(enlarged), "ra_true_size": summary(true) | {"bad_and_unflagged": silent}}


def lge(models, la2018, names):
    return summary([judged(models, subject, "LA") for subject in subjects(la2018, {"LA": None}, names=names)])


def fine_tuned(model, la2018, scratch, first=0):
    """Fine-tune for two minutes on five LA2018 scans, from the `first` by name on, unless that has been done."""
    five, work = scratch / f"five_from_{first}", scratch / f"fine_tuned_from_{first}"
    for case in sorted(find_dataset(la2018).cases, key=lambda case: case.name)[first : first + 5]:
        link(case.first_file.parent, five / case.name)
    if not (work / "model/quality.json").exists():
        autoatria("plan_and_preprocess", "-i", five, "-w", work)
        autoatria("train", "cascade", "-w", work, f"from={model}", "fold=all", "budget=2m")
    return opened(work)


def fine_tunings(heart, la2018, scratch):
    """Scans are labelled more or less generously, so which five they are matters. Take each five of the first 20."""
    models = [fine_tuned(BUNDLED, la2018, scratch, first) for first in range(0, TUNED_ON, 5)]
    others = [*subjects(la2018, {"LA": None}, names=names_in(la2018)[TUNED_ON:])]
    each = [summary([judged(model, subject, "LA") for subject in others]) for model in models]
    chests = [judged(models[0], own, "LA") for own in subjects(heart, {"LA": None}, unseen_by=models[0])]
    return {
        "fine_tuned_other_60": {"dice": round(fmean(own["dice"] for own in each), 4), "each_five": each},
        "fine_tuned_heart": summary(chests),
    }


def main():
    parser = paths(__doc__, "heart", "hvsmr", "la2018", "scratch")
    parser.add_argument("--install", type=Path, help="first replace the package's model with this exported one")
    options = parser.parse_args()
    if options.install:
        install(options.install)
        calibrate_on_lge(options.la2018)
    models, names = opened(BUNDLED), names_in(options.la2018)
    result = {"megabytes": round(sum(file.stat().st_size for file in BUNDLED.rglob("*.*")) / 1e6, 1)}
    result |= chests(models, options.heart) | children(models, options.hvsmr)
    result["la2018_first_20"] = lge(models, options.la2018, names[:TUNED_ON])
    result["la2018_other_60"] = lge(models, options.la2018, names[TUNED_ON:])
    save("bundled", result)
    save("bundled", result | fine_tunings(options.heart, options.la2018, options.scratch))


if __name__ == "__main__":
    main()
