import shutil

import numpy as np
import pytest
from helpers import BODY, box_mask, noisy_image, plain_dataset, save
from hypothesis import given
from hypothesis import strategies as st

from autoatria import api
from autoatria.datasets.splits import group_cases, make_splits
from autoatria.errors import UserError
from autoatria.geometry.box import Box
from autoatria.geometry.grid import Grid
from autoatria.planning.plan import Plan
from autoatria.planning.topology import coarsened, lay_out
from autoatria.planning.work import WorkFolder
from autoatria.scans.network_input import Channel, Hounsfield, network_input
from autoatria.scans.scan import Scan


def test_fingerprint_values(tmp_path):
    api.plan_and_preprocess(plain_dataset(tmp_path / "data"), tmp_path / "work")
    work = WorkFolder(tmp_path / "work")
    case = work.load().fingerprint.cases[2]
    assert (case.shape, case.spacing, case.header.orientation) == ((16, 14, 12), (1, 1.5, 2), "LPS")
    assert case.structures[1].extent_mm == (6, 9, 10)
    assert case.intensities[0].mean == pytest.approx(noisy_image(2).mean())
    assert case.structure_intensities[0].mean == pytest.approx(noisy_image(2)[BODY].mean())
    assert isinstance(work.cache.scan(case).channels[0], np.memmap)
    assert np.array_equal(work.cache.scan(case).channels[0], noisy_image(2))


def test_the_cuboid_covers_every_structure_and_the_locator_is_coarser(trained):
    prepared = WorkFolder(trained).load()
    roi, locator = prepared.plan.roi, prepared.plan.locator
    assert roi.spacing == (3.4, 3.4, 3.8)
    assert all(np.less(np.add(case.box.shape, 2), roi.shape).all() for case in prepared.fingerprint.cases)
    assert min(locator.spacing) > 2 * min(roi.spacing)


def test_small_scans_need_no_locator(tmp_path, capsys):
    assert api.plan_and_preprocess(plain_dataset(tmp_path / "data"), tmp_path / "work").locator is None
    assert "Locator: left out" in capsys.readouterr().out


def test_thick_slices_take_a_fine_percentile_and_are_pooled_late(tmp_path):
    shape = (40, 40, 12)
    for n, thickness in enumerate([5, 5, 8, 8, 8]):
        grid = Grid.of(shape, (1, 1, thickness), np.eye(3))
        save(tmp_path / f"images/{n}.nii", noisy_image(n, shape), grid)
        save(tmp_path / f"labels/{n}.nii", box_mask(1, shape), grid)
    roi = api.plan_and_preprocess(tmp_path, tmp_path / "work").roi
    assert (roi.spacing, roi.strides[0], roi.kernels[0]) == ((1, 1, 5), (2, 2, 1), (3, 3, 1))


@given(st.tuples(*[st.floats(0.3, 10)] * 3), st.tuples(*[st.floats(10, 400)] * 3))
def test_any_grid_gets_a_shape_that_covers_it_and_that_its_strides_divide(spacing, size):
    stage = lay_out(spacing, size)
    assert not (stage.shape % stage.multiple).any()
    assert (np.multiply(stage.shape, stage.spacing) > np.multiply(size, 0.999)).all()
    assert np.prod(coarsened(stage, 50_000).shape) <= 50_000


def test_clean_up_runs_only_where_it_spares_the_references(tmp_path):
    mask = np.zeros((16, 14, 12), np.uint8)
    mask[1:4, 1:4, 1:4] = mask[1:4, 8:11, 1:4] = 1  # two veins
    mask[6:13, 1:8, 1:8], mask[7:12, 2:7, 2:7] = 2, 0  # a hollow wall
    save(tmp_path / "images/a.nii", noisy_image())
    save(tmp_path / "labels/a.nii", mask)
    veins, wall = (s.clean_up for s in api.plan_and_preprocess(tmp_path, tmp_path / "work").structures)
    assert (veins.largest_component, veins.fill_holes, veins.opening_radius) == (False, True, 0)
    assert (wall.largest_component, wall.fill_holes) == (True, False)


@given(st.integers(2, 40), st.lists(st.tuples(st.integers(0, 39), st.integers(0, 39)), max_size=10), st.integers(0, 9))
def test_folds_score_every_case_once_and_never_part_a_link(count, pairs, seed):
    names = [f"c{n}" for n in range(count)]
    links = [(names[a % count], names[b % count]) for a, b in pairs]
    groups = group_cases(names, links)
    folds = make_splits(groups, 5, seed).folds
    assert folds == make_splits(groups, 5, seed).folds
    assert sorted(name for fold in folds for name in fold.val) == (sorted(names) if len(groups) > 1 else [])
    for fold in folds:
        assert sorted(fold.train + fold.val) == sorted(names)
        assert all((a in fold.val) == (b in fold.val) for a, b in links)


def test_mri_is_z_scored_over_the_focus_and_ct_by_fixed_units():
    scan = Scan.of([noisy_image()], Grid.of((16, 14, 12), (1, 1, 1), np.eye(3)))
    window, focus = Box.whole((20, 14, 12)), Box.bounding(box_mask())
    (mri,) = network_input(scan, [Channel(name="MRI")], (1, 1, 1), window, focus)
    assert (mri[BODY].mean(), mri[BODY].std()) == pytest.approx((0, 1), abs=1e-4)
    assert not mri[16:].any()
    ct = Channel(name="CT", hounsfield=Hounsfield(window=(50, 150), mean=100, std=25))
    assert np.allclose(
        network_input(scan, [ct], (1, 1, 1), window, focus)[0, :16], (noisy_image().clip(50, 150) - 100) / 25, atol=1e-5
    )


def test_ct_is_recognised_by_its_air(tmp_path):
    save(tmp_path / "images/a.nii", noisy_image() * 6 - 1000)
    save(tmp_path / "labels/a.nii", box_mask())
    assert api.plan_and_preprocess(tmp_path, tmp_path / "work").channels[0].hounsfield
    assert not api.plan_and_preprocess(tmp_path, tmp_path / "work", modality="MRI").channels[0].hounsfield


def test_planning_again_keeps_an_edited_plan_or_sets_it_aside(tmp_path):
    data, path = plain_dataset(tmp_path / "data"), tmp_path / "work/plan.yaml"
    api.plan_and_preprocess(data, path.parent)
    path.write_text(edited := path.read_text().replace("opening_radius: 0", "opening_radius: 2"))
    assert api.plan_and_preprocess(data, path.parent).structures[0].clean_up.opening_radius == 2
    assert api.plan_and_preprocess(data, path.parent, labels="LA:1").names == {1: "LA"}
    assert (tmp_path / "work/plan_old1.yaml").read_text() == edited


def test_a_changed_case_is_cached_anew_and_the_old_entry_goes(tmp_path):
    data, work = plain_dataset(tmp_path / "data"), WorkFolder(tmp_path / "work")
    api.plan_and_preprocess(data, work.root)
    save(data / "images/c0.nii.gz", noisy_image(77))
    with pytest.raises(UserError, match=r"c0.nii.gz: it has changed"):
        api.train("cascade", work.root, steps=1)
    api.plan_and_preprocess(data, work.root)
    assert np.array_equal(work.cache.scan(work.load().fingerprint.cases[0]).channels[0], noisy_image(77))
    assert len([*work.cache.folder.glob("case-*")]) == 5


def test_trained_folds_survive_a_new_plan(phantoms, trained_copy, tmp_path):
    weights = (trained_copy / "model/fold_0/roi.safetensors").read_bytes()
    moved = shutil.copytree(phantoms / "dataset", tmp_path / "moved")
    api.plan_and_preprocess(moved, trained_copy, labels="LA:1,RA:2")
    with pytest.raises(UserError, match="trained before the dataset or its folds changed"):
        api.plan_and_preprocess(moved, trained_copy, labels="LA:1")
    assert WorkFolder(trained_copy).load().plan.names == {1: "LA", 2: "RA"}
    api.plan_and_preprocess(moved, trained_copy, labels="LA:1", overwrite=True)
    assert (trained_copy / "model_old1/fold_0/roi.safetensors").read_bytes() == weights


def test_a_plan_from_a_newer_release_or_with_a_slip_is_explained(trained_copy):
    path = trained_copy / "plan.yaml"
    text = path.read_text()
    for old, new, words in (
        ("format_version: 3", "format_version: 99", "newer release"),
        ("kernels", "kernals", "roi.kern"),
    ):
        path.write_text(text.replace(old, new))
        with pytest.raises(UserError, match=words):
            Plan.load(path)
