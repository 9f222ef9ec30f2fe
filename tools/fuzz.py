"""Feed each of the project's parsers spoiled copies of good input. Anything but a result or a UserError is a fault.

python tools/fuzz.py [SECONDS] [PARSER ...]    CPU seconds for each parser, 600 by default
"""

import os
import random
import re
import shutil
import signal
import sys
import tempfile
import time
import traceback
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import pydicom
from helpers import BODY, GRID, box_mask, noisy_image, plain_dataset, save, save_segments
from pydicom.fileset import FileSet
from test_containers import zipped
from test_dicom import write_series
from test_labels import SIDE, SNAP, rectangles, save_stack, write_rtstruct, write_seg

from autoatria import console
from autoatria.datasets.joining import find_datasets, listed_in
from autoatria.datasets.labels import Labelling, parse_labels
from autoatria.datasets.loose import find_masks, find_scans
from autoatria.errors import UserError
from autoatria.io.reader import on_grid, read_mask
from autoatria.outputs.patients import patients_of
from autoatria.planning.planner import load_planner
from autoatria.scans.loading import load_labelled, load_scan
from autoatria.scans.true_geometry import InputSettings
from autoatria.training.recipe import load_recipe
from autoatria.words import parse_words
from autoatria.workers import Workers

NUMBERS = b"0 -1 1 2 3 4 255 65536 99999999999999999999 1e308 1e-300 nan inf 0.5 -0 1_0".split()
TOKENS = [*NUMBERS, *b"null true [] {} [[1]] * &a *a ! ? : , ; = . .. / \\ \" ' # - + ( x".split()]
TOKENS += [b"", b" ", b"\n", b"\r", b"\t", b"\0", b"\xff", "²٣é\ufeff".encode(), b"x" * 300]
SLOW_S = 5


def spoiled(content: bytes, draw: random.Random, reach: int) -> bytes:
    """Change a few things in the first `reach` bytes. A binary file mostly keeps its length, or nothing would parse."""
    keeps_length = b"\0" in content[:200] and draw.random() < 0.9
    for _ in range(draw.choice((1, 1, 2, 3, 6))):
        words = [word.span() for word in re.finditer(rb"[\w.+-]+", content[:reach])]
        start = draw.randrange(min(len(content), reach) + 1)
        end, how = start + draw.choice((0, 1, 1, 2, 4, 40)), draw.random()
        if how < 0.55 and words:
            start, end = draw.choice(words)
            new = draw.choice(TOKENS) if how < 0.4 else content[slice(*draw.choice(words))]
        elif how < 0.97:
            new = draw.choice((draw.randbytes(end - start), bytes(end - start), content[start:end] * 2, *TOKENS[-9:]))
        else:
            return content[:start]
        content = content[:start] + (new.ljust(end - start)[: end - start] if keeps_length else new) + content[end:]
    return content


def written(path, text):
    path.write_text(text, encoding="utf-8")
    return path


def as_scans(path):
    for case in find_scans(path).cases:
        with suppress(UserError):
            load_scan(case, InputSettings(volume=1))
        load_scan(case, InputSettings())


def as_masks(path):
    found = find_masks(path)
    for case in found.cases:
        load_labelled(case, InputSettings(), Labelling.of(found, None))
        on_grid(read_mask(case.masks[0].path), GRID, "", "")


def as_both(path):
    with suppress(UserError):
        as_scans(path)
    as_masks(path)


def as_dataset(path):
    Labelling.of(find_datasets([path]), None)


def as_words(path):
    words = parse_words(path.read_bytes().decode(errors="surrogateescape").split("\n"))
    (load_planner if path.stem == "planner" else load_recipe)("default", words)


# Each writes good files into a folder, and gives those to spoil with the function that reads one of them.
def nifti(root):
    files = [save(root / "scan.nii", noisy_image()), save(root / "pair.hdr", noisy_image())]
    files += [save(root / "mask.nii", box_mask() * 1.0), save_stack(root / "hot.nii", box_mask() == 0, box_mask())]
    note = b"truly 1,1,1 ASR, not 1,1.5,2 LPS"
    files[2].write_bytes(files[2].read_bytes()[:148] + note + files[2].read_bytes()[148 + len(note) :])
    return files, as_both


def nrrd_and_metaimage(root):
    files = [save(root / f"scan.{kind}", noisy_image()) for kind in ("nrrd", "nhdr", "mha", "mhd")]
    files += [save(root / f"mask.{kind}", box_mask(), compress=True) for kind in ("nrrd", "mha")]
    return [*files, save_segments(root / "a.seg.nrrd", [("LA", 0, 1, BODY), ("RA", 1, 2, SIDE)])], as_both


def dicom_series(root):
    for n in range(2):
        tags = {"TriggerTime": lambda k, n=n: 300 * n + k, "ImageType": ["ORIGINAL", "PRIMARY", "M"]}
        write_series(root, noisy_image(n)[:6, :6, :3], prefix=f"{n}_", **tags)
    return [*root.iterdir()], lambda _: as_scans(root)


def dicom_masks(root):
    mask = box_mask() * (abs(box_mask().cumsum(2) - 2) < 2)
    return [write_seg(root, mask), write_rtstruct(root / "rs.dcm", {"LA": rectangles(BODY)[:3]})], as_both


def containers(root):
    disc, study = FileSet(), {"StudyInstanceUID": "1.2", "StudyDate": "20200101", "StudyTime": "12", "StudyID": "1"}
    for path in write_series(root / "in", noisy_image()[:4, :4, :3], InstanceNumber=1, **study).iterdir():
        disc.add(pydicom.dcmread(path))
    disc.write(root)
    return [root / "DICOMDIR", zipped(root / "in", root / "a.zip")], as_scans


def tables(root):
    save(plain_dataset(root, 2) / "RA.nii", box_mask())
    rows = "".join(f"c{n},images/c{n}.nii.gz,labels/c{n}.nii.gz,RA.nii,00{n}\n" for n in range(2))
    patients = written(root / "patients.txt", "case;height (cm);weight;first name\nc0;1,80;75 kg;Jo\nc1;172;n/a;\n")
    files = [written(root / "cases.csv", f"My cases\ncase,image,label,label_RA,MRN\n{rows}"), patients]
    return files, lambda path: patients_of(["c0", "c1"], path, None) if path == patients else as_dataset(path)


def manifests(root):
    data = plain_dataset(root / "data", 2)
    entries = '"unlabelled": {"RA": ["c0"]}, "modality": {"0": "MRI"}, "training": [{"image": "./c0.nii.gz"}]'
    files = [
        written(
            data / "dataset.json", f'{{"labels": {{"background": 0, "LA": [1, 3], "RA": 2, "ignore": 4}}, {entries}}}'
        ),
        written(data / "splits_final.json", '[{"train": ["c0"], "val": ["c1"]}]'),
        written(
            root / "list.yaml",
            "labels: {LA: 2}\ndatasets:\n- path: data\n  labels: {LA: [1, 3], RA: 2}\n  exclude: [c1]\n  trim: LA\n"
            "  unlabelled: {RA: [c*]}\n- path: data/labels\n  masks_only: true\n  labels: LA:1\n",
        ),
    ]

    def read(path):
        if path.suffix != ".yaml":
            as_dataset(data)
        # A spoiled path may lead out of the folder, to files that are none of this script's business.
        elif all(Path(os.path.abspath(own.path)).is_relative_to(root) for own in listed_in(path)):  # noqa: PTH100
            as_dataset(path)

    return files, read


def label_names(root):
    plain_dataset(root, 1)
    files = [written(root / "labels.txt", SNAP), written(root / "dseg.tsv", "index\tname\n1\tLA\n2\tRA\n")]
    text = written(root / "setting", "atria:LA+550, 7, RA: right atrium")
    known = {"LA": (420, 421), "right atrium": (2,)}
    return [*files, text], (
        lambda path: parse_labels(path.read_text("utf-8", "replace"), known) if path == text else as_dataset(root)
    )


def settings(root):
    files = [
        written(
            root / "trainer", "budget=1h30m\nfold=0,2\nroi.width=32\ndevice=cuda:0,cpu\nloss.dice=1\nslurm.time=4h"
        ),
        written(root / "planner", "spacing=1x1x2.5\norientation=ASR\nlabels=LA:1+2\nroi.margin=0.2\nfolds=3"),
        written(
            root / "t.yaml",
            "base: finetune\nSteps: 70\nfold: [0, 1]\noptimiser:\n  Learning Rate: 1e-3\nroi: {width: 8}\n",
        ),
    ]
    return files, lambda path: load_recipe(path, {}) if path.suffix else as_words(path)


PARSERS = {
    own.__name__: own
    for own in (
        nifti,
        nrrd_and_metaimage,
        dicom_series,
        dicom_masks,
        containers,
        tables,
        manifests,
        label_names,
        settings,
    )
}


def faults_of(name: str, root: Path, seed: int):
    """Yield for each trial a description of its fault, or None. The spoiled file stays until the next is asked for."""
    (files, read), draw = PARSERS[name](root), random.Random(seed)
    while True:
        path = draw.choice(sorted(files))
        good, start, fault = path.read_bytes(), time.process_time(), None
        # Past their headers, these have only voxels.
        path.write_bytes(spoiled(good, draw, {"nifti": 352, "nrrd_and_metaimage": 650}.get(name, len(good))))
        try:
            with suppress(UserError), warnings.catch_warnings(action="ignore"):
                read(path)
        except Exception:
            fault = traceback.format_exc(-4)
        yield path, fault or (f"it took over {SLOW_S} s" if time.process_time() - start > SLOW_S else None)
        path.write_bytes(good)


def unless_refused(task, item):
    with suppress(UserError):
        return task(item)


def main(seconds: float, names: list[str]) -> int:
    seen, console.terminal.quiet = set(), True
    # In a worker, a stack trace or a crash would pass for a clear error.
    Workers.map = lambda _, task, items, *__: enumerate(map(partial(unless_refused, task), items))
    for name in names or PARSERS:
        root, start = Path(tempfile.mkdtemp(prefix=f"fuzz_{name}_")), time.process_time()
        for trials, (path, fault) in enumerate(faults_of(name, root, random.getrandbits(32)), 1):
            if fault and (place := (name, *re.findall(r'File ".*", line \d+', fault))) not in seen:
                seen.add(place)
                print(f"{name}: {shutil.copy(path, f'{root}_{trials}_{path.name}')}\n{fault}", flush=True)
            # A hang in native code ends the run, and leaves its input in the folder.
            signal.setitimer(signal.ITIMER_PROF, 2 * SLOW_S)
            if time.process_time() - start > seconds:
                break
        print(f"{name}: {trials} inputs in {time.process_time() - start:.0f} s of CPU", flush=True)
        shutil.rmtree(root)
    return bool(seen)


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1]) if sys.argv[1:] else 600, sys.argv[2:]))
