"""The published methods. Expected values are worked out here from the papers' descriptions."""

import numpy as np
import pytest
import torch
from helpers import load, loss_term, plain_dataset, rows
from importable_monai import DiceLoss
from safetensors.torch import load_file
from scipy import ndimage
from torch import nn

from autoatria import api
from autoatria.geometry.grid import Grid
from autoatria.models.history import Epoch, History
from autoatria.networks.spec import NetworkSpec
from autoatria.planning.topology import fixed_stage
from autoatria.planning.work import WorkFolder
from autoatria.scans.scan import Scan
from autoatria.segmentation.locate import Location
from autoatria.training import stage
from autoatria.training.learner import Learner
from autoatria.training.losses.comparison import Comparison
from autoatria.training.monitor import judge
from autoatria.training.recipe import load_recipe
from autoatria.training.validation import Validation

SMALL = {"roi.shape": "32,32,32", "roi.spacing": "4,4,4", "locator.shape": "32,32,32"}


def network(trainer):
    recipe = load_recipe(trainer, {}).roi
    spec = NetworkSpec(
        architecture=recipe.architecture, width=recipe.width, extra_convolutions=recipe.extra_convolutions
    )
    return spec.build(1, 2, [(2, 2, 2)] * 4, [(3, 3, 3)] * 4)


def layers(module, kind):
    return [layer for layer in module.modules() if isinstance(layer, kind)]


def kernel_weights(module):
    return sum(layer.weight.numel() for layer in layers(module, nn.Conv3d | nn.ConvTranspose3d))


def test_v_net_structure():
    net = network("xia2018")
    encoder = 125 * (1 * 16 + 2 * (32**2 + 64**2 + 128**2 + 256**2))
    down_and_up = 2 * 8 * (16 * 32 + 32 * 64 + 64 * 128 + 128 * 256)
    decoder = 125 * (32 * 16 + 3 * (32**2 + 64**2 + 128**2))
    assert kernel_weights(net) == encoder + down_and_up + decoder + 16 * 2
    assert len(layers(net, nn.BatchNorm3d)) == len(layers(net, nn.PReLU)) == 9 + 4 + 4 + 7
    assert net.encoder[4][0][0].weight.std().item() == pytest.approx((2 / (125 * 256)) ** 0.5, rel=0.01)


def test_a_v_net_level_adds_its_input_to_its_output():
    net, image = NetworkSpec(architecture="vnet", width=2).build(1, 2, [], []).eval(), torch.randn(1, 1, 4, 4, 4)
    nn.init.zeros_(net.encoder[0][0][0].weight)
    with torch.no_grad():
        assert torch.allclose(net(image), net.head(image.expand(1, 2, 4, 4, 4)))


def test_the_large_variant_doubles_only_the_roi_network():
    with torch.device("meta"):
        net = network("xia2018_large")
    assert [[conv.out_channels for conv in layers(level, nn.Conv3d)] for level in net.encoder] == [
        [32] * 2, [64] * 3, [128] * 3, [256] * 3, [512] * 3
    ]  # fmt: skip
    assert load_recipe("xia2018_large", {}).locator == load_recipe("xia2018", {}).locator


def test_residual_u_net_structure():
    net, widths = network("jia2018"), np.array([16, 32, 64, 128, 256])
    encoder = 27 * (np.dot([1, 16, 32, 64, 128], widths) + 2 * (widths**2).sum())
    decoder = (27 * 2 + 27 * 4 + 2) * (widths[:4] ** 2).sum()
    assert kernel_weights(net) == encoder + decoder + 2 * (16 + 32 + 64)
    assert [layer.p for layer in layers(net, nn.Dropout3d)] == [0.3] * 5
    assert {layer.negative_slope for layer in layers(net, nn.LeakyReLU)} == {0.01}
    assert len(layers(net, nn.InstanceNorm3d)) == 5 * 3 + 4 * 3


def test_deep_supervision_is_three_maps_repeated_and_summed():
    net, maps = network("jia2018").eval(), []
    for head in net.head:
        head.register_forward_hook(lambda _, __, output: maps.append(output.numpy()))
    with torch.no_grad():
        result = net(torch.randn(1, 1, 32, 16, 16))
    expected = sum(np.kron(own, np.ones((1, 1, n, n, n))) for own, n in zip(maps, (4, 2, 1), strict=True))
    assert np.allclose(result, expected, atol=1e-5)


def comparison(probabilities, target):
    p = torch.as_tensor(probabilities, dtype=torch.float32).clamp(1e-9, 1)[None, None]
    return Comparison(torch.cat([1 - p, p], 1).clamp(min=1e-9).log(), torch.as_tensor(target).float()[None, None])


def test_the_published_losses_by_hand():
    four = comparison([[[0.9, 0.2, 0.1, 0.4]]], [[[1, 0, 0, 0]]])
    assert loss_term("squared_dice")(four).item() == pytest.approx(
        1 - 2 * 0.9 / (0.81 + 0.04 + 0.01 + 0.16 + 1), rel=1e-4
    )
    assert loss_term("dice")(four).item() - 1 == pytest.approx(-2 * 0.9 / (1.6 + 1 + 1e-5))
    weighted = -(np.log(0.9) + np.log([0.8, 0.9, 0.6]).mean()) / 2
    assert loss_term("weighted_cross_entropy")(four).item() == pytest.approx(weighted)
    theirs = DiceLoss(squared_pred=True, smooth_nr=0)(four.foreground, four.target)
    assert loss_term("squared_dice")(four).item() == pytest.approx(theirs.item())


def test_the_contour_loss_against_scipy():
    radius = np.linalg.norm(np.indices((20, 18, 16)).T - (9, 8, 7), axis=-1).T
    target, found = radius < 5, 1 / (1 + np.exp(radius - 7))

    def edges(values):
        return sum(np.abs(ndimage.sobel(values.astype(float), axis, mode="nearest")) for axis in range(3))

    distance = ndimage.distance_transform_edt(~(target & ~ndimage.binary_erosion(target, np.ones((3, 3, 3)))))
    expected = ((distance - 1.8) * edges(found)).sum() / edges(target).sum()
    assert loss_term("contour")(comparison(found, target)).item() == pytest.approx(expected, rel=1e-4)
    assert loss_term("contour")(comparison(target, target)) < 0 < expected


def test_plateau_and_early_stop():
    recipe = load_recipe("jia2018", {}).roi.monitor

    def after(*values):
        verdict = judge([Epoch(step=0, loss=loss, dice=0) for loss in values], recipe)
        return verdict.latest_is_best, verdict.rate, verdict.stop

    assert after(5, *[6] * 9) == (False, 1, False)
    assert after(5, *[6] * 10, 4) == (True, 0.5, False)
    assert after(5, *[5] * 49) == (False, 1 / 16, False)
    assert after(5, *[5] * 50)[2]


def test_published_grids(tmp_path):
    data = plain_dataset(tmp_path / "data")
    xia = api.plan_and_preprocess(data, tmp_path / "xia", planner="xia2018", spacing="0.625,0.625,1.25")
    assert (xia.locator.shape, xia.locator.spacing, xia.roi.shape) == ((144, 144, 48), (2.5, 2.5, 2.5), (240, 160, 96))
    jia = api.plan_and_preprocess(data, tmp_path / "jia", planner="jia2018")
    assert jia.locator.shape == jia.roi.shape == (224, 144, 96)
    assert jia.locator.fitted((1, 1, 2), (448, 144, 48)).spacing == (2, 1, 1)
    assert jia.roi.fitted((0.7, 0.8, 3), (500, 500, 50)).spacing == (0.7, 0.8, 3)
    assert jia.structures[0].clean_up.opening_radius == 2

    l_shape = np.zeros((4, 4, 1), bool)
    l_shape[0], l_shape[:, 0] = True, True
    assert Location(l_shape, np.ones(3)).centre_mm(jia.centre).tolist() == [2, 2, 0.5]
    assert Location(l_shape, np.ones(3)).centre_mm(xia.centre) == pytest.approx([9.5 / 7, 9.5 / 7, 0.5])


def test_clahe_evens_out_contrast_across_a_scan():
    gain = np.where(np.arange(64) < 32, 0.1, 1)[:, None, None]
    scan = Scan.of([np.random.default_rng(0).random((64, 64, 64)) * gain], Grid.of((64,) * 3, (1, 1, 1), np.eye(3)))
    before, after = (own.channels[0].astype(float) for own in (scan, scan.equalised()))
    assert after[:16].std() / after[48:].std() > 2 * before[:16].std() / before[48:].std()


@pytest.mark.parametrize("name", ["xia2018", "jia2018"])
def test_a_preset_runs_on_the_one_pipeline_and_keeps_its_best_inner_epoch(phantoms, tmp_path, monkeypatch, name):
    snapshots, scored, placed = [], set(), []
    assess, locate, sampler = Learner.assess, stage.locate, stage.StageRun._sampler

    def second_epoch_is_best(self, samples):
        assess(self, samples)
        snapshots.append(self.weights())
        return (0.1, 0.9) if len(snapshots) % 3 == 2 else (0.5, 0.5)

    def noting_cases(self, sized, cases, *rest):
        scored.update(case.name for case in cases)
        return sampler(self, sized, cases, *rest)

    monkeypatch.setattr(Learner, "assess", second_epoch_is_best)
    monkeypatch.setattr(stage.StageRun, "_sampler", noting_cases)
    monkeypatch.setattr(stage, "locate", lambda *arguments: placed.append(None) or locate(*arguments))
    work = WorkFolder(tmp_path / "work")
    api.plan_and_preprocess(phantoms / "dataset", work.root, planner=name, **SMALL)
    api.train("cascade", work.root, trainer=name, fold=0, width=2, epochs=3, epoch_steps=2, **{"roi.loss.contour": 0.1})

    assert [epoch.step for epoch in History.load(work.model / "fold_0/roi.json").epochs] == [2, 4, 6]
    stored = load_file(work.model / "fold_0/roi.safetensors")
    assert all(torch.equal(stored[key], value) for key, value in snapshots[4].items())
    assert scored == {*work.load().splits.folds[0].train}
    assert len(placed) == (8 if name == "jia2018" else 0)
    assert len(Validation.load(work.model / "fold_0/validation.json").placements) == 2
    assert api.predict(phantoms / "scans", tmp_path / "out", work.root).exit_status == 0
    assert load(tmp_path / "out/p10.nii.gz").shape == load(phantoms / "scans/p10.nii.gz").shape
    assert len(rows(tmp_path / "out/results.csv")) == 4


def test_any_architecture_fits_any_plan():
    for architecture in ("lean", "vnet", "residual_unet"):
        for strides in (fixed_stage((1, 1, 1), (8, 8, 8), 2, "resample").strides, [(2, 2, 1), (1, 2, 2)]):
            net = NetworkSpec(architecture=architecture, width=2).build(2, 4, strides, [(3, 3, 3)] * 2)
            assert net(torch.randn(2, 2, 8, 8, 8)).shape == (2, 4, 8, 8, 8)
