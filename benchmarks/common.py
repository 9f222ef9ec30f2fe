"""Running the command line as a user would, and saving what was measured."""

import argparse
import json
import os
import platform
import subprocess
import sys
import time
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path

RESULTS = Path(__file__).parent / "results"
COMMAND = [sys.executable, "-m", "autoatria"]
# The default recipe without its later additions. Comparisons that were run with it name it, so that they repeat.
BASIC_RECIPE = {
    "windows": 0,
    "loss.cross_entropy": 1,
    "optimiser.fixed_norms": 0,
    "augmentation.plain": 0,
    "augmentation.other_scanners": 0,
}


@dataclass
class Usage:
    seconds: float
    cpu_seconds: float
    peak_mb: int


def autoatria(*arguments, **options) -> Usage:
    return measured([*COMMAND, *arguments], **options)


def measured(command, status=0, quiet=False, **options) -> Usage:
    """Run one command in a process of its own. Its peak memory is that of its largest process."""
    start, command = time.monotonic(), [*map(str, command)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL if quiet else None, **options)
    _, ending, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(ending)
    if process.returncode != status:
        sys.exit(f"{' '.join(command)} ended with status {process.returncode}, not {status}")
    seconds = round(time.monotonic() - start, 2)
    return Usage(seconds, round(usage.ru_utime + usage.ru_stime, 2), usage.ru_maxrss // 1024)


def paths(description: str, *names: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in names:
        parser.add_argument(name, type=lambda text: Path(text).absolute())
    return parser


def link(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if not target.is_symlink():
        target.symlink_to(source.resolve())


def words(settings: dict) -> list[str]:
    return [f"{key}={value}" for key, value in settings.items()]


def save(name: str, result: dict) -> None:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = next((line.split(":")[1].strip() for line in lines if line.startswith("model name")), platform.machine())
    machine = {
        "cpu": cpu,
        "instructions": sorted({"avx2", "avx512_bf16", "avx512_vnni", "avx_vnni"} & {*" ".join(lines).split()}),
        "cores": os.cpu_count(),
        "python": platform.python_version(),
        "torch": version("torch"),
    }
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{name}.json").write_text(json.dumps({**result, "machine": machine}, indent=1, default=asdict) + "\n")
    print(f"Saved {RESULTS / name}.json")
