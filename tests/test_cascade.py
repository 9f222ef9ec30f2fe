"""The cascade's logic, with thresholds standing in for networks so that the right mask is known exactly."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from autoatria.geometry.box import Box
from autoatria.geometry.grid import Grid
from autoatria.networks.layers import without_batch_norm
from autoatria.networks.spec import NetworkSpec
from autoatria.planning.plan import CleanUp, Plan, Structure
from autoatria.planning.topology import lay_out
from autoatria.scans.network_input import Channel, Hounsfield
from autoatria.scans.scan import Scan
from autoatria.segmentation.cascade import Cascade
from autoatria.segmentation.cleanup import clean_up
from autoatria.segmentation.ensemble import Ensemble


class Threshold:
    def __init__(self, level=0.5, slope=8):
        self.level, self.slope, self.seen = level, slope, []

    def __call__(self, image):
        self.seen.append(tuple(image.shape[1:]))
        return np.concatenate([np.zeros_like(image), (image - self.level) * self.slope])


def structure(label=255, **steps):
    steps = CleanUp(**{"largest_component": True, "fill_holes": True} | steps)
    return Structure(name=f"s{label}", label=label, smallest_ml=1, largest_ml=9, clean_up=steps)


def cascade(roi_spacing=1, locator=True, tta=False):
    plan = Plan(
        structures=[structure()],
        channels=[Channel(name="as is", hounsfield=Hounsfield(window=(0, 1), mean=0, std=1))],
        locator=lay_out((4, 4, 4), (96, 96, 96)) if locator else None,
        roi=lay_out((roi_spacing,) * 3, (32, 32, 32)),
        largest_scan_mm=(96, 96, 96),
        corrections=[],
    )
    finder = plan.locator and Ensemble(plan.locator, [Threshold()])
    return Cascade(plan, finder, Ensemble(plan.roi, [Threshold()], tta=tta))


def segment(model, truth):
    result = model.segment(Scan.of([truth.astype(np.float32)], Grid.of(truth.shape, (1, 1, 1), np.eye(3))))
    return result.stored_mask(), result


def scene(*regions, shape=(96, 96, 96)):
    truth = np.zeros(shape, bool)
    for region in regions:
        truth[region] = True
    return truth


@pytest.mark.parametrize("options", [{}, {"tta": True}, {"locator": False}])
def test_the_mask_has_the_datasets_label_in_the_right_place(options):
    truth = scene(np.s_[50:70, 9:27, 76:96])
    mask, result = segment(cascade(**options), truth)
    assert np.array_equal(mask, truth * 255)
    assert ["touches the scan's edge" in flag for flag in result.flags] == [True]


def test_a_close_crop_in_which_the_locator_finds_nothing_is_still_segmented_and_a_large_scan_is_not():
    blind = replace(cascade(), locator=Ensemble(cascade().plan.locator, [Threshold(level=9)]))
    truth = scene(np.s_[8:24, 10:30, 12:28], shape=(36, 40, 44))
    assert np.array_equal(segment(blind, truth)[0], truth * 255)
    assert "Nothing was found" in segment(blind, scene(np.s_[8:24, 10:30, 12:28]))[1].flags[0]


@pytest.mark.parametrize("architecture", ["lean", "vnet"])
def test_folding_batch_norm_away_changes_no_logit(architecture):
    torch.manual_seed(0)
    network = NetworkSpec(architecture=architecture, width=4).build(1, 2, [(2, 2, 2)] * 2, [(3, 3, 3)] * 2)
    images = torch.randn(2, 1, 8, 8, 8) * 3 + 1
    network(images)
    expected = network.eval()(images)
    assert torch.allclose(without_batch_norm(network)(images), expected, atol=1e-4)
    assert sum(isinstance(module, torch.nn.BatchNorm3d) for module in network.modules()) == 2 * (architecture == "vnet")


def test_the_window_grows_along_a_vein_that_the_locator_cannot_see():
    truth = scene(np.s_[8:24, 40:56, 40:56], np.s_[8:93, 47, 47], np.s_[92, 2:47, 47])
    assert np.array_equal(segment(cascade(), truth)[0], truth * 255)


def test_a_stray_blob_neither_moves_nor_widens_the_crop():
    model, body = cascade(), np.s_[8:28, 8:28, 8:28]
    mask, result = segment(model, scene(body, np.s_[72:88, 72:88, 72:88]))
    assert np.array_equal(mask, scene(body) * 255)
    assert result.location.centre_mm("box").tolist() == [18, 18, 18]
    assert model.roi.networks[0].seen == [(32, 32, 32)]


def test_finding_nothing_gives_an_empty_mask_and_a_flag():
    mask, result = segment(cascade(), scene(np.s_[5, 5, 5]))
    assert not mask.any()
    assert result.flags[0].startswith("Nothing was found of s255")


def test_a_far_larger_field_of_view_is_searched_in_tiles_with_a_note():
    model, truth = cascade(), scene(np.s_[270:290, 30:50, 30:50], shape=(320, 96, 96))
    mask, result = segment(model, truth)
    assert np.array_equal(mask, truth * 255)
    assert {*model.locator.networks[0].seen} == {model.plan.locator.shape}
    assert "searched in tiles" in result.notes[0]


def test_probabilities_from_a_coarser_step_return_to_the_scans_grid():
    truth = np.linalg.norm(np.indices((96, 96, 96)).T - (40.2, 51.7, 33.4), axis=-1).T < 12
    mask = segment(cascade(roi_spacing=1.7), truth)[0] > 0
    assert 2 * (mask & truth).sum() / (mask.sum() + truth.sum()) > 0.98
    assert np.allclose(np.argwhere(mask).mean(axis=0), np.argwhere(truth).mean(axis=0), atol=0.1)


def test_folds_are_averaged_as_probabilities():
    ensemble = Ensemble(cascade().plan.roi, [Threshold(0, 1), Threshold(0, -3)])
    expected = (1 / (1 + np.exp(-1)) + 1 / (1 + np.exp(3))) / 2
    tiled = ensemble.tiled(Box.whole((20, 8, 8)), (8, 8, 8), lambda box: np.ones((1, *box.shape), np.float32))
    assert np.allclose(tiled[0, 1], expected)


def test_clean_up_never_overwrites_another_structure():
    classes = np.zeros((12, 12, 12), np.uint8)
    classes[1:9, 1:9, 1:9] = 1
    classes[2:5, 2:5, 2:5], expected = 2, classes.copy()
    expected[2:5, 2:5, 2:5] = 2
    classes[7, 7, 7], classes[11, 11, 11], classes[7, 7, 2] = 0, 1, 2
    assert np.array_equal(clean_up(classes, [structure(1), structure(2)]), expected)
    off = {"largest_component": False, "fill_holes": False}
    assert np.array_equal(clean_up(classes, [structure(1, **off), structure(2, **off)]), classes)


def test_in_a_far_larger_scan_a_plausible_body_beats_an_enormous_one():
    body = np.s_[270:290, 30:50, 30:50]
    mask, _ = segment(cascade(), scene(body, np.s_[20:100, 20:80, 20:80], shape=(320, 96, 96)))
    assert np.array_equal(mask, scene(body, shape=mask.shape) * 255)
