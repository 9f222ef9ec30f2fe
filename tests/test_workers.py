"""The runner, with real processes."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from helpers import plain_dataset, posix_only, rows
from worker_tasks import misbehave

from autoatria import api, worker_process
from autoatria.errors import CommandError
from autoatria.workers import Lost, Workers, worker_count

pytestmark = [pytest.mark.workers, pytest.mark.skipif(sys.platform == "win32", reason="it sends signals")]


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("count", [1, 2])
@posix_only
def test_a_crash_a_hang_a_kill_and_a_bug_each_cost_one_item(count):
    items = ["crash", "a", "hang", "b", "kill", "bug", "noise", "memory", "c"]
    with Workers(early=True) as workers:
        answers = dict(workers.map(misbehave, items, count, timeout_s=2))
    said = [own.cause if isinstance(own, Lost) else own for _, own in sorted(answers.items())]
    expected = [
        "Segmentation fault",
        "A",
        "after 2 s",
        "B",
        "memory runs out",
        "ZeroDivisionError",
        "NOISE",
        "memory ran out",
        "C",
    ]
    assert [words in own for words, own in zip(expected, said, strict=True)] == [True] * len(items)
    assert not psutil.Process().children()


@posix_only
def test_what_would_fail_every_item_ends_the_command_and_its_workers():
    with pytest.raises(CommandError, match="disk"), Workers() as workers:
        list(workers.map(misbehave, ["hang", "fatal", "a"], 2))
    assert not psutil.Process().children()


def test_the_number_of_workers_follows_the_cores_the_memory_and_the_items(monkeypatch):
    monkeypatch.setattr("autoatria.workers.cores", lambda: 8)
    memory = psutil.virtual_memory()
    for gigabytes, items, expected in ((64, 100, 8), (64, 3, 3), (5, 100, 3), (0.1, 100, 1)):
        monkeypatch.setattr(psutil, "virtual_memory", lambda free=gigabytes: memory._replace(available=free * 2**30))
        assert worker_count(None, items) == expected
    assert (worker_count(0, 5), worker_count(9, 5)) == (0, 5)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGKILL", None)])
@posix_only
def test_no_worker_outlives_its_command(ending, tmp_path):
    script = (
        f"import sys; sys.path.append({os.fspath(__file__ + '/..')!r}); from worker_tasks import misbehave\n"
        "from autoatria.workers import Workers\n"
        "with Workers() as workers:\n"
        "    for _ in workers.map(misbehave, ['a', 'hang', 'hang'], 2): print(flush=True)"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script.replace("test_workers.py/..", "")], stdout=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        time.sleep(0.3)
        children = psutil.Process(process.pid).children()
        process.send_signal(ending)
    _, left = psutil.wait_procs(children, timeout=1)
    assert (len(children), [child for child in left if child.status() != psutil.STATUS_ZOMBIE]) == (2, [])


@pytest.mark.parametrize("runtime", ["onnx", "torch"])
def test_results_do_not_depend_on_the_number_of_workers(phantoms, trained, tmp_path, runtime):
    for count in (1, 2):
        api.predict(phantoms / "scans", tmp_path / str(count), trained, workers=count, runtime=runtime)
    assert contents(tmp_path / "1") == contents(tmp_path / "2")


def test_a_script_with_no_main_guard_runs_once_beside_a_file_that_shadows_a_library(tmp_path):
    plain_dataset(tmp_path / "data")
    (tmp_path / "data/numpy.py").write_text("raise SystemExit('shadowed')")
    (tmp_path / "script.py").write_text(
        "import multiprocessing, autoatria\n"
        "multiprocessing.set_start_method('spawn')\n"
        "print('began')\n"
        "autoatria.plan_and_preprocess('.', '../work', workers=2)\n"
        "autoatria.mesh('.', '../out', workers=2)\n"
        "autoatria.evaluate('labels', '.', '../scores', workers=2)\n"
    )
    printed = subprocess.check_output([sys.executable, "../script.py"], cwd=tmp_path / "data", text=True)
    assert (printed.count("began"), len(rows(tmp_path / "out/results.csv"))) == (1, 5)
    assert rows(tmp_path / "scores/summary.csv")[0]["dice"] == "1.0"


def test_a_decoder_that_crashes_costs_only_its_own_case_on_every_run(reports, tmp_path):
    for _ in range(2):
        outcome = api.predict(reports / "crashing_jpeg", tmp_path, "bundled", labels="LA")
        assert (sorted(outcome.done), [row["status"] == "failed" for row in rows(tmp_path / "results.csv")]) == (
            ["a", "c"],
            [False, True, False],
        )
        assert "crashing_jpeg/b" in str(outcome.failures[0])


def test_what_a_worker_needs_later_is_imported_once_a_network_has_run(tmp_path, monkeypatch):
    (tmp_path / "needed_later.py").write_text("ANSWER = 42")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(worker_process, "_needed_later", ["no_such_module", "needed_later"])
    with worker_process.importing_meanwhile():
        pass
    assert sys.modules.pop("needed_later").ANSWER == 42
