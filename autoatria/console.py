"""What the user sees while work goes on. Nothing printed here is read as markup."""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Table
from rich.text import Text

terminal = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
_FIRST_LOG_S, _LOG_INTERVAL_S = 2, 20


def printable(text: object) -> str:
    """Keep control characters in users' names from reaching the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "?", str(text))


def _encodable(text: object) -> str:
    """Replace what the terminal's encoding lacks, as an ASCII locale does the sign for times."""
    return printable(text).encode(terminal.encoding, "replace").decode(terminal.encoding)


def say(text: object) -> None:
    terminal.print(_encodable(text))


def warn(text: object) -> None:
    terminal.print(f"Warning: {_encodable(text)}", style="yellow")


def show_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(*header, box=None)
    for row in rows:
        table.add_row(*(Text(_encodable(cell)) for cell in row))
    say(title)
    terminal.print(table, soft_wrap=False)


def counted(number: int, noun: str) -> str:
    """Put a number before its noun.

    >>> counted(1, "scan"), counted(3, "scan")
    ('1 scan', '3 scans')
    """
    return f"{number} {noun}{'s' * (number != 1)}"


def duration(seconds: float) -> str:
    """Write seconds as `budget=` takes them.

    >>> duration(45), duration(600), duration(5400)
    ('45s', '10m', '1h30m')
    """
    minutes, secs = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return "".join(f"{n}{unit}" for n, unit in ((hours, "h"), (minutes, "m"), (secs, "s")) if n) or "0s"


def working(title: str) -> AbstractContextManager[object]:
    """Show a spinner on a terminal, for work that can't tell how far it has got."""
    return terminal.status(Text(_encodable(title))) if terminal.is_terminal else nullcontext()


def collected[Answer](title: str, answers: Iterable[tuple[int, Answer]], names: Sequence[str]) -> list[Answer]:
    """Show progress while the named items' indices and answers come in, and give the answers in the items' order."""
    found = {}
    with progress(title) as report:
        for index, answer in answers:
            found[index] = answer
            report(len(found) / len(names), names[index])
    return [found[index] for index in range(len(names))]


@contextmanager
def progress(title: str, done: float = 0) -> Iterator[Callable[[float, str], None]]:
    """Yield `report(fraction, detail)`: a bar on a terminal, and a line now and then in a log."""
    started = time.monotonic()
    due = started + _FIRST_LOG_S
    columns = TextColumn(title, markup=False), BarColumn(), TextColumn("{task.description}", markup=False)
    bar = Progress(*columns, console=terminal, transient=True, disable=not terminal.is_terminal)
    task = bar.add_task("", total=1)

    def report(fraction: float, detail: str) -> None:
        nonlocal due
        now = time.monotonic()
        left = (now - started) * max(1 - fraction, 0) / max(fraction - done, 1e-6)
        status = f"{min(fraction, 1):.0%}, {duration(left)} left, {_encodable(detail)}"
        bar.update(task, completed=fraction, description=status)
        if bar.disable and now > due and fraction < 1:
            due = now + _LOG_INTERVAL_S
            say(f"{title}: {status}")

    if bar.disable:
        yield report
    else:
        with bar:
            yield report
