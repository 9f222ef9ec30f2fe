import errno
import os
import shutil
import sys
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from helpers import dice, grids, load, noisy_image, rows, save
from hypothesis import given, settings
from hypothesis import strategies as st
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

from autoatria import api
from autoatria.datasets.phantom import make_phantom
from autoatria.errors import UserError
from autoatria.geometry.grid import Grid, axis_directions
from autoatria.geometry.orientation import Turn
from autoatria.segmentation.cascade import Cascade
from autoatria.storage import locked
from autoatria.surfaces.polydata import from_polydata

IMAGE, TRUTH, GRID = make_phantom(50, (3.1, 3.3, 3.6))


@pytest.fixture(scope="module")
def predict_one(trained, tmp_path_factory):
    def predict(voxels, grid=GRID, suffix=".nii.gz", **options):
        folder = tmp_path_factory.mktemp("one")
        assert (
            api.predict(save(folder / f"a{suffix}", voxels, grid), folder / "out", trained, **options).exit_status == 0
        )
        return folder / "out"

    return predict


@pytest.fixture(scope="module")
def baseline(predict_one):
    return load(predict_one(IMAGE) / "a.nii.gz")


@pytest.fixture
def scans(phantoms, tmp_path):
    return shutil.copytree(phantoms / "scans", tmp_path / "in")


def mesh_centre(path):
    reader = vtkXMLPolyDataReader()
    reader.SetFileName(str(path))
    reader.Update()
    return from_polydata(reader.GetOutput()).volume_and_centroid()[1]


def mask_centre(path, label=1):
    shapes = sitk.LabelShapeStatisticsImageFilter()
    shapes.Execute(sitk.ReadImage(path))
    return shapes.GetCentroid(label)


def files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_an_unseen_scan_gets_its_mask_meshes_and_table(predict_one):
    out = predict_one(IMAGE, tta=True)
    mask = load(out / "a.nii.gz")
    assert dice(mask, TRUTH) > 0.85
    assert sorted(path.name for path in (out / "meshes").iterdir()) == ["a_LA.stl", "a_LA.vtp", "a_RA.stl", "a_RA.vtp"]
    left, right = rows(out / "results.csv")
    assert (left["case"], left["structure"], left["flags"], right["structure"]) == ("a", "LA", "", "RA")
    assert float(left["volume_ml"]) == pytest.approx((mask == 1).sum() * 3.1 * 3.3 * 3.6 / 1000, abs=1e-3)
    assert not (out / "corrected").exists()


@settings(max_examples=12)
@given(grids(), st.sampled_from([".nii.gz", ".nrrd", ".mha"]))
def test_any_axis_order_and_tilt_gives_the_same_mask_with_the_mesh_on_it(predict_one, baseline, pose, suffix):
    turn = Turn(*GRID.axes_along(axis_directions(pose.orientation)))
    turned = turn.apply_to_grid(GRID)
    grid = Grid.of(turned.shape, turned.spacing, pose.direction, pose.origin)
    out = predict_one(turn.apply(IMAGE), grid, suffix)
    assert dice(load(out / "a.nii.gz"), turn.apply(baseline)) > 0.998
    assert np.allclose(sitk.ReadImage(out / "a.nii.gz").GetDirection(), grid.direction.ravel(), atol=1e-4)
    assert np.allclose(mesh_centre(out / "meshes/a_LA.vtp"), mask_centre(out / "a.nii.gz"), atol=0.05)


@settings(max_examples=4)
@given(st.tuples(*[st.floats(1.8, 4.5)] * 3))
def test_any_spacing_comes_back_on_its_own_grid(predict_one, spacing):
    image, truth, grid = make_phantom(50, spacing)
    assert dice(load(predict_one(image, grid) / "a.nii.gz"), truth) > 0.85


@pytest.mark.parametrize(("scale", "offset", "spikes"), [(1e-6, 0, 0), (3e4, -1e7, 0), (1, 1e9, 0), (1, 0, 12)])
def test_intensity_scale_offset_and_spikes_do_not_matter(predict_one, baseline, scale, offset, spikes):
    voxels = IMAGE * float(scale) + offset
    where = np.random.default_rng(0).integers(20, 45, (3, spikes))
    voxels[tuple(where)] = np.resize([1e12, -1e12], spikes)
    assert dice(load(predict_one(voxels) / "a.nii.gz"), baseline) >= 0.995


def test_a_corrected_header_keeps_the_mask_on_the_file_and_the_mesh_true(predict_one, baseline, tmp_path):
    lying = Grid.of(GRID.shape, (1, 1, 1), axis_directions("SRA"))
    out = predict_one(IMAGE, lying, spacing="3.1,3.3,3.6", orientation="lps")
    assert dice(load(out / "a.nii.gz"), baseline) > 0.998
    assert nibabel.aff2axcodes(nibabel.load(out / "a.nii.gz").affine) == ("S", "R", "A")
    assert np.allclose(mesh_centre(out / "meshes/a_LA.vtp"), mask_centre(out / "corrected/a_mask.nii.gz"), atol=0.05)
    assert np.array_equal(load(out / "corrected/a_image.nii.gz"), IMAGE)
    assert "spacing=3.1,3.3,3.6 orientation=LPS" in rows(out / "results.csv")[0]["correction"]
    # The mask alone is enough for a later command to get the true volume.
    api.mesh(shutil.copy(out / "a.nii.gz", tmp_path), tmp_path / "again")
    assert rows(tmp_path / "again/results.csv")[0]["volume_ml"] == rows(out / "results.csv")[0]["volume_ml"]


def test_a_model_corrects_loose_scans_with_its_training_sets_header_only(tmp_path):
    for n in range(2):
        for channel in range(2):
            save(tmp_path / f"data/images/c{n}_000{channel}.nii", noisy_image(2 * n + channel))
        save(tmp_path / f"data/labels/c{n}.nii", (noisy_image(2 * n) > 150).astype(np.int16) * 550)
    api.run(tmp_path / "data", tmp_path / "work", orientation="ASR", fold=0, steps=40, **{"roi.margin": 0.1})
    for channel in range(2):
        save(tmp_path / f"in/same_000{channel}.nii", noisy_image(channel))
        save(tmp_path / f"in/other_000{channel}.nii", noisy_image(channel), Grid.of((16, 14, 12), (1, 1, 2), np.eye(3)))
    save(tmp_path / "in/lone_0000.nii", noisy_image())
    outcome = api.predict(tmp_path / "in", tmp_path / "out", tmp_path / "work")
    assert {name: "ASR" in found.correction for name, found in outcome.done.items()} == {"other": False, "same": True}
    assert "lone_0000" in str(outcome.failures[0])
    assert np.unique(load(tmp_path / "out/same.nii.gz")).tolist() == [0, 550]


def test_a_bad_file_or_a_crash_costs_only_its_own_case(scans, trained, tmp_path, monkeypatch):
    (scans / "broken.nii.gz").write_bytes((scans / "p10.nii.gz").read_bytes()[:5000])
    save(scans / "crash.nii", IMAGE, GRID)
    segment = Cascade.segment
    monkeypatch.setattr(
        Cascade,
        "segment",
        lambda self, scan, *given: 1 / 0 if scan.shape == GRID.shape else segment(self, scan, *given),
    )
    outcome = api.predict(scans, tmp_path / "out", trained)
    assert (sorted(outcome.done), outcome.exit_status) == (["p10", "p11"], 1)
    flags = {row["case"]: row["flags"] for row in rows(tmp_path / "out/results.csv")}
    assert "incomplete" in flags["broken"]
    assert "crash.nii: work on it stopped with ZeroDivisionError" in flags["crash"]


def test_a_rerun_redoes_only_what_a_new_input_model_or_setting_changes(scans, trained_copy, tmp_path, monkeypatch):
    segment, calls = Cascade.segment, []
    monkeypatch.setattr(Cascade, "segment", lambda *arguments: calls.append(None) or segment(*arguments))

    def redone(**options):
        calls.clear()
        assert api.predict(scans, tmp_path / "out", trained_copy, **options).exit_status == 0
        return len(calls)

    assert (redone(), redone()) == (2, 0)
    save(scans / "p10.nii.gz", IMAGE, GRID)
    assert redone() == 1
    assert load(tmp_path / "out/p10.nii.gz").shape == GRID.shape
    (tmp_path / "out/meshes/p11_LA.stl").unlink()
    assert redone() == 1
    shutil.copytree(trained_copy / "model/fold_0", trained_copy / "model/fold_all")
    assert redone() == 0
    shutil.copytree(trained_copy / "model/fold_0", trained_copy / "model/fold_3")
    assert (redone(), redone(tta=True)) == (2, 2)
    assert "fold 0+3" in rows(tmp_path / "out/results.csv")[0]["model"]


def test_a_full_disk_leaves_nothing_half_written_and_the_same_command_carries_on(scans, trained, tmp_path, monkeypatch):
    def fill_up(image, file):
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    api.predict(scans, tmp_path / "whole", trained)
    with monkeypatch.context() as patch:
        patch.setattr(nibabel.Nifti1Image, "to_stream", fill_up)
        with pytest.raises(UserError, match=r"p10.nii.gz: No space.*Free some space"):
            api.predict(scans, tmp_path / "out", trained)
    assert not [*(tmp_path / "out").glob("*.nii.gz")]
    api.predict(scans, tmp_path / "out", trained)
    assert files(tmp_path / "out") == files(tmp_path / "whole")


def test_inputs_are_never_overwritten(scans, trained):
    before = files(scans)
    with pytest.raises(UserError, match="output folder is the input folder"):
        api.predict(scans, scans / ".." / "in", trained, overwrite=True)
    assert "replace an input" in str(api.predict(scans / "p10.nii.gz", scans, trained, overwrite=True).failures[0])
    assert before.items() <= files(scans).items()


def test_other_files_and_other_scans_results_need_overwrite(scans, trained, tmp_path):
    out = tmp_path / "out"
    mine = save(out / "p10.nii.gz", TRUTH, GRID).read_bytes()
    assert "not a result of this command" in str(api.predict(scans, out, trained).failures[0])
    assert (out / "p10.nii.gz").read_bytes() == mine
    assert api.predict(scans, out, trained, overwrite=True).exit_status == 0
    namesake = save(tmp_path / "elsewhere/p10.nii.gz", IMAGE, GRID)
    assert "another scan with the same name" in str(api.predict(namesake, out, trained).failures[0])
    assert len([row for row in rows(out / "results.csv") if row["case"] == "p10" and row["volume_ml"]]) == 2


def test_clashing_names_litter_and_an_output_inside_the_input(trained, tmp_path):
    for name in ("a.nii.gz", "a.nrrd", "A.mha", "sub/a.nii.gz", "7_0000.nii", "id/lgemri.nrrd", "id/laendo.nrrd"):
        save(tmp_path / name, IMAGE, GRID)
    for name in ("._a.nii.gz", ".DS_Store", "notes.txt"):
        (tmp_path / name).write_text("litter")
    for _ in range(2):
        outcome = api.predict(tmp_path, tmp_path / "out", trained)
        assert (sorted(outcome.done), outcome.failures) == (["7", "A_mha", "a_nii_gz", "a_nrrd", "id", "sub_a"], [])


def test_two_commands_do_not_share_an_output_folder(scans, trained, tmp_path):
    with locked(tmp_path / "out/.autoatria/lock"), pytest.raises(UserError, match="another command is writing"):
        api.predict(scans, tmp_path / "out", trained)


def test_users_names_stay_text(tmp_path, capsys):
    save(tmp_path / "in/=1+[bold]x.nii", TRUTH, GRID)
    api.mesh(tmp_path / "in", tmp_path / "out", labels={"../../<b>": 1, "@SUM(A1)": 2, "[red]": 9})
    table = rows(tmp_path / "out/results.csv")
    assert [row["structure"] for row in table] == ["../../<b>", "'@SUM(A1)", "[red]"]
    assert table[0]["case"] == "'=1+[bold]x"
    assert {path.parent for path in tmp_path.rglob("*.vtp")} == {tmp_path / "out/meshes"}
    assert "=1+[bold]x: The mask holds no [red]" in capsys.readouterr().out


def test_public_files_are_each_segmented_or_refused_by_name(formats, trained, tmp_path):
    outcome = api.predict(formats, tmp_path, trained)
    assert len(outcome.done) == 10
    refused = sorted(str(failure.subject).removeprefix(f"{formats}/").split(" (")[0] for failure in outcome.failures)
    assert refused == [
        "dicom/two_volumes.dcm",
        "nibabel/example4d.nii.gz",
        "nibabel/example_nifti2.nii.gz",
        "pydicom/MR700",
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such name")
def test_a_name_in_another_encoding_fails_alone_and_is_forgotten_once_renamed(tmp_path):
    path = save(tmp_path / "in/a.nii", TRUTH, GRID)
    odd = Path(shutil.copy(path, path.with_name(os.fsdecode(b"M\xfcller.nii"))))
    assert "not UTF-8" in str(api.mesh(tmp_path / "in", tmp_path / "out").failures[0])
    odd.rename(path.with_name("Müller.nii"))
    assert api.mesh(tmp_path / "in", tmp_path / "out").exit_status == 0
    assert {row["case"] for row in rows(tmp_path / "out/results.csv")} == {"a", "Müller"}


def test_labels_picks_among_a_models_structures(predict_one, baseline, trained):
    out = predict_one(IMAGE, labels="right atrium")
    assert np.array_equal(load(out / "a.nii.gz"), baseline * (baseline == 2))
    assert ([row["structure"] for row in rows(out / "results.csv")], len([*out.glob("meshes/*")])) == (["RA"], 2)
    assert api.load_model(trained, labels="all").labels == {"LA": 1, "RA": 2}
    with pytest.raises(UserError, match=r"the model has no 'LV'. Name some of LA, RA"):
        api.load_model(trained, labels="LV")


def test_a_structure_that_the_scan_cuts_off_casts_no_doubt_on_the_other(tmp_path):
    first = int(np.argwhere(TRUTH == 2)[:, 0].mean()) - 2
    for folder, voxels in (("images", IMAGE), ("labels", TRUTH)):
        save(tmp_path / folder / "a.nii", voxels[first:], Grid.of(voxels[first:].shape, GRID.spacing, np.eye(3)))
    api.mesh(tmp_path, tmp_path / "out", labels="LA:1,RA:2", fibrosis=True)
    table = [
        (row["status"], row["flag_codes"], bool(row["iir_above_1.2"])) for row in rows(tmp_path / "out/results.csv")
    ]
    assert table == [("check", "not_lge", True), ("check", "edge_contact fibrosis_withheld", False)]


def test_a_copy_of_just_the_manifest_and_the_weights_predicts(scans, trained, tmp_path):
    model = shutil.copytree(trained / "model", tmp_path / "model")
    for path in model.rglob("*.*"):
        if path.name != "model.json" and path.suffix != ".safetensors":
            path.unlink()
    assert sorted(api.predict(scans, tmp_path / "out", model).done) == ["p10", "p11"]
