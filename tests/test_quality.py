import shutil

import numpy as np
import pytest
import SimpleITK as sitk
from helpers import load, save
from test_surfaces import ellipsoid

import autoatria
from autoatria.datasets.phantom import make_phantom
from autoatria.geometry.box import Box
from autoatria.quality.limits import Quality
from autoatria.quality.readings import ensemble_readings, shape_readings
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


def test_each_kind_of_damage_raises_its_flag(model):
    def flags(*arguments):
        return " ".join(model.predict(as_image(*arguments)).flags)

    top = int(np.argwhere(TRUTH == 1).mean(axis=0)[2])
    assert "LA touches the scan's edge" in flags(IMAGE[:, :, :top])
    assert "The spacing of 1 × 1 × 1 mm is far from any in training" in flags(IMAGE, (1, 1, 1))
    assert "noisier inside" in flags(IMAGE + np.random.default_rng(0).normal(0, IMAGE.std(), IMAGE.shape))
    assert "Nothing was found" in flags(np.indices(IMAGE.shape)[0].astype(float))
    assert flags(IMAGE.max() - IMAGE)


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
    assert whole == pytest.approx({"volume_ml": 4 * np.pi, "edge_contact": 0, "compactness": 1}, abs=0.06)
    ball, grid = ellipsoid((20, 20, 20))
    half = readings(ball[23:], grid.cropped(np.s_[23:46, 0:46, 0:46]))
    assert half["edge_contact"] == pytest.approx(np.pi / (2 / 3 * np.pi) ** (2 / 3), rel=0.03)


def test_limits_come_from_sound_validation_masks_only():
    cases = [(0.92, {"noise": 0.2}), (0.93, {"noise": 0.4}), (0.3, {"noise": 9}), (0, {})] + [(0.9, {"noise": 0.3})] * 6
    quality = Quality.learn([(1, 1, 2), (2, 1, 1)], {"LA": cases})
    assert quality.structures["LA"].signals["noise"] == pytest.approx(
        (0.3 - 3.5 * 0.05 * 1.375, 0.3 + 3.5 * 0.05 * 1.375)
    )
    assert (quality.finest_spacing, quality.coarsest_spacing) == ((1, 1, 1), (2, 1, 2))
