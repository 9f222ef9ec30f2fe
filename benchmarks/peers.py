"""nnU-Net v2 beside autoatria, on the same scans and cores, in one run.

python benchmarks/peers.py path/to/Task02_Heart scratch/peers

nnU-Net is installed from PyPI into scratch/peers/env. Each part saves its own result, and can be run alone.
"""

import json
import os
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import nibabel
from accuracy import read
from common import autoatria, link, measured, paths, save

HERE = Path(__file__).parent
# With their requirements, these would pull in torchvision and a second torch.
WITHOUT_REQUIREMENTS = ["nnunetv2==2.8.1", "dynamic-network-architectures==0.4.4"]
REQUIREMENTS = ["acvl-utils<0.3", "blosc2", "einops", "graphviz", "imagecodecs", "requests", "seaborn", "tqdm", "yacs"]
# It imports distutils, which Python no longer has.
REQUIREMENTS += ["setuptools"]
FOLDER_SCANS = 4


class Bench:
    def __init__(self, dataset, scratch):
        self.dataset, self.scratch = dataset, scratch
        self.scans = sorted((dataset / "imagesTr").glob("la_*.nii.gz"))
        # nnU-Net's time grows with the number of slices, so the one scan is the median in that.
        by_slices = sorted(self.scans, key=lambda scan: nibabel.load(scan).shape[2])
        self.typical = by_slices[len(by_slices) // 2]
        self.bin = scratch / "env" / "bin"

    def install(self):
        subprocess.run([sys.executable, "-m", "venv", self.bin.parent], check=True)
        pip = [self.bin / "pip", "install", "--quiet", "--constraint", HERE.parent / "constraints.txt"]
        subprocess.run([*pip, f"torch=={version('torch').split('+')[0]}", "-e", HERE.parent, *REQUIREMENTS], check=True)
        subprocess.run([*pip, "--no-deps", *WITHOUT_REQUIREMENTS], check=True)

    def train(self):
        shutil.rmtree(self.scratch / "nnunet", ignore_errors=True)
        raw, step = self.scratch / "nnunet" / "raw" / "Dataset002_Heart", self.scratch / "nnunet" / "step.json"
        for scan in self.scans:
            link(scan, raw / "imagesTr" / _as_channel(scan))
            link(self.dataset / "labelsTr" / scan.name, raw / "labelsTr" / scan.name)
        description = {"channel_names": {"0": "MRI"}, "labels": {"background": 0, "LA": 1}, "file_ending": ".nii.gz"}
        (raw / "dataset.json").write_text(json.dumps({**description, "numTraining": len(self.scans)}))
        cores = os.cpu_count()
        plan = self.nnunet("nnUNetv2_plan_and_preprocess", "-d", 2, "-c", "3d_fullres", "-np", cores, "-npfp", cores)
        peak_mb = self.nnunet("python", HERE / "nnunet_step.py", step).peak_mb
        ours = median(
            lambda: autoatria("plan_and_preprocess", "-i", self.dataset, "-w", self.fresh("work"), quiet=True)
        )
        result = {"plan": {"nnunet": plan, "ours": ours}, "nnunet_step": {**read(step), "peak_mb": peak_mb}}
        save("peers_train", {"version": WITHOUT_REQUIREMENTS[0], **result})

    def predict(self):
        def theirs(folder, **environment):
            # Its fastest: one fold, no mirroring, and no worker processes to start.
            options = ["-d", 2, "-c", "3d_fullres", "-f", 0, "--disable_tta", "-device", "cpu", "-npp", 0, "-nps", 0]
            return self.nnunet("nnUNetv2_predict", "-i", folder, "-o", self.fresh("out"), *options, **environment)

        def ours(folder, *settings):
            command = "predict", "-i", folder, "-m", "bundled", *settings
            return median(lambda: autoatria(*command, "-o", self.fresh("out"), quiet=True))

        result = {"scan": self.typical.name}
        for name, scans in (("one_scan", [self.typical]), ("folder", self.scans[:FOLDER_SCANS])):
            folder = self.folder_of(scans)
            runs = {"ours": ours(folder), "nnunet": theirs(folder), "ours_float32": ours(folder, "precision=float32")}
            if len(scans) == 1:
                # Much of its time goes to page faults, which this little-known switch of PyTorch's avoids.
                runs["nnunet_with_huge_pages"] = theirs(folder, THP_MEM_ALLOC_ENABLE="1")
            ratios = {own: round(runs["nnunet"].seconds / runs[own].seconds, 1) for own in ("ours", "ours_float32")}
            result[name] = {**runs, "nnunet_over": ratios}
            save("peers_predict", result)

    def nnunet(self, program, *arguments, **environment):
        for name in ("raw", "preprocessed", "results"):
            environment[f"nnUNet_{name}"] = str(self.scratch / "nnunet" / name)
        return measured([self.bin / program, *arguments], env=os.environ | environment, quiet=True)

    def fresh(self, name):
        shutil.rmtree(self.scratch / name, ignore_errors=True)
        (self.scratch / name).mkdir(parents=True)
        return self.scratch / name

    def folder_of(self, scans):
        """Write the scans under their true orientation, ASR. nnU-Net takes no notice of it."""
        folder = self.fresh("in")
        for image, name in ((nibabel.load(scan), _as_channel(scan)) for scan in scans):
            nibabel.save(nibabel.Nifti1Image(image.dataobj, image.affine[[2, 0, 1, 3]]), folder / name)
        return folder


def median(command):
    return sorted((command() for _ in range(5)), key=lambda usage: usage.seconds)[2]


def _as_channel(scan):
    return scan.name.replace(".nii", "_0000.nii")


def main():
    parts = ["install", "train", "predict"]
    parser = paths(__doc__, "dataset", "scratch")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    bench = Bench(arguments.dataset, arguments.scratch)
    for part in arguments.parts:
        getattr(bench, part)()


if __name__ == "__main__":
    main()
