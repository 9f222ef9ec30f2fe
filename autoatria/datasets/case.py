"""What a layout finds in a folder, before any voxel is read."""

from dataclasses import dataclass, field
from pathlib import Path

from autoatria.errors import UserError
from autoatria.io.reader import Source, check_header, source_files

# Structure name -> the mask values that make it up. The first value is the one that predictions carry.
Labels = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class MaskFile:
    path: Path
    # For a file that holds one structure: the value that all its non-zero voxels stand for.
    means: int | None = None


@dataclass(frozen=True)
class Case:
    name: str
    channels: tuple[Source, ...]
    # Later files paint over earlier ones.
    masks: tuple[MaskFile, ...] = ()
    patient: str | None = None

    @property
    def sources(self) -> tuple[Source, ...]:
        return (*self.channels, *(mask.path for mask in self.masks))

    def check_headers(self) -> None:
        for source in self.sources:
            check_header(source)

    @property
    def files(self) -> list[Path]:
        return [*dict.fromkeys(file for source in self.sources for file in source_files(source))]


@dataclass
class Dataset:
    layout: str
    cases: list[Case] = field(default_factory=list)
    labels: Labels = field(default_factory=dict)
    # The names in `labels` to train unless the user picks; all of them if None.
    default_labels: tuple[str, ...] | None = None
    # One a channel, where the layout states them.
    modalities: list[str] = field(default_factory=list)
    # Training and validation case names of each fold, where the dataset brings its own.
    splits: list[tuple[list[str], list[str]]] = field(default_factory=list)
    manifests: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: list[UserError] = field(default_factory=list)
