"""What each release stored must keep working.

Each archive in `stored/` was written by the release that began its format version, from four tiny phantoms: a work
folder with fold 0 finished and fold 1 interrupted, its exported model, a phantom, and the mask predicted for it.
Beside it is an output folder with its scans: one done under a corrected header, and one failed.
"""

import shutil
from pathlib import Path

import pytest
from helpers import dice, load, rows

from autoatria import api
from autoatria.planning.work import WorkFolder
from autoatria.storage import FORMAT_VERSION

SETTINGS = {"steps": 400, "locator_share": 0.4, "width": 2, "precision": "float32"}


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def stored(request, tmp_path):
    for kind in ("format", "output"):
        shutil.unpack_archive(Path(__file__).parent / f"stored/{kind}_{request.param}.zip", tmp_path)
    return tmp_path


def test_the_plan_and_folds_open(stored):
    prepared = WorkFolder(stored / "work").load()
    assert (prepared.plan.names, prepared.plan.roi.spacing) == ({1: "LA", 2: "RA"}, (8, 8, 8))
    assert [len(fold.val) for fold in prepared.splits.folds] == [2, 2]


@pytest.mark.parametrize("model", ["work", "model.zip"])
def test_the_model_gives_the_mask_that_it_gave(stored, model):
    api.predict(stored / "phantom.nii.gz", stored / "fresh", stored / model, precision="float32")
    assert dice(load(stored / "fresh/phantom.nii.gz"), load(stored / "predicted.nii.gz")) > 0.995


def test_training_keeps_the_finished_fold_and_resumes_the_other(stored, capsys):
    weights = stored / "work/model/fold_0/roi.safetensors"
    before = weights.read_bytes()
    scores = api.train("cascade", stored / "work", **SETTINGS)
    assert "Fold 1, roi: resuming at step 235" in capsys.readouterr().out
    assert (weights.read_bytes(), len(scores)) == (before, 8)


def test_the_exported_model_can_be_fine_tuned(stored):
    shutil.rmtree(stored / "work/model")
    scores = api.train("cascade", stored / "work", fold=0, steps=2, from_=stored / "model.zip")
    assert min(score.dice for score in scores) > 0.5


def test_an_output_folder_keeps_its_rows_and_its_geometry_and_takes_more_cases(stored):
    def measured():
        return [
            (row["volume_ml"], row["flags"], row["correction"])
            for row in rows(out / "results.csv")
            if row["case"] == "phantom"
        ]

    out = stored / "out"
    before = measured()
    assert api.describe_mask(out / "phantom.nii.gz").measures["LA"].volume_ml == pytest.approx(float(before[0][0]))
    api.predict(shutil.copy(stored / "phantom.nii.gz", stored / "new.nii.gz"), out, stored / "model.zip")
    assert (measured(), rows(out / "results.csv")[0]["case"]) == (before, "new")
    assert not [path for path in out.rglob("*.*") if path.is_file() and b"phantoms" in path.read_bytes()]
    assert sorted(api.predict(stored / "scans", out, stored / "model.zip").done) == ["phantom"]
    assert measured()[0][2] == ""
