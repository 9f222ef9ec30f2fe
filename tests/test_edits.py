"""A user's corrections are kept, measured, and learned from."""

import shutil

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from helpers import load, noisy_image, rows, save
from test_dicom import write_series

from autoatria import UserError, api
from autoatria.datasets.phantom import make_phantom
from autoatria.geometry.grid import Grid, axis_directions
from autoatria.outputs import ledger
from autoatria.outputs.decisions import Decision
from autoatria.outputs.entry import Entry, load_entries
from autoatria.outputs.overview import write_results
from autoatria.outputs.own_scans import ScanFinder
from autoatria.outputs.trail import Trail
from autoatria.planning.sources import DatasetFiles
from autoatria.planning.work import WorkFolder
from autoatria.storage import digest_files

SPACING = (3.1, 3.3, 3.6)
VOXEL_ML = np.prod(SPACING) / 1000
TRUE = {"spacing": SPACING, "orientation": "LPS"}


class Folder:
    """An output folder of scans whose headers are wrong, so that every figure shows whether the truth was kept."""

    def __init__(self, root, model, count):
        self.scans, self.out, self.model = root / "scans", root / "out", model
        for name, seed in zip("abcde"[:count], range(50, 55)):
            image, _, grid = make_phantom(seed, SPACING)
            save(self.scans / f"{name}.nii.gz", image, Grid.of(grid.shape, (1, 1, 1), axis_directions("SRA")))
        self.mask = self.out / "a.nii.gz"
        self.predict()
        self.predicted = load(self.mask)

    def predict(self, **settings):
        return api.predict(self.scans, self.out, self.model, **TRUE, **settings)

    def column(self, name, case="a"):
        return [row[name] for row in rows(self.out / "results.csv") if row["case"] == case]

    def decide(self, case, review):
        fingerprint = load_entries(self.out)[case].fingerprint
        Decision(case=case, fingerprint=fingerprint, review=review).store(self.out)
        write_results(self.out)


@pytest.fixture
def folder(trained, tmp_path):
    return Folder(tmp_path, trained, 1)


def edit(path, change, target=None, crop=False):
    """Save as the editors do, through ITK, which drops the header's note of the true geometry."""
    image = sitk.ReadImage(path)
    voxels = change(sitk.GetArrayFromImage(image).T.astype(np.int16))
    edited = sitk.GetImageFromArray(voxels.T)
    edited.CopyInformation(image)
    if crop:
        inside = np.argwhere(voxels)
        edited = edited[tuple(slice(int(low), int(high) + 1) for low, high in zip(inside.min(0), inside.max(0)))]
    sitk.WriteImage(edited, target or path)
    return voxels


def shaved(voxels):
    """Take the top slice off the left atrium."""
    top = voxels[..., np.argwhere(voxels == 1)[:, 2].max()]
    top[top == 1] = 0
    return voxels


def left_ml(voxels):
    return pytest.approx((voxels == 1).sum() * VOXEL_ML, abs=1e-3)


def test_an_edit_is_kept_and_measured_in_the_true_geometry_whatever_the_settings(folder, capsys):
    dice, surface = folder.column("expected_dice"), (folder.out / "meshes/a_LA.stl").read_bytes()
    assert (folder.column("edited"), all(dice)) == (["", ""], True)
    voxels, saved = edit(folder.mask, shaved), folder.mask.read_bytes()
    for settings in ({}, {}, {"tta": True, "uncertainty": True}):
        outcome = folder.predict(**settings)
        assert (outcome.exit_status, outcome.edited, folder.mask.read_bytes()) == (0, ["a"], saved)
        assert (float(folder.column("volume_ml")[0]), folder.column("edited")) == (left_ml(voxels), ["mask", "mask"])
        assert np.array_equal(load(folder.out / "unedited/a.nii.gz"), folder.predicted)
        assert np.array_equal(load(folder.out / "corrected/a_mask.nii.gz"), voxels)
        assert [*map(bool, folder.column("expected_dice"))] == [False, True]
    assert (folder.out / "meshes/a_LA.stl").read_bytes() != surface
    assert capsys.readouterr().out.count("1 already done") == 1
    assert [*api.mesh(folder.out, folder.out.with_name("meshed")).done] == ["a"]


@pytest.mark.parametrize(
    ("source", "target", "crop"),
    [
        ("a.nii.gz", "a.nii.gz", True),
        ("corrected/a_mask.nii.gz", "a.nii.gz", True),
        ("corrected/a_mask.nii.gz", "corrected/a_mask.nii.gz", False),
    ],
)
def test_an_edit_that_is_cropped_or_in_the_true_geometry_goes_back_on_its_scan(folder, source, target, crop):
    voxels = edit(folder.out / source, shaved, folder.out / target, crop)
    assert (folder.predict().edited, folder.predict().edited) == (["a"], ["a"])
    assert np.array_equal(load(folder.mask), voxels)
    assert sitk.ReadImage(folder.mask).GetSpacing() == (1, 1, 1)


def test_a_structure_that_is_only_painted_over_keeps_the_models_verdict(folder):
    def grown(voxels):
        voxels[tuple(np.argwhere(voxels == 2)[-5:].T)] = 1
        return voxels

    _, right = folder.column("expected_dice")
    edit(folder.mask, grown)
    assert (folder.predict().edited, folder.column("expected_dice")) == (["a"], ["", right])


def test_saving_again_is_no_edit_and_an_edit_can_be_taken_back(folder):
    folder.decide("a", "accepted")
    edit(folder.mask, lambda voxels: voxels)
    assert (folder.predict().edited, folder.column("review")) == ([], ["accepted", "accepted"])
    for take_back in (folder.mask.unlink, lambda: shutil.copy(folder.out / "unedited/a.nii.gz", folder.mask)):
        edit(folder.mask, shaved)
        outcome = folder.predict()
        assert (outcome.edited, outcome.lapsed, folder.column("review")) == (["a"], ["a"], ["", ""])
        take_back()
        assert (folder.predict().edited, folder.column("review")) == ([], ["accepted", "accepted"])
        assert np.array_equal(load(folder.mask), folder.predicted)
        assert not (folder.out / "unedited/a.nii.gz").exists()


def test_an_accepted_mask_that_a_model_replaces_is_kept_aside_with_its_rows(folder):
    folder.decide("a", "accepted")
    assert (folder.predict(formats="ply").lapsed, (folder.out / "earlier").exists()) == ([], False)
    assert (folder.predict(labels="LA").lapsed, folder.column("review")) == (["a"], [""])
    (aside,) = (folder.out / "earlier").iterdir()
    assert np.array_equal(load(aside / "a.nii.gz"), folder.predicted)
    assert [row["review"] for row in rows(aside / "results.csv")] == ["accepted", "accepted"]


def test_an_edit_that_cannot_be_used_stays_with_advice_that_keeps_it(folder):
    def refusal(path):
        saved = path.read_bytes()
        (failure,) = folder.predict().failures
        assert (path.read_bytes(), "overwrite" in str(failure)) == (saved, False)
        return str(failure)

    edit(folder.mask, lambda voxels: np.where(voxels == 2, 7, voxels))
    assert "no structure's: 7. Save it with 1 for LA, 2 for RA" in refusal(folder.mask)
    voxels = edit(folder.mask, lambda voxels: shaved(np.where(voxels == 7, 2, voxels)))
    edit(folder.out / "corrected/a_mask.nii.gz", lambda voxels: voxels * (voxels == 1))
    assert "have been edited, and they differ" in refusal(folder.mask)
    (folder.out / "corrected/a_mask.nii.gz").unlink()
    (folder.out / "meshes/a_LA.stl").write_text("mine")
    assert "Move your version out" in refusal(folder.out / "meshes/a_LA.stl")
    (folder.out / "meshes/a_LA.stl").unlink()
    assert (folder.predict().edited, float(folder.column("volume_ml")[0])) == (["a"], left_ml(voxels))
    save(folder.mask, voxels[::2, ::2, ::2], Grid.of(voxels[::2, ::2, ::2].shape, (2, 2, 2), np.eye(3)))
    assert "with the scan as its reference volume" in refusal(folder.mask)


def test_an_edit_saved_under_another_name_is_pointed_out(folder, capsys):
    edit(folder.mask, shaved, folder.out / "a.nii.seg.nrrd")
    assert folder.predict().edited == []
    assert "a.nii.seg.nrrd is not used. If it is an edit, export it as a.nii.gz" in capsys.readouterr().out


@pytest.mark.parametrize("is_measured", [False, True])
def test_overwrite_moves_an_edit_aside(folder, is_measured):
    voxels = edit(folder.mask, shaved)
    assert not is_measured or folder.predict().edited
    assert folder.predict(overwrite=True).edited == []
    assert np.array_equal(load(folder.mask), folder.predicted)
    (aside,) = folder.out.glob("earlier/*/a.nii.gz")
    assert np.array_equal(load(aside), voxels)


@pytest.mark.parametrize("moves", [0, 1, 4])
@pytest.mark.parametrize("name", ["a.nii.gz", "corrected/a_mask.nii.gz", None])
def test_a_kill_among_the_moves_neither_loses_an_edit_nor_makes_one_up(folder, monkeypatch, name, moves):
    voxels = edit(folder.out / name, shaved) if name else None
    move, allowed = ledger._move, iter(range(moves))

    def dying(*paths):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        move(*paths)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ledger, "_move", dying)
        folder.predict(labels="LA")
    folder.predict()
    assert folder.column("edited") == ["mask" if name else ""] * 2
    assert np.array_equal(load(folder.mask), voxels if name else folder.predicted)


def with_new_vein(parts):
    """Call the top third of the left atrium a further vein, and the rest of it its body."""
    is_left = (parts == 1) | ((parts > 10) & (parts < 20))
    heights = np.argwhere(is_left)[:, 2]
    parts[is_left] = np.where(heights > np.percentile(heights, 67), 17, 1)
    return parts


@pytest.mark.parametrize("crop", [False, True])
def test_corrected_parts_are_used_as_they_are_and_hold_their_mask_in_place(folder, tmp_path, crop):
    path, dice = folder.out / "parts/a.nii.gz", folder.column("expected_dice")
    edit(path, lambda parts: parts)
    assert folder.predict().edited == []
    folder.decide("a", "accepted")
    parts = edit(path, lambda parts: with_new_vein(np.where(folder.predicted == 1, 1, parts)), crop=crop)
    for settings in ({}, {"labels": "LA"}):
        folder.predict(**settings)
        assert (folder.column("edited"), folder.column("review")) == (["parts", "parts"], ["", ""])
        assert (float(folder.column("body_volume_ml")[0]), folder.column("veins")[0]) == (left_ml(parts), "1")
        assert np.array_equal(load(path), parts) and np.array_equal(load(folder.mask), folder.predicted)
        assert folder.column("expected_dice") == dice
    meshed = tmp_path / "meshed"
    assert api.mesh(folder.out, meshed).done["a"].measures["LA"].body_volume_ml == left_ml(parts)
    path.unlink()
    assert folder.predict().edited == []
    assert api.mesh(folder.out, meshed).done["a"].measures["LA"].body_volume_ml != left_ml(parts)
    edit(meshed / "parts/a.nii.gz", lambda _: parts)
    outcome = api.mesh(folder.out, meshed)
    assert (outcome.edited, outcome.done["a"].measures["LA"].body_volume_ml) == (["a"], left_ml(parts))


def test_label_tables_name_the_masks_values_in_the_reports_colours(folder):
    slicer, snap = ((folder.out / f"colours/mask_{name}").read_text() for name in ("slicer.ctbl", "itksnap.txt"))
    assert slicer.splitlines()[-2:] == ["1 LA 230 159 0 255", "2 RA 86 180 233 255"]
    assert snap.splitlines()[-2:] == ['1 230 159 0 1 1 1 "LA"', '2 86 180 233 1 1 1 "RA"']
    assert "16 common_trunk 140 70 190 255" in (folder.out / "colours/parts_slicer.ctbl").read_text()


def test_accepted_and_edited_cases_teach_a_model_whose_scores_are_marked(trained, tmp_path, capsys):
    folder, work = Folder(tmp_path, trained, 5), tmp_path / "work"
    with pytest.raises(UserError, match="none of its masks has been accepted or edited"):
        api.plan_and_preprocess(folder.out, work)
    voxels = edit(folder.mask, shaved)
    edit(folder.out / "b.nii.gz", shaved)
    with pytest.raises(UserError, match=r"a\.nii\.gz: it has changed since predict ran"):
        api.plan_and_preprocess(folder.out, work)
    folder.predict()
    for case, review in (("b", "rejected"), ("c", "accepted"), ("d", "accepted")):
        folder.decide(case, review)
    api.plan_and_preprocess(folder.out, work)
    cases = WorkFolder(work).load().fingerprint.cases
    assert {case.name: case.model_drawn for case in cases} == {"a": "edited", "c": "accepted", "d": "accepted"}
    assert (cases[0].spacing, cases[0].structures[1].volume_ml) == (pytest.approx(SPACING), left_ml(voxels))

    folder.scans = folder.scans.rename(tmp_path / "moved")
    with pytest.raises(UserError, match="Add the folder that holds it now with another -i"):
        api.plan_and_preprocess(folder.out, work)
    api.plan_and_preprocess([folder.out, folder.scans], work)
    assert WorkFolder(work).load().fingerprint.cases == cases

    scores = api.train("cascade", work, fold=0, steps=2, from_=trained)
    assert scores and all(score.model_drawn and score.dice > 0.8 for score in scores)
    assert "A model drew the reference of 1 case" in capsys.readouterr().out
    assert "A model drew this reference" in (work / "report.html").read_text("utf-8")
    api.predict(folder.scans, tmp_path / "again", work, **TRUE)
    drawn = {own.case: own.model_drawn for own in api.evaluate(tmp_path / "again", folder.out, tmp_path / "s").scores}
    assert drawn == {"a": "edited", "b": "edited", "c": "accepted", "d": "accepted", "e": "unreviewed"}


def test_an_output_folder_joins_a_dataset(folder, phantoms, tmp_path):
    folder.decide("a", "accepted")
    listing = f"datasets:\n- path: out\n- path: {phantoms / 'dataset'}\n  labels: RA:2,LA:1\n  cases: p0\n"
    (tmp_path / "both.yaml").write_text(listing)
    api.plan_and_preprocess(tmp_path / "both.yaml", tmp_path / "work")
    cases = WorkFolder(tmp_path / "work").load().fingerprint.cases
    assert [(case.name, case.model_drawn) for case in cases] == [("a", "accepted"), ("p0", "")]
    assert cases[0].structures[1].volume_ml == left_ml(folder.predicted)


@pytest.mark.parametrize("is_zipped", [False, True])
def test_an_edited_dicom_cases_scan_is_found_and_its_dicom_seg_follows_the_edit(trained, tmp_path, is_zipped):
    image, _, grid = make_phantom(50, SPACING)
    study = {"StudyInstanceUID": "1.2.4", "FrameOfReferenceUID": "1.2.5", "SliceThickness": 3}
    write_series(tmp_path / "in/visit", image, grid, **study)
    if is_zipped:
        shutil.make_archive(tmp_path / "in/study", "zip", tmp_path / "in", "visit")
        shutil.rmtree(tmp_path / "in/visit")
    api.predict(tmp_path / "in", tmp_path / "out", trained, dicom_seg=True)
    voxels = edit(tmp_path / "out/visit.nii.gz", shaved)
    assert api.predict(tmp_path / "in", tmp_path / "out", trained, dicom_seg=True).edited == ["visit"]
    assert np.count_nonzero(pydicom.dcmread(tmp_path / "out/dicom_seg/visit.dcm").pixel_array) == (voxels > 0).sum()
    api.plan_and_preprocess(tmp_path / "out", tmp_path / "work")
    work = WorkFolder(tmp_path / "work")
    assert work.load().fingerprint.cases[0].structures[1].volume_ml == left_ml(voxels)
    assert DatasetFiles.load(work.sources).changed() == []


def test_every_channel_of_a_scan_is_found_again(tmp_path):
    files = tuple(save(tmp_path / f"a_000{channel}.nii", noisy_image(channel)) for channel in range(2))
    entry = Entry(command="predict", case="a", trail=Trail.to(files[0]), input_digest=digest_files(files), channels=2)
    assert ScanFinder().channels_of(entry) == files
    save(files[1], noisy_image(2))
    assert ScanFinder().channels_of(entry) is None
