"""Training folds side by side, one process for each device."""

import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue
from tempfile import TemporaryDirectory

from autoatria import console
from autoatria.errors import UserError, raise_together
from autoatria.models.manifest import FoldName
from autoatria.planning.work import WorkFolder
from autoatria.training.recipe import Recipe


def spread_folds(
    what: str, work: WorkFolder, recipe: Recipe, folds: Sequence[FoldName], devices: Sequence[str]
) -> None:
    """Each fold takes the next free device. A fold that fails does not stop the others."""
    free: SimpleQueue[str] = SimpleQueue()
    for device in devices:
        free.put(device)

    def train(fold: FoldName) -> UserError | None:
        device = free.get()
        command = [sys.executable, "-m", "autoatria", "train", what, f"--work={work.root}", f"trainer={trainer}"]
        words = [f"fold={fold}", f"device={device}"]
        with subprocess.Popen(
            command + words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
        ) as process:
            last = ""
            for line in process.stdout or ():
                console.say(f"[{device}] {(last := line.rstrip())}")
        free.put(device)
        cause = f"it ended with status {process.returncode} on {device} ({last})"
        return UserError(f"fold {fold}", cause, "The same command resumes.") if process.returncode else None

    with TemporaryDirectory() as folder, ThreadPoolExecutor(len(devices)) as pool:
        trainer = Path(folder, "trainer.json")
        trainer.write_text(recipe.model_dump_json(by_alias=True), encoding="utf-8")
        failures = [failure for failure in pool.map(train, folds) if failure]
    raise_together(work.root, failures)
