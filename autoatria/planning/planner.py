"""From a fingerprint to a plan, with the reason for each decision."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from autoatria.datasets.case import Labels
from autoatria.datasets.labels import LabelText
from autoatria.errors import UserError
from autoatria.geometry.grid import triple
from autoatria.planning.fingerprint import CasePrint, Fingerprint
from autoatria.planning.picking import picked
from autoatria.planning.plan import CleanUp, Fit, Plan, Stage, Structure
from autoatria.planning.topology import coarsened, fixed_stage, lay_out
from autoatria.scans.location import Centre
from autoatria.scans.network_input import Channel, Hounsfield
from autoatria.scans.true_geometry import InputSettings
from autoatria.settings import AnyCase, Fraction, Millimetres, Voxels, WorkerSettings, checked, merged, preset_layers
from autoatria.storage import Record

_AIR_HU = (-3100, -700)


class GridRule(Record):
    shape: Voxels | None
    halvings: PositiveInt
    fit: Annotated[Fit, AnyCase]
    max_voxels: PositiveInt


class RoiRule(GridRule):
    spacing: Millimetres | None
    thick_ratio: PositiveFloat
    margin: NonNegativeFloat
    margin_voxels: NonNegativeInt
    centre: Annotated[Centre, AnyCase]


class LocatorRule(GridRule):
    voxels_across: PositiveFloat
    step: Millimetres | None


class CleanUpRule(Record):
    largest_component: bool | Literal["auto"]
    fill_holes: bool | Literal["auto"]
    opening_radius: NonNegativeInt
    tolerance: Fraction


class PlannerSettings(InputSettings, WorkerSettings):
    """`planners/default.yaml` explains each setting."""

    labels: LabelText | None
    main: LabelText | None
    modality: Annotated[Literal["auto", "mri", "ct"], AnyCase]
    clahe: bool
    z_score_over: Annotated[Literal["crop", "scan"], AnyCase]
    mark_overlap: bool
    lge_offset: Annotated[float, Field(ge=0, le=3)]
    painted_view: Annotated[float, Field(ge=1)]
    folds: Annotated[int, Field(ge=2)]
    seed: int
    roi: RoiRule
    locator: LocatorRule
    clean_up: CleanUpRule
    overwrite: bool = False


def load_planner(planner: str | PathLike[str], settings: Mapping[str, Any]) -> PlannerSettings:
    return checked(PlannerSettings, merged(*preset_layers("planner", planner), settings), f"planner={planner}")


def is_planner_setting(key: str) -> bool:
    """Tell a planner's dotted key from a trainer's. `roi` and `locator` head keys of both."""
    head, _, rest = key.partition(".")
    rules: dict[str, type[Record]] = {"roi": RoiRule, "locator": LocatorRule}
    return rest in rules[head].model_fields if head in rules else head in PlannerSettings.model_fields


@dataclass
class Planner:
    fingerprint: Fingerprint
    settings: PlannerSettings

    def __post_init__(self) -> None:
        self.reasons: list[str] = []
        self.cases = self.fingerprint.cases
        self.labelled = [case for case in self.cases if case.bounds]
        known: Labels = {name: (label,) for label, name in self.fingerprint.names.items()}
        self.main = [label for (label,) in picked(known, self.settings.main, "main").values()]
        self.extents = np.array([np.multiply(own.box_around(self.main).shape, own.spacing) for own in self.labelled])
        # Scans say what the model will meet. Masks without them stand in only where there are none.
        self.scans = [case for case in self.cases if not case.is_painted]
        self.sizes = np.array([self._field_of_view(case) for case in self.cases])
        self.largest_scan = self.sizes.max(axis=0)

    def _field_of_view(self, case: CasePrint) -> np.ndarray:
        if case.is_painted:
            return np.multiply(case.box.shape, case.spacing) * self.settings.painted_view
        return case.size_mm

    def plan(self) -> Plan:
        spacing = self._target_spacing()
        cuboid = self._cuboid(spacing)
        roi = self._roi(spacing, np.minimum(cuboid, self.largest_scan))
        corrections = [*dict.fromkeys(case.correction for case in self.scans if case.correction)]
        return Plan(
            locator=self._locator(roi),
            roi=roi,
            channels=[self._channel(index) for index in range(len(self.scans[0].limits) if self.scans else 1)],
            structures=[self._structure(label, name) for label, name in self.fingerprint.names.items()],
            largest_scan_mm=tuple(np.ceil(self.largest_scan)),
            corrections=corrections,
            clahe=self.settings.clahe,
            centre=self.settings.roi.centre,
            mark_overlap=self.settings.mark_overlap,
            lge_offset_mm=self.settings.lge_offset,
        )

    def _target_spacing(self) -> np.ndarray:
        if self.settings.roi.spacing:
            self.reasons.append(f"Spacing: {triple(self.settings.roi.spacing)} mm, as set.")
            return np.array(self.settings.roi.spacing)
        spacings = np.array([case.spacing for case in self.scans or self.cases])
        target, reason = np.median(spacings, axis=0), "the median of the scans"
        thick = target > self.settings.roi.thick_ratio * target.min()
        if thick.any():
            target = np.where(thick, np.maximum(np.percentile(spacings, 10, axis=0), target.min()), target)
            reason += "; slices are thick, so that axis takes its 10th percentile and is pooled later"
        self.reasons.append(f"Spacing: {triple(target)} mm, {reason}.")
        return target

    def _cuboid(self, spacing: np.ndarray) -> np.ndarray:
        rule, largest = self.settings.roi, self.extents.max(axis=0)
        margin = np.maximum(rule.margin * largest, rule.margin_voxels * spacing.min())
        self.reasons.append(
            f"Cuboid: the structures span up to {triple(largest)} mm, plus {triple(margin.round(1))} mm a side."
        )
        return largest + 2 * margin

    def _roi(self, spacing: np.ndarray, cuboid: np.ndarray) -> Stage:
        if self.settings.roi.shape:
            return self._fixed("roi", self.settings.roi, spacing)
        full = lay_out(spacing, cuboid).replace(fit=self.settings.roi.fit)
        roi = coarsened(full, self.settings.roi.max_voxels)
        note = "" if roi == full else ", coarser than the scans to stay under roi.max_voxels"
        self.reasons.append(f"ROI network: {roi}{note}; {_levels(roi)}.")
        return roi

    def _fixed(self, name: str, rule: GridRule, spacing: np.ndarray) -> Stage:
        if np.any(np.mod(rule.shape or 0, 2**rule.halvings)):
            cause = f"it can't be halved {rule.halvings} times"
            raise UserError(f"{name}.shape", cause, f"Give multiples of {2**rule.halvings}, or fewer halvings.")
        stage = fixed_stage(spacing, rule.shape or (), rule.halvings, rule.fit)
        self.reasons.append(f"The {name} grid: {stage}, as set; fit {stage.fit}.")
        return stage

    def _locator(self, roi: Stage) -> Stage | None:
        rule, size = self.settings.locator, np.median(self.sizes, axis=0)
        if rule.shape:
            return self._fixed("locator", rule, np.multiply(roi.spacing, rule.step) if rule.step else size / rule.shape)
        if (self.largest_scan <= np.multiply(roi.shape, roi.spacing) * 1.001).all():
            self.reasons.append("Locator: left out, because the cuboid covers the whole of every scan.")
            return None
        step = np.median(self.extents.prod(axis=1)) ** (1 / 3) / rule.voxels_across
        spacing = np.multiply(roi.spacing, rule.step) if rule.step else np.maximum(roi.spacing, round(step, 2))
        size *= min(1, (rule.max_voxels / np.prod(size / spacing)) ** (1 / 3))
        locator = lay_out(spacing, size).replace(fit=rule.fit)
        self.reasons.append(
            f"Locator: {locator}, so that the structures are about {rule.voxels_across:g} voxels across; "
            f"{_levels(locator)}."
        )
        return locator

    def _channel(self, index: int) -> Channel:
        stated = self.fingerprint.modalities[index] if index < len(self.fingerprint.modalities) else ""
        if self.settings.modality != "auto":
            stated = self.settings.modality
        shows_air = self.scans and all(_AIR_HU[0] < case.intensities[index].low < _AIR_HU[1] for case in self.scans)
        if not (stated.upper().startswith("CT") if stated else shows_air) or self.settings.clahe:
            steps = (
                "equalised by CLAHE, then " * self.settings.clahe + f"z-scored over each {self.settings.z_score_over}"
            )
            self.reasons.append(f"Channel {index}: {steps}, because MRI has no fixed units.")
            return Channel(name=stated or "MRI", z_score_over=self.settings.z_score_over)
        if len(self.scans) < len(self.cases):
            cause = "masks without scans are painted with no fixed units, which CT's scaling needs"
            raise UserError("modality", cause, "Set modality=mri to z-score every scan, or leave those masks out.")
        inside = [case.structure_intensities[index] for case in self.labelled]
        means = [values.mean for values in inside]
        std = max(float(np.sqrt(np.var(means) + np.mean([values.std**2 for values in inside]))), 1)
        # Wide enough to keep the fat and muscle around a contrast-filled chamber apart.
        window = min(-200, *(values.low for values in inside)), max(300, *(values.high for values in inside))
        source = "stated" if stated else "every scan has air near -1000; modality=mri overrides this"
        self.reasons.append(f"Channel {index}: CT ({source}), clipped to {window[0]:.0f} to {window[1]:.0f} HU.")
        scaling = Hounsfield(
            window=window,
            mean=round(float(np.mean(means)), 1),
            std=round(max(std, (window[1] - window[0]) / 6), 1),
        )
        return Channel(name="CT", hounsfield=scaling)

    def _structure(self, label: int, name: str) -> Structure:
        rule = self.settings.clean_up
        found = [case.structures[label] for case in self.cases if label in case.structures]
        steps, verdicts = {}, []
        for step, harm in (
            ("largest_component", max(one.outside_largest_component for one in found)),
            ("fill_holes", max(one.in_holes for one in found)),
        ):
            setting = getattr(rule, step)
            steps[step] = harm <= rule.tolerance if setting == "auto" else setting
            verdicts.append(f"{step} {'on' if steps[step] else 'off'} (changes a reference by up to {harm:.1%})")
        volumes = [one.volume_ml for one in found]
        self.reasons.append(
            f"{name} (label {label}): {min(volumes):.3g} to {max(volumes):.3g} mL; {', '.join(verdicts)}."
        )
        return Structure(
            name=name,
            label=label,
            merged=self.fingerprint.merged.get(label, ()),
            smallest_ml=round(min(volumes), 4),
            largest_ml=round(max(volumes), 4),
            several_pieces=any(one.outside_largest_component > rule.tolerance for one in found),
            is_extra=label not in self.main,
            clean_up=CleanUp(**steps, opening_radius=rule.opening_radius),
        )


def _levels(stage: Stage) -> str:
    return f"strides {' '.join(''.join(map(str, s)) for s in stage.strides)} halve it while there is room"
