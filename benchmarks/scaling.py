"""Time and memory of whole commands as scans and folders grow. Run it on a quiet machine.

python benchmarks/scaling.py SCRATCH HEART MODEL

HEART is Task02_Heart, one of whose scans is resampled to each size. MODEL is trained on it, as autoatria/bundled is.
"""

import resource
import shutil
import subprocess
import sys

import nibabel
import numpy as np
from common import autoatria, link, paths, save

from autoatria.datasets.layouts import find_dataset
from autoatria.geometry.grid import Grid

SIZES = {"640x640x88": (640, 640, 88), "1380x1380x190": (1380, 1380, 190)}
MEMORY_CAP = 2**30


def enlarge(source, target, shape):
    """In a process of its own: a child's peak memory starts from its parent's."""
    code = "import sys, scaling; scaling.write_enlarged(*sys.argv[1:3], tuple(map(int, sys.argv[3:])))"
    if not target.exists():
        subprocess.run([sys.executable, "-c", code, source, target, *map(str, shape)], cwd=sys.path[0], check=True)


def write_enlarged(source, target, shape):
    from pathlib import Path

    from autoatria.datasets.case import Case
    from autoatria.geometry.box import Box
    from autoatria.geometry.resample import resample
    from autoatria.io.nifti import write_nifti
    from autoatria.io.volume import Volume
    from autoatria.scans.loading import load_scan
    from autoatria.scans.true_geometry import InputSettings

    scan = load_scan(Case("", (Path(source),)), InputSettings())
    step = np.divide(scan.stored_grid.shape, shape)
    voxels = resample(scan.stored_channels[0], step, Box.whole(shape))
    voxels *= 8
    write_nifti(
        Path(target),
        Volume(voxels.astype(np.int16), Grid.of(shape, scan.stored_grid.spacing * step, scan.stored_grid.direction)),
    )


def main():
    options = paths(__doc__, "scratch", "heart", "model").parse_args()
    scratch, cases = options.scratch, find_dataset(options.heart).cases
    result = {}

    def predict(name, source, repeats=1, **more):
        """The median run, each into an empty folder."""
        output, runs = scratch / "out" / name, []
        for _ in range(repeats):
            shutil.rmtree(output, ignore_errors=True)
            runs.append(autoatria("predict", "-i", source, "-o", output, "-m", options.model, quiet=True, **more))
        result[name] = sorted(runs, key=lambda run: run.seconds)[repeats // 2]

    for count in (1, 4, 40):
        for number in range(count):
            case = cases[number % len(cases)]
            for folder, file in (("images", case.channels[0]), ("labels", case.masks[0].path)):
                link(file, scratch / f"cases_{count}" / folder / f"case{number}.nii.gz")
        predict(f"predict {count} scans", scratch / f"cases_{count}/images", repeats=3 if count == 1 else 1)
        dataset, work = scratch / f"cases_{count}", scratch / f"work_{count}"
        shutil.rmtree(work, ignore_errors=True)
        result[f"plan {count} cases"] = autoatria(
            "plan_and_preprocess", "-i", dataset, "-w", work, "orientation=ASR", quiet=True
        )
    for name, shape in SIZES.items():
        enlarge(cases[0].channels[0], scratch / f"{name}.nii.gz", shape)
        predict(f"predict {name}", scratch / f"{name}.nii.gz")

    header = nibabel.Nifti1Header()
    header.set_data_shape((4000, 4000, 4000))
    (scratch / "huge.nii").write_bytes(header.binaryblock + bytes(1000))
    cap = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))}
    predict("refuse 4000x4000x4000 under a 1 GB cap", scratch / "huge.nii", repeats=5, status=2, **cap)
    assert "past the limit" in (scratch / "out/refuse 4000x4000x4000 under a 1 GB cap/results.csv").read_text()
    save("scaling", result)


if __name__ == "__main__":
    main()
