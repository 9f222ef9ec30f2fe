"""Errors that the user can mend, as opposed to bugs."""

import errno
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

_MOST_ALIKE, _MOST_NAMED = 3, 10
# cuDNN and cuBLAS have no exception of their own for it, and cuDNN says only that it found no way to compute.
_OUT_OF_MEMORY = r"memory|ALLOC_FAILED|unable to find (an engine|a valid cuDNN algorithm)"


class UserError(Exception):
    """This error names the file or setting, the cause and the remedy."""

    def __init__(self, subject: object, cause: str, remedy: str) -> None:
        super().__init__(subject, cause, remedy)
        self.subject, self.cause, self.remedy = subject, cause, remedy

    def __str__(self) -> str:
        return f"{self.subject}: {self.cause}. {self.remedy}"


class CommandError(UserError):
    """Every case would meet this error, as with a full disk or damaged weights, so it ends the command."""


def raise_together(subject: object, problems: Sequence[UserError]) -> None:
    """Report every problem at once, so that one round of mending is enough."""
    if len(kinds := condensed(problems)) == 1:
        raise kinds[0]
    if problems:
        listing = "".join(f"\n  - {problem}" for problem in kinds)
        raise UserError(subject, f"{len(problems)} problems", f"Mend them and run again:{listing}")


def condensed(problems: Sequence[UserError]) -> list[UserError]:
    """Let the first of many problems that differ only in their files and figures stand for them all."""
    kinds: dict[str, list[UserError]] = {}
    for problem in problems:
        words = re.sub(r"\(.*\)|'.*'", "", problem.cause).split() + problem.remedy.split()
        kinds.setdefault(" ".join(word for word in words if not re.search(r"[\d/\\]|\.\w", word)), []).append(problem)
    listed = []
    for first, *others in kinds.values():
        if len(others) < _MOST_ALIKE:
            listed += [first, *others]
            continue
        rest = f"The same goes for {some_of([_what_differs(own, first) for own in others])}"
        listed.append(UserError(first.subject, f"{first.cause}. {rest}", first.remedy))
    return listed


def _what_differs(problem: UserError, first: UserError) -> str:
    """Give the part of its path, or else the word of its cause, in which a problem differs from the first."""
    ours, theirs = ([*re.split(r"[/\\]", str(own.subject))[::-1], *own.cause.split()] for own in (problem, first))
    return next((word for word, other in zip(ours, theirs) if word != other), ours[0])


def some_of(names: Sequence[object]) -> str:
    """List the first few.

    >>> some_of("ab"), some_of(range(12))
    ('a, b', '0, 1, 2, 3, 4, 5, 6, 7, 8, 9 and 2 others')
    """
    more = len(names) - _MOST_NAMED
    return ", ".join(map(str, names[:_MOST_NAMED])) + f" and {more} other{'s' * (more > 1)}" * (more > 0)


def is_out_of_memory(error: Exception) -> bool:
    is_fault = "illegal memory access" in str(error)
    is_said = bool(re.search(_OUT_OF_MEMORY, f"{type(error).__name__} {error}", re.IGNORECASE))
    return is_said and not is_fault


def as_user_error(subject: object, error: Exception) -> UserError:
    """Turn whatever stopped one case among many into an error that names it, even if it was a bug."""
    if isinstance(error, UserError):
        # Without its traceback, which would keep the case's voxels alive.
        return UserError(error.subject, error.cause, error.remedy)
    if is_out_of_memory(error):
        return UserError(subject, "memory ran out", "Close other programs, or crop the scan.")
    return UserError(subject, f"work on it stopped with {type(error).__name__}: {error}", "Please report this.")


@contextmanager
def blaming_file(subject: object, kind: str, remedy: str = "Copy or export it again.") -> Iterator[None]:
    """Blame the file for whatever a parser raises: each library has its own family of exceptions."""
    try:
        yield
    except (UserError, MemoryError):
        raise
    except FileNotFoundError as error:
        raise UserError(error.filename or subject, "no such file", "Check the path.") from error
    except PermissionError as error:
        raise UserError(subject, "permission to read it is denied", "Change its permissions.") from error
    except Exception as error:
        # The subject says where the file is. Cutting the detail short could leave half of a folder's name in it.
        detail = without_folders(str(error), [subject] if isinstance(subject, Path) else [])
        detail = " ".join(detail.split())[-200:].rstrip(".")
        raise UserError(subject, f"it is incomplete or not valid {kind} ({detail})", remedy) from error


@contextmanager
def stopping_at_full_disk() -> Iterator[None]:
    """Make a failure to write the whole command's, unless it comes of one case's name."""
    try:
        yield
    except OSError as error:
        if error.errno == errno.ENAMETOOLONG:
            raise UserError(error.filename, "its name is too long", "Give the input a shorter name.") from error
        raise CommandError(*as_system_error(error).args) from error


def as_system_error(error: OSError) -> UserError:
    remedy = "Free some space" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Mend that"
    return UserError(error.filename or "output", error.strerror or str(error), f"{remedy}, then run the same command.")


def without_folders(text: str, paths: Iterable[Path]) -> str:
    """Leave only the last part of each of these paths in a text, since folders are often named after patients.

    >>> without_folders("data/Doe/a.nii: it is empty", [Path("data/Doe/a.nii")])
    'a.nii: it is empty'
    """
    homes = {path.parent for path in paths}
    spellings = {spelling for home in homes for spelling in (home, home.absolute(), Path(os.path.realpath(home)))}
    folders = {str(folder) for home in spellings for folder in (home, *home.parents) if folder.name}
    if not folders:
        return text
    longest_first = "|".join(map(re.escape, sorted(folders, key=len, reverse=True)))
    return re.sub(rf"(?<![\w.-])(?:{longest_first})[/\\]", "", text)
