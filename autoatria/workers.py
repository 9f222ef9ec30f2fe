"""The one runner for work on many cases. Each case runs in a worker process, so a crash or a hang costs only itself.

A worker is a fresh interpreter that never imports the caller's script, so that needs no main guard. This module
imports no large library: a command starts its first worker, then loads its own libraries beside it.
"""

import contextlib
import json
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any, Self

from autoatria.errors import CommandError, UserError, as_user_error

DEFAULT_TIMEOUT_S = 600.0
_BYTES_A_WORKER = 1.5 * 2**30
# glibc would hand each large array back to the kernel at once, and fault the next one in afresh.
_KEEP_FREED_MEMORY = {
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
    "MALLOC_ARENA_MAX": "1",
}
_BOOT = """
import gc, json, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
gc.disable()
sys.path[:] = json.loads(sys.argv[1])
from autoatria.worker_process import serve
serve(*sys.argv[2:])
"""


@dataclass(frozen=True)
class Lost:
    """This says why an item has no answer."""

    cause: str
    remedy: str
    # The file or setting at fault, where the task itself named one.
    subject: object = None

    def error(self, case: object) -> UserError:
        return UserError(self.subject or case, self.cause, self.remedy)


def cores() -> int:
    """Count the cores that this process may use, which on a cluster are fewer than the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def worker_count(asked: int | None, items: int) -> int:
    """Give one worker a core, as far as the free memory and the items go. Zero means this process."""
    if asked is not None or items < 2:
        return min(1 if asked is None else asked, items)
    import psutil

    return max(1, min(cores(), items, int(psutil.virtual_memory().available / _BYTES_A_WORKER)))


def attempt[Item, Answer](task: Callable[[Item], Answer], item: Item) -> Answer | Lost:
    """Run one item. Whatever goes wrong is that item's loss, unless it would fail all the others too."""
    try:
        return task(item)
    except CommandError:
        raise
    except Exception as error:
        failure = as_user_error(None, error)
        return Lost(failure.cause, failure.remedy, failure.subject)


class _Process:
    def __init__(self, preload: Sequence[str]) -> None:
        # The cases share the cores already, and numpy's idle threads would spin on them.
        environment = _KEEP_FREED_MEMORY | os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        command = [sys.executable, "-P", "-c", _BOOT, json.dumps([*map(str, sys.path)]), *preload]
        self._child: Any = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
        self._task: bytes | None = None

    def is_alive(self) -> bool:
        return self._child.poll() is None

    def ask(self, task: bytes, item: object, timeout_s: float) -> Any:
        """The task travels only once, so that what it has loaded serves the next item too."""
        alarm = threading.Timer(timeout_s, self._child.kill)
        alarm.start()
        try:
            pickle.dump((None if task is self._task else task, pickle.dumps(item)), self._child.stdin)
            self._child.stdin.flush()
            self._task = task
            answer = pickle.load(self._child.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            status = self._child.wait()
            alarm.join(0.1)
            return _death(status) if alarm.is_alive() else _hang(timeout_s)
        finally:
            alarm.cancel()
        if isinstance(answer, Exception):
            raise answer
        return answer

    def stop(self) -> None:
        self._child.kill()

    def close(self) -> None:
        self._child.wait()
        for pipe in (self._child.stdin, self._child.stdout):
            with contextlib.suppress(OSError):
                pipe.close()


def _hang(timeout_s: float) -> Lost:
    cause = f"work on it had not ended after {timeout_s:g} s"
    return Lost(cause, f"Check the file, or allow more time, as with timeout={4 * timeout_s:g}s.")


def _death(status: int) -> Lost:
    if -status == getattr(signal, "SIGKILL", None):
        cause = "its worker was killed, as happens when memory runs out"
        return Lost(cause, "Close other programs, crop the scan, or set workers=1.")
    how = signal.strsignal(-status) if status < 0 else f"status {status}"
    return Lost(f"its worker crashed ({how}), as a decoder can on a damaged file", "Copy or export it again.")


class Workers:
    """These are one command's worker processes. All end with the `with` block, or if this process is killed.

    Each imports the first module of `preload` at once, and the others while a network runs. With `early`, the first
    worker starts on entering.
    """

    def __init__(self, *preload: str, early: bool = False) -> None:
        self._preload, self._early = preload, early
        self._idle: SimpleQueue[_Process] = SimpleQueue()
        self._started: list[_Process] = []
        # Linux ends a worker with the thread that started it, so these threads last as long as the workers.
        self._threads: list[ThreadPoolExecutor] = []
        self._lock, self._is_open = threading.Lock(), True

    def __enter__(self) -> Self:
        if self._early:
            self._idle.put(self._start())
        return self

    def stop(self) -> None:
        """End the workers without waiting, so that their memory is freed while the command finishes."""
        with self._lock:
            self._is_open = False
        for process in self._started:
            process.stop()

    def __exit__(self, *_: object) -> None:
        self.stop()
        for threads in self._threads:
            threads.shutdown(cancel_futures=True)
        for process in self._started:
            process.close()

    def map[Item, Answer](
        self, task: Callable[[Item], Answer], items: Sequence[Item], count: int, timeout_s: float | None = None
    ) -> Iterator[tuple[int, Answer | Lost]]:
        """Yield each item's index and answer, as they come, from `count` workers. The task must be picklable."""
        if not count:
            yield from enumerate(attempt(task, item) for item in items)
            return
        packed, threads = pickle.dumps(task), ThreadPoolExecutor(count)
        self._threads.append(threads)
        seconds = timeout_s or DEFAULT_TIMEOUT_S
        indices = {threads.submit(self._ask, packed, item, seconds): index for index, item in enumerate(items)}
        for future in as_completed(indices):
            yield indices.pop(future), future.result()

    def _ask(self, task: bytes, item: object, timeout_s: float) -> Any:
        try:
            process = self._idle.get_nowait()
        except Empty:
            process = self._start()
        answer = process.ask(task, item, timeout_s)
        if process.is_alive():
            self._idle.put(process)
        return answer

    def _start(self) -> _Process:
        with self._lock:
            if not self._is_open:
                raise RuntimeError("the workers have been stopped")
            self._started.append(_Process(self._preload))
            return self._started[-1]
