"""Many cases into one output folder: in workers, past bad files, and resuming.

A worker writes a case's files into a hidden folder. Only the command's own process moves them into place.
"""

import os
import shutil
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from autoatria import console
from autoatria.cluster import Slurm, run_array
from autoatria.datasets.case import Case, Dataset
from autoatria.errors import CommandError, UserError, stopping_at_full_disk
from autoatria.io.files import entries, stem, volume_suffix
from autoatria.outputs.cohort import COHORT_FILE
from autoatria.outputs.entry import Entry
from autoatria.outputs.ledger import Ledger
from autoatria.outputs.names import with_lasting_names
from autoatria.outputs.overview import REPORT_FILES, RESULTS, free_names, write_label_tables, write_results
from autoatria.outputs.patients import Patient, patients_of
from autoatria.outputs.places import mask_name
from autoatria.outputs.production import Assignment, Produced, Work, produce
from autoatria.outputs.trail import Trail
from autoatria.outputs.writers import OutputSettings
from autoatria.ownership import RECORDS_FOLDER, holds_cases, lay_claim, refuse_foreign
from autoatria.result import Summary
from autoatria.storage import digest, is_locked, locked
from autoatria.workers import Lost, Workers


@dataclass
class Outcome:
    """An outcome says what was found for each case that is done, and why each other one failed."""

    done: dict[str, Summary] = field(default_factory=dict)
    failures: list[UserError] = field(default_factory=list)
    # The cases whose mask or parts are their user's, and those whose mask this run changed after it was reviewed.
    edited: list[str] = field(default_factory=list)
    lapsed: list[str] = field(default_factory=list)

    @property
    def exit_status(self) -> int:
        return 0 if not self.failures else 1 if self.done else 2


@dataclass(frozen=True)
class Job:
    command: str
    # Of everything besides the input that shapes a result.
    digest: str
    # Runs in a worker, so it must be picklable.
    work: Work
    settings: OutputSettings
    # Says how many workers this many cases get, on the machine that runs them.
    count_workers: Callable[[int], int]
    # By each case's lasting name, once that is known.
    patients: Mapping[str, Patient] = field(default_factory=dict)


def run_batch(
    job: Job, found: Dataset, source: Path, output: Path, workers: Workers, slurm: Slurm | None = None
) -> Outcome:
    if output.resolve() == source.resolve():
        raise UserError(output, "the output folder is the input folder", "Give another folder with -o.")
    is_exempt = job.settings.overwrite or holds_cases(output)
    refuse_foreign(output, RESULTS, () if is_exempt else REPORT_FILES, "output folder")
    records = output / RECORDS_FOLDER
    with locked(records / "lock", _busy(output)):
        # The shards of a command that was stopped may still be running.
        if any(map(is_locked, records.glob("shard-*.lock"))):
            raise _busy(output)
        ledger = Ledger(output)
        ledger.upgrade()
        if not ledger.entries:
            lay_claim(output, RESULTS, REPORT_FILES)
        ledger.forget_failures(source)
        fingerprints = {name: entry.fingerprint for name, entry in ledger.entries.items()}
        cases = with_lasting_names(found.cases, ledger.entries)
        patients = patients_of([case.name for case in cases], job.settings.patients, job.settings.patient)
        job = replace(job, patients=patients)
        outcome = Outcome(failures=list(found.problems))
        _record_problems(ledger, job.command, found.problems, cases)
        inputs = {Path(os.path.realpath(file)) for case in cases for file in case.known_files}
        if slurm and slurm.enabled and cases:
            count = min(slurm.shards, len(cases))
            shards = [partial(_run_remote_shard, job, output, inputs, n, cases[n::count]) for n in range(count)]
            # The jobs' own files name the inputs, so they stay out of the output folder.
            parts = run_array(slurm, output.resolve().with_name(f"{output.resolve().name}_slurm"), "predict", shards)
            ledger = Ledger(output)
        else:
            parts = [_Shard(job, ledger, inputs, 0).run(cases, workers)]
        workers.stop()
        for part in parts:
            outcome.done |= part.done
            outcome.failures += part.failures
        write_label_tables(output, ledger.entries.values())
        states = [state for state in write_results(output) if state.entry.case in outcome.done]
    outcome.edited = [state.entry.case for state in states if state.entry.edited]
    outcome.lapsed = [
        state.entry.case
        for state in states
        if state.decision and state.has_lapsed and state.decision.fingerprint == fingerprints.get(state.entry.case)
    ]
    _point_out_copies(ledger, inputs)
    if not free_names(output, [COHORT_FILE]):
        console.warn(f"{output / COHORT_FILE} is your own file, so there is no summary of the cohort: rename it.")
    return outcome


def _point_out_copies(ledger: Ledger, inputs: Collection[Path]) -> None:
    """An editor may save under a name of its own, as Slicer does with .seg.nrrd. That must not pass for an edit."""
    for path in entries(ledger.root):
        if volume_suffix(path) and path.name.casefold() not in ledger.owners and path.resolve() not in inputs:
            entry = ledger.entry_of_mask(stem(path))
            if entry and mask_name(entry.case) in entry.files and not entry.edited:
                console.warn(f"{path} is not used. If it is an edit, export it as {mask_name(entry.case)}.")


def _busy(output: Path) -> UserError:
    return UserError(output, "another command is writing to it", "Wait for that to end, or use another -o.")


def _record_problems(ledger: Ledger, command: str, problems: Sequence[UserError], cases: Sequence[Case]) -> None:
    """What could not even be listed as a case gets a row, and fails any earlier result that was made from it."""
    tried = {case.name for case in cases}
    for problem in problems:
        if not isinstance(path := problem.subject, Path):
            continue
        trail, home = Trail.to(path), Trail.to(path.parent)
        earlier = [
            entry
            for entry in ledger.entries.values()
            if entry.case not in tried and (entry.trail.lies_within(trail) or entry.trail.steps == home.steps)
        ]
        name = stem(path)
        name = f"{name}_{digest(trail)[:4]}" if name in tried or name in ledger.entries else name
        for entry in earlier or [Entry(command=command, case=name, trail=trail)]:
            ledger.record_failure(entry.replace(command=command), problem, [path])


def _run_remote_shard(job: Job, output: Path, inputs: Collection[Path], index: int, cases: list[Case]) -> Outcome:
    with Workers() as workers:
        return _Shard(job, Ledger(output), inputs, index).run(cases, workers)


@dataclass(frozen=True)
class _Shard:
    job: Job
    ledger: Ledger
    inputs: Collection[Path]
    index: int

    def run(self, cases: list[Case], workers: Workers) -> Outcome:
        job, ledger, staging = self.job, self.ledger, self.ledger.folder / f"staging-{self.index}"
        assignments = [self._assignment(case, staging / str(number)) for number, case in enumerate(cases)]
        with locked(ledger.folder / f"shard-{self.index}.lock", _busy(ledger.root)):
            shutil.rmtree(staging, ignore_errors=True)
            try:
                task, count = partial(produce, job.work), job.count_workers(len(cases))
                answers = workers.map(task, assignments, count, job.settings.timeout)
                settled = ((number, self._settle(assignments[number], answer)) for number, answer in answers)
                in_order = console.collected("Cases", settled, [case.name for case in cases])
            finally:
                shutil.rmtree(staging, ignore_errors=True)
        if current := sum(own is assignment.old for own, assignment in zip(in_order, assignments)):
            console.say(f"{current} already done with this input and these settings.")
        done = {own.case: own.summary for own in in_order if isinstance(own, Entry)}
        return Outcome(done, [own for own in in_order if isinstance(own, UserError)])

    def _assignment(self, case: Case, staged: Path) -> Assignment:
        job, patient = self.job, self.job.patients[case.name]
        # A changed row in the table of patients redoes only its own case.
        job_digest = job.digest if patient == Patient() else digest(job.digest, patient)
        blank = Entry(
            command=job.command,
            case=case.name,
            trail=Trail.of(case),
            job_digest=job_digest,
            channels=len(case.channels),
        )
        old = self.ledger.entries.get(case.name)
        return Assignment(case, patient, blank, old, self.ledger.root, staged, job.settings.overwrite)

    def _settle(self, assignment: Assignment, answer: Produced | Lost | None) -> Entry | UserError:
        try:
            if isinstance(answer, Lost):
                raise answer.error(assignment.case.channels[0])
            if answer is None:
                assert assignment.old is not None
                return assignment.old
            with stopping_at_full_disk():
                return self.ledger.commit(
                    answer.entry, assignment.staged, answer.read, self.inputs, assignment.overwrite
                )
        except CommandError:
            raise
        except UserError as error:
            self.ledger.record_failure(
                assignment.blank, error, [*assignment.case.known_files, assignment.staged / "files"]
            )
            return UserError(*error.args)
        finally:
            shutil.rmtree(assignment.staged, ignore_errors=True)
