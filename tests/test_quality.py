import shutil

import numpy as np
import pytest
import SimpleITK as sitk
from helpers import dice, load, save
from test_surfaces import ellipsoid

import autoatria
from autoatria.datasets.phantom import make_phantom
from autoatria.geometry.box import Box
from autoatria.quality.calibration import USUAL_SLOPES, Calibration, Trial
from autoatria.quality.limits import Quality
from autoatria.quality.readings import SPREADS, ensemble_readings, shape_readings
from autoatria.scans.scan import Scan

IMAGE, TRUTH, GRID = make_phantom(60, (3.4, 3.4, 3.8))


@pytest.fixture(scope="module")
def model(trained):
    return autoatria.load_model(trained)


def as_image(voxels, spacing=GRID.spacing):
    image = sitk.GetImageFromArray(voxels.T)
    image.SetSpacing(spacing)
    return image


def test_the_api_takes_a_path_or_an_image_and_gives_what_predict_writes(model, trained, tmp_path):
    path = save(tmp_path / "a.nrrd", IMAGE, GRID)
    written = autoatria.predict(path, tmp_path / "out", trained, uncertainty=True).done["a"]
    for scan in (path, str(path), sitk.ReadImage(path)):
        result = model.predict(scan)
        assert np.array_equal(sitk.GetArrayFromImage(result.mask).T, load(tmp_path / "out/a.nii.gz"))
        assert result.mask.GetOrigin() == pytest.approx(GRID.origin)
        assert (result.measures, result.flags) == (written.measures, [])
        assert result.meshes["RA"].volume_and_centroid()[0] == pytest.approx(
            1000 * result.measures["RA"].volume_ml, rel=1e-3
        )
    assert model.labels == {"LA": 1, "RA": 2}
    uncertainty, is_wrong = load(tmp_path / "out/uncertainty/a.nii.gz"), load(tmp_path / "out/a.nii.gz") != TRUTH
    assert uncertainty[is_wrong].mean() > 3 * uncertainty[(TRUTH > 0) & ~is_wrong].mean()


def test_a_poor_or_cut_off_mask_is_flagged_and_an_unusual_protocol_is_only_noted(model):
    def codes(*arguments):
        return [(flag.code, flag.structure) for flag in model.predict(as_image(*arguments)).remarks]

    top = int(np.argwhere(TRUTH == 1).mean(axis=0)[2])
    assert ("edge_contact", "LA") in codes(IMAGE[:, :, :top])
    assert ("not_found", "LA") in codes(np.indices(IMAGE.shape)[0].astype(float))
    assert model.predict(as_image(IMAGE.max() - IMAGE)).flags
    finer = model.predict(as_image(IMAGE.repeat(2, axis=2), GRID.spacing / (1, 1, 2)))
    assert (finer.flags, [flag.code for flag in finer.remarks]) == ([], ["unusual_spacing"])


def test_an_atrium_that_is_cut_off_casts_no_doubt_on_the_other(model):
    right = int(np.argwhere(TRUTH == 2).mean(axis=0)[0])
    result = model.predict(as_image(IMAGE[right:]))
    assert [(flag.code, flag.structure) for flag in result.remarks] == [("edge_contact", "RA")]
    assert result.expected_dice["RA"] < 0.8 < 0.9 < result.expected_dice["LA"]


def test_the_expected_dice_falls_with_the_true_one(trained):
    model = autoatria.load_model(trained, orientation="LPS")
    noise, true, expected = np.random.default_rng(0).normal(0, IMAGE.std(), IMAGE.shape), [], []
    for strength in (0, 1.5, 3, 8):
        result = model.predict(as_image(IMAGE + strength * noise))
        true.append(dice(result.stored_mask() == 1, TRUTH == 1))
        expected.append(result.expected_dice["LA"])
    assert np.argsort(expected).tolist() == np.argsort(true).tolist()
    assert (expected[0], bool(result.summary.about("LA").flags)) == (pytest.approx(true[0], abs=0.03), True)


def test_folds_that_disagree_are_flagged(trained_copy):
    shutil.copytree(trained_copy / "model/fold_0", trained_copy / "model/fold_2")
    assert not autoatria.load_model(trained_copy).predict(as_image(IMAGE)).flags
    autoatria.train("cascade", trained_copy, fold=1, steps=2)
    flags = autoatria.load_model(trained_copy, fold=[0, 1]).predict(as_image(IMAGE)).flags
    assert "The folds disagree about LA" in " ".join(flags)


def test_disagreement_is_one_less_the_dice_between_folds():
    masks = np.array([[1, 1, 1, 1, 0], [0, 1, 1, 1, 1]], float)
    assert ensemble_readings(masks.mean(0), (masks**2).mean(0), 2) == pytest.approx(
        {"doubt": 0, "fold_disagreement": 0.25}
    )
    assert ensemble_readings(np.full(4, 0.8), np.full(4, 0.64), 1) == pytest.approx({"doubt": 0.2})


def test_shape_readings_of_an_ellipsoid_and_of_half_a_ball():
    def readings(inside, grid):
        return shape_readings(inside, Box.whole(inside.shape), Scan.of([inside], grid))

    whole = readings(*ellipsoid((10, 20, 15), (1, 1, 2)))
    spreads = dict(zip(SPREADS, np.divide((10, 20, 15), np.sqrt(5))))
    assert whole == pytest.approx({"volume_ml": 4 * np.pi, "edge_contact": 0, **spreads}, abs=0.08)
    ball, grid = ellipsoid((20, 20, 20))
    half = readings(ball[23:], grid.cropped(np.s_[23:46, 0:46, 0:46]))
    assert half["edge_contact"] == pytest.approx(np.pi / (2 / 3 * np.pi) ** (2 / 3), rel=0.03)


def test_a_calibration_finds_the_law_that_its_trials_follow():
    def trial(doubt, locator_dice):
        error = 0.05 * (doubt / 0.04) ** 1.5
        return Trial(structure="LA", dice=1 - error, readings={"doubt": doubt, "locator_dice": locator_dice})

    random = np.random.default_rng(0)
    damaged = [trial(random.uniform(0.02, 0.25), random.uniform(0.3, 0.95)) for _ in range(500)]
    missed = Trial(structure="LA", dice=0, readings={})
    fitted = Calibration.fitted([trial(0.04, 0.9)] * 3, [*damaged, missed])
    assert fitted.expected_dice({"doubt": 0.16, "locator_dice": 0.5}) == pytest.approx(0.6, abs=0.01)
    assert fitted.expected_dice({"doubt": 0.9}) == 0
    assert fitted.expected_dice({"edge_contact": 1.92}) == pytest.approx(0.95 * 2 / 3, abs=0.001)
    assert Calibration.fitted([trial(0.04, 0.9)], []).slopes == pytest.approx(USUAL_SLOPES)


@pytest.mark.parametrize(("typical", "lowest"), [(0.95, 0.88), (0.7, 0.67)])
def test_a_mask_is_doubted_under_a_fixed_dice_unless_the_model_seldom_reaches_it(typical, lowest):
    assert Calibration(typical_dice=typical).lowest_sound == pytest.approx(lowest)


@pytest.mark.parametrize("fold", [0, "all"])
def test_a_model_fine_tuned_on_a_few_scans_keeps_its_sources_calibration(phantoms, trained, tmp_path, fold):
    autoatria.plan_and_preprocess(phantoms / "dataset", tmp_path, labels="right atrium:2")
    autoatria.train("cascade", tmp_path, fold=fold, steps=2, from_=trained)
    own, source = (Quality.load(work / "model/quality.json").structures for work in (tmp_path, trained))
    assert own == {"right atrium": source["RA"]}
