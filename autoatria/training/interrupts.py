"""Holding back Ctrl-C and a scheduler's signals until a checkpoint is written."""

import signal
import threading
from types import FrameType
from typing import Any, Self

# submitit announces pre-emption and the time limit with SIGUSR2.
_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR2") if hasattr(signal, name)]


class Interrupts:
    def __init__(self) -> None:
        self.pending: list[int] = []
        self._handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._handlers = {number: signal.signal(number, self._hold) for number in _SIGNALS}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler or signal.SIG_DFL)
        while self.pending:
            signal.raise_signal(self.pending.pop(0))

    def deliver(self) -> None:
        """Hand the held signals to their own handlers, most of which end the process."""
        self.__exit__()
        self.__enter__()

    def _hold(self, number: int, _: FrameType | None) -> None:
        if number == signal.SIGINT and number in self.pending:
            raise KeyboardInterrupt
        self.pending.append(number)
