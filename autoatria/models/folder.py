"""A stored model: a manifest, a graph a network, and a folder of weights a fold. It holds no path and no pickle."""

import re
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from autoatria.errors import UserError
from autoatria.models.archive import unpack
from autoatria.models.history import History
from autoatria.models.manifest import FoldName, Manifest, NetworkName, TrainedOn
from autoatria.planning.work import WorkFolder
from autoatria.quality.limits import Quality

BUNDLED = Path(__file__).parents[1] / "bundled"
# A fold with under this share of another's training steps is a trial.
_TRIAL_SHARE = 0.25


@dataclass(frozen=True)
class ModelFolder:
    root: Path
    # Of an exported model, which is unpacked for as long as this object lives.
    archive: Path | None = None

    @classmethod
    def find(cls, path: Path) -> "ModelFolder":
        """Open a work folder, the model folder inside one, an exported model, or the word `bundled`."""
        if path.is_file():
            model = cls(Path(tempfile.mkdtemp(prefix="autoatria-")), path)
            weakref.finalize(model, shutil.rmtree, model.root, ignore_errors=True)
            unpack(path, model.root)
            return model
        for model in (cls(path), cls(WorkFolder(path).model)):
            if model.manifest.is_file():
                return model
        if str(path).lower() == BUNDLED.name:
            return cls(BUNDLED)
        remedy = "Train one with 'autoatria train cascade', name its work folder with -m, or use -m bundled."
        raise UserError(path, "there is no trained model here", remedy)

    def __reduce__(self) -> tuple[object, tuple[Path, Path | None]]:
        return _reopened, (self.root, self.archive)

    def __str__(self) -> str:
        return "the bundled model" if self.root == BUNDLED else str(self.archive or self.root)

    @property
    def manifest(self) -> Path:
        return self.root / "model.json"

    @property
    def quality(self) -> Path:
        return self.root / "quality.json"

    def graph(self, network: NetworkName) -> Path:
        """All folds share a network's graph, which holds no weights."""
        return self.root / f"{network}.onnx"

    @property
    def graph_at_8_bits(self) -> Path:
        """It runs the ROI network faster, and is there only if the network is large enough to gain by that."""
        return self.root / "roi_int8.onnx"

    def fold(self, fold: FoldName) -> Path:
        return self.root / f"fold_{fold}"

    def weights(self, fold: FoldName, network: NetworkName) -> Path:
        return self.fold(fold) / f"{network}.safetensors"

    def history(self, fold: FoldName, network: NetworkName) -> Path:
        return self.weights(fold, network).with_suffix(".json")

    def trained_on(self, fold: FoldName) -> Path:
        return self.fold(fold) / "trained_on.json"

    def inherited_quality(self, fold: FoldName) -> Path:
        """It holds the calibration of the model that the fold started from."""
        return self.fold(fold) / "inherited_quality.json"

    def load_quality(self) -> Quality | None:
        return Quality.load(self.quality) if self.quality.exists() else None

    def load_manifest(self) -> Manifest:
        return Manifest.load(self.manifest)

    def sketches(self, folds: Sequence[FoldName]) -> list[str]:
        """List a sketch of every scan that any of these folds is on record as having learned from."""
        paths = [path for path in map(self.trained_on, folds) if path.exists()]
        return sorted({sketch for path in paths for sketch in TrainedOn.load(path).sketches})

    def has_weights(self) -> bool:
        """Tell whether any training has been saved, finished or not."""
        return any(path.stem != "wide_locator" for path in self.root.glob("fold_*/[!.]*.safetensors"))

    def finished_folds(self) -> list[FoldName]:
        stages = self.load_manifest().stages
        numbers = [int(match[1]) for path in self.root.iterdir() if (match := re.fullmatch(r"fold_(\d+)", path.name))]
        folds: list[FoldName] = [*sorted(numbers), "all"]
        return [fold for fold in folds if all(self.weights(fold, stage).exists() for stage in stages)]

    def trials(self) -> dict[FoldName, str]:
        """Find the finished folds that had far less training than another, and say how much less."""
        found: dict[FoldName, str] = {}
        finished = self.finished_folds()
        for stage in self.load_manifest().stages:
            paths = {fold: self.history(fold, stage) for fold in finished}
            steps = {fold: History.load(path).steps for fold, path in paths.items() if path.exists()}
            most = max(steps.values(), default=0)
            found |= {
                fold: f"its {stage} had {own} steps, where another fold's had {most}"
                for fold, own in steps.items()
                if own < _TRIAL_SHARE * most
            }
        # Each may have been a trial of one stage, and then none is better than the others.
        return found if len(found) < len(finished) else {}

    def ensemble(self, asked: Sequence[FoldName] | None = None) -> list[FoldName]:
        """Give the folds asked for. Otherwise leave out trials, and give the numbered folds or else `all`."""
        finished = self.finished_folds()
        if missing := [fold for fold in asked or () if fold not in finished]:
            raise UserError(self, f"fold {missing[0]} is not finished", "Train it, or leave fold= out.")
        if not finished:
            raise UserError(self, "no fold is finished", "Run 'autoatria train cascade' to finish one.")
        if asked:
            return list(asked)
        trials = self.trials()
        return [fold for fold in finished if fold != "all" and fold not in trials] or ["all"]

    def passed_over(self, used: Sequence[FoldName]) -> list[str]:
        """Say why each other finished fold is not among those that `ensemble` chose."""
        others = [fold for fold in self.finished_folds() if fold not in used]
        trials = self.trials() if others else {}
        return [
            f"Passing over fold {fold} of {self}: {trials.get(fold, 'the numbered folds come first')}. "
            f"fold={fold} takes it."
            for fold in others
        ]

    def files(self, folds: Sequence[FoldName]) -> list[Path]:
        """List all that shapes a prediction by these folds."""
        networks = self.load_manifest().networks
        weights = [self.weights(fold, name) for fold in folds for name in networks]
        graphs = [*map(self.graph, networks), self.graph_at_8_bits]
        return [path for path in (self.manifest, self.quality, *graphs, *weights) if path.exists()]


def _reopened(root: Path, archive: Path | None) -> ModelFolder:
    """A worker shares the command's unpacked copy. A cluster job on another machine unpacks its own."""
    return ModelFolder.find(archive) if archive and not root.exists() else ModelFolder(root, archive)
