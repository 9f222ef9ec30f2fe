"""Starting from another model's weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from autoatria import console
from autoatria.datasets.case import Labels
from autoatria.datasets.labels import is_unnamed, values_named
from autoatria.models.folder import BUNDLED, ModelFolder
from autoatria.models.manifest import FoldName, Manifest, NetworkName, SizedStage, StageName, WideLocator
from autoatria.planning.plan import Plan, Stage
from autoatria.quality.limits import Quality, is_far_larger
from autoatria.runtime.with_torch import load_module
from autoatria.storage import digest_files

# Past this, the source's scale would cost too much time or too much detail. It spans whole-chest and LGE scans.
_MAX_RESCALING = 3


@dataclass(frozen=True)
class StartingModel:
    """This is the fold of another model that a fold is fine-tuned from."""

    model: ModelFolder
    manifest: Manifest
    fold: FoldName

    @classmethod
    def of(cls, model: ModelFolder, fold: FoldName) -> "StartingModel":
        """Take the source's fold of the same number, so that folds stay different, or else its first."""
        is_sound = fold in model.finished_folds() and fold not in model.trials()
        return cls(model, model.load_manifest(), fold if is_sound else model.ensemble()[0])

    @property
    def is_bundled(self) -> bool:
        """The bundled model changes between releases, so a run may have been begun from other weights."""
        return self.model.root == BUNDLED

    def digest(self, stage: StageName) -> str | None:
        return digest_files([self.model.weights(self.fold, stage)]) if stage in self.manifest.stages else None

    def sketches(self) -> list[str]:
        return self.model.sketches([self.fold])

    def wide_locator(self, plan: Plan) -> tuple[WideLocator, Path] | None:
        """Give the source's locator and its weights, if it knows far larger scans than the new plan's can teach."""
        theirs, kept = self.manifest.plan, self.manifest.wide_locator
        name: NetworkName = "wide_locator" if kept else "locator"
        if not kept and "locator" in self.manifest.stages:
            kept = WideLocator(stage=self.manifest.stages["locator"], largest_scan_mm=theirs.largest_scan_mm)
        scalings = [[channel.replace(name="") for channel in own.channels] for own in (theirs, plan)]
        classes = [own for own in _matching_classes(theirs, plan)[1:] if own]
        sees_the_same = len(classes) == len(plan.names) and scalings[0] == scalings[1] and theirs.clahe == plan.clahe
        weights = self.model.weights(self.fold, name)
        if not (kept and sees_the_same and is_far_larger(kept.largest_scan_mm, plan) and weights.exists()):
            return None
        if classes == [*range(1, len(theirs.names) + 1)]:
            return kept, weights
        stage = kept.stage.replace(classes=kept.stage.classes or len(theirs.names) + 1)
        return kept.replace(stage=stage, classes=[kept.classes[n - 1] if kept.classes else n for n in classes]), weights

    def quality(self, plan: Plan) -> Quality | None:
        """Give the source's calibration of the structures that the new plan has too, under their new names."""
        if (quality := self.model.load_quality()) is None:
            return None
        names, classes = [*self.manifest.plan.labels], _matching_classes(self.manifest.plan, plan)[1:]
        theirs = {ours: names[number - 1] for ours, number in zip(plan.labels, classes) if number}
        known = {ours: quality.structures[name] for ours, name in theirs.items() if name in quality.structures}
        return quality.replace(structures=known)

    def inherited(self, stage: StageName, planned: Stage) -> SizedStage | None:
        """Give the source's network over this plan's millimetres, at the scale it knows if that is near enough."""
        if (sized := self.manifest.stages.get(stage)) is None:
            return None
        ratios = np.divide(sized.grid.spacing, planned.spacing)
        is_near = planned.fit in ("resample", "crop") and np.maximum(ratios, 1 / ratios).max() < _MAX_RESCALING
        spacing = sized.grid.spacing if is_near else planned.spacing
        return sized.replace(grid=sized.grid.replace(spacing=spacing, size_mm=planned.size_mm, fit=planned.fit))

    def freeze(self, network: nn.Module, stage: StageName, sized: SizedStage, plan: Plan) -> None:
        """Leave only the last layers to be trained, and the first if it is new."""
        if stage in self.manifest.stages:
            trained: Sequence[str] = (*network.last_layers, *self._input_layers(sized, plan))  # type: ignore[misc]
            for name, weights in network.named_parameters():
                weights.requires_grad_(name.startswith(tuple(trained)))

    def _input_layers(self, sized: SizedStage, plan: Plan) -> list[str]:
        """Name the tensors that take the image's channels, if the source has another number of those."""
        with torch.device("meta"):
            theirs, ours = (sized.build(own).state_dict() for own in (self.manifest.plan, plan))
        return [name for name in ours if not name.startswith("head.") and ours[name].shape != theirs[name].shape]

    def load_into(self, network: nn.Module, stage: StageName, sized: SizedStage, plan: Plan, title: str) -> None:
        """Copy the source's weights into a network, and say what became of every tensor."""
        if stage not in self.manifest.stages:
            console.say(f"{title}: {self.model} has no {stage}, so this one starts from scratch.")
            return
        theirs, ours = load_module(self.model, self.manifest, self.fold, stage).state_dict(), network.state_dict()
        sources = _matching_classes(self.manifest.plan, plan)
        new = [name for name, source in zip(plan.labels, sources[1:]) if source is None]
        heads = [name for name in ours if name.startswith("head.") and len(new) == len(plan.labels)]
        inputs = self._input_layers(sized, plan)
        classes = len(self.manifest.plan.structures) + 1
        regrouped = {
            name: _with_rows(ours[name], theirs[name], classes, sources) for name in ours if name.startswith("head.")
        }
        network.load_state_dict(theirs | regrouped | {name: ours[name] for name in heads + inputs})
        loaded = (
            f"loaded {len(ours) - len(heads + inputs)} of {len(ours)} tensors from fold {self.fold} of {self.model}"
        )
        reasons = (
            (heads or [f"the head of {name}" for name in new], "the structures differ"),
            (inputs, "the channels differ"),
        )
        fresh = [f"new, as {reason}: {', '.join(names)}" for names, reason in reasons if names]
        is_shallow = not all(weights.requires_grad for weights in network.parameters())
        last: Sequence[str] = network.last_layers  # type: ignore[assignment]
        tuning = f"training only {' '.join((*last, *inputs))}" if is_shallow else "training every layer"
        console.say(f"{title}: {'; '.join([loaded, *fresh, tuning])}.")


def _matching_classes(theirs: Plan, ours: Plan) -> list[int | None]:
    """Give the source's class for the background and for each of our structures, by name or initials.

    A lone structure with no name is taken for the source's first main one.
    """
    if len(ours.names) == 1 and is_unnamed(ours.labels):
        return [0, min(theirs.main)]
    classes: Labels = {name: (index,) for index, name in enumerate(theirs.labels, 1)}
    return [0, *(next(iter(values_named(name, classes)), None) for name in ours.labels)]


def _with_rows(fresh: Tensor, trained: Tensor, trained_classes: int, sources: Sequence[int | None]) -> Tensor:
    """Fill a head's tensor, whose first axis runs over the classes, from the source for each class that has one."""
    if fresh.ndim == 0 or len(fresh) * trained_classes != len(trained) * len(sources):
        return trained if fresh.shape == trained.shape else fresh
    ours, theirs = fresh.clone().unflatten(0, (len(sources), -1)), trained.unflatten(0, (trained_classes, -1))
    for own, source in enumerate(sources):
        if source is not None:
            ours[own] = theirs[source]
    return ours.flatten(0, 1)
