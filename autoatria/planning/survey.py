"""Reading every case once: check it, fingerprint it and cache it."""

import os
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import numpy as np

from autoatria import console
from autoatria.datasets.case import Case, Dataset
from autoatria.datasets.labels import Labelling, default_name
from autoatria.datasets.loading import load_reference, load_scan
from autoatria.errors import UserError, as_user_error, raise_together
from autoatria.geometry.orientation import Turn
from autoatria.planning.cache import Cache
from autoatria.planning.duplicates import signature
from autoatria.planning.fingerprint import CasePrint, Fingerprint
from autoatria.planning.measure_case import fingerprint_case
from autoatria.planning.planner import PlannerSettings
from autoatria.planning.preprocess import Scan
from autoatria.planning.sources import Sources, Stamp
from autoatria.storage import digest

_MAX_THREADS = 4


def survey(root: Path, dataset: Dataset, settings: PlannerSettings, cache: Cache) -> tuple[Fingerprint, Sources]:
    """Raises one error that lists every problem in the dataset."""
    labelling = Labelling.of(dataset, settings.labels)
    how_read = digest(
        asdict(labelling), settings.spacing, settings.orientation, settings.volume, *["clahe"] * settings.clahe
    )

    def examine(case: Case) -> tuple[CasePrint, dict[Path, Stamp]]:
        case.check_headers()
        stamps = {path: Stamp.of(path) for path in case.files}
        contents = [stamp.digest for stamp in stamps.values()]
        key = f"case-{digest(case.name, contents, [mask.means for mask in case.masks], how_read)}"
        return cache.find(key) or _cache_case(case, key, settings, labelling, cache), stamps

    cases, stamps, problems = [], {}, list(dataset.problems)
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS))
    try:
        with console.progress("Reading") as report:
            jobs = deque(pool.submit(examine, case) for case in dataset.cases)
            for done, case in enumerate(dataset.cases, 1):
                try:
                    found, own_stamps = jobs.popleft().result()
                    cases.append(found)
                    stamps.update(own_stamps)
                except OSError:
                    raise
                except Exception as error:
                    problems.append(as_user_error(case.channels[0], error))
                report(done / len(dataset.cases), case.name)
    finally:
        pool.shutdown(cancel_futures=True)

    problems += _channel_problems(dataset)
    names = _structure_names(root, cases, labelling, bool(settings.labels), problems) if cases else {}
    raise_together(root, problems)
    merged = {values[0]: values[1:] for values in labelling.structures.values() if values[1:]}
    fingerprint = Fingerprint(
        layout=dataset.layout, names=names, merged=merged, modalities=dataset.modalities, cases=cases
    )
    return fingerprint, Sources.of(root, dataset, stamps)


def _cache_case(case: Case, key: str, settings: PlannerSettings, labelling: Labelling, cache: Cache) -> CasePrint:
    loaded = load_scan(case, settings)
    reference, flags = load_reference(case, loaded, labelling)
    scan = Scan.of(loaded.channels, loaded.grid)
    mask = np.ascontiguousarray(Turn.to_lps(loaded.grid).apply(reference))
    likeness = signature(scan, mask)
    scan = scan.equalised() if settings.clahe else scan
    found = fingerprint_case(case.name, key, loaded, scan, mask, flags)
    cache.store(found, scan, mask, likeness)
    return found


def _channel_problems(dataset: Dataset) -> list[UserError]:
    counts = Counter(len(case.channels) for case in dataset.cases)
    usual = len(dataset.modalities) or max(counts, key=counts.__getitem__, default=0)
    return [
        UserError(
            case.channels[0],
            f"its case has {len(case.channels)} channels, not {usual}",
            "Give every case the same channels.",
        )
        for case in dataset.cases
        if len(case.channels) != usual
    ]


def _structure_names(
    root: Path, cases: list[CasePrint], labelling: Labelling, picked: bool, problems: list[UserError]
) -> dict[int, str]:
    present = sorted({label for case in cases for label in case.structures})
    names = labelling.names or {label: default_name(label) for label in present}
    absent = ", ".join(f"{name} ({label})" for label, name in names.items() if label not in present)
    if not present or (absent and picked):
        cause = f"no mask holds {absent}" if absent else "every mask is empty"
        problems.append(UserError(root, cause, "Check the masks, and labels= if you set it."))
    elif absent:
        console.warn(f"No mask holds {absent}, so the model leaves it out.")
    if not labelling.names and len(present) > 1 and all(len(case.structures) <= 1 for case in cases):
        merge, apart = "+".join(map(str, present)), ",".join(map(str, present))
        remedy = f"Set labels=LA:{merge} if they are one structure, or labels={apart} if they are several."
        problems.append(UserError(root, f"each mask holds just one of the values {apart}", remedy))
    return {label: name for label, name in names.items() if label in present}
