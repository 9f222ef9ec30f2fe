"""The `plan_and_preprocess` command."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from autoatria import console
from autoatria.datasets.case import Dataset
from autoatria.datasets.splits import Splits, adopt_splits, group_cases, make_splits
from autoatria.errors import UserError
from autoatria.models.folder import ModelFolder
from autoatria.outputs.teaching import find_training_data
from autoatria.ownership import lay_claim, refuse_foreign
from autoatria.planning.duplicates import find_duplicates
from autoatria.planning.fingerprint import Fingerprint
from autoatria.planning.plan import HEADING, Plan
from autoatria.planning.planner import Planner, PlannerSettings
from autoatria.planning.survey import survey
from autoatria.planning.work import Prepared, WorkFolder
from autoatria.storage import locked, set_aside, write_bytes
from autoatria.workers import Workers

_COMMAND = "plan"


def plan_dataset(roots: Sequence[Path], work: WorkFolder, settings: PlannerSettings, workers: Workers) -> Plan:
    root, dataset = roots[0], find_training_data(roots)
    where = ", ".join(map(str, roots))
    console.say(f"{where}: {console.counted(len(dataset.cases), 'case')} in the {dataset.layout} layout.")
    for note in dataset.notes:
        console.say(note)
    names = [path.name for path in (work.plan, work.splits, work.fingerprint, work.report, work.model)]
    # A whole plan that has no record is an earlier release's, or a copy without the hidden files.
    refuse_foreign(work.root, _COMMAND, [] if settings.overwrite or work.is_planned() else names, "work folder with -w")
    busy = UserError(work.root, "another command is using it", "Wait for that to end, or use another -w.")
    with ExitStack() as locks:
        for lock in (work.lock("plan"), *work.lock("plan").parent.glob("fold_*")):
            locks.enter_context(locked(lock, busy))
        fingerprint, sources = survey(root, dataset, settings, work.cache, workers)
        _describe_cases(fingerprint)
        planner = Planner(fingerprint, settings)
        planned = planner.plan()
        for reason in planner.reasons:
            console.say(reason)
        prepared = Prepared(_with_edits(work, planned), fingerprint, _split(dataset, fingerprint, work, settings))
        _protect_model(work, prepared, settings.overwrite)

        lay_claim(work.root, _COMMAND, names)
        write_bytes(work.unfinished, b"")
        if prepared.plan is planned:
            if work.plan.exists() and not _same_text(work.plan, work.planned):
                console.warn(f"The plan has changed, so your edited one is now {set_aside(work.plan)}.")
            # Or a kill after the next line would make the old plan look like an edit of the new one.
            work.plan.unlink(missing_ok=True)
            planned.save(work.planned, HEADING)
            planned.save(work.plan, HEADING)
        fingerprint.save(work.fingerprint)
        if work.splits.exists() and not _holds(work.splits, prepared.splits):
            console.say(f"The folds have changed, so the old ones are now {set_aside(work.splits)}.")
        prepared.splits.save(work.splits)
        sources.save(work.sources)
        work.cache.keep_only(fingerprint.cases)
        work.unfinished.unlink()
    console.say(f"The plan is in {work.plan}.")
    return prepared.plan


def _describe_cases(fingerprint: Fingerprint) -> None:
    for correction, cases in Counter(case.correction for case in fingerprint.cases if case.correction).items():
        console.say(f"Corrected {console.counted(cases, 'header')}: {correction}.")
    for case in fingerprint.cases:
        for flag in case.flags:
            console.warn(f"{case.name}: {flag}")
        known = {*case.structures, *case.unlabelled}
        if absent := [name for label, name in fingerprint.names.items() if label not in known]:
            what = f"has no {', '.join(absent)}" if case.structures else "is empty"
            console.warn(
                f"{case.name}: its mask {what}, and trains as such: label it, mark it unlabelled, or move it out."
            )


def _split(dataset: Dataset, fingerprint: Fingerprint, work: WorkFolder, settings: PlannerSettings) -> Splits:
    names = [case.name for case in fingerprint.cases]
    links = []
    for first, second, likeness in find_duplicates(names, work.cache.signatures(fingerprint.cases)):
        console.warn(f"{first} and {second} look like one scan (correlation {likeness:.3f}): kept together.")
        links.append((first, second))
    first_of: dict[str, str] = {}
    links += [(first_of.setdefault(own, case.name), case.name) for case in dataset.cases for own in case.patient]
    # A mask without a scan may be that of a case which has one.
    painted = {case.outline: case.name for case in fingerprint.cases if case.is_painted and case.outline}
    links += [(painted[case.outline], case.name) for case in fingerprint.cases if case.outline in painted]
    groups, unscored = group_cases(names, links), fingerprint.unscored
    if unscored:
        console.say(f"{console.counted(len(unscored), 'case')} with no scan or a model's labels will never be scored.")
    if dataset.splits:
        splits, notes = adopt_splits(dataset.splits, groups, dataset.manifests[-1])
        for note in notes:
            console.warn(note)
        console.say(f"Folds: {len(splits.folds)}, from {dataset.manifests[-1]}.")
        return splits
    splits = make_splits(groups, settings.folds, settings.seed, unscored)
    if not splits.folds:
        reason = "no case can be scored" if len(unscored) == len(names) else "one patient can't be split"
        console.say(f"Folds: none, because {reason}. Training uses fold=all, with no score.")
    else:
        scored = sum(bool({*group} - {*unscored}) for group in groups)
        only = "only " * (len(splits.folds) < settings.folds)
        console.say(f"Folds: {only}{len(splits.folds)}, over {scored} separate scans or patients.")
    return splits


def _holds(path: Path, splits: Splits) -> bool:
    try:
        return Splits.load(path) == splits
    except UserError:
        return False


def _same_text(first: Path, second: Path) -> bool:
    return second.exists() and first.read_bytes() == second.read_bytes()


def _with_edits(work: WorkFolder, planned: Plan) -> Plan:
    """The user's edited plan stands for as long as the planner would write what it wrote before."""
    is_edited = work.plan.exists() and work.planned.exists() and not _same_text(work.plan, work.planned)
    if is_edited and Plan.load(work.planned) == planned:
        console.say(f"Keeping your edits to {work.plan}. Delete that file to get the plan above.")
        return Plan.load(work.plan)
    return planned


def _protect_model(work: WorkFolder, prepared: Prepared, overwrite: bool) -> None:
    model = ModelFolder(work.model)
    if model.has_weights() and (change := model.load_manifest().differs_from(prepared)):
        if not overwrite:
            remedy = "Plan into another folder with -w, or set overwrite=true to move the old model aside."
            raise UserError(work.root, f"its model was trained before {change} changed", remedy)
        console.say(f"The old model is now {set_aside(work.model)}; predict -m still takes it.")
