"""A name of its own for each loose scan or mask."""

from collections import Counter, defaultdict
from dataclasses import replace
from itertools import count
from pathlib import Path

from autoatria.datasets.case import Case
from autoatria.io.files import volume_suffix


def uniquely_named(cases: list[Case], root: Path) -> list[Case]:
    """Lengthen names that clash, even in letter case alone: by folder, then by format, then by a count."""
    homes: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    for case in cases:
        homes[case.name.casefold()].add(_folders(case, root))
    # Folders are often named after patients, so a name takes only as many as tell it from its namesakes.
    depths = {name: _depth_that_differs(own) for name, own in homes.items()}

    def with_folder(case: Case, _: int) -> str:
        folders, depth = _folders(case, root), depths[case.name.casefold()]
        kept = folders[max(len(folders) - depth, 0) :]
        return "_".join(kept if case.name in kept else (*kept, case.name))

    def with_format(case: Case, _: int) -> str:
        return case.name + volume_suffix(case.first_file).replace(".", "_")

    def with_count(case: Case, index: int) -> str:
        return f"{case.name}_{index + 1}"

    ways = iter((with_folder, with_format))
    while max((uses := Counter(case.name.casefold() for case in cases)).values(), default=0) > 1:
        lengthen = next(ways, with_count)
        cases = [
            replace(case, name=lengthen(case, index)) if uses[case.name.casefold()] > 1 else case
            for index, case in enumerate(cases)
        ]
    return sorted(cases, key=lambda case: case.name)


def _folders(case: Case, root: Path) -> tuple[str, ...]:
    return case.first_file.relative_to(root).parent.parts


def _depth_that_differs(homes: set[tuple[str, ...]]) -> int:
    """Count how many of their last folders it takes to tell these paths apart."""
    return next(n for n in count() if len({home[max(len(home) - n, 0) :] for home in homes}) == len(homes))
