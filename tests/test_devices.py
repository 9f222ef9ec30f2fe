"""What can be known of the GPU path without a GPU."""

import ctypes
import platform
import shutil
from itertools import product

import numpy as np
import pytest
import torch
from helpers import noisy_image, plain_dataset, rows

from autoatria import api
from autoatria.geometry.box import Box
from autoatria.geometry.resample import resample
from autoatria.models.folder import ModelFolder
from autoatria.networks.layers import Conv
from autoatria.networks.spec import NetworkSpec
from autoatria.planning.topology import lay_out
from autoatria.planning.work import WorkFolder
from autoatria.runtime.device import Device
from autoatria.training import sizing
from autoatria.training.losses import TERMS
from autoatria.training.recipe import load_recipe
from autoatria.training.stage import StageRun, TrainingJob

EVERY_LOSS = {f"loss.{name}": 1 for name in TERMS}


def roi_loop(work, device, **settings):
    folder, recipe = WorkFolder(work), load_recipe("default", {"steps": 9, **settings})
    sized = ModelFolder.find(work).load_manifest().stages["roi"]
    network = sized.network.replace(architecture=recipe.roi.architecture, width=2)
    return StageRun(TrainingJob(folder, folder.load(), recipe, device), 0, "roi").loop(
        sized.replace(network=network), None
    )


@pytest.mark.parametrize("architecture", ["lean", "vnet", "residual_unet"])
@pytest.mark.parametrize("free_bytes", [0, 10**9])
def test_a_step_stays_on_its_device_and_never_reads_from_it(trained_copy, monkeypatch, architecture, free_bytes):
    """The meta device refuses to mix with CPU tensors, and has no values for the host to wait for."""
    monkeypatch.setattr(Device, "free_bytes", lambda self: free_bytes)
    loop = roi_loop(trained_copy, Device(torch.device("meta"), torch.float32), architecture=architecture, **EVERY_LOSS)
    batches = [loop.sampler.batch(step) for step in range(25)]
    assert all(tensor.is_meta for batch in batches for tensor in batch)
    assert loop.learner.step(*batches[0], 1).is_meta
    assert len(loop.sampler.examples._resident) == (8 if free_bytes else 0)


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_mixed_precision_keeps_the_loss_and_weights_in_float32(trained_copy, precision):
    exact, mixed = (roi_loop(trained_copy, Device.choose("cpu", name)) for name in ("float32", precision))
    kinds = []
    mixed.learner.network.head.register_forward_hook(lambda _, __, output: kinds.append(output.dtype))
    expected, result = (loop.learner.step(*loop.sampler.batch(0), 1) for loop in (exact, mixed))
    assert (kinds, result.dtype) == ([getattr(torch, precision)], torch.float32)
    assert torch.allclose(result, expected, atol=0.02)
    assert {weights.dtype for weights in mixed.learner.network.parameters()} == {torch.float32}
    assert mixed.learner.scaler.is_enabled() == (precision == "float16")


def test_loss_scaling_survives_a_checkpoint(trained_copy):
    first, second = (roi_loop(trained_copy, Device.choose("cpu", "float16")) for _ in range(2))
    first.learner.step(*first.sampler.batch(0), 1)
    first.learner.scaler.update(new_scale=512.0)
    second.learner.restore(first.learner.state())
    assert second.learner.scaler.state_dict() == first.learner.scaler.state_dict()


@pytest.mark.parametrize("dtype", [np.int16, np.uint16, np.uint8, np.float16, np.float32, np.float64])
def test_resampling_on_a_device_equals_resampling_on_the_host(dtype):
    arguments = (noisy_image().astype(dtype)[::-1].transpose(2, 0, 1), (1.7, 0.6, 1), Box.whole((7, 20, 9)))
    on_device = resample(*arguments, limits=(10, 180), engine=Device.choose("cpu").resample_here)
    assert np.allclose(on_device, resample(*arguments, limits=(10, 180)), atol=1e-5)


def test_a_failing_compiler_costs_one_line_and_no_result(tmp_path, monkeypatch, capsys):
    def failing(*_):
        raise RuntimeError("no compiler")

    results = []
    for name, compiled in (("plain", None), ("failing", lambda net, **_: failing), ("working", lambda net, **_: net)):
        monkeypatch.setattr(torch, "compile", compiled)
        api.run(plain_dataset(tmp_path / "data"), tmp_path / name, fold=0, steps=3, compile=bool(compiled))
        results.append((tmp_path / name / "model/fold_0/roi.safetensors").read_bytes())
    assert capsys.readouterr().out.count("torch.compile can't run here") == 1
    assert results[0] == results[1] == results[2]


@pytest.mark.skipif(not shutil.which("g++"), reason="compiling for a CPU needs a C++ compiler")
def test_a_compiled_network_has_the_plain_ones_gradients():
    """At this width, upsampling by `interpolate` compiles to zero gradients for all that lies below it."""
    torch.manual_seed(0)
    device, images = Device.choose("cpu", "bfloat16"), torch.randn(2, 1, 16, 16, 16)
    network = device.place(NetworkSpec(architecture="lean", width=16).build(1, 2, [(2, 2, 2)] * 2, [(3, 3, 3)] * 2))
    gradients = []
    for forward in (network, torch.compile(network, dynamic=False, fullgraph=True)):
        network.zero_grad()
        with device.autocast():
            logits = forward(images)
        (logits.float() - images).square().mean().backward()
        gradients.append({name: weights.grad.clone() for name, weights in network.named_parameters()})
    plain, compiled = gradients
    assert {name for name in plain if not (compiled[name] - plain[name]).norm() < 0.2 * plain[name].norm()} == set()


def test_on_a_gpu_width_and_batch_grow_until_memory_runs_out():
    options = sizing.candidates(lay_out((1, 1, 1), (96, 96, 96)), load_recipe("default", {}).roi, is_gpu=True)

    def chosen(memory):
        def step(option):
            if option.network.width * option.batch_size > memory:
                raise torch.OutOfMemoryError

        best = sizing.size_for_time(options, 3600, lambda o: sizing.time_step(lambda: step(o), Device.choose("cpu")))
        return best.network.width, best.batch_size

    assert [chosen(memory) for memory in (40, 130, 9999)] == [(16, 2), (32, 4), (64, 8)]


def test_folds_spread_over_devices(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    scores = api.run(plain_dataset(tmp_path / "data"), tmp_path / "work", folds=3, steps=2, device="cpu,cpu")
    assert len(scores) == len(rows(tmp_path / "work/model/metrics.csv")) == 5
    assert capsys.readouterr().out.count("[cpu] Training fold") == 3


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="fills new memory through glibc")
@pytest.mark.parametrize(("kernel", "stride"), [(3, 1), (5, 1), (3, 2), (4, 2)])
def test_gradients_on_tiny_maps_read_no_unwritten_memory(kernel, stride):
    perturb, libc = -6, ctypes.CDLL(None)
    libc.mallopt(perturb, 256)  # Every new allocation now starts as NaN.
    try:
        for axis, size in product(range(3), range(stride, 8)):
            convolution = Device.choose("cpu").place(Conv(16, 16, (kernel,) * 3, (stride,) * 3))
            with torch.autocast("cpu", torch.bfloat16):
                output = convolution(torch.randn(2, 16, *np.roll([size, 6, 6], axis)))
            output.float().square().mean().backward()
            assert convolution.weight.grad.isfinite().all()
    finally:
        libc.mallopt(perturb, 0)
