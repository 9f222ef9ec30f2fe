"""This checkout beside an earlier release: time, memory, and how closely their masks agree.

python benchmarks/release.py SCRATCH HEART LA2018 HIPPOCAMPUS

The release is taken from git history, and runs with the same libraries. Runs alternate, and each figure is the median.
Both use the bundled weights, and for the crops one fold that the release trains for a minute.
"""

import io
import os
import shutil
import subprocess
import sys
import tarfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import fmean, median

import nibabel
import numpy as np
import psutil
from common import link, measured, paths, save

from autoatria.datasets.layouts import find_dataset

CHECKOUT = Path(__file__).resolve().parents[1]
COMMAND = [sys.executable, "-P", "-m", "autoatria"]
API = [sys.executable, "-P", "-c", "import sys, autoatria; autoatria.predict(*sys.argv[1:])"]


def unpack_release(commit, folder):
    """Return the environment in which Python imports it."""
    shutil.rmtree(folder, ignore_errors=True)
    packed = subprocess.check_output(["git", "archive", commit, "autoatria", "planners", "trainers"], cwd=CHECKOUT)
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        archive.extractall(folder, filter="data")
    for presets in ("planners", "trainers"):
        (folder / presets).rename(folder / "autoatria" / presets)
    return os.environ | {"PYTHONPATH": str(folder)}


def summed_peak_mb(command, environment):
    """The most that all of a command's processes hold at once, with the pages that they share counted once."""
    process, peak = psutil.Popen([*map(str, command)], env=environment, stdout=subprocess.DEVNULL), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(own.memory_full_info().pss for own in (process, *process.children(recursive=True))))
        time.sleep(0.005)
    return peak // 2**20


def side_by_side(runs, out, repeats):
    """`runs` has each one's command and environment, the release's first. A first round warms the caches."""
    usages = {name: [] for name in runs}
    for _ in range(repeats + (repeats > 3)):
        for name, (command, environment) in runs.items():
            shutil.rmtree(out, ignore_errors=True)
            usages[name].append(measured(command, quiet=True, env=environment))
    seconds = {name: [usage.seconds for usage in own[-repeats:]] for name, own in usages.items()}
    return {
        name: {
            "seconds": own,
            "ratio": round(median(own) / median(seconds["release"]), 2),
            "largest_process_mb": median(usage.peak_mb for usage in usages[name]),
        }
        for name, own in seconds.items()
    }


def agreement(scans, out, old, variants):
    def masks(name, environment, *words):
        shutil.rmtree(out / name, ignore_errors=True)
        measured(
            [*COMMAND, "predict", "-i", scans, "-o", out / name, "-m", "bundled", *words], quiet=True, env=environment
        )
        return sorted((out / name).glob("*.nii.gz"))

    def dice(*files):
        first, second = (np.asanyarray(nibabel.load(file).dataobj) > 0 for file in files)
        return float(2 * (first & second).sum() / (first.sum() + second.sum()))

    theirs, result = masks("release", old, "precision=float32"), {}
    for name, words in variants.items():
        each = [dice(*pair) for pair in zip(theirs, masks("ours", None, *words), strict=True)]
        result[name] = {"scans": len(each), "mean": round(fmean(each), 5), "lowest": round(min(each), 5)}
    return result


def main():
    parser = paths(__doc__, "scratch", "heart", "la2018", "hippocampus")
    parser.add_argument("--commit", default="1f230ce", help="of the release; the default is 0.2.0")
    options = parser.parse_args()
    scratch, out = options.scratch, options.scratch / "out"
    old, result = unpack_release(options.commit, scratch / "release"), {"release": options.commit}

    def report(name, figures):
        result[name] = figures
        save("release", result)

    def predicting(scans, model="bundled"):
        return [*COMMAND, "predict", "-i", scans, "-o", out, "-m", model]

    chests, crops = (find_dataset(root).cases for root in (options.heart, options.hippocampus))
    for number in range(64):
        link(chests[number % len(chests)].channels[0], scratch / "64" / f"la_0{number:02}.nii.gz")
        link(chests[number % len(chests)].channels[0], scratch / "64_renamed" / f"scan{number}.nii.gz")
    for number in range(300):
        link(crops[number % len(crops)].channels[0], scratch / "300" / f"crop{number}.nii.gz")
    work, graphed = scratch / "hippocampus", scratch / "hippocampus.zip"
    for words in (["plan_and_preprocess", "-i", options.hippocampus], ["train", "cascade", "fold=0", "budget=1m"]):
        measured([*COMMAND, *words, "-w", work], quiet=True, env=old)
    measured([*COMMAND, "export", "-w", work, "-o", graphed, "overwrite=true"], quiet=True)

    one = predicting(
        sorted((case.channels[0] for case in chests), key=lambda path: path.stat().st_size)[len(chests) // 2]
    )
    runs = {"release": (one, old), "ours": (one, None), "ours, precision=float32": ([*one, "precision=float32"], None)}
    figures = side_by_side(runs, out, 11)
    for name, run in runs.items():
        peaks = [shutil.rmtree(out) or summed_peak_mb(*run) for _ in range(3)]
        figures[name]["all_processes_mb"] = median(peaks)
    report("one_heart_scan", figures)
    for name in ("64", "64_renamed"):
        command = predicting(scratch / name)
        report(f"heart_scans_{name}", side_by_side({"release": (command, old), "ours": (command, None)}, out, 3))
    runs = {
        "release": (predicting(scratch / "300", work), old),
        "ours": (predicting(scratch / "300", graphed), None),
        "ours, API": ([*API, scratch / "300", out, graphed], None),
        "ours, model without graphs": (predicting(scratch / "300", work), None),
    }
    report("hippocampus_crops_300", side_by_side(runs, out, 3))
    variants = {
        "default": [],
        "precision=float32": ["precision=float32"],
        "torch": ["precision=float32", "runtime=torch"],
    }
    for name, scans in (("heart", options.heart / "imagesTr"), ("la2018", options.la2018)):
        report(f"dice_with_the_releases_float32_{name}", agreement(scans, out, old, variants))


if __name__ == "__main__":
    main()
