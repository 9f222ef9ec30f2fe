"""Atomic writes, locks, digests and versioned records."""

import errno
import hashlib
import json
import os
import stat
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Annotated, Any, Self

import filelock
import yaml
from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from autoatria.errors import UserError, blaming_file
from autoatria.zips import is_member, open_file

FORMAT_VERSION = 3
# `is_locked` holds a lock for a moment, which must not count as its being taken.
_PROBE_S = 0.2


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write, which takes the final name only once it is whole.

    The hidden name is fixed, so that a rerun clears what a killed run left. Writers hold a lock.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial.{path.name}")
    try:
        yield partial
        partial.replace(path)
    except OSError as error:
        # A library that finds that it wrote too little gives no reason.
        raise OSError(error.errno or errno.ENOSPC, error.strerror or os.strerror(errno.ENOSPC), str(path)) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as partial:
        partial.write_bytes(content)


def set_aside(path: Path) -> Path:
    """Give a file or folder the first free name such as `plan_old1.yaml`, and return that path."""
    names = (path.with_stem(f"{path.stem}_old{number}") for number in count(1))
    return path.rename(next(name for name in names if not name.exists()))


@contextmanager
def locked(path: Path, refusal: UserError | None = None, is_removed: bool = False) -> Iterator[None]:
    """Hold a lock that dies with the process. Wait for it, or raise `refusal` if there is one.

    With `is_removed` its file goes afterwards, as one among the user's own files should.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(path)
    try:
        lock.acquire(timeout=_PROBE_S if refusal else -1)
    except filelock.Timeout as busy:
        raise refusal or busy from None
    try:
        yield
    finally:
        if is_removed:
            with suppress(OSError):
                path.unlink()
        lock.release()


def is_locked(path: Path) -> bool:
    try:
        with filelock.FileLock(path, timeout=_PROBE_S):
            return False
    except filelock.Timeout:
        return True


def digest(*parts: object) -> str:
    text = json.dumps(parts, sort_keys=True, default=lambda part: part.model_dump(mode="json"))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def digest_files(paths: Iterable[Path]) -> str:
    """Digest the files' content alone, so that moving or copying them changes nothing."""
    hashes = []
    for path in paths:
        with blaming_file(path, "data"):
            if not (is_member(path) or stat.S_ISREG(path.stat().st_mode)):
                raise ValueError("it is no plain file")
            with open_file(path) as file:
                hashes.append(hashlib.file_digest(file, "sha256").hexdigest())  # type: ignore[call-overload]
    return digest(hashes)


class _UniqueKeyLoader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        keys = [str(key.value).lower() for key, _ in node.value]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise ValueError(f"'{repeated[0]}' is set twice")
        return super().construct_mapping(node, deep)


def read_mapping(path: Path) -> dict[str, Any]:
    """Read a JSON or YAML file of keys and values."""
    is_json = path.suffix.lower() == ".json"
    with blaming_file(path, "JSON" if is_json else "YAML", "Correct it in a text editor, and save it as UTF-8."):
        content = path.read_bytes()
        mapping = json.loads(content) if is_json else yaml.load(content, _UniqueKeyLoader)
    if not isinstance(mapping, dict):
        raise UserError(path, "it holds no keys and values", "Correct it in a text editor.")
    return mapping


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    def replace(self, **changes: object) -> Self:
        return self.model_copy(update=changes)


class Stored(Record):
    """Such a record has a file of its own, which is JSON or YAML by its suffix."""

    # What has been loaded is in today's format, and equals the same record made today.
    format_version: Annotated[int, AfterValidator(lambda _: FORMAT_VERSION)] = FORMAT_VERSION

    @classmethod
    def migrated(cls, content: dict[str, Any], version: int) -> dict[str, Any]:
        """Bring an earlier format's content up to date. Most records have only gained fields with defaults."""
        return content

    def save(self, path: Path, heading: str = "") -> None:
        if path.suffix == ".json":
            text = self.model_dump_json(indent=1)
        else:
            content = self.model_dump(mode="json")
            text = yaml.safe_dump(content, sort_keys=False, default_flow_style=None, allow_unicode=True)
        write_bytes(path, (heading + text).encode())

    @classmethod
    def load(cls, path: Path) -> Self:
        content = read_mapping(path)
        version = content.get("format_version")
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise UserError(path, f"a newer release wrote it (format {version})", "Upgrade autoatria.")
        try:
            if isinstance(version, int) and version < FORMAT_VERSION:
                with blaming_file(path, "for its format version", "Restore it from a copy."):
                    content = cls.migrated(content, version)
            return cls.model_validate(content)
        except ValidationError as error:
            faults = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            raise UserError(path, faults, "Correct it in a text editor.") from error
