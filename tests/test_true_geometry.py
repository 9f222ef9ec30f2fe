"""Headers that lie, headers that only look like those, and what is remembered of either."""

import json
import shutil

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from helpers import BODY, SHAPE, box_mask, dice, load, noisy_image, rows, save

import autoatria
from autoatria import UserError
from autoatria.datasets.phantom import make_phantom
from autoatria.geometry.grid import Grid, axis_directions
from autoatria.segmentation import candidates

TRUE, FALSE = (3.4, 3.4, 3.8), (5.4, 5.4, 3.0)
CORRECTED_ML = 6 * 6 * 5 * 0.625 * 0.625 * 1.25 / 1000


def remembering(work, header, true):
    """The model, as if its training scans had had this header and this true geometry."""
    path = work / "model/model.json"
    manifest = json.loads(path.read_text())
    geometries = ({"spacing": spacing, "orientation": letters} for spacing, letters in (header, true))
    manifest["plan"]["corrections"] = [dict(zip(("header", "true"), geometries))]
    path.write_text(json.dumps(manifest))
    return work


def volume_of(out):
    return float(rows(out / "results.csv")[0]["volume_ml"])


@pytest.fixture
def two_with_one_header(tmp_path):
    """An honest scan and a misheaded one. Returns their true volumes of LA."""
    volumes = {}
    for name, spacing in (("honest", FALSE), ("misheaded", TRUE)):
        image, truth, grid = make_phantom(70, spacing)
        save(tmp_path / f"in/{name}.nii.gz", image, Grid.of(image.shape, FALSE, np.eye(3)))
        volumes[name] = (truth == 1).sum() * grid.voxel_ml
    return volumes


def test_a_remembered_spacing_is_taken_only_where_the_scan_fits_it(trained_copy, two_with_one_header, tmp_path):
    done = autoatria.predict(
        tmp_path / "in", tmp_path / "out", remembering(trained_copy, (FALSE, "LPS"), (TRUE, "LPS"))
    ).done
    assert {name: own.measures["LA"].volume_ml for name, own in done.items()} == pytest.approx(
        two_with_one_header, rel=0.15
    )
    assert (done["honest"].correction, done["misheaded"].corrected.true.spacing) == ("", TRUE)
    assert "so the header stands" in done["honest"].notes[-1]
    assert "fits spacing=3.4,3.4,3.8 clearly better" in done["misheaded"].notes[0]
    assert not done["misheaded"].flags


def test_a_remembered_orientation_is_taken_only_where_the_scan_fits_it(trained_copy, tmp_path):
    image, truth, _ = make_phantom(70, (3.6, 3.6, 3.6))
    model = remembering(trained_copy, ((3.6,) * 3, "RAS"), ((3.6,) * 3, "LPS"))
    header = Grid.of(image.shape, (3.6,) * 3, axis_directions("RAS"))
    save(tmp_path / "in/misheaded.nii", image, header)
    save(tmp_path / "in/honest.nii", image[::-1, ::-1], header)
    done = autoatria.predict(tmp_path / "in", tmp_path / "out", model).done
    assert dice(load(tmp_path / "out/misheaded.nii.gz"), truth) > 0.85
    assert dice(load(tmp_path / "out/honest.nii.gz")[::-1, ::-1], truth) > 0.85
    assert [(bool(own.corrected), own.flags) for own in done.values()] == [(False, []), (True, [])]


def test_with_no_clear_winner_the_header_stands_and_both_volumes_are_flagged(
    trained_copy, two_with_one_header, tmp_path, monkeypatch
):
    monkeypatch.setattr(candidates, "CLEARLY", 1e6)
    model, scan = remembering(trained_copy, (FALSE, "LPS"), (TRUE, "LPS")), tmp_path / "in/misheaded.nii.gz"
    result = autoatria.load_model(model).predict(scan)
    (flag,) = (own for own in result.remarks if own.code == "unsure_geometry")
    assert (result.correction, flag.values["header_ml"]) == ("", result.volume_ml())
    assert "Settle it with spacing=5.4,5.4,3, or with spacing=3.4,3.4,3.8" in str(flag)
    settled = autoatria.load_model(model, spacing="3.4,3.4,3.8").predict(scan)
    assert (settled.flags, settled.volume_ml()) == ([], pytest.approx(flag.values["other_ml"]))
    insisted = autoatria.load_model(model, spacing="5.4,5.4,3").predict(scan)
    assert "unsure_geometry" not in [own.code for own in insisted.remarks]


@pytest.mark.parametrize(("slices", "voxel_ml"), [(88, 0.625 * 0.625 * 1.25 / 1000), (110, 0.001)])
def test_a_public_sets_name_counts_only_on_a_file_that_has_not_been_resampled(tmp_path, slices, voxel_ml):
    mask = box_mask(255, (16, 14, slices))
    path = save(tmp_path / "A/laendo.nrrd", mask, Grid.of(mask.shape, (1, 1, 1), np.eye(3)))
    assert autoatria.describe_mask(path).volume_ml() == pytest.approx(mask[BODY].size * voxel_ml)


@pytest.mark.parametrize(("slices", "is_flagged"), [(88, True), (60, False)])
def test_with_no_model_to_weigh_it_a_file_just_like_a_public_sets_is_flagged(tmp_path, capsys, slices, is_flagged):
    grid = Grid.of((16, 14, slices), (1, 1, 1), np.eye(3))
    save(tmp_path / "images/renamed.nrrd", noisy_image(shape=grid.shape), grid)
    mask = save(tmp_path / "labels/renamed.nrrd", box_mask(255, grid.shape), grid)
    autoatria.plan_and_preprocess(tmp_path, tmp_path / "work")
    for said in (capsys.readouterr().out, " ".join(autoatria.describe_mask(mask).flags)):
        assert ("0.18 mL" in said and "0.0879 mL" in said and "spacing=0.625,0.625,1.25" in said) == is_flagged
    assert not autoatria.describe_mask(mask, spacing="1,1,1").flags


@pytest.fixture
def predicted(trained, tmp_path):
    """A mask that was predicted under a false header, and its true volume of LA."""
    image, _, _ = make_phantom(70, TRUE)
    scan = save(tmp_path / "a.nii.gz", image, Grid.of(image.shape, (1, 1, 1), np.eye(3)))
    autoatria.predict(scan, tmp_path / "out", trained, spacing=TRUE)
    return tmp_path / "out/a.nii.gz", volume_of(tmp_path / "out")


@pytest.mark.parametrize("name", ["a.nii.gz", "a_edited.nrrd"])
def test_in_its_output_folder_a_mask_keeps_its_geometry_when_it_is_saved_again(predicted, tmp_path, name):
    mask, volume = predicted
    image = sitk.ReadImage(mask)
    bare = sitk.GetImageFromArray(sitk.GetArrayFromImage(image))
    bare.CopyInformation(image)
    sitk.WriteImage(bare, mask.with_name(name))
    autoatria.mesh(mask.with_name(name), tmp_path / "again")
    assert (volume_of(tmp_path / "again"), rows(tmp_path / "again/results.csv")[0]["structure"]) == (volume, "LA")
    assert autoatria.describe_mask(mask.with_name(name)).measures["LA"].volume_ml == pytest.approx(volume, abs=1e-3)


@pytest.mark.parametrize("folder", ["out", "elsewhere"])
def test_a_note_never_overrules_a_header_that_has_changed(predicted, tmp_path, folder):
    halved = nibabel.load(predicted[0]).slicer[::2, ::2, ::2]
    assert b"truly" in halved.header["descrip"].item()
    (tmp_path / folder).mkdir(exist_ok=True)
    halved.to_filename(tmp_path / folder / "a.nii.gz")
    result = autoatria.describe_mask(tmp_path / folder / "a.nii.gz", labels="LA:1")
    assert result.volume_ml() == pytest.approx((halved.get_fdata() == 1).sum() * 0.008)
    # Under that header the atrium holds 2 mL, so its parts may well be flagged too.
    assert [flag.code for flag in result.remarks if not flag.structure] == ["stale_geometry"]
    mended = autoatria.describe_mask(
        tmp_path / folder / "a.nii.gz", labels="LA:1", spacing=np.multiply(TRUE, 2).tolist()
    )
    assert (mended.flags, mended.volume_ml()) == ([], pytest.approx(predicted[1], rel=0.1))


@pytest.mark.parametrize(("spacing", "volume_ml", "codes"), [(1, CORRECTED_ML, []), (2, 1.44, ["stale_geometry"])])
def test_a_note_that_names_no_header_holds_only_for_a_public_sets(spacing, volume_ml, codes):
    image = nibabel.Nifti1Image(box_mask(), np.diag([-spacing, -spacing, spacing, 1]))
    image.header["descrip"] = "truly spacing=0.625,0.625,1.25 orientation=LPS"
    result = autoatria.describe_mask(image)
    assert (result.volume_ml(), [flag.code for flag in result.remarks]) == (pytest.approx(volume_ml), codes)


@pytest.fixture(scope="module")
def fold_all(phantoms, trained, tmp_path_factory):
    """Fold 0's weights stand in for `all`, which saves training it."""
    work = shutil.copytree(trained, tmp_path_factory.mktemp("all") / "work")
    (work / "model/fold_0").rename(work / "model/fold_all")
    autoatria.train("cascade", work, fold="all", steps=400, locator_share=0.4)
    return work


@pytest.mark.parametrize("has_limits", [True, False])
@pytest.mark.parametrize("letters", ["LPS", "RPS", "LAS", "LPI"])
def test_fold_all_is_checked_as_any_model_is(fold_all, tmp_path, letters, has_limits):
    model = shutil.copytree(fold_all / "model", tmp_path / "model")
    if not has_limits:
        (model / "quality.json").unlink()
    image, truth, _ = make_phantom(60, TRUE)
    scan = save(tmp_path / "a.nii", image, Grid.of(image.shape, TRUE, axis_directions(letters)))
    result = autoatria.load_model(model).predict(scan)
    assert dice(result.stored_mask(), truth) > 0.85
    assert [flag.code for flag in result.remarks] == ["no_limits"] * (not has_limits) + ["reoriented"] * (
        letters != "LPS"
    )


@pytest.mark.parametrize("spacing", [(30, 30, 30), (100, 100, 100), (1, 1, 30), (25, 25, 25)])
def test_a_spacing_that_no_scan_has_is_refused_and_the_remedy_works(trained, tmp_path, spacing):
    image, _, _ = make_phantom(60, TRUE)
    scan = save(tmp_path / "a.nii", image, Grid.of(image.shape, spacing, np.eye(3)))
    (failure,) = autoatria.predict(scan, tmp_path / "out", trained).failures
    assert "past the limit of 25 mm a voxel, 2500 mm a side and 1200 litres" in failure.cause
    assert autoatria.predict(scan, tmp_path / "out", trained, spacing=TRUE).exit_status == 0


def test_a_scan_too_large_for_a_fine_model_to_search_is_refused(tmp_path):
    for n in range(2):
        save(tmp_path / f"data/images/c{n}.nii", noisy_image(n))
        save(tmp_path / f"data/labels/c{n}.nii", box_mask())
    autoatria.run(tmp_path / "data", tmp_path / "work", fold=0, steps=1)
    scan = save(tmp_path / "a.nii", noisy_image(shape=(40, 40, 40)), Grid.of((40, 40, 40), (24, 24, 24), np.eye(3)))
    with pytest.raises(UserError, match=r"a.nii: searching its 960 × 960 × 960 mm .* past the limit"):
        autoatria.load_model(tmp_path / "work").predict(scan)


def test_a_users_mask_that_the_scan_cuts_off_is_flagged():
    cut = np.zeros(SHAPE, np.uint8)
    cut[4:10, 3:9, :5] = 1
    codes = [
        [flag.code for flag in autoatria.describe_mask(sitk.GetImageFromArray(mask.T)).remarks]
        for mask in (cut, box_mask())
    ]
    assert codes == [["edge_contact"], []]
