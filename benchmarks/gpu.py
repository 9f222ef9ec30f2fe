"""Check and time the CUDA path, in under ten minutes.

python benchmarks/gpu.py pack WORK cache.npz    where the dataset is: a planned work folder to at most 30 MB
python benchmarks/gpu.py run cache.npz          on the GPU node

`run` needs this checkout, torch, numpy, scipy, pydantic, pyyaml, rich, filelock, safetensors and
batchgeneratorsv2. Nothing has to be installed from the checkout. To fit, `pack` keeps only the surroundings of
each cuboid, at 8 bits, so the locator has an easier job than on whole scans.
"""

import argparse
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from common import save
from torch import nn

CHECKOUT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(CHECKOUT))
# An installation puts the presets inside the package; a bare checkout has them beside it.
import_module("autoatria").__path__.append(str(CHECKOUT))

from autoatria import pipeline
from autoatria.datasets.splits import Splits
from autoatria.geometry.box import Box
from autoatria.geometry.grid import Grid
from autoatria.geometry.resample import resample, to_unit
from autoatria.planning.fingerprint import Fingerprint
from autoatria.planning.plan import Plan
from autoatria.planning.work import Prepared, WorkFolder
from autoatria.runtime.device import Device
from autoatria.runtime.with_torch import TorchRuntime
from autoatria.scans.scan import Scan
from autoatria.segmentation.cascade import Cascade
from autoatria.training.fold import train_fold
from autoatria.training.learner import Learner
from autoatria.training.recipe import load_recipe
from autoatria.training.stage import StageRun, TrainingJob
from autoatria.training.validation import validate

MAX_CACHE_MB = 30
SURROUNDINGS = 0.18
BUDGETS_S = (5, 10, 20, 40)
# Enough to find something, so that there are masks to compare.
QUICK_STEPS = 120
# Half precision errs by up to about a third, in the layers farthest from the loss.
MAX_GRADIENT_ERROR = 0.5
# nnU-Net's plan for Task02_Heart.
BASELINE_PATCH, BASELINE_WIDTHS = (80, 192, 160), (32, 64, 128, 256, 320, 320)


def pack(work: WorkFolder, target: Path):
    prepared, arrays, cases = work.load(), {}, []
    for case in prepared.fingerprint.cases:
        size = np.multiply(prepared.plan.roi.size_mm, 1 + 2 * SURROUNDINGS) / case.spacing
        # Off centre, or finding the atrium would be no job at all.
        centre = case.box.centre + np.random.default_rng(len(cases)).uniform(-0.1, 0.1, 3) * size
        box = (Box.around(centre, size.astype(int)) | case.box) & Box.whole(case.shape)
        scan = work.cache.scan(case)
        images = [np.rint(to_unit(v[box.slices], limits) * 255) for v, limits in zip(scan.channels, scan.limits)]
        arrays[f"{case.key} images"] = np.array(images, np.uint8)
        arrays[f"{case.key} mask"] = work.cache.read(case, "mask")[box.slices]
        arrays[f"{case.key} signature"] = work.cache.read(case, "signature").astype(np.float16)
        structures = {label: _within(own, box) for label, own in case.structures.items()}
        limits = [(0.0, 255.0)] * len(images)
        cases.append(_within(case, box).replace(shape=box.shape, structures=structures, limits=limits))
    records = prepared.plan, prepared.fingerprint.replace(cases=cases), prepared.splits
    np.savez_compressed(target, records=[record.model_dump_json() for record in records], **arrays)
    megabytes = target.stat().st_size / 1e6
    print(f"{target}: {megabytes:.1f} MB")
    if megabytes > MAX_CACHE_MB:
        sys.exit(f"That is over {MAX_CACHE_MB} MB. Plan on fewer cases.")


def _within(record, box: Box):
    return record.replace(bounds=tuple(tuple((corner - box.low).tolist()) for corner in record.bounds))


def unpack(archive: Path, root: Path) -> tuple[WorkFolder, Prepared]:
    arrays, work = np.load(archive), WorkFolder(root)
    prepared = Prepared(
        *(kind.model_validate_json(str(text)) for kind, text in zip((Plan, Fingerprint, Splits), arrays["records"]))
    )
    for case in prepared.fingerprint.cases:
        images, mask, signature = (arrays[f"{case.key} {name}"] for name in ("images", "mask", "signature"))
        work.cache.store(
            case, Scan.of(list(images), Grid.of(case.shape, case.spacing, np.eye(3)), case.limits), mask, signature
        )
    return work, prepared


class PlainUNet(nn.Module):
    """Two convolutions with instance norm at each level, and nothing else."""

    def __init__(self, channels, classes, widths):
        super().__init__()
        strides = [1, *[2] * (len(widths) - 2), (1, 2, 2)]

        def level(inputs, width, stride=1):
            convolutions = nn.Conv3d(inputs, width, 3, stride, 1), nn.Conv3d(width, width, 3, 1, 1)
            return nn.Sequential(
                *(m for c in convolutions for m in (c, nn.InstanceNorm3d(width, affine=True), nn.LeakyReLU()))
            )

        self.encoder = nn.ModuleList(map(level, [channels, *widths], widths, strides))
        self.up = nn.ModuleList(map(nn.ConvTranspose3d, widths[1:], widths, strides[1:], strides[1:]))
        self.decoder = nn.ModuleList(level(2 * width, width) for width in widths[:-1])
        self.head = nn.Conv3d(widths[0], classes, 1)

    def forward(self, x):
        skips = [x := level(x) for level in self.encoder]
        for index in reversed(range(len(self.up))):
            x = self.decoder[index](torch.cat([self.up[index](x), skips[index]], 1))
        return self.head(x)


def timed(action, device: Device, repeats: int) -> dict:
    """Milliseconds a call, after warming up, with the device's use and peak memory meanwhile."""
    for _ in range(min(repeats, 5)):
        action()
    use, done = [], threading.Event()

    def watch():
        query = ["nvidia-smi", "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits"]
        while device.is_gpu and not done.wait(0.25):
            use.append(int(subprocess.run(query, capture_output=True, check=True).stdout.split()[0]))

    device.synchronize()
    if device.is_gpu:
        torch.cuda.reset_peak_memory_stats()
    threading.Thread(target=watch, daemon=True).start()
    start = time.monotonic()
    for _ in range(repeats):
        action()
    device.synchronize()
    result = {"ms": round((time.monotonic() - start) / repeats * 1000, 2)}
    done.set()
    if device.is_gpu:
        result |= {
            "busy_percent": round(fmean(use)) if use else None,
            "peak_mb": torch.cuda.max_memory_allocated() // 2**20,
        }
    return result


def loss_and_gradients(loop, batch) -> tuple[float, dict]:
    """Take a step that changes nothing, and keep the gradients that it found."""
    learner, gradients = loop.learner, {}
    scale = learner.scaler.get_scale()

    def keep(name, weights):
        gradients[name] = weights.grad.detach().float().cpu() / scale

    hooks = [
        weights.register_post_accumulate_grad_hook(partial(keep, name))
        for name, weights in learner.network.named_parameters()
    ]
    loss = learner.step(*(own.to(learner.device.where) for own in batch), 0)[0].item()
    for hook in hooks:
        hook.remove()
    return loss, gradients


def step_difference(ours: tuple[float, dict], theirs: tuple[float, dict]) -> dict:
    """Give the worst kernel's error as a share of its gradient. One that is lost altogether gives 1."""
    kernels = {name: own for name, own in theirs[1].items() if own.ndim > 1}
    errors = torch.stack([(ours[1].get(name, 0) - own).norm() / own.norm() for name, own in kernels.items()])
    return {"loss": abs(ours[0] - theirs[0]), "gradient": errors.max().item()}


def against_cpu(job: TrainingJob, cascade: Cascade, case, compiles: bool) -> dict:
    """The same batch, step and mask from the device, plain and compiled, as from float32 on the CPU."""
    cpu = replace(job, device=Device.choose("cpu", "float32"))
    expected = roi_loop(cpu, compiles=False)
    batch = expected.sampler.batch(0)
    reference, result = loss_and_gradients(expected, batch), {}
    for name in ("plain", "compiled")[: 1 + compiles]:
        loop = roi_loop(job, compiles=name == "compiled")
        result[name] = step_difference(loss_and_gradients(loop, batch), reference)
    scan = job.work.cache.scan(case)
    ours, theirs = (
        pipeline.segment(scan, [own]).stored_mask() > 0
        for own in (cascade, Cascade.load(job.model, [0], TorchRuntime(cpu.device)))
    )
    result |= {
        "largest_target_difference": (loop.sampler.batch(0)[1].cpu() - batch[1]).abs().max().item(),
        "mask_dice": float(2 * (ours & theirs).sum() / max(ours.sum() + theirs.sum(), 1)),
    }
    return result | {"agrees": agrees(result)}


def agrees(result: dict) -> bool:
    """Two empty masks have a Dice of 0, since they show nothing. NaN passes no comparison."""
    steps = [result[name] for name in ("plain", "compiled") if name in result]
    return (
        all(step["loss"] < 0.02 and step["gradient"] < MAX_GRADIENT_ERROR for step in steps)
        and result["largest_target_difference"] < 0.02
        and result["mask_dice"] > 0.99
    )


def roi_loop(job: TrainingJob, compiles: bool):
    run = StageRun(replace(job, recipe=job.recipe.replace(compile=compiles)), 0, "roi")
    loop = run.loop(job.model.load_manifest().stages["roi"], None)
    if compiles and loop.learner.forward is loop.learner.network:
        sys.exit("torch.compile can't run here, so the path that a default run takes can't be checked.")
    return loop


def run(archive: Path, device_name: str, quick: bool):
    device, repeats = Device.choose(device_name), 1 if quick else 300
    result = {"device": str(device), "dice_by_budget_s": {}}

    def report(**figures):
        result.update(figures)
        print(figures)
        save("gpu" if device.is_gpu and not quick else "gpu_trial", result)

    with tempfile.TemporaryDirectory() as folder, device.training():
        for budget in (2,) if quick else BUDGETS_S:
            work, prepared = unpack(archive, Path(folder, str(budget)))
            length = {"steps": QUICK_STEPS, "locator_share": 0.5} if quick else {"budget": budget}
            job = TrainingJob(work, prepared, load_recipe("default", length), device)
            train_fold(job, 0, ["locator", "roi"] if prepared.plan.locator else ["roi"])
            cascade, cases = Cascade.load(job.model, [0], TorchRuntime(device)), prepared.validation_cases(0)
            result["dice_by_budget_s"][budget] = round(
                fmean(s.dice for s in validate(cascade, work.cache, cases).scores), 4
            )
            report(seconds_to_dice_090=next((s for s, dice in result["dice_by_budget_s"].items() if dice >= 0.9), None))
        report(against_cpu=against_cpu(job, cascade, cases[0], compiles=not quick))

        # A default run compiles, which none of these budgets is long enough for.
        report(network=job.model.load_manifest().stages["roi"].model_dump(include={"network", "batch_size"}))
        steps = iter(range(10**9))
        for name in ("step", "compiled_step")[: 1 if quick else 2]:
            loop = roi_loop(job, compiles=name == "compiled_step")
            step = timed(lambda loop=loop: loop.learner.step(*loop.sampler.batch(next(steps)), 0.1), device, repeats)
            report(**{name: step})
        if device.is_gpu:
            torch.cuda.set_sync_debug_mode("warn")  # Prints each place where a step waits for the device.
            loop.learner.step(*loop.sampler.batch(next(steps)), 0.1)
            torch.cuda.set_sync_debug_mode("default")

        # Five passes of the one fold cost what five folds would.
        five = {
            name: replace(own, networks=own.networks * 5)
            for name in ("locator", "roi")
            if (own := getattr(cascade, name))
        }
        scan, shape = work.cache.scan(cases[0]), (64, 64, 22) if quick else (640, 640, 88)
        ratio = np.divide(scan.shape, shape)
        large = Scan.of(
            [resample(v, ratio, Box.whole(shape)).astype(np.int16) for v in scan.channels],
            Grid.of(shape, scan.spacing * ratio, np.eye(3)),
            scan.limits,
        )
        report(five_fold_prediction=timed(lambda: replace(cascade, **five).segment(large), device, min(repeats, 10)))

        patch, widths = ((16, 32, 32), (2, 4, 8)) if quick else (BASELINE_PATCH, BASELINE_WIDTHS)
        channels, structures = len(prepared.plan.channels), len(prepared.plan.structures)
        recipe = load_recipe("default", {"optimiser.muon_rate": 0}).roi
        baseline = Learner(PlainUNet(channels, structures + 1, widths), recipe, device)
        images, targets = (torch.rand(2, n, *patch, device=device.where) / n for n in (channels, structures))
        report(baseline_step=timed(lambda: baseline.step(images, targets, 0.1), device, min(repeats, 30)))
    if not result["against_cpu"]["agrees"]:
        sys.exit("The device's results differ from the CPU's.")


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    packing, running = commands.add_parser("pack"), commands.add_parser("run")
    packing.add_argument("work", type=Path)
    for command in (packing, running):
        command.add_argument("cache", type=Path)
    running.add_argument("--device", default="cuda")
    running.add_argument("--quick", action="store_true", help="only check that the script runs")
    options = parser.parse_args(argv)
    if options.command == "pack":
        pack(WorkFolder(options.work), options.cache)
    else:
        run(options.cache, options.device, options.quick)


if __name__ == "__main__":
    main()
