"""What runs inside a worker: it answers items from its standard input until that closes."""

import ctypes
import gc
import os
import pickle
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from queue import SimpleQueue
from typing import Any, BinaryIO

from autoatria.errors import CommandError
from autoatria.workers import attempt

_SET_PARENT_DEATH_SIGNAL = 1

# Code that would change a whole process, such as the number of torch's threads, does so only in a worker.
is_worker = False
_needed_later: list[str] = []


def serve(*preload: str) -> None:
    global is_worker
    is_worker = True
    answers = os.fdopen(os.dup(1), "wb")
    # Whatever a library prints must not land among the answers.
    os.dup2(2, 1)
    # On Windows, loading a library can wait for ever on a thread that is reading the standard input.
    questions = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    if sys.platform == "linux":
        # Native code that hangs can keep the listening thread from running.
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    requests: SimpleQueue[tuple[bytes | None, bytes]] = SimpleQueue()
    threading.Thread(target=_listen, args=(questions, requests), daemon=True).start()
    for module in preload[:1]:
        import_module(module)
    _needed_later.extend(preload[1:])
    task: Any = None
    while True:
        new_task, item = requests.get()
        try:
            task = pickle.loads(new_task) if new_task else task
            answer = attempt(task, pickle.loads(item))
        except CommandError as error:
            answer = error
        answers.write(pickle.dumps(answer))
        answers.flush()
        if not gc.isenabled():
            # The first item's imports made many objects and no garbage, so none of them is ever looked at.
            gc.freeze()
            gc.enable()


@contextmanager
def importing_meanwhile() -> Iterator[None]:
    """Import what a worker will need later, while native code that imports nothing leaves Python free."""
    modules = _needed_later.copy()
    _needed_later.clear()
    with ThreadPoolExecutor(1) as aside:
        # One that fails will fail again where it is needed, and be reported there.
        aside.map(import_module, modules)
        yield


def _listen(questions: BinaryIO, requests: SimpleQueue[tuple[bytes | None, bytes]]) -> None:
    """The input closes when the command ends, however it ends."""
    try:
        while True:
            requests.put(pickle.load(questions))
    finally:
        os._exit(0)
