"""Each case's voxels as `.npy` files that training can memory-map. Reading them needs only numpy."""

import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from autoatria.geometry.grid import Grid
from autoatria.planning.fingerprint import CasePrint
from autoatria.scans.scan import Scan
from autoatria.storage import atomic


@dataclass(frozen=True)
class Cache:
    """An entry is named by a digest of its files and of how they were read, so it can't go stale."""

    folder: Path

    def store(self, case: CasePrint, scan: Scan, mask: np.ndarray, signature: np.ndarray, **layers: np.ndarray) -> None:
        arrays = {f"image_{index}": voxels for index, voxels in enumerate(scan.channels)}
        for name, array in {**arrays, **layers, "mask": mask, "signature": signature}.items():
            self.write(case, name, array)
        # Written last: its presence says that the entry is whole.
        case.save(self.folder / case.key / "case.json")

    def find(self, key: str) -> CasePrint | None:
        path = self.folder / key / "case.json"
        case = CasePrint.load(path) if path.exists() else None
        return case if case and self.is_whole(case) else None

    def is_whole(self, case: CasePrint) -> bool:
        names = ["mask", "signature", *case.layers, *(f"image_{index}" for index in range(len(case.limits)))]
        return all(self.lookup(case, name) is not None for name in names)

    def lookup(self, case: CasePrint, name: str) -> np.ndarray | None:
        """Give None if the array is missing or cut off."""
        try:
            return self.read(case, name)
        except (OSError, ValueError, EOFError):
            return None

    def write(self, case: CasePrint, name: str, array: np.ndarray) -> None:
        with atomic(self._path(case, name)) as partial:
            np.save(partial, np.ascontiguousarray(array))

    def read(self, case: CasePrint, name: str) -> np.ndarray:
        """Map the array anew on each call, so that a process never holds the pages of every case."""
        return np.load(self._path(case, name), mmap_mode="r")

    def scan(self, case: CasePrint) -> Scan:
        channels = [self.read(case, f"image_{index}") for index in range(len(case.limits))]
        scan = Scan.of(channels, Grid.of(case.shape, case.spacing, np.eye(3)), case.limits)
        # If the plan equalises scans, it did so before it cached them.
        return replace(scan, is_equalised=True)

    def signatures(self, cases: Iterable[CasePrint]) -> np.ndarray:
        return np.stack([np.array(self.read(case, "signature")) for case in cases])

    def keep_only(self, cases: Iterable[CasePrint]) -> None:
        keys = {case.key for case in cases}
        for entry in self.folder.iterdir():
            if re.fullmatch(r"case-[0-9a-f]{16}", entry.name) and entry.name not in keys:
                shutil.rmtree(entry)

    def _path(self, case: CasePrint, name: str) -> Path:
        return self.folder / case.key / f"{name}.npy"
