"""Finding the scan that a mask was predicted from. An output folder names no path, so it is known by its content."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from autoatria.datasets.loose import find_scans
from autoatria.errors import UserError
from autoatria.io.reader import ScanSource
from autoatria.outputs.entry import Entry
from autoatria.storage import digest_files

Channels = tuple[ScanSource, ...]


@dataclass
class ScanFinder:
    """It looks in the folders that it is given, and then where the scan lay. Each place is searched only once."""

    homes: Sequence[Path] = ()
    _searched: dict[tuple[Path, int], dict[str, Channels]] = field(default_factory=dict)
    _used: set[Path] = field(default_factory=set)

    def channels_of(self, entry: Entry) -> Channels | None:
        for place in self._places(entry):
            if channels := self._scans_in(place, entry.channels).get(entry.input_digest):
                self._used.add(place)
                return channels
        return None

    def unused_homes(self) -> list[Path]:
        return [home for home in self.homes if home not in self._used]

    def _places(self, entry: Entry) -> Iterator[Path]:
        yield from self.homes
        # A trail leads to the first channel only.
        yield from (end.parent if entry.channels > 1 else end for end in entry.trail.ends())

    def _scans_in(self, place: Path, channels: int) -> dict[str, Channels]:
        if (place, channels) not in self._searched:
            found = self._searched[place, channels] = {}
            with suppress(UserError):
                for case in find_scans(place, channels).cases:
                    with suppress(UserError):
                        found[digest_files(case.files)] = case.channels
        return self._searched[place, channels]
