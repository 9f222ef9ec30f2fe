import math
import shutil

import numpy as np
import pytest
import torch
from helpers import dice, load, loss_term, noisy_image, plain_dataset, rows, save
from importable_monai import DiceLoss

from autoatria import api
from autoatria.errors import UserError
from autoatria.models.history import History, Order
from autoatria.networks.spec import NetworkSpec
from autoatria.planning.topology import lay_out
from autoatria.planning.work import WorkFolder
from autoatria.runtime.device import Device
from autoatria.storage import locked
from autoatria.training import loop, sizing
from autoatria.training.checkpoint import StageFiles
from autoatria.training.examples import Examples
from autoatria.training.learner import Learner
from autoatria.training.losses.comparison import Comparison, thinned
from autoatria.training.optimiser import orthogonalised, rate_factor
from autoatria.training.recipe import load_recipe
from autoatria.training.sampler import Sampler
from autoatria.training.stage import StageRun, TrainingJob
from autoatria.training.warp import random_lattice, warp

STILL = {f"augmentation.{key}": 0 for key in ("rotation", "scaling", "elastic", "shift", "intensity")}


@pytest.fixture
def tiny(tmp_path):
    api.plan_and_preprocess(plain_dataset(tmp_path / "data"), tmp_path / "tiny")
    return tmp_path / "tiny"


def weights(work, fold=0):
    return (work / f"model/fold_{fold}/roi.safetensors").read_bytes()


def test_the_cascade_learns_both_atria(trained):
    scores = rows(trained / "model/metrics.csv")
    assert sorted({row["case"] for row in scores}) == WorkFolder(trained).load().splits.folds[0].val
    assert min(float(row["dice"]) for row in scores) > 0.85
    assert (trained / "model/fold_0/learning_curves.png").read_bytes().startswith(b"\x89PNG")


def test_validation_scores_what_predict_writes(phantoms, trained, tmp_path):
    score = rows(trained / "model/metrics.csv")[0]
    name = f"{score['case']}.nii.gz"
    api.predict(phantoms / "dataset/images" / name, tmp_path, trained)
    expected = dice(load(tmp_path / name) == 1, load(phantoms / "dataset/labels" / name) == 1)
    assert float(score["dice"]) == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize(("size", "every"), [(1, 1), (2, 1), (2, 7)])
def test_the_limbs_loss_charges_for_a_missed_vein_at_any_size_and_not_for_the_body(size, every):
    across, down, deep = np.indices((30 * size, 24 * size, 24 * size)) / size - 11.5
    body = np.sqrt(across**2 + down**2 + deep**2) < 9
    vein = (np.hypot(down, deep) < 2) & (across > 11)
    whole = torch.tensor(body | ((np.hypot(down, deep) < 2) & (across > 0))).float()[None, None]

    def cost(missed):
        found = thinned(whole * torch.tensor(~missed), every)
        logits = 50 * torch.cat([1 - found, found], 1)
        return loss_term("limbs")(Comparison(logits, thinned(whole, every), whole_target=whole, every=every)).item()

    assert cost(vein) == pytest.approx(vein.sum() / (2 * whole.sum().item()), rel=0.05)
    assert cost(np.sqrt(across**2 + down**2 + deep**2) < 7) == pytest.approx(0, abs=1e-6)


def test_losses_match_independent_ones():
    generator = torch.Generator().manual_seed(0)
    logits, classes = (
        torch.randn(2, 3, 4, 5, 6, generator=generator),
        torch.randint(3, (2, 4, 5, 6), generator=generator),
    )
    target = torch.nn.functional.one_hot(classes).movedim(-1, 1).float()
    comparison = Comparison(logits, target[:, 1:])
    assert loss_term("cross_entropy")(comparison) == pytest.approx(
        torch.nn.functional.cross_entropy(logits, classes).item()
    )
    theirs = DiceLoss(include_background=False, softmax=True, batch=True, smooth_nr=0)(logits, target)
    assert loss_term("dice")(comparison) == pytest.approx(theirs.item(), rel=1e-5)


def test_dice_is_best_at_a_partial_target():
    target = torch.full((1, 1, 2, 2, 2), 0.3)
    assert loss_term("dice")(Comparison(torch.cat([1 - target, target], 1).log(), target)) < 1e-4


def test_muon_keeps_directions_and_evens_out_their_sizes():
    result = orthogonalised(torch.diag(torch.tensor([5.0, -1, 0.2])))
    assert torch.equal(result.sign(), torch.diag(torch.tensor([1.0, -1, 1])))
    assert ((result.diag().abs() - 1).abs() < 0.35).all()


def test_muon_gives_what_the_plain_iteration_gives_on_a_gradient_of_low_rank():
    random = torch.Generator().manual_seed(0)
    matrix = torch.randn(64, 3, generator=random) @ torch.randn(3, 1728, generator=random)
    expected = matrix.double() / matrix.norm()
    for _ in range(4):
        gram = expected @ expected.T
        expected = 3.4445 * expected + (-4.775 * gram + 2.0315 * gram @ gram) @ expected
    assert (orthogonalised(matrix) - expected).norm() < 1e-3 * expected.norm()


def test_the_rate_rises_holds_and_ends_at_zero():
    optimiser = load_recipe("default", {"optimiser.warm_up": 0.1, "optimiser.decay": 0.5}).roi.optimiser
    assert [rate_factor(at, optimiser) for at in (0.05, 0.3, 0.75, 1)] == pytest.approx([0.51, 1, 0.5, 0])


def test_without_augmentation_a_sample_is_the_stored_cuboid(trained_copy):
    work = WorkFolder(trained_copy)
    plan, case = work.load().plan, work.load().fingerprint.cases[0]
    examples = Examples(
        work.cache, [case], plan, plan.roi, lambda case: case.box.centre * case.spacing, Device.choose("cpu")
    )
    _, targets = Sampler(examples, load_recipe("default", STILL).roi, 2, (0,)).batch(0)
    padded = np.pad(work.cache.read(case, "mask"), 20)[examples.items[0].focus.shifted(20).slices]
    assert np.allclose(targets[0], np.stack([padded == 1, padded == 2]), atol=1e-3)


@pytest.fixture
def ball(tmp_path):
    """Balls of 22 voxels across, and one of 60 that sizes the cuboid."""
    for number, radius in enumerate((11, 11, 11, 30)):
        mask = (np.linalg.norm(np.indices((80, 80, 80)).T - 40.5, axis=-1) < radius).astype(np.uint8)
        save(tmp_path / f"balls/images/{number}.nii", mask * 50 + np.random.default_rng(number).random(mask.shape))
        save(tmp_path / f"balls/labels/{number}.nii", mask)
    api.plan_and_preprocess(tmp_path / "balls", tmp_path / "work", spacing="1,1,1", **{"roi.shape": "80,80,80"})
    return WorkFolder(tmp_path / "work")


def test_a_run_goes_from_coarse_windows_through_fine_ones_to_whole_cuboids(ball, monkeypatch):
    sides, step = [], Learner.step

    def noting(learner, images, *others):
        sides.append(images.shape[-1])
        return step(learner, images, *others)

    monkeypatch.setattr(Learner, "step", noting)
    api.train("roi", ball.root, fold="all", steps=5, width=2, windows=0.7, coarse_windows=0.5, **{"roi.coarsen": 1})
    assert sides == [32, 32, 32, 32, 80]


@pytest.mark.parametrize(("length", "share"), [({"budget": "1m"}, 0.7), ({"steps": 9}, 0)])
def test_windows_are_the_default_for_a_large_cuboid_under_a_budget(ball, tiny, length, share):
    def windows(work, stage):
        job = TrainingJob(work, work.load(), load_recipe(None, length), Device.choose("cpu"))
        return StageRun(job, 0, stage).windows

    assert [windows(ball, "roi"), windows(ball, "locator"), windows(WorkFolder(tiny), "roi")] == [share, 0, 0]


def test_a_coarse_window_shows_a_structure_smaller_and_a_fine_one_as_it_is(ball):
    prepared = ball.load()
    plan, cases = prepared.plan, prepared.fingerprint.cases[:3]
    examples = Examples(ball.cache, cases, plan, plan.roi, lambda case: case.size_mm / 2, Device.choose("cpu"))
    whole, volume = Sampler(examples, load_recipe("default", STILL).roi, 30, (0,)), 4 / 3 * math.pi * 11**3
    for is_coarse, expected in ((False, volume), (True, volume / 1.41**3)):
        held = whole.windowed(is_coarse).batch(0)[1].sum((1, 2, 3, 4))
        assert held.max() == pytest.approx(expected, rel=0.03)
        assert held.min() < 0.7 * expected


def test_a_run_of_an_earlier_release_resumes_under_new_defaults_but_not_with_its_own_settings_dropped():
    def order(**settings):
        return Order(seconds=60, steps=None, seed=0, recipe=load_recipe(None, settings).roi.model_dump(mode="json"))

    def of_0_6(**settings):
        recipe = order(**{"loss.cross_entropy": 1} | settings).recipe
        del recipe["augmentation"]["plain"]
        return order().replace(recipe=recipe)

    def of_0_5(**settings):
        recipe = of_0_6(**{"optimiser.fixed_norms": 0, "augmentation.other_scanners": 0.6} | settings).recipe
        return order().replace(recipe={key: value for key, value in recipe.items() if "windows" not in key})

    assert of_0_6().is_repeated_by(order())
    assert of_0_5().is_repeated_by(order())
    assert not of_0_6(**{"loss.cross_entropy": 2}).is_repeated_by(order())
    assert not of_0_6(**{"optimiser.fixed_norms": 0}).is_repeated_by(order())
    assert not of_0_5(**{"optimiser.fixed_norms": 0.1}).is_repeated_by(order())
    assert not order(**{"loss.cross_entropy": 1}).is_repeated_by(order())
    assert not order(**{"optimiser.fixed_norms": 0}).is_repeated_by(order())


@pytest.mark.parametrize("seed", range(5))
def test_a_warp_is_rigid_in_millimetres_and_never_mirrors_by_default(seed):
    grid, shape = lay_out((1, 1, 2), (64, 64, 64)), (8, 8, 8)
    settings = load_recipe("default", STILL | {"augmentation.rotation": 40}).roi.augmentation
    ramps = torch.from_numpy((np.indices((32, 32, 32)).T * grid.spacing).T).float()
    moved = warp(ramps, random_lattice(shape, grid, settings, np.random.default_rng(seed)) + 16, shape)
    axes = torch.stack([moved.diff(dim=axis + 1).mean((1, 2, 3)) / grid.spacing[axis] for axis in range(3)])
    assert np.allclose(axes @ axes.T, np.eye(3), atol=1e-4)
    assert torch.det(axes) == pytest.approx(1, abs=1e-4)
    assert not np.allclose(axes, np.eye(3), atol=0.05)


@pytest.mark.parametrize("spacing", [(1, 1, 1), (0.6, 0.6, 5), (3, 1, 1)])
def test_the_network_gives_a_logit_for_each_voxel_at_any_batch_size(spacing):
    grid = lay_out(spacing, (30, 24, 40))
    network = NetworkSpec(architecture="lean", width=4).build(2, 3, grid.strides, grid.kernels).eval()
    images = torch.randn(2, 2, *grid.shape)
    with torch.no_grad():
        assert network(images).shape == (2, 3, *grid.shape)
        assert torch.allclose(network(images)[:1], network(images[:1]), atol=1e-5)


def test_the_first_filters_begin_as_brightness_and_edges_of_each_channel_in_both_signs():
    grid = lay_out((1, 1, 1), (32, 32, 32))
    network = NetworkSpec(architecture="lean", width=16).build(2, 2, grid.strides, grid.kernels)
    filters = network.get_parameter("encoder.0.0.0.weight").detach()
    assert torch.equal(filters[::2], -filters[1::2])
    distinct = filters[::2].flatten(1)
    assert torch.allclose(distinct @ distinct.T, torch.eye(8) / 3, atol=1e-6)
    answers_to_brightness = filters[::2].sum((2, 3, 4)).abs() > 1e-4
    assert answers_to_brightness.nonzero().tolist() == [[0, 0], [1, 1]]


def test_more_time_buys_resolution_and_then_width():
    planned, recipe = lay_out((0.6, 0.6, 1.2), (150, 100, 110)), load_recipe("default", {}).roi

    def size(seconds, is_gpu=False, windows=0):
        options = sizing.candidates(planned, recipe, is_gpu)
        chosen = sizing.size_for_time(
            options, seconds, lambda own: math.prod(own.grid.shape) * own.network.width * 2e-8, windows
        )
        return round(chosen.grid.spacing[0], 1), chosen.network.width

    assert [size(seconds) for seconds in (10, 600, 10**4, 10**7)] == [(2.4, 16), (1.2, 16), (0.6, 16), (0.6, 64)]
    assert size(600, windows=0.7) == (0.6, 16)
    assert size(10, is_gpu=True) == (0.6, 16)


def test_a_grid_that_must_be_too_slow_is_never_tried():
    options = sizing.candidates(lay_out((0.6, 0.6, 1.2), (150, 100, 110)), load_recipe("default", {}).roi, False)
    tried = []

    def step_time(option):
        tried.append(option)
        return math.prod(option.grid.shape) * 4e-7

    assert sizing.size_for_time(options, 600, step_time) == tried[-1] == options[2]


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_an_interrupted_run_resumes_to_the_same_weights(tiny, tmp_path, monkeypatch, precision):
    settings = {"fold": 0, "steps": 12, "windows": 0.7, "precision": precision}
    whole = shutil.copytree(tiny, tmp_path / "whole")
    api.train("cascade", whole, **settings)
    step, calls = Learner.step, []

    def interrupted(*arguments):
        calls.append(None)
        if len(calls) == 8:
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL_S", 0)
    monkeypatch.setattr(Learner, "step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        api.train("cascade", tiny, **settings)
    api.train("cascade", tiny, **settings)
    assert len(calls) == 13
    assert weights(tiny) == weights(whole)


def test_a_budget_ends_the_run_by_the_clock(tiny, monkeypatch):
    ticks = iter(range(10**6))
    monkeypatch.setattr(loop.time, "monotonic", lambda: next(ticks))
    api.train("cascade", tiny, fold=0, budget="100s", width=4)
    history = History.load(tiny / "model/fold_0/roi.json")
    assert 100 <= history.seconds < 105
    assert history.steps > 10


def test_nan_stops_the_run_and_the_last_good_checkpoint_stays(tiny, monkeypatch):
    batch = Sampler.batch
    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL_S", 0)
    monkeypatch.setattr(
        Sampler, "batch", lambda self, step: [x * (math.nan if step == 4 else 1) for x in batch(self, step)]
    )
    with pytest.raises(UserError, match="NaN or infinite by step 5"):
        api.train("cascade", tiny, fold=0, steps=10)
    assert StageFiles(tiny / "model/fold_0/roi.safetensors").load_history().steps == 4


def test_a_structure_that_is_never_learned_is_named(tmp_path, capsys):
    speck = np.zeros((16, 14, 12), np.uint8)
    speck[8, 7, 6] = 1
    save(tmp_path / "images/a.nii", noisy_image())
    save(tmp_path / "labels/a.nii", speck)
    api.run(tmp_path, tmp_path / "work", labels="speck:1", steps=2)
    assert "the Dice of speck stayed at zero" in capsys.readouterr().out
    assert weights(tmp_path / "work", "all")


def test_a_trained_fold_is_replaced_only_when_asked(tiny):
    api.train("cascade", tiny, fold=0, steps=2)
    first = weights(tiny)
    with pytest.raises(UserError, match=r"other settings.*overwrite=true"):
        api.train("cascade", tiny, fold=0, steps=3)
    with pytest.raises(UserError, match="already fixed as lean network of width 16"):
        api.train("cascade", tiny, fold=1, steps=2, width=8)
    assert weights(tiny) == first
    api.train("cascade", tiny, fold=0, steps=2, width=8, overwrite=True)
    assert len(weights(tiny)) < len(first)


def test_an_edited_plan_is_never_mixed_with_trained_folds(tiny):
    api.train("cascade", tiny, fold=0, steps=1)
    (tiny / "plan.yaml").write_text((tiny / "plan.yaml").read_text().replace("[1.0, 1.5, 2.0]", "[2.0, 2.0, 2.0]"))
    with pytest.raises(UserError, match="trained before the plan changed"):
        api.train("cascade", tiny, fold=1, steps=1)


def test_other_folds_run_side_by_side_but_not_the_same_one(tiny):
    with locked(WorkFolder(tiny).lock("fold_0")):
        assert len(api.train("cascade", tiny, fold=1, steps=1)) == 1
        with pytest.raises(UserError, match="another command is working on fold 0"):
            api.train("cascade", tiny, fold=0, steps=1)
        with pytest.raises(UserError, match="another command is using it"):
            api.plan_and_preprocess(tiny.parent / "data", tiny)


def test_all_folds_end_with_the_cross_validation_table(tiny, capsys):
    assert sorted(score.case for score in api.train("cascade", tiny, steps=1)) == [f"c{n}" for n in range(5)]
    assert "Cross-validation" in capsys.readouterr().out
    assert rows(tiny / "model/summary.csv")[0]["cases"] == "5"


def test_stages_train_apart(trained_copy):
    api.train("locator", trained_copy, fold=1, steps=2)
    assert not (trained_copy / "model/fold_1/validation.json").exists()
    api.train("roi", trained_copy, fold=1, steps=2)
    assert (trained_copy / "model/fold_1/validation.json").exists()


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_a_missing_device_is_a_clear_error(tiny):
    with pytest.raises(UserError, match=r"device=cuda:99: PyTorch .*CUDA"):
        api.train("cascade", tiny, device="cuda:99")
