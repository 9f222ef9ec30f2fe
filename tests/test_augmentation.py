import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from autoatria.geometry.box import Box
from autoatria.planning.work import WorkFolder
from autoatria.runtime.device import Device
from autoatria.training.recipe import load_recipe
from autoatria.training.scanners import smaller_view
from autoatria.training.stage import StageRun, TrainingJob
from autoatria.training.warp import plain_lattice, warp

SHAPE = (8, 12, 10)


@given(st.integers(0, 10_000), st.floats(-8, 20))
def test_a_warp_reads_what_scipy_reads_inside_and_beside_the_source(seed, offset):
    random = np.random.default_rng(seed)
    source, matrix = random.random((2, 11, 9, 13), np.float32), np.eye(3) + random.normal(0, 0.3, (3, 3))
    points = (np.moveaxis(np.indices(SHAPE), 0, -1) - (np.array(SHAPE) - 1) / 2) @ matrix + offset
    expected = [
        ndimage.map_coordinates(channel, np.moveaxis(points - 0.5, -1, 0), order=1, mode="grid-constant")
        for channel in source
    ]
    found = warp(torch.from_numpy(source), plain_lattice(SHAPE) @ matrix + offset, SHAPE)
    assert np.abs(found.numpy() - expected).max() < 1e-3


@given(st.integers(0, 10_000), st.integers(-40, 40))
def test_a_smaller_view_keeps_the_core_of_the_structures(seed, offset):
    structures, whole = Box.whole((20, 20, 20)).shifted(offset), Box.whole((40, 32, 48))
    view, core = smaller_view(whole.shape, structures, np.random.default_rng(seed)), structures.grown(-2, -2) & whole
    assert min(view.shape) > 0
    assert (view & whole).shape == view.shape
    assert np.prod((view & core).shape) == np.prod(core.shape)


def samples(trained, **augmentation):
    work = WorkFolder(trained)
    recipe = load_recipe(None, {"steps": 1, "augmentation": {"plain": 0} | augmentation})
    job = TrainingJob(work, work.load(), recipe, Device.choose("cpu"))
    sampler = StageRun(job, 0, "roi").loop(job.model.load_manifest().stages["roi"], None).sampler
    return [torch.cat(parts) for parts in zip(*map(sampler.batch, range(10)))]


def test_another_scanner_changes_the_image_and_only_cuts_the_target(trained):
    (images, targets), (plain_images, plain_targets) = (samples(trained, other_scanners=share) for share in (1, 0))
    seen = (images != 0).expand_as(targets)
    assert torch.equal(targets[seen], plain_targets[seen])
    assert not targets[~seen].any()
    assert 0.3 < seen.float().mean() < 0.99
    assert (images - plain_images).abs().mean() > 0.2
    assert images[images != 0].std().item() == pytest.approx(1, abs=0.2)


def test_a_plain_sample_is_one_that_is_only_shifted(trained):
    plain = samples(trained, plain=1, shift=0)
    still = samples(trained, rotation=0, scaling=0, elastic=0, intensity=0, shift=0)
    assert all(torch.allclose(ours, theirs, atol=1e-3) for ours, theirs in zip(plain, still))
    is_plain = (samples(trained, plain=0.3, shift=0)[0] == plain[0]).flatten(1).all(1)
    assert 2 <= is_plain.sum() <= 11


def test_no_intensity_augmentation_means_no_other_scanners(trained):
    with_them, without = (samples(trained, intensity=0, other_scanners=share)[0] for share in (1, 0))
    assert torch.equal(with_them, without)
