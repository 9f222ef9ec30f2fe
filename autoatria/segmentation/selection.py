"""The models and folds that a command was given. Opening them is quick; their networks load when first needed."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from autoatria.datasets.case import Case
from autoatria.errors import CommandError, UserError
from autoatria.models.folder import ModelFolder
from autoatria.models.manifest import Folds
from autoatria.planning.picking import picked
from autoatria.runtime.choice import choose_runtime, is_small
from autoatria.segmentation.cascade import Cascade
from autoatria.segmentation.merge import Merger
from autoatria.step_settings import ModelSettings
from autoatria.storage import digest_files
from autoatria.workers import cores


class Selection:
    def __init__(self, paths: Sequence[Path], settings: ModelSettings) -> None:
        self.settings = settings
        self.models = [ModelFolder.find(path) for path in paths]
        self.plans = [model.load_manifest().plan for model in self.models]
        self.folds = [model.ensemble(settings.fold) for model in self.models]
        self.digests = [digest_files(model.files(folds)) for model, folds in self._pairs]
        self.identity = " and ".join(
            f"{path.resolve().name} (fold {'+'.join(map(str, folds))}, {digest})"
            for path, folds, digest in zip(paths, self.folds, self.digests)
        )
        if len({len(plan.channels) for plan in self.plans}) > 1:
            raise UserError("-m", "the models take different numbers of channels", "Predict with each on its own.")
        self.channels = self.plans[0].channels
        merger = Merger.of(self.plans)
        main = {name: values for name, values in merger.structures.items() if name not in merger.extras}
        self.structures = picked(merger.structures, settings.labels, "labels") if settings.labels else main
        self.wants_extras = any(name in merger.extras for name in self.structures)
        self.corrections = [known for plan in self.plans for known in plan.corrections]
        # How many folds may run side by side in one process.
        self.threads = cores()

    @cached_property
    def cascades(self) -> list[Cascade]:
        settings = self.settings
        try:
            loaded = [
                Cascade.load(model, folds, choose_runtime(model, folds[0], settings), settings.tta, self.threads)
                for model, folds in self._pairs
            ]
        except UserError as error:
            raise CommandError(*error.args) from error
        return [replace(cascade, is_lge=None if settings.lge == "auto" else settings.lge) for cascade in loaded]

    @property
    def is_small(self) -> bool:
        return all(is_small(model, folds[0]) for model, folds in self._pairs)

    def passed_over(self) -> list[str]:
        """Say which finished folds were left out unasked, and why."""
        return [] if self.settings.fold else [line for model, own in self._pairs for line in model.passed_over(own)]

    def sketches(self) -> list[str]:
        """List a sketch of every scan that any of the networks has learned from."""
        return [sketch for model, folds in self._pairs for sketch in model.sketches(folds)]

    def check_channels(self, case: Case) -> None:
        if len(case.channels) != len(self.channels):
            cause = f"the model needs {len(self.channels)} channels ({', '.join(own.name for own in self.channels)})"
            remedy = f"Give the folder that holds them as {case.name}_0000, {case.name}_0001 and so on."
            raise UserError(case.channels[0], cause, remedy)

    @property
    def _pairs(self) -> list[tuple[ModelFolder, Folds]]:
        return list(zip(self.models, self.folds))
