"""Joining the masks of separately trained models into one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_

import numpy as np

from autoatria.datasets.case import Labels
from autoatria.datasets.labels import default_name
from autoatria.errors import UserError
from autoatria.planning.plan import Plan
from autoatria.result import Result
from autoatria.scans.location import Location
from autoatria.scans.scan import Scan
from autoatria.segmentation.cascade import Cascade


def segment_with_all(scan: Scan, cascades: Sequence[Cascade], given: Location | None = None) -> Result:
    """Segment a scan with each model, in the geometry that it has, and join their masks."""
    return Merger.of([own.plan for own in cascades]).merge([own.segment(scan, given) for own in cascades])


@dataclass(frozen=True)
class Merger:
    structures: Labels
    # For each model: its own label -> the merged one.
    values: list[dict[int, int]]
    overlap: int | None
    # The names of the structures that are written only when asked for.
    extras: list[str]

    @classmethod
    def of(cls, plans: Sequence[Plan]) -> "Merger":
        """Labels are kept if all differ. Otherwise, and where overlap is marked, they count from 1."""
        labels = [label for plan in plans for label in plan.names]
        marks_overlap = len(plans) > 1 and all(plan.mark_overlap for plan in plans)
        renumber = marks_overlap or len({*labels}) < len(labels)
        structures: Labels = {}
        values: list[dict[int, int]] = [{} for _ in plans]
        extras = []
        for plan, own in zip(plans, values):
            for structure, (name, (label, *merged)) in zip(plan.structures, plan.labels.items()):
                own[label] = len(structures) + 1 if renumber else label
                name = default_name(own[label]) if name == default_name(label) else name
                if name in structures:
                    raise UserError("-m", f"two of the models segment {name}", "Give each structure's model once.")
                structures[name] = (own[label],) if renumber else (label, *(v for v in merged if v not in labels))
                extras += [name] if structure.is_extra else []
        overlap = len(structures) + 1 if marks_overlap else None
        return cls(structures | ({"overlap": (overlap,)} if overlap else {}), values, overlap, extras)

    def merge(self, results: Sequence[Result]) -> Result:
        """A voxel that two models claim goes to the surer one, unless overlap is marked."""
        if len(results) == 1:
            return results[0]
        box = reduce(or_, [result.box for result in results if result.labels.any()] or [results[0].box])
        labels = np.zeros(box.shape, np.min_scalar_type(max(own[0] for own in self.structures.values())))
        confidence = np.ones(box.shape, np.float32)
        for result, values in zip(results, self.values):
            if result.confidence is None or not result.labels.any():
                continue
            taken, sureness = labels[result.box.within(box)], confidence[result.box.within(box)]
            is_free, is_claimed = taken == 0, result.labels > 0
            wins = is_claimed & (is_free | (result.confidence > sureness))
            for own, merged in values.items():
                taken[wins & (result.labels == own)] = merged
            if self.overlap:
                taken[is_claimed & ~is_free] = self.overlap
            np.minimum(sureness, result.confidence, out=sureness, where=is_free)
            np.copyto(sureness, result.confidence, where=wins)
        remarks = [flag for result in results for flag in result.remarks]
        distinct = tuple(flag for index, flag in enumerate(remarks) if flag not in remarks[:index])
        readings = {name: own for result in results for name, own in result.readings.items()}
        expected = {name: own for result in results for name, own in result.expected_dice.items()}
        return Result(
            results[0].scan,
            self.structures,
            labels,
            box,
            confidence,
            readings=readings,
            expected_dice=expected,
            remarks=distinct,
        )
