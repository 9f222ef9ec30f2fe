"""What can be known of the GPU path without a GPU."""

import ctypes
import math
import platform
import shutil
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import gpu
import numpy as np
import pytest
import torch
from helpers import noisy_image, plain_dataset, posix_only, rows

from autoatria import api
from autoatria.commands import train
from autoatria.errors import UserError, as_user_error
from autoatria.geometry.box import Box
from autoatria.geometry.resample import resample
from autoatria.models.folder import ModelFolder
from autoatria.networks.layers import Conv
from autoatria.networks.spec import NetworkSpec
from autoatria.planning.topology import lay_out
from autoatria.planning.work import WorkFolder
from autoatria.runtime import choice, gpus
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


@posix_only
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


@pytest.mark.parametrize(
    "words",
    [
        "FIND was unable to find an engine to execute this computation",
        "Unable to find a valid cuDNN algorithm to run convolution",
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "MPS backend out of memory",
    ],
)
def test_running_out_of_memory_is_known_in_any_librarys_words(words):
    def time_failing(text):
        def step():
            raise RuntimeError(text)

        return sizing.time_step(step, Device.choose("cpu"))

    assert time_failing(words) == math.inf
    assert as_user_error("a", RuntimeError(words)).cause == "memory ran out"
    with pytest.raises(RuntimeError):
        time_failing("CUDA error: an illegal memory access was encountered")


@pytest.mark.parametrize(("budget", "spent", "size"), [(10, 3, (32, 2)), (40, 6, (32, 4)), (600, 15, (64, 8))])
def test_sizing_leaves_a_short_budget_to_training(monkeypatch, budget, spent, size):
    options, clock = sizing.candidates(lay_out((1, 1, 1), (96, 96, 96)), load_recipe("default", {}).roi, True), [0]

    def slow_to_start(_):
        clock[0] += 3
        return 0.001

    monkeypatch.setattr(sizing, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    chosen = sizing.size_for_time(options, budget, slow_to_start)
    assert (clock[0], (chosen.network.width, chosen.batch_size)) == (spent, size)


@pytest.fixture
def machine(monkeypatch):
    """A machine with these cards, by compute capability, and the kernels of PyTorch's build for CUDA 13."""

    def install(*cards, is_driver_new=True, built="sm_75 sm_80 sm_86 sm_90 sm_100 sm_120 compute_120"):
        answers = {
            "device_count": lambda: len(cards),
            "is_available": lambda: is_driver_new,
            "get_arch_list": built.split,
            "get_device_capability": lambda at: cards[(at.index or 0) if isinstance(at, torch.device) else at],
            "get_device_name": lambda _: "card",
            "set_device": lambda _: None,
        }
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, answer)
        monkeypatch.setattr(choice, "_has_gpu_driver", lambda: True)
        gpus._warn_once.cache_clear()

    return install


@pytest.mark.parametrize(
    ("card", "how", "words"),
    [
        ((7, 0), {}, r"no kernels for the card \(compute capability 7.0\).*pip install torch==.*cu126"),
        ((12, 0), {"built": "sm_50 sm_70 sm_90"}, "no kernels.*pip install torch==.*cu130"),
        ((8, 6), {"is_driver_new": False}, "driver is too old.*pip install torch==.*cu126"),
        ((3, 7), {}, r"no kernels.*Set device=cpu\.$"),
    ],
)
def test_a_card_that_torch_cannot_use_is_never_chosen(machine, capsys, card, how, words):
    machine(card, **how)
    assert Device.choose().where.type == "cpu"
    assert not choice.uses_gpu(choice.RuntimeSettings())
    assert capsys.readouterr().out.count("so the CPU is used") == 1
    for choose in (lambda: Device.choose("cuda"), lambda: gpus.auto_device(may_fall_back=False)):
        with pytest.raises(UserError, match=words):
            choose()


def test_only_a_trial_trains_on_the_cpu_beside_a_card_that_cannot_be_used(machine, tmp_path, monkeypatch):
    api.plan_and_preprocess(plain_dataset(tmp_path / "data"), tmp_path / "work")
    machine((8, 0), (8, 0), is_driver_new=False)
    with pytest.raises(UserError, match=r"driver is too old.*Set device=cpu"):
        api.train("cascade", tmp_path / "work")
    assert api.train("cascade", tmp_path / "work", fold=0, steps=2)
    monkeypatch.setattr(train, "_TRIAL_STEPS", 1)
    assert api.train("cascade", tmp_path / "work", fold=1, steps=2, device="cpu")


def test_the_cards_that_work_are_chosen_among_others(machine):
    machine((6, 1), (8, 9), (7, 5), (13, 0))
    assert gpus.usable_gpus() == ["cuda:1", "cuda:2", "cuda:3"]
    assert Device.choose() == Device(torch.device("cuda:1"), torch.bfloat16)
    assert Device.choose("cuda:2").dtype == torch.float16
    with pytest.raises(UserError, match="sees 4 CUDA devices"):
        Device.choose("cuda:4")


def test_float32_on_a_gpu_turns_tf32_off_for_as_long_as_it_lasts(machine):
    machine((8, 0))
    device = Device.choose("cuda", "float32")
    for context in (device.autocast, device.training):
        with context():
            assert not torch.backends.cudnn.allow_tf32
        assert (torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark) == (True, False)


def test_apples_gpu_is_taken_only_when_it_is_asked_for(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(UserError, match="no Apple GPU"):
        Device.choose(*load_recipe("default", {"device": "MPS"}).device)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert str(Device.choose("mps")) == "Apple GPU, float32"
    assert Device.choose().where.type != "mps"


def test_a_step_without_onednn_gives_the_same_loss(trained_copy, monkeypatch):
    """PyTorch has none on Apple silicon."""

    def step():
        loop = roi_loop(trained_copy, Device.choose("cpu", "float32"), batch_size=1)
        images, targets = loop.sampler.batch(0)
        return loop.learner.step(images[:1], targets[:1], 1)

    expected = step()
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    monkeypatch.delattr(torch, "mkldnn_convolution")
    assert torch.allclose(step(), expected, atol=1e-4)
    assert Device.choose("cpu").dtype == torch.float32


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="asks Linux which files are mapped")
def test_a_resumed_checkpoint_is_not_held_open(trained_copy):
    """Windows would refuse to replace it."""
    loop = roi_loop(trained_copy, Device.choose("cpu"))
    loop.files.weights.unlink()
    loop.files.save_checkpoint(loop.learner.state(), loop.learner.weights(), loop.history)
    history, (state, best) = loop.files.load_history(), loop.files.load_checkpoint()
    assert (history, state.keys() >= best.keys()) == (loop.history, True)
    held = Path("/proc/self/maps").read_text() + str([own.resolve() for own in Path("/proc/self/fd").iterdir()])
    assert loop.files.checkpoint.name not in held


def test_the_gpu_benchmark_accepts_no_empty_mask_and_no_lost_gradient():
    good = {"plain": {"loss": 0, "gradient": 0.1}, "largest_target_difference": 0, "mask_dice": 1}
    kernels = {"first": torch.ones(2, 2), "last": torch.ones(2, 2)}
    assert gpu.agrees(good | {"compiled": gpu.step_difference((1, kernels), (1, kernels))})
    assert not gpu.agrees(good | {"mask_dice": 0})
    for factor in (0, math.nan):
        spoiled = kernels | {"last": kernels["last"] * factor}
        assert not gpu.agrees(good | {"compiled": gpu.step_difference((1, spoiled), (1, kernels))})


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
