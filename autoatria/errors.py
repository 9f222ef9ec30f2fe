"""Errors that the user can mend, as opposed to bugs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager


class UserError(Exception):
    """Names the file or setting, the cause and the remedy."""

    def __init__(self, subject: object, cause: str, remedy: str) -> None:
        super().__init__(subject, cause, remedy)
        self.subject, self.cause, self.remedy = subject, cause, remedy

    def __str__(self) -> str:
        return f"{self.subject}: {self.cause}. {self.remedy}"


def raise_together(subject: object, problems: Sequence[UserError]) -> None:
    """Report every problem at once, so that one round of mending is enough."""
    if len(problems) == 1:
        raise problems[0]
    if problems:
        listing = "".join(f"\n  - {problem}" for problem in problems)
        raise UserError(subject, f"{len(problems)} problems", f"Mend them and run again:{listing}")


def as_user_error(subject: object, error: Exception) -> UserError:
    """For work on one case among many, where even a bug must name its case and spare the others."""
    if isinstance(error, UserError):
        # Without its traceback, which would keep the case's voxels alive.
        return UserError(error.subject, error.cause, error.remedy)
    if isinstance(error, MemoryError) or "memory" in str(error).lower():
        return UserError(subject, "memory ran out", "Close other programs, or crop the scan.")
    return UserError(subject, f"work on it stopped with {type(error).__name__}: {error}", "Please report this.")


@contextmanager
def reading(subject: object, kind: str, remedy: str = "Copy or export it again.") -> Iterator[None]:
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
        detail = " ".join(str(error).split())[-200:].rstrip(".")
        raise UserError(subject, f"it is incomplete or not valid {kind} ({detail})", remedy) from error
