"""Time every command, and its Python function, on small and large inputs. Run it on a quiet machine.

python benchmarks/timing.py SCRATCH HEART HIPPOCAMPUS HIPPOCAMPUS_WORK

The large scans are Heart scans, resampled, and the bundled model predicts them. The 300 cases are the Hippocampus
crops over again. A command is a whole process. Its function is called in a process that has its libraries loaded.
"""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

from common import autoatria, link, paths, save, words

LARGE = {"640x640x88": (640, 640, 88), "512x512x360": (512, 512, 360)}
TRAINING = {"fold": 0, "budget": "5s"}


def write_inputs(scratch, heart, hippocampus):
    """A dataset for each kind of input; the least that can be split into folds is two cases."""
    import numpy as np

    from autoatria.datasets.labels import Labelling
    from autoatria.datasets.layouts import find_dataset
    from autoatria.geometry.box import Box
    from autoatria.geometry.grid import Grid
    from autoatria.geometry.resample import resample
    from autoatria.io.nifti import write_nifti
    from autoatria.io.volume import Volume
    from autoatria.scans.loading import load_labelled
    from autoatria.scans.true_geometry import InputSettings

    crops, chests = find_dataset(hippocampus).cases, find_dataset(heart)
    for name, count in (("crop", 2), ("300_crops", 300)):
        for number in range(count):
            case = crops[number % len(crops)]
            for folder, file in (("images", case.channels[0]), ("labels", case.masks[0].path)):
                link(file, scratch / name / folder / f"case{number}.nii.gz")
    for number, case in enumerate(chests.cases[:2]):
        scan, mask = load_labelled(case, InputSettings(), Labelling.of(chests, None))
        # In the file's own axis order, so that the large scans keep their thick slices along the last axis.
        mask, true = scan.in_file_order(mask, Box.whole(scan.shape)), scan.stored_grid
        for name, shape in LARGE.items():
            step = np.divide(true.shape, shape)
            grid = Grid.of(shape, true.spacing * step, true.direction)
            for folder, voxels, dtype in (
                ("images", scan.stored_channels[0] * 8.0, np.int16),
                ("labels", mask, np.uint8),
            ):
                enlarged = resample(voxels, step, Box.whole(shape)).round().astype(dtype)
                write_nifti(scratch / name / folder / f"case{number}.nii.gz", Volume(enlarged, grid))


def jobs(data, out, model):
    """Each function's name, its paths, the options that name those on the command line, and its settings."""
    scans, masks = (data / folder / ("" if "300" in data.name else "case0.nii.gz") for folder in ("images", "labels"))
    predicted, first = out / "predict", out / "predict" / "case0.nii.gz"
    yield "plan_and_preprocess", (data, out / "work"), ("-i", "-w"), {}
    yield "train", ("cascade", out / "work"), (None, "-w"), TRAINING
    yield "predict", (scans, predicted, model), ("-i", "-o", "-m"), {}
    yield "mesh", (masks, out / "mesh"), ("-i", "-o"), {}
    yield "evaluate", (predicted if masks.is_dir() else first, masks, out / "evaluate"), ("-i", "-r", "-o"), {}
    yield "view", (first, out / "view.png"), (None, "-o"), {}
    yield "export", (out / "work", out / "model.zip"), ("-w", "-o"), {}


def time_functions(scratch, models):
    import autoatria
    import autoatria.console

    autoatria.console.terminal.quiet = True
    seconds = {}

    def timed(name, function, *arguments, **settings):
        start = time.monotonic()
        result = function(*arguments, **settings)
        seconds.setdefault(name, {})[function.__qualname__] = round(time.monotonic() - start, 2)
        return result

    # The first input is gone through twice, to load every library.
    for name in (next(iter(models)), *models):
        shutil.rmtree(scratch / "out", ignore_errors=True)
        for function, arguments, _, settings in jobs(scratch / name, scratch / "out", models[name]):
            timed(name, getattr(autoatria, function), *arguments, **settings)
        timed(name, timed(name, autoatria.load_model, models[name]).predict, scratch / name / "images/case0.nii.gz")
    (scratch / "functions.json").write_text(json.dumps(seconds))


def main():
    parser = paths(__doc__, "scratch", "heart", "hippocampus", "hippocampus_work")
    parser.add_argument("--only", choices=("inputs", "functions"), help="for this script's own use")
    options = parser.parse_args()
    scratch, trained = options.scratch, options.hippocampus_work
    models = {"crop": trained, **dict.fromkeys(LARGE, Path("bundled")), "300_crops": trained}
    if options.only == "inputs":
        return write_inputs(scratch, options.heart, options.hippocampus)
    if options.only == "functions":
        return time_functions(scratch, models)

    # In processes of their own, since a child's peak memory starts from its parent's.
    subprocess.run([sys.executable, *sys.argv, "--only=inputs"], check=True)
    result = {"training": TRAINING, "help": autoatria("--help", quiet=True), "commands": {}}
    for name, model in models.items():
        shutil.rmtree(scratch / "out", ignore_errors=True)
        for command, arguments, flags, settings in jobs(scratch / name, scratch / "out", model):
            line = [word for pair in zip(flags, arguments) for word in pair if word]
            result["commands"].setdefault(name, {})[command] = autoatria(command, *line, *words(settings), quiet=True)
        save("timing", result)
    subprocess.run([sys.executable, *sys.argv, "--only=functions"], check=True)
    save("timing", {**result, "functions": json.loads((scratch / "functions.json").read_text())})


if __name__ == "__main__":
    main()
