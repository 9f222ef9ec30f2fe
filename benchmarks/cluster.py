"""Training on phantoms with two ranks, across two hosts, and through Slurm. All traffic stays on this machine.

python benchmarks/cluster.py SCRATCH ranks   two gloo ranks against one process on the joined batch
python benchmarks/cluster.py SCRATCH hosts   two network namespaces, one killed part-way; needs root and iproute2
python benchmarks/cluster.py SCRATCH slurm   array jobs, one of them pre-empted; needs a running Slurm
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from statistics import fmean

from common import BASIC_RECIPE, COMMAND, autoatria, paths, save, words

from autoatria.datasets.phantom import write_phantom
from autoatria.storage import digest_files
from autoatria.training.validation import Validation

TORCHRUN = [sys.executable, "-m", "torch.distributed.run"]
TRAIN = ["train", "cascade", "fold=0", "steps=400", "locator_share=0.4", *words(BASIC_RECIPE)]
ENVIRONMENT = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONUNBUFFERED": "1"}
HOSTS = {"autoatria-a": "10.203.0.1", "autoatria-b": "10.203.0.2"}


def planned(scratch, name):
    for seed in range(10):
        write_phantom(
            seed, *(scratch / "data" / f / f"p{seed}.nii.gz" for f in ("images", "labels")), spacing=(3.4, 3.4, 3.8)
        )
    shutil.rmtree(scratch / name, ignore_errors=True)
    autoatria("plan_and_preprocess", "-i", scratch / "data", "-w", scratch / name, quiet=True)
    return scratch / name


def dice(work, fold=0):
    return round(fmean(score.dice for score in Validation.load(work / f"model/fold_{fold}/validation.json").scores), 4)


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            sys.exit("Timed out.")
        time.sleep(0.2)


def ranks(scratch):
    one, two = planned(scratch, "one"), planned(scratch, "two")
    autoatria(*TRAIN, "-w", one, "batch_size=2")
    launch = [*TORCHRUN, "--nproc-per-node=2", "--master-addr=127.0.0.1", "-m", "autoatria"]
    subprocess.run(
        [*launch, *TRAIN, "-w", two, "batch_size=1"], env=ENVIRONMENT | {"GLOO_SOCKET_IFNAME": "lo"}, check=True
    )
    return {"dice_one_process": dice(one), "dice_two_ranks": dice(two)}


@contextmanager
def two_hosts():
    def ip(text):
        subprocess.run(["ip", *text.split()], check=True)

    first, second = HOSTS
    try:
        for host in HOSTS:
            ip(f"netns add {host}")
        ip(f"link add wire netns {first} type veth peer name wire netns {second}")
        for host, address in HOSTS.items():
            for command in (f"addr add {address}/30 dev wire", "link set wire up", "link set lo up"):
                ip(f"-n {host} {command}")
        yield
    finally:
        for host in HOSTS:
            kill_host(host)
            subprocess.run(["ip", "netns", "del", host], check=False)


def kill_host(host):
    for pid in subprocess.run(
        ["ip", "netns", "pids", host], capture_output=True, text=True, check=False
    ).stdout.split():
        os.kill(int(pid), signal.SIGKILL)


def hosts(scratch):
    work, log = planned(scratch, "hosts"), scratch / "hosts.log"

    def start(port):
        meeting = ["--nnodes=2", "--nproc-per-node=1", f"--master-addr={HOSTS['autoatria-a']}", f"--master-port={port}"]
        train = ["-m", "autoatria", "train", "cascade", "fold=0", "budget=55s", "locator_share=0.2", "-w", work]
        train += words(BASIC_RECIPE)
        with log.open("w") as output:
            return [
                subprocess.Popen(
                    ["ip", "netns", "exec", host, *TORCHRUN, *meeting, f"--node-rank={rank}", *train],
                    env=ENVIRONMENT | {"GLOO_SOCKET_IFNAME": "wire"},
                    stdout=output,
                    stderr=subprocess.STDOUT,
                )
                for rank, host in enumerate(HOSTS)
            ]

    def logged(text):
        return next(line for line in log.read_text().splitlines() if text in line)

    with two_hosts():
        survivor, _ = start(29611)
        wait_for((work / "model/fold_0/roi.checkpoint.safetensors").exists)
        kill_host("autoatria-b")
        killed = time.monotonic()
        result = {"survivor_status": survivor.wait(60), "ended_after_seconds": round(time.monotonic() - killed, 1)}
        result["said"] = logged("Error: rank 0").split(" (")[0]
        result["restart_status"] = [process.wait(240) for process in start(29612)]
    return result | {"resumed": logged("resuming"), "dice": dice(work)}


def slurm(scratch):
    work, plain = planned(scratch, "slurm"), planned(scratch, "plain")
    training = ["train", "cascade", "steps=300", "locator_share=0.4", *words(BASIC_RECIPE)]
    wishes = ["slurm.gpus=0", "slurm.cpus=1", "slurm.memory_gb=2"]
    process = subprocess.Popen([*COMMAND, *training, "fold=0,1", "-w", work, *wishes], env=ENVIRONMENT)
    wait_for((work / "model/fold_0/locator.safetensors").exists)
    time.sleep(3)
    (log,) = (work / "slurm").glob("*_0_0_log.out")
    # What Slurm does to a job that it pre-empts.
    for name in ("TERM", "USR2"):
        subprocess.run(["scancel", f"--signal={name}", log.name.removesuffix("_0_log.out")], check=True)
    wait_for(lambda: "equeued" in log.read_text())
    subprocess.run(["scontrol", "update", f"jobid={log.name.removesuffix('_0_log.out')}", "starttime=now"], check=False)
    assert process.wait(400) == 0
    autoatria(
        "predict",
        "-i",
        scratch / "data/images",
        "-o",
        scratch / "out",
        "-m",
        work,
        *wishes,
        "slurm.shards=2",
        "overwrite=true",
        env=ENVIRONMENT,
    )
    autoatria(*training, "fold=0", "-w", plain, env=ENVIRONMENT)
    return {
        "version": subprocess.run(["sinfo", "--version"], capture_output=True, text=True, check=True).stdout.strip(),
        "resumed": next(line for line in log.read_text().splitlines() if "resuming" in line),
        "same_weights_as_undisturbed": len({digest_files([w / "model/fold_0/roi.safetensors"]) for w in (work, plain)})
        == 1,
        "dice": [dice(work, fold) for fold in (0, 1)],
        "predicted_rows": len((scratch / "out/results.csv").read_text().splitlines()) - 1,
    }


def main():
    parser = paths(__doc__, "scratch")
    trials = {trial.__name__: trial for trial in (ranks, hosts, slurm)}
    parser.add_argument("trial", choices=trials)
    options = parser.parse_args()
    save(f"cluster_{options.trial}", trials[options.trial](options.scratch))


if __name__ == "__main__":
    main()
