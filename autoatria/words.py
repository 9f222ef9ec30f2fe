"""The command line's `key=value` words. Splitting them loads no library, so a worker can start the sooner."""

import re
from collections.abc import Iterable
from typing import Any

from autoatria.errors import UserError


def parse_words(words: Iterable[str]) -> dict[str, Any]:
    """Split `key=value` words. Values stay text, since the schema knows their types.

    >>> parse_words(["budget=10m", "roi.width=32"])
    {'budget': '10m', 'roi.width': '32'}
    """
    settings: dict[str, Any] = {}
    for word in words:
        key, equals, value = word.partition("=")
        if not (key and equals and value):
            raise UserError(word, "this is not a setting", "Write settings as key=value, with no spaces.")
        if plain_key(key) in settings:
            raise UserError(key, "it is set twice", "Give it once.")
        settings[plain_key(key)] = None if value.lower() == "null" else value
    return settings


def plain_key(key: object) -> str:
    return re.sub(r"[-\s]", "_", str(key).strip().lower())
