import json
import shutil

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from conftest import SHARED
from helpers import command, dice, load, rows, save
from safetensors.torch import load_file

import autoatria
from autoatria.datasets.phantom import make_phantom
from autoatria.geometry.grid import Grid, axis_directions
from autoatria.models.folder import BUNDLED, ModelFolder


def test_it_is_small_and_whole():
    assert sum(file.stat().st_size for file in BUNDLED.rglob("*.*")) < 20e6
    assert ModelFolder(BUNDLED).ensemble() == [0]
    assert autoatria.load_model("bundled").labels == {"LA": 1, "RA": 2}
    others = {"LV": 3, "RV": 4, "aorta": 5, "PA": 6, "SVC": 7, "IVC": 8}
    assert autoatria.load_model("bundled", labels="all").labels == {"LA": 1, "RA": 2} | others


def test_it_finds_both_atria_of_a_phantom_and_labels_only_picks_among_them(tmp_path):
    image, truth, grid = make_phantom(3, (2, 2, 2))
    scan = save(tmp_path / "a.nii", image, grid)
    both, left, whole = (
        autoatria.load_model("bundled", labels=labels).predict(scan).stored_mask() for labels in (None, "LA", "all")
    )
    assert min(dice(both == label, truth == label) for label in (1, 2)) > 0.75
    assert np.array_equal(left, both == 1)
    assert np.array_equal(whole * (whole <= 2), both)
    assert whole.max() > 2


def test_it_is_the_default_only_where_there_is_no_work_folder(phantoms, trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert autoatria.predict(phantoms / "scans/p10.nii.gz", "a").done["p10"].model.startswith("bundled (fold 0,")
    (tmp_path / "autoatria_work").mkdir()
    with pytest.raises(autoatria.UserError, match=r"no trained model here.*-m bundled"):
        autoatria.predict(phantoms / "scans/p10.nii.gz", "b")
    shutil.copytree(trained / "model", tmp_path / "autoatria_work/model")
    assert autoatria.predict(phantoms / "scans/p10.nii.gz", "b").done["p10"].model.startswith("autoatria_work")


@pytest.mark.parametrize(
    ("labels", "keeps_head"), [("left_atrium:1", True), ("1", True), ("RA:2", True), ("thrombus:2", False)]
)
def test_it_can_be_fine_tuned_and_keeps_the_heads_whose_names_match(phantoms, tmp_path, capsys, labels, keeps_head):
    autoatria.plan_and_preprocess(phantoms / "dataset", tmp_path, labels=labels)
    autoatria.train("roi", tmp_path, fold=3, steps=1, from_="bundled")
    printed = capsys.readouterr().out
    assert "tensors from fold 0 of the bundled model" in printed
    assert ("the structures differ" not in printed) == keeps_head


def test_fine_tuning_on_lge_keeps_its_spacing_or_that_of_the_earlier_model(tmp_path):
    for number in range(2):
        image, truth, grid = make_phantom(number, (4, 4, 4))
        fine = Grid.of(image.shape, (0.625, 1.25, 1.25), grid.direction)
        for folder, voxels in (("images", image), ("labels", truth)):
            save(tmp_path / f"lge/{folder}/p{number}.nii.gz", voxels, fine)

    autoatria.plan_and_preprocess(tmp_path / "lge", tmp_path / "work", labels="LA:1")
    autoatria.train("roi", tmp_path / "work", fold=0, steps=1, from_="bundled")
    assert ModelFolder.find(tmp_path / "work").load_manifest().stages["roi"].grid.spacing == (1.35, 1.35, 1.35)

    # Release 0.4.0's model would have fixed this spacing, and the folder's other folds must still train.
    manifest = tmp_path / "work/model/model.json"
    earlier = json.loads(manifest.read_text())
    earlier["stages"]["roi"]["grid"]["spacing"] = [1.6] * 3
    manifest.write_text(json.dumps(earlier))
    autoatria.train("roi", tmp_path / "work", fold=1, steps=1, from_="bundled")
    assert ModelFolder.find(tmp_path / "work").load_manifest().stages["roi"].grid.spacing == (1.6, 1.6, 1.6)


def test_it_finds_the_atrium_of_a_real_scan_whose_header_lies(tmp_path):
    if not (SHARED / "heart.tar.xz").exists():
        pytest.skip("the Heart scans are not here")
    shutil.unpack_archive(SHARED / "heart.tar.xz", tmp_path, filter="data")
    voxels, reference = (load(next(tmp_path.rglob(f"{kind}/la_007.nii"))) for kind in ("imagesTr", "labelsTr"))
    save(tmp_path / "scan.nii.gz", voxels, Grid.of(voxels.shape, (1.25, 1.25, 1.37), np.eye(3)))
    assert command("predict", "-i", "scan.nii.gz", "-o", "out", cwd=tmp_path).returncode == 0
    assert dice(load(tmp_path / "out/scan.nii.gz") == 1, reference > 0) > 0.9
    assert "seems to lie as orientation=ASR, not LPS" in rows(tmp_path / "out/results.csv")[0]["flags"]


def test_8_bit_weights_are_a_quarter_of_the_size_and_give_the_same_mask(phantoms, trained, tmp_path):
    full, compact = (autoatria.export(trained, tmp_path / f"{flag}.zip", compact=flag) for flag in (False, True))
    assert compact.stat().st_size < 0.28 * full.stat().st_size
    model = ModelFolder.find(compact)
    assert load_file(model.weights(0, "roi"))["head.weight"].dtype == torch.int8
    masks = (autoatria.load_model(path).predict(phantoms / "scans/p10.nii.gz").mask for path in (full, compact))
    assert dice(*map(sitk.GetArrayFromImage, masks)) > 0.99


@pytest.mark.parametrize("lie", ["SLP", "PIR"])
def test_a_false_orientation_is_set_right_and_flagged_unless_the_user_insists(trained, tmp_path, lie):
    image, truth, grid = make_phantom(60, (3.4, 3.4, 3.8))
    scan = save(tmp_path / "a.nii.gz", image, Grid.of(image.shape, grid.spacing, axis_directions(lie)))
    findings = autoatria.predict(scan, tmp_path / "out", trained).done["a"]
    assert dice(load(tmp_path / "out/a.nii.gz"), truth) > 0.85
    assert f"orientation=LPS, not {lie}" in findings.flags[0]
    assert findings.correction.startswith("spacing=3.4,3.4,3.8 orientation=LPS")
    insisted = autoatria.predict(scan, tmp_path / "out", trained, orientation=lie).done["a"]
    assert insisted.flags
    assert not insisted.correction
