"""Reading every case once: check it, fingerprint it and cache it."""

from collections import Counter
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np

from autoatria import console
from autoatria.datasets.case import USUAL_ROOTS, Case, Dataset
from autoatria.datasets.labels import Labelling, default_name
from autoatria.errors import UserError, raise_together, stopping_at_full_disk
from autoatria.planning.cache import Cache
from autoatria.planning.duplicates import outline, signature
from autoatria.planning.fingerprint import CasePrint, Fingerprint
from autoatria.planning.measure_case import fingerprint_case
from autoatria.planning.planner import PlannerSettings
from autoatria.planning.sources import DatasetFiles, Stamp
from autoatria.planning.trimming import branches
from autoatria.scans.loading import MaskFiles
from autoatria.storage import digest
from autoatria.workers import Lost, Workers, worker_count


def survey(
    root: Path, dataset: Dataset, settings: PlannerSettings, cache: Cache, workers: Workers
) -> tuple[Fingerprint, DatasetFiles]:
    """Examine every case, and raise one error that lists every problem in the dataset."""
    labelling, answers = Labelling.of(dataset, settings.labels), {}
    task, count = partial(_examine, settings, labelling, cache), worker_count(settings.workers, len(dataset.cases))
    with console.progress("Reading") as report:
        for index, answer in workers.map(task, dataset.cases, count, settings.timeout):
            answers[index] = answer
            report(len(answers) / len(dataset.cases), dataset.cases[index].name)

    cases, stamps, problems = [], {}, list(dataset.problems)
    for index, case in enumerate(dataset.cases):
        if isinstance(own := answers[index], Lost):
            problems.append(own.error(case.channels[0]))
        else:
            cases.append(own[0])
            stamps.update(own[1])
    problems += _channel_problems(dataset)
    names = _structure_names(root, cases, labelling, bool(settings.labels), problems) if cases else {}
    raise_together(root, problems)
    merged = {values[0]: values[1:] for values in labelling.structures.values() if values[1:]}
    fingerprint = Fingerprint(
        layout=dataset.layout, names=names, merged=merged, modalities=dataset.modalities, cases=cases
    )
    return fingerprint, DatasetFiles.of(root, dataset, stamps)


def _examine(
    settings: PlannerSettings, labelling: Labelling, cache: Cache, case: Case
) -> tuple[CasePrint, dict[Path, Stamp]]:
    """Find a case in the cache, or else read it and put it there. This runs in a worker."""
    case.check_headers()
    stamps = {path: Stamp.of(path) for path in case.files}
    how_read: list[object] = [asdict(labelling), settings.spacing, settings.orientation, settings.volume]
    if settings.clahe:
        how_read.append("clahe")
    # Each is in the key only where it is used, so that other cases keep the keys that they have.
    partial_labels = case.unlabelled, case.trimmed, case.ignore, case.is_model_labelled, case.numbering
    if any(partial_labels):
        how_read.append(repr(partial_labels))
    if case.model_drawn:
        how_read.append(digest(case.model_drawn, case.correction))
    if case.roots != USUAL_ROOTS:
        how_read.append(case.roots)
    contents = [stamp.digest for stamp in stamps.values()]
    key = f"case-{digest(case.name, contents, [mask.means for mask in case.masks], digest(*how_read))}"
    return cache.find(key) or _cache_case(case, key, settings, labelling, cache), stamps


def _cache_case(case: Case, key: str, settings: PlannerSettings, labelling: Labelling, cache: Cache) -> CasePrint:
    files = MaskFiles.read(case, labelling.segments, settings.volume)
    scan = files.scan(settings)
    drawn = files.laid_on(scan)
    mask = np.array(labelling.apply(drawn, case.masks[-1].path), order="C")
    unlabelled = [own[0] for own in labelling.structures.values() if {*own} & {*case.unlabelled}]
    layers = {"ignored": files.ignored_on(scan)}
    if case.trimmed or unlabelled:
        # What was drawn of an unlabelled structure may be only a part of it.
        removed = np.isin(mask, unlabelled)
        for label in case.trimmed:
            removed |= branches(mask == label, scan.spacing, case.roots)
        mask[removed] = 0
        layers["trimmed"] = None if case.has_scan else removed
    kept = {name: layer for name, layer in layers.items() if layer is not None}
    likeness = signature(scan, mask)
    scan = scan.equalised() if settings.clahe else scan
    found = fingerprint_case(case.name, key, scan, mask).replace(
        unlabelled=unlabelled,
        layers=[*kept],
        is_model_labelled=case.is_model_labelled,
        model_drawn=case.model_drawn,
        outline=outline(drawn),
    )
    with stopping_at_full_disk():
        cache.store(found, scan, mask, likeness, **kept)
    return found


def _channel_problems(dataset: Dataset) -> list[UserError]:
    scans = [case for case in dataset.cases if case.has_scan]
    counts = Counter(len(case.channels) for case in scans)
    usual = len(dataset.modalities) or max(counts, key=counts.__getitem__, default=0)
    return [
        UserError(
            case.channels[0],
            f"its case has {len(case.channels)} channels, not {usual}",
            "Give every case the same channels.",
        )
        for case in scans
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
