"""What a layout finds in a folder, before any voxel is read."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from autoatria.errors import UserError
from autoatria.geometry.correction import Correction
from autoatria.io.reader import ScanSource, check_header, source_files
from autoatria.io.volume import Volume

# Structure name -> the mask values that make it up. The first value is the one that predictions carry.
Labels = dict[str, tuple[int, ...]]
# How far trimming follows a branch beyond the body, in radii of the largest ball that fits in the structure.
USUAL_ROOTS = 0.5


@dataclass(frozen=True)
class MaskFile:
    path: Path | Volume
    # For a file that holds one structure: the value that all its non-zero voxels stand for.
    means: int | None = None
    # That structure's name, where the file's own name or column gives it.
    structure: str = ""


@dataclass(frozen=True)
class Numbering:
    """A case that comes from one of several datasets has its own values for the structures."""

    # Its files' value -> the joined dataset's, or 0.
    values: dict[int, int]
    # The files' value for each named segment.
    segments: dict[str, int]
    # Whether any other value is a fault, and not background.
    is_complete: bool


@dataclass(frozen=True)
class Case:
    name: str
    channels: tuple[ScanSource, ...]
    # Later files paint over earlier ones, but among files that are named for their structures the smaller wins.
    masks: tuple[MaskFile, ...] = ()
    # Each thing that is known to identify its patient. Cases that share any of them stay in one fold.
    patient: tuple[str, ...] = ()
    # The values of the structures that nobody has labelled in it, and of those to cut back to their body.
    unlabelled: tuple[int, ...] = ()
    trimmed: tuple[int, ...] = ()
    roots: float = USUAL_ROOTS
    # The value that marks voxels in which nothing has been labelled.
    ignore: int | None = None
    is_model_labelled: bool = False
    numbering: Numbering | None = None
    # The true geometry that an output folder has on record for it.
    correction: Correction | None = None
    # For a mask that a model drew: whether a person then `accepted` or `edited` it.
    model_drawn: str = ""

    @property
    def has_scan(self) -> bool:
        """A mask that has no scan stands in as its own channel."""
        return not self.masks or self.channels[0] != self.masks[-1].path

    def without_scan(self) -> "Case":
        return replace(self, channels=(self.masks[-1].path,))

    @property
    def sources(self) -> tuple[ScanSource, ...]:
        return (*self.channels, *(mask.path for mask in self.masks))

    def check_headers(self) -> None:
        for source in self.sources:
            check_header(source)

    @property
    def first_file(self) -> Path:
        """The file or folder of its first channel is known without opening anything."""
        first = self.channels[0]
        return first if isinstance(first, Path) else source_files(first)[0]

    @property
    def known_files(self) -> list[Path]:
        """These are its files, as far as they can be listed, for a case that may be unreadable."""
        try:
            return self.files
        except UserError:
            return [source for source in self.sources if isinstance(source, Path)]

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
