import json
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import BODY, GRID, SHAPE, box_mask, noisy_image, rows, save, save_segments
from hypothesis import given, settings
from hypothesis import strategies as st
from importable_monai import metrics
from scipy import ndimage

from autoatria import api
from autoatria.datasets.case import Case, MaskFile
from autoatria.errors import UserError
from autoatria.evaluation.metrics import score_masks
from autoatria.evaluation.pairing import pair_cases
from autoatria.geometry.grid import Grid
from autoatria.io.reader import read_image
from autoatria.planning.work import WorkFolder

SHIFTED = np.roll(box_mask(), 2, axis=0)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@settings(max_examples=15)
@given(st.integers(0, 10_000), st.tuples(*[st.floats(0.5, 4)] * 3))
def test_metrics_agree_with_monai(seed, spacing):
    fields = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(2, *SHAPE)), (0, 2, 2, 2))
    predicted, reference = (field > np.quantile(field, 0.75) for field in (fields[0], fields.sum(0)))
    (ours,) = score_masks("a", predicted, reference, Grid.of(SHAPE, spacing, np.eye(3)), {1: "LA"})
    pair = [torch.from_numpy(mask)[None, None] for mask in (predicted, reference)]
    theirs = (
        metrics.compute_dice(*pair),
        metrics.compute_iou(*pair),
        metrics.compute_hausdorff_distance(*pair, percentile=95, spacing=spacing),
        metrics.compute_hausdorff_distance(*pair, spacing=spacing),
        metrics.compute_average_surface_distance(*pair, symmetric=True, spacing=spacing),
    )
    assert (ours.dice, ours.jaccard, ours.hd95_mm, ours.hausdorff_mm, ours.assd_mm) == pytest.approx(
        [value.item() for value in theirs], rel=1e-4
    )


def test_volume_and_diameter_errors():
    deeper = box_mask()
    deeper[4:10, 9:11, 3:8] = 1
    (score,) = score_masks("a", deeper, box_mask(), GRID, {1: "LA"})
    assert (score.volume_error_ml, score.diameter_error_mm, score.hausdorff_mm) == pytest.approx((0.18, 3, 3))


def test_a_miss_counts_in_every_mean(tmp_path):
    for name, mask in (("a", SHIFTED), ("b", box_mask(0))):
        save(tmp_path / f"p/{name}.nii.gz", mask)
        save(tmp_path / f"r/{name}.nrrd", box_mask())
    assert api.evaluate(tmp_path / "p", tmp_path / "r", tmp_path / "out").exit_status == 0
    shifted, missed = rows(tmp_path / "out/metrics.csv")
    assert (shifted["dice"], shifted["hausdorff_mm"], missed["dice"]) == ("0.6667", "2.0", "0.0")
    assert float(missed["hd95_mm"]) == pytest.approx(np.linalg.norm([16, 21, 24]), abs=1e-3)
    (summary,) = rows(tmp_path / "out/summary.csv")
    assert (summary["dice"], summary["cases"], summary["misses"]) == ("0.3333", "2", "1")


@pytest.mark.parametrize(("missing", "dices", "status"), [("fail", [1], 1), ("miss", [1, 0], 0), ("skip", [1], 0)])
def test_a_reference_without_a_prediction(tmp_path, missing, dices, status):
    for name in ("p/a.nii", "r/a.nii", "r/b.nii"):
        save(tmp_path / name, box_mask())
    result = api.evaluate(tmp_path / "p", tmp_path / "r", tmp_path / "out", missing=missing)
    assert ([score.dice for score in result.scores], result.exit_status) == (dices, status)


def three(wall=1, right=2, left=3):
    """The body, with a wall on one side and a smaller body on the other."""
    mask = box_mask(left)
    mask[3, 3:9, 3:8], mask[11:14, 3:9, 3:8] = wall, right
    return mask


def dataset(root, mask, names):
    save(root / "imagesTr/a.nii", noisy_image())
    save(root / "labelsTr/a.nii", mask)
    (root / "dataset.json").write_text(json.dumps({"labels": {"background": 0, **names}}))
    return root


def dices(*paths, **settings):
    return {score.structure: round(score.dice, 2) for score in api.evaluate(*paths, **settings).scores}


@pytest.mark.parametrize("labels", [None, "LA,RA", "LA:1,RA:2", "LA:3,RA:2", "LA:1+3,RA"])
def test_structures_are_paired_by_name_with_each_sides_own_values(tmp_path, labels):
    predicted = dataset(tmp_path / "p", three(0, 2, 1), {"LA": 1, "RA": 2})
    references = dataset(tmp_path / "r", three(), {"wall": 1, "right atrium": 2, "Left_Atrium": 3})
    assert dices(predicted, references, tmp_path / "out", labels=labels) == {"LA": 1, "RA": 1}


def test_a_lone_structure_pairs_with_a_lone_one_unless_it_is_another_chamber(tmp_path):
    assert dices(save(tmp_path / "a.nii", box_mask(255)), save(tmp_path / "b.nii", box_mask()), tmp_path / "out") == {
        "label_1": 1
    }
    predicted = dataset(tmp_path / "p", box_mask(), {"LA": 1})
    assert dices(predicted, dataset(tmp_path / "r", box_mask(9), {"cavity": 9}), tmp_path / "out") == {"LA": 1}
    with pytest.raises(UserError, match="the predictions have LA, and the references RA"):
        api.evaluate(predicted, dataset(tmp_path / "r", box_mask(), {"RA": 1}), tmp_path / "out")


def test_values_that_mean_other_things_on_the_two_sides_are_an_error_whose_remedy_works(tmp_path):
    paths = save(tmp_path / "p.nii", box_mask()), save(tmp_path / "r.nii", three()), tmp_path / "out"
    with pytest.raises(
        UserError, match=r"value 1 lies mostly on the references' value 3.*labels=LA:1 reference_labels=LA:3"
    ):
        api.evaluate(*paths)
    assert dices(*paths, labels="LA:1", reference_labels="LA:3") == {"LA": 1}
    assert dices(save(tmp_path / "p.nii", box_mask(255)), *paths[1:], labels="LA:3+255") == {"LA": 1}


def test_predictions_score_against_the_2018_challenge_with_no_setting(phantoms, trained, tmp_path, capsys):
    api.predict(phantoms / "scans/p10.nii.gz", tmp_path / "p", trained)
    scan, truth = (read_image(phantoms / folder / "p10.nii.gz") for folder in ("scans", "references"))
    for name, voxels in (
        ("lgemri", scan.voxels),
        ("laendo", (truth.voxels == 1) * np.uint8(255)),
        ("lawall", truth.voxels // 2),
    ):
        save(tmp_path / f"r/Training Set/p10/{name}.nrrd", voxels, scan.grid)
    (score,) = api.evaluate(tmp_path / "p", tmp_path / "r", tmp_path / "out").scores
    assert (score.structure, score.dice > 0.8) == ("LA", True)
    assert "Only the predictions have RA" in capsys.readouterr().out


@pytest.mark.parametrize("labels", [None, "label_1:1,label_2:2"])
def test_a_structure_absent_from_both_masks_is_counted_apart(tmp_path, labels):
    for side in "pr":
        save(tmp_path / side / "both.nii", three(0, 2, 1))
        save(tmp_path / side / "one.nii", box_mask())
    result = api.evaluate(tmp_path / "p", tmp_path / "r", tmp_path / "out", labels=labels)
    assert ([score.dice for score in result.scores], result.absent, result.exit_status) == (
        [1, 1, 1],
        [("one", "label_2")],
        0,
    )
    summary = rows(tmp_path / "out/summary.csv")[1]
    assert [summary[key] for key in ("cases", "misses", "absent", "dice", "hd95_mm")] == ["1", "0", "1", "1.0", "0.0"]
    assert rows(tmp_path / "out/metrics.csv")[3]["dice"] == ""


def test_a_score_on_a_scan_that_the_model_learned_from_is_marked(phantoms, trained, tmp_path):
    api.predict(phantoms / "dataset/images", tmp_path, trained)
    scores = api.evaluate(tmp_path, phantoms / "dataset", tmp_path).scores
    assert (
        sorted({score.case for score in scores if score.trained_on}) == WorkFolder(trained).load().splits.folds[0].train
    )
    assert "those scores are too high" in (tmp_path / "evaluation.html").read_text("utf-8")


def test_a_public_sets_references_are_measured_in_true_millimetres(tmp_path):
    grid = Grid.of(SHAPE, (1, 1, 1), np.eye(3))
    save(tmp_path / "r/Training Set/X/lgemri.nrrd", noisy_image(), grid)
    save(tmp_path / "r/Training Set/X/laendo.nrrd", box_mask(255), grid)
    save(tmp_path / "p/X.nii.gz", SHIFTED * 255, grid)
    (score,) = api.evaluate(tmp_path / "p", tmp_path / "r", tmp_path / "out").scores
    assert (score.structure, score.hausdorff_mm) == ("LA", 1.25)


def test_a_cropped_slicer_reference_is_matched_by_name(tmp_path):
    save(tmp_path / "p/a.nii", SHIFTED * 7)
    save_segments(tmp_path / "r/a.seg.nrrd", [("LA", 0, 7, np.s_[:, :, :])], GRID.cropped(BODY))
    (score,) = api.evaluate(tmp_path / "p", tmp_path / "r", tmp_path / "out").scores
    assert (score.structure, score.dice) == ("LA", pytest.approx(2 / 3))


def test_predictions_bring_their_structures_names(phantoms, trained, tmp_path):
    api.predict(phantoms / "scans", tmp_path / "p", trained)
    scores = api.evaluate(tmp_path / "p", phantoms / "references", tmp_path / "out").scores
    assert [(score.case, score.structure) for score in scores] == [(c, s) for c in ("p10", "p11") for s in ("LA", "RA")]
    assert min(score.dice for score in scores) > 0.8


@pytest.mark.parametrize("length", [1, 40])
def test_distances_to_a_stray_far_away_whether_it_is_small_or_large(length):
    reference = np.zeros((60, 40, 40), np.uint8)
    reference[0] = 1
    predicted = reference.copy()
    predicted[59, :length, :length] = 1
    (score,) = score_masks("a", predicted, reference, Grid.of(reference.shape, (2, 1, 1), np.eye(3)), {1: "LA"})
    assert (score.hausdorff_mm, score.assd_mm) == pytest.approx((118, 118 * length**2 / (3200 + length**2)))


def test_a_prediction_named_by_its_folder_and_file_pairs_with_that_folders_case():
    reference = Case("a", (Path("a/mri.nii"),), (MaskFile(Path("a/heart.nii")),))
    predictions = [Case(name, (Path(f"{name}.nii"),)) for name in ("b_mri", "a_mri")]
    assert pair_cases(predictions, [reference]) == [(reference, predictions[1])]
