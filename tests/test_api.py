"""The Python API: its types, what it takes, and what it leaves alone."""

import ctypes
import subprocess
import sys

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import torch
import write_keywords
from helpers import load, plain_dataset

import autoatria
from autoatria import UserError


@pytest.fixture(scope="module")
def model(trained):
    return autoatria.load_model(model=trained)


def test_the_keywords_types_are_those_of_the_settings():
    assert write_keywords.TARGET.read_text() == write_keywords.source(), "Run: make keywords"


def test_mypy_knows_the_keywords_and_the_results(tmp_path):
    (tmp_path / "use.py").write_text(
        "import autoatria\n"
        "outcome: autoatria.Outcome = autoatria.predict(scans='a', output='b', model='bundled', fold=0, edge=0.4)\n"
        "autoatria.run('a', roi={'margin': 0.2, 'width': 32}, augmentation={'rotation': 10}, budget='2m', from_='b')\n"
        "volume: float = autoatria.load_model(frame='ras').predict('a').measures['LA'].volume_ml\n"
        "autoatria.console.terminal.quiet = True\n"
        "autoatria.predict('a', 'b', tat=True)\n"
        "autoatria.mesh('a', 'b', frame='xyz')\n"
        "autoatria.train(augmentation={'rotation': 'much'})\n"
    )
    # Only the package's own types matter here, and reading its libraries' would take a minute.
    checker = [
        sys.executable,
        "-m",
        "mypy",
        "--no-site-packages",
        "--ignore-missing-imports",
        "--follow-imports=silent",
    ]
    checker += [f"--cache-dir={tmp_path}", str(tmp_path / "use.py")]
    printed = subprocess.run(checker, cwd=write_keywords.TARGET.parents[1], capture_output=True, text=True).stdout
    assert [line.split("use.py:")[1][0] for line in printed.splitlines() if ": error:" in line] == ["6", "7", "8"]


def test_every_exported_name_is_there_after_a_plain_import():
    script = (
        "import autoatria; autoatria.console.terminal.quiet = True; [getattr(autoatria, n) for n in autoatria.__all__]"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_paths_may_be_given_by_keyword(phantoms, trained, tmp_path):
    outcome = autoatria.predict(scans=phantoms / "scans", output=tmp_path, model=trained)
    assert isinstance(outcome, autoatria.Outcome)
    assert isinstance(outcome.done["p10"], autoatria.Summary)
    scored = autoatria.evaluate(predictions=tmp_path, references=phantoms / "references", output=tmp_path)
    assert isinstance(scored.scores[0], autoatria.Score)


def test_run_shares_a_groups_keys_between_the_planner_and_the_trainer(tmp_path):
    roi = {"margin": 0.2, "margin_voxels": 0, "width": 3}
    autoatria.run(plain_dataset(tmp_path), tmp_path / "work", fold=0, steps=1, roi=roi, locator={"voxels_across": 9})
    from autoatria.models.folder import ModelFolder

    stage = ModelFolder.find(tmp_path / "work").load_manifest().stages["roi"]
    assert (stage.grid.size_mm, stage.network.width) == ((9, 13, 14), 3)


def test_a_nibabel_image_gives_what_its_file_does(model, phantoms):
    path = phantoms / "scans/p11.nii.gz"
    expected, image = model.predict(path), nibabel.load(path)
    for same in (image, nibabel.Nifti2Image(load(path), image.affine), nibabel.MGHImage(load(path), image.affine)):
        result = model.predict(same)
        assert np.array_equal(result.stored_mask(), expected.stored_mask())
        assert np.allclose(result.meshes["LA"].points, expected.meshes["LA"].points, atol=1e-3)


@pytest.mark.parametrize("given", [np.zeros((9, 9, 9)), None, 3, [], {"image": 1}, b"scan.nii", torch.zeros(9, 9, 9)])
def test_anything_else_is_a_user_error(model, given, tmp_path):
    for use in (model.predict, autoatria.describe_mask, lambda scan: autoatria.predict(scan, tmp_path)):
        with pytest.raises(UserError, match="Give a path"):
            use(given)


def test_a_loaded_model_heeds_each_setting_or_refuses_it(model, trained, phantoms):
    scan = phantoms / "scans/p10.nii.gz"
    plain = model.predict(scan)
    result = autoatria.load_model(trained, frame="ras", uncertainty=True, fibrosis=True).predict(scan)
    mesh = result.meshes["LA"]
    assert (mesh.frame, mesh.volume_and_centroid()[0] > 0) == ("RAS", True)
    assert np.allclose(mesh.points, plain.meshes["LA"].points * (-1, -1, 1))
    assert (mesh.point_data["IIR"].shape, 0.2 < np.median(mesh.point_data["IIR"]) < 1) == ((len(mesh.points),), True)
    assert result.uncertainty.GetSize() == result.mask.GetSize()
    assert 30 < sitk.GetArrayFromImage(result.uncertainty).max() <= 67
    with pytest.raises(UserError, match="'formats' is not a setting here"):
        autoatria.load_model(trained, formats="stl")


def test_the_steps_after_the_mask_give_the_same_for_a_mask_in_memory(trained, phantoms):
    scan = phantoms / "scans/p10.nii.gz"
    predicted = autoatria.load_model(trained, fibrosis=True).predict(scan)
    own = autoatria.describe_mask(predicted.mask, sitk.ReadImage(scan), labels="LA:1,RA:2", fibrosis=True)
    first, second = ({k: v for k, v in r.measures["RA"].row().items() if v is not None} for r in (own, predicted))
    assert first == pytest.approx(second, rel=1e-4)
    assert (own.uncertainty, len(own.measures["RA"].fibrosis)) == (None, 2)
    with pytest.raises(UserError, match="needs the scan"):
        autoatria.describe_mask(predicted.mask, fibrosis=True)


def test_flags_are_data(model, phantoms):
    image = sitk.ReadImage(phantoms / "scans/p10.nii.gz")
    image.SetSpacing(np.multiply(image.GetSpacing(), 0.6))
    result = model.predict(image)
    flag = next(flag for flag in result.remarks if flag.code == "unusual_spacing")
    assert (flag.structure, flag.values["spacing"]) == (None, "2.04 × 2.04 × 2.28")
    assert str(flag) in result.notes


def test_training_leaves_the_calling_program_as_it_was(tmp_path, monkeypatch):
    autoatria.plan_and_preprocess(plain_dataset(tmp_path), tmp_path / "work")
    opened, load_library = [], ctypes.CDLL
    monkeypatch.setattr(
        ctypes, "CDLL", lambda name, *rest, **more: opened.append(name) or load_library(name, *rest, **more)
    )
    before = torch.backends.cudnn.benchmark, torch.get_num_threads()
    autoatria.train("cascade", tmp_path / "work", fold=0, steps=1)
    assert (None in opened, torch.backends.cudnn.benchmark, torch.get_num_threads()) == (False, *before)
