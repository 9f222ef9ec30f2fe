"""A task for the runner's tests, in a module that a worker can import quickly."""

import ctypes
import os
import signal

from autoatria.errors import CommandError


def misbehave(how):
    if how == "crash":
        ctypes.string_at(0)
    elif how == "hang":
        # Native code that never lets another thread run.
        ctypes.PyDLL(None).sleep(600)
    elif how == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    elif how == "bug":
        return 1 / 0
    elif how == "memory":
        return bytearray(2**60)
    elif how == "noise":
        os.write(1, b"a library's own chatter\n")
    elif how == "fatal":
        raise CommandError("disk", "it is full", "Free it.")
    return how.upper()
