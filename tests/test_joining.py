"""Several datasets in one plan, partly labelled cases, and masks without scans."""

import json

import numpy as np
import pytest
import torch
from helpers import BODY, BODY_ML, GRID, SHAPE, box_mask, dice, loss_term, noisy_image, rows, save, save_segments
from test_surfaces import ellipsoid

from autoatria import UserError, api
from autoatria.datasets.phantom import make_phantom
from autoatria.planning.trimming import branches
from autoatria.planning.work import WorkFolder
from autoatria.runtime.device import Device
from autoatria.training.losses import TERMS
from autoatria.training.losses.comparison import Comparison, without_unlabelled
from autoatria.training.painting import Painter
from autoatria.training.recipe import load_recipe
from autoatria.training.stage import StageRun, TrainingJob

SIDE = np.s_[11:14, 3:9, 3:8]


def both(left=1, right=2, depth=8):
    mask = box_mask(left)
    mask[11:14, 3:9, 3:depth] = right
    return mask


def dataset(root, masks, labels, first_seed=0, **more):
    for seed, (name, mask) in enumerate(masks.items(), first_seed):
        save(root / f"imagesTr/{name}.nii", noisy_image(seed))
        save(root / f"labelsTr/{name}.nii", mask)
    (root / "dataset.json").write_text(json.dumps({"labels": {"background": 0, **labels}, **more}))
    return root


def planned(roots, work, **settings):
    api.plan_and_preprocess(roots, work, **settings)
    return WorkFolder(work).load()


def sampler_of(work, fold="all", **settings):
    api.train("roi", work, fold=fold, steps=1, width=2, **settings)
    job = TrainingJob(WorkFolder(work), WorkFolder(work).load(), load_recipe(None, settings), Device.choose("cpu"))
    return StageRun(job, fold, "roi").loop(job.model.load_manifest().stages["roi"], None).sampler


def test_structures_are_matched_by_name_and_one_that_a_dataset_lacks_is_unlabelled_there(tmp_path):
    first = dataset(tmp_path / "one", {"a": box_mask(), "b": box_mask()}, {"left atrium": 1})
    second = dataset(tmp_path / "two", {"a": both(3, 1), "c": both(3, 1)}, {"RA": 1, "LA": 3}, first_seed=5)
    save(tmp_path / "three/images/d.nii", noisy_image(9))
    save_segments(tmp_path / "three/labels/d.seg.nrrd", [("ra", 0, 1, SIDE), ("LA", 0, 2, BODY)])
    prepared = planned([first, second, tmp_path / "three"], tmp_path / "work")
    assert prepared.plan.names == {1: "left atrium", 4: "RA"}
    found = {
        case.name: (
            {label: round(own.volume_ml / BODY_ML, 1) for label, own in case.structures.items()},
            case.unlabelled,
        )
        for case in prepared.fingerprint.cases
    }
    assert found == dict.fromkeys(("one_a", "b"), ({1: 1}, [4])) | dict.fromkeys(
        ("two_a", "c", "d"), ({1: 1, 4: 0.5}, [])
    )
    scores = api.train("cascade", tmp_path / "work", steps=1, width=2)
    assert sorted(score.case for score in scores if score.structure == "RA") == ["c", "d", "two_a"]


@pytest.fixture
def listed(tmp_path):
    """Three scans labelled by people, one by a model, and three masks, of which one is that of the scan `a`."""
    dataset(tmp_path / "real", {"a": both(), "b": both(depth=7), "c": both(depth=6)}, {"LA": 1, "RA": 2})
    dataset(tmp_path / "guessed", {"g": both(depth=5)}, {"LA": 1, "RA": 2}, first_seed=5)
    for name, depth in (("copy", 8), ("m1", 9), ("m2", 10), ("unwanted", 11)):
        save(tmp_path / f"maps/{name}.nii.gz", both(3, 4, depth))
    (tmp_path / "all.yaml").write_text(
        "datasets:\n"
        "  - real\n"
        "  - {path: guessed, model_labelled: true}\n"
        "  - path: maps\n"
        "    masks_only: true\n"
        "    labels: {LA: 3, RA: 4}\n"
        "    exclude: un*\n"
        "    unlabelled: {RA: [m2]}\n"
    )
    return tmp_path / "all.yaml"


def test_only_peoples_labels_on_real_scans_are_scored_and_a_scans_own_mask_is_held_out_with_it(listed, tmp_path):
    prepared = planned(listed, tmp_path / "work")
    folds = {tuple(fold.val): fold.train for fold in prepared.splits.folds}
    assert folds == {
        ("a",): ["b", "c", "g", "m1", "m2"],
        ("b",): ["a", "c", "copy", "g", "m1", "m2"],
        ("c",): ["a", "b", "copy", "g", "m1", "m2"],
    }
    api.train("cascade", tmp_path / "work", steps=4, width=2, monitor={"inner_split": 0.5})
    assert {row["case"] for row in rows(tmp_path / "work/model/metrics.csv")} == {"a", "b", "c"}


def test_the_share_of_painted_samples_is_kept_and_each_is_painted_afresh(listed, tmp_path):
    planned(listed, tmp_path / "work")
    sampler = sampler_of(tmp_path / "work", painting={"share": 0.75})
    cases = [sampler._example(number).case for number in range(48)]
    assert (sum(case.is_painted for case in cases), len({case.name for case in cases})) == (36, 7)
    first, again, other = (sampler.batch(step)[0] for step in (1, 1, 3))
    assert (torch.equal(first, again), torch.equal(first, other)) == (True, False)
    unlabelled = {
        case.name: (target.amax((1, 2, 3)) < 0).tolist()
        for case, (_, target) in zip(cases, map(sampler._sample, range(12)))
    }
    assert [name for name, own in unlabelled.items() if any(own)] in (["m2"], [])


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("    labels: {LA: 3, RA: 4}\n", "", "maps: its structures have no names"),
        ("un*", "nobody", "no case is called nobody"),
        ("{RA: [m2]}", "{RV: [m2]}", "no RV to be unlabelled"),
        ("masks_only", "mask_only", "Did you mean 'masks_only'"),
        ("  - real\n", "  - real\n  - real\n", "2 cases are named"),
        ("  - real\n", "  - gone\n", "gone: no such folder"),
    ],
)
def test_a_slip_in_a_list_of_datasets_is_explained(listed, tmp_path, old, new, words):
    listed.write_text(listed.read_text().replace(old, new))
    with pytest.raises(UserError, match=words):
        api.plan_and_preprocess(listed, tmp_path / "work")


def test_ignored_voxels_and_unlabelled_structures_are_neither_trained_on_nor_scored(tmp_path):
    ignoring = both()
    ignoring[:, :5] = 3
    labels = {"LA": 1, "RA": 2, "ignore": 3}
    data = dataset(tmp_path / "data", {"a": ignoring, "b": box_mask()}, labels, unlabelled={"RA": ["b"]})
    assert planned(data, tmp_path / "work").plan.names == {1: "LA", 2: "RA"}
    (_, first), (_, second) = sampler_of(tmp_path / "work").unchanged()
    assert (first < 0).sum((1, 2, 3)).tolist() == [SHAPE[0] * 5 * SHAPE[2]] * 2
    assert (second < 0).float().mean((1, 2, 3)).tolist() == [0, 1]
    for name in "ab":
        save(tmp_path / f"p/{name}.nii", both())
    scores = api.evaluate(tmp_path / "p", data, tmp_path / "out").scores
    assert [(score.case, score.structure, score.dice) for score in scores] == [
        ("a", "LA", 1),
        ("a", "RA", 1),
        ("b", "LA", 1),
    ]


@pytest.mark.parametrize("term", TERMS)
def test_no_loss_rewards_or_punishes_what_is_unlabelled(term):
    torch.manual_seed(0)
    target = torch.zeros(1, 2, 8, 8, 8)
    target[0, 0, 2:5, 2:5, 2:5], target[0, 1], target[0, :, 6:] = 1, -1, -1
    logits = torch.randn(1, 3, 8, 8, 8, requires_grad=True)

    def loss(logits):
        return loss_term(term)(Comparison(*without_unlabelled(logits, target)))

    # Trading background for the unlabelled structure costs nothing, and neither does anything in the ignored voxels.
    assert loss(logits[:, [2, 1, 0]]).item() == pytest.approx(loss(logits).item(), rel=1e-5)
    loss(logits).backward()
    assert logits.grad[0, :, 6:].abs().max() < 1e-7 < logits.grad[0, 1, :6].abs().max()


def test_a_painting_follows_its_recipe():
    flat = {
        "patchy_walls": 0,
        "fat": [0.5] * 2,
        "surroundings": [[0.5] * 2],
        "vessels": 0,
        "texture": [0, 0],
        "noise": [0, 0],
    }
    look = {"inside": [1, 1], "wall": [0.1, 0.1], "wall_mm": [2, 2]}
    structures = {"LV": {"wall_mm": [8, 8]}, "right atrium": {"inside": [0.8, 0.8]}}
    plain = {"styles": {name: {"chance": 0} for name in ("lge", "scar", "ct")}, "blur_mm": [0, 0], "septa": [0.1, 0.1]}
    recipe = load_recipe(None, {"painting": flat | plain | {"look": look, "structures": structures}}).roi
    shares = torch.zeros(4, 120, 40, 40)
    shares[0, 20:40], shares[1, 40:60], shares[2, 60:80] = 1, 1, 1
    shares[:2, 40], shares[1:3, 60] = 0.5, 0.5
    painter = Painter(recipe.painting, ["RA", "LA", "LV"])
    (image,) = painter(shares, (1, 1, 1), np.random.default_rng(0), [None])
    image = image.mean((1, 2))
    outside, thin_wall, right, left, open_valve, thick_wall, beyond = image[[8, 19, 30, 50, 60, 82, 110]].tolist()
    assert (outside, right, left, open_valve, beyond) == pytest.approx((0.5, 0.8, 1, 1, 0.5), abs=0.01)
    assert (thin_wall, thick_wall) == pytest.approx((0.1, 0.1), abs=0.05)
    assert image[40] < 0.8


def test_a_style_keeps_what_it_does_not_change_and_can_put_its_walls_inside_the_mask():
    lge = {key: [0, 0] for key in ("blur_mm", "noise", "texture", "fat")} | {"chance": 1, "patchy_walls": 0}
    lge |= {"inset_mm": [2, 2], "look": {"inside": [1, 1], "wall": [2, 2], "wall_mm": [2, 2]}, "surroundings": [[0, 0]]}
    none = {"chance": 0}
    painting = load_recipe(
        None, {"painting": {"styles": {"lge": lge, "scar": none, "ct": none}, "vessels": 0}}
    ).roi.painting
    assert (painting.style_at(0.99).vessels, painting.style_at(0.99).look_of("LV").wall_mm) == (0, (5, 12))
    shares = torch.zeros(2, 60, 20, 20)
    shares[0, 10:50] = 1
    (image,) = Painter(painting, ["LA"])(shares, (1, 1, 1), np.random.default_rng(0), [None])
    outside, wall, blood = image.mean((1, 2))[[6, 11, 15]].tolist()
    assert (outside, wall, blood) == pytest.approx((0, 2, 1), abs=0.25)
    with pytest.raises(UserError, match="add up to more than 1"):
        load_recipe(None, {"painting.styles.ct.chance": 0.9})


def test_painting_over_a_scan_keeps_its_surroundings_and_its_unlabelled_blood():
    quiet = {
        "styles": {name: {"chance": 0} for name in ("lge", "scar", "ct")},
        "tones": [[0, 0], [1, 1]],
        "patchy_walls": 0,
    }
    quiet |= {key: [0, 0] for key in ("blur_mm", "noise", "texture")}
    look = {"inside": [0.7, 0.7], "wall": [0.1, 0.1], "wall_mm": [2, 2]}
    painting = load_recipe(None, {"painting": quiet | {"look": look}}).roi.painting
    shares, scan = torch.zeros(2, 60, 20, 20), torch.full((60, 20, 20), 0.4)
    shares[0, 20:40], scan[20:50] = 1, 1
    (image,) = Painter(painting, ["LA"])(shares, (1, 1, 1), np.random.default_rng(0), [scan])
    assert image.mean((1, 2))[[5, 19, 30, 40]].tolist() == pytest.approx([0.4, 0.1, 0.7, 1], abs=0.04)


def test_masks_alone_teach_a_network_to_segment_scans(tmp_path):
    for seed in range(6):
        _, mask, grid = make_phantom(seed, (4, 4, 4))
        save(tmp_path / f"maps/m{seed}.nii.gz", mask, grid)
    (tmp_path / "maps.yaml").write_text("datasets: [{path: maps, masks_only: true, labels: 'LA:1,RA:2'}]")
    assert api.run(tmp_path / "maps.yaml", tmp_path / "work", steps=250, painted_view=1) == []
    image, truth, grid = make_phantom(20, (4, 4, 4))
    box = np.s_[12:44, 14:36, 12:34]
    result = api.load_model(tmp_path / "work").predict(save(tmp_path / "a.nii", image[box], grid.cropped(box)))
    assert dice(result.stored_mask(), truth[box]) > 0.6


def test_trimming_keeps_a_body_and_the_root_of_its_vein():
    ball, grid = ellipsoid((20, 20, 20))
    atrium = np.pad(ball, ((0, 40), (0, 0), (0, 0)))
    atrium[40:80, 19:27, 19:27] = True
    cut = branches(atrium, grid.spacing, 0.5)
    # The ball's face is at 43, and half of its radius is 10 mm.
    assert (cut[:50].any(), np.array_equal(cut[55:], atrium[55:])) == (False, True)


def test_the_hvsmr_layout(tmp_path):
    mask = both(3, 4)
    mask[0] = 5
    for n in range(2):
        for ending, voxels in (("", noisy_image(n)), ("_seg", mask), ("_seg_endpoints", box_mask(5))):
            save(tmp_path / f"data/cropped/pat{n}_cropped{ending}.nii.gz", voxels, GRID)
    prepared = planned(tmp_path / "data", tmp_path / "work")
    assert (prepared.plan.names, [case.name for case in prepared.fingerprint.cases]) == (
        {3: "LA", 4: "RA"},
        ["pat0", "pat1"],
    )
    assert prepared.fingerprint.cases[0].structures[3].volume_ml == pytest.approx(BODY_ML)
    assert planned(tmp_path / "data", tmp_path / "work", labels="aorta").plan.names == {5: "aorta"}
