import os
import shutil
import signal
import subprocess
import sys

import pytest
import torch
from helpers import plain_dataset, posix_only, rows
from safetensors.torch import load_file

from autoatria import api
from autoatria.errors import UserError
from autoatria.training.checkpoint import StageFiles
from autoatria.training.learner import Learner

LOCAL_ARRAY = {"slurm.executor": "local", "slurm.gpus": 0, "slurm.shards": 2}


@pytest.fixture(autouse=True)
def one_thread_a_process(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")


@pytest.fixture
def tiny(tmp_path):
    api.plan_and_preprocess(plain_dataset(tmp_path / "data"), tmp_path / "tiny", folds=2)
    return tmp_path / "tiny"


def torchrun(work, *words):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    port = f"--master-port={20000 + os.getpid() % 20000}"
    command = [*launcher, port, "-m", "autoatria", "train", "cascade", "-w", str(work), "fold=0", *words]
    return subprocess.run(command, capture_output=True, text=True, timeout=200, check=False)


def weights(work):
    return load_file(work / "model/fold_0/roi.safetensors")


@posix_only
def test_two_ranks_make_the_update_of_one_process_on_the_joined_batch(tiny, tmp_path):
    """The V-Net's batch norm would see half a batch in each rank, so this takes the network with instance norm.

    A large epsilon makes Adam's step proportional to the gradient, so that a wrong scale shows.
    """
    settings = {"steps": 1, "architecture": "residual_unet", "width": 4, "precision": "float32", "dropout": "false"}
    settings |= {
        f"optimiser.{key}": value
        for key, value in {"epsilon": 1, "muon_rate": 0, "warm_up": 0, "learning_rate": 1}.items()
    }
    settings |= {"loss.weighted_cross_entropy": 1, "loss.squared_dice": 1, "optimiser.weight_decay": 0}
    alone, half = shutil.copytree(tiny, tmp_path / "alone"), shutil.copytree(tiny, tmp_path / "half")
    api.train("cascade", alone, fold=0, batch_size=4, **settings)
    api.train("cascade", half, fold=0, batch_size=2, **settings)
    result = torchrun(tiny, "batch_size=2", *(f"{key}={value}" for key, value in settings.items()))
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("1 steps in") == 1

    def gap(other):
        return max((weights(tiny)[name] - tensor).abs().max() for name, tensor in weights(other).items())

    assert gap(alone) < 1e-5
    assert gap(half) > 1e-3


@posix_only
def test_ranks_agree_on_a_time_budget(tiny):
    result = torchrun(tiny, "budget=4s", "monitor.inner_split=0.5", "epoch_steps=5")
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("Sized the roi") == 1
    assert rows(tiny / "model/metrics.csv")


@posix_only
def test_a_signal_waits_for_a_checkpoint_and_the_run_resumes_to_the_same_weights(tiny, tmp_path, monkeypatch):
    whole = shutil.copytree(tiny, tmp_path / "whole")
    api.train("cascade", whole, fold=0, steps=8)
    step, calls = Learner.step, []

    def pre_empted_in_step_five(*arguments):
        calls.append(None)
        if len(calls) == 5:
            signal.raise_signal(signal.SIGUSR2)
        return step(*arguments)

    monkeypatch.setattr(Learner, "step", pre_empted_in_step_five)
    previous = signal.signal(signal.SIGUSR2, lambda *_: sys.exit(3))
    with pytest.raises(SystemExit):
        api.train("cascade", tiny, fold=0, steps=8)
    signal.signal(signal.SIGUSR2, previous)
    assert StageFiles(tiny / "model/fold_0/roi.safetensors").load_history().steps == 5
    api.train("cascade", tiny, fold=0, steps=8)
    assert all(torch.equal(weights(tiny)[name], tensor) for name, tensor in weights(whole).items())


@posix_only
def test_folds_and_shards_go_out_as_array_jobs_and_merge(tiny, tmp_path):
    assert len(api.train("cascade", tiny, steps=2, **LOCAL_ARRAY)) == 5
    (tmp_path / "data/images/empty.nii").touch()
    outcome = api.predict(tmp_path / "data/images", tmp_path / "out", tiny, **LOCAL_ARRAY)
    assert (len(outcome.done), outcome.exit_status) == (5, 1)
    assert [row["case"] for row in rows(tmp_path / "out/results.csv")] == ["c0", "c1", "c2", "c3", "c4", "empty"]


@posix_only
def test_slurm_where_there_is_none_is_a_clear_error(tiny, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(UserError, match="Slurm's commands are not on this machine"):
        api.train("cascade", tiny, slurm=True)
