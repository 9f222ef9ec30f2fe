"""Running independent pieces of a command as a Slurm array job."""

import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import NonNegativeInt, PositiveInt, model_validator

from autoatria.errors import UserError, raise_together
from autoatria.settings import AnyCase, Seconds
from autoatria.storage import Record

_LONGEST_PAUSE_S = 30
_MAX_REQUEUES = 50


class Slurm(Record):
    """These settings send work to a cluster. `slurm=true`, or any one of them, turns that on."""

    enabled: bool = False
    partition: str | None = None
    account: str | None = None
    # A job that reaches this limit saves its state and is queued again.
    time: Seconds = 4 * 3600
    gpus: NonNegativeInt = 1
    cpus: PositiveInt = 4
    memory_gb: PositiveInt = 16
    # How many jobs share the scans of a prediction.
    shards: PositiveInt = 8
    # `local` runs the jobs as processes on this machine, to try a command out.
    executor: Annotated[Literal["slurm", "local"], AnyCase] = "slurm"

    @model_validator(mode="before")
    @classmethod
    def _switch(cls, value: Any) -> Any:
        return {"enabled": bool(value)} | value if isinstance(value, dict) else {"enabled": value}


@dataclass(frozen=True)
class _Piece[Result]:
    work: Callable[[], Result]

    def __call__(self) -> Result | UserError:
        try:
            return self.work()
        except UserError as error:
            return error

    def checkpoint(self) -> object:
        """submitit queues the same call again on pre-emption, and the call resumes by itself."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


def run_array[Result](slurm: Slurm, logs: Path, name: str, pieces: Sequence[Callable[[], Result]]) -> list[Result]:
    """Submit the pieces and wait for all of them. They go on if this process is stopped."""
    import submitit
    from submitit.core.utils import FailedJobError, UncompletedJobError

    from autoatria import console

    if slurm.executor == "slurm" and not submitit.SlurmExecutor.affinity() > 0:
        raise UserError("slurm", "Slurm's commands are not on this machine", "Run this on the cluster's login node.")
    executor = submitit.AutoExecutor(logs, cluster=slurm.executor, slurm_max_num_timeout=_MAX_REQUEUES)
    wishes = {"slurm_partition": slurm.partition, "slurm_account": slurm.account, "gpus_per_node": slurm.gpus}
    executor.update_parameters(
        name=f"autoatria-{name}",
        timeout_min=max(round(slurm.time / 60), 3),
        cpus_per_task=slurm.cpus,
        mem_gb=slurm.memory_gb,
        **{key: value for key, value in wishes.items() if value},
    )
    try:
        jobs = executor.submit_array([_Piece(piece) for piece in pieces])
    except FailedJobError as error:
        raise UserError("slurm", f"the job was refused ({str(error).strip()})", "Check the slurm. settings.") from error
    console.say(f"Submitted jobs {', '.join(job.job_id for job in jobs)}. Their logs are in {logs}.")
    pause = 1.0
    while _is_running(jobs, slurm):
        time.sleep(pause := min(pause * 1.1, _LONGEST_PAUSE_S))
    results = []
    for job in jobs:
        died = UserError(f"job {job.job_id}", f"it died; see {job.paths.stderr}", "The same command resumes.")
        try:
            results.append(job.result() if job.done() else died)
        except UncompletedJobError:
            results.append(died)
    raise_together("slurm", [result for result in results if isinstance(result, UserError)])
    return [result for result in results if not isinstance(result, UserError)]


def _is_running(jobs: Sequence[Any], slurm: Slurm) -> bool:
    if slurm.executor == "local":
        return not all(job.done() for job in jobs)
    if all(job.paths.result_pickle.exists() for job in jobs):
        return False
    # submitit would ask only the accounting, and on a cluster without one wait for ever for a job that died.
    array = jobs[0].job_id.split("_")[0]
    answer = subprocess.run(["squeue", "--noheader", f"--jobs={array}"], capture_output=True, text=True)
    return bool(answer.stdout.strip()) if answer.returncode == 0 else "Invalid job id" not in answer.stderr
