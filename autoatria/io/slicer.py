"""The named segments of a 3D Slicer segmentation."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from autoatria.errors import blaming_file
from autoatria.io.files import text_header
from autoatria.io.segments import painted, value_of
from autoatria.io.volume import Volume


@dataclass(frozen=True)
class _Segment:
    name: str
    layer: int
    # None stands for every non-zero voxel of its layer.
    value: int | None


def segment_labels(path: Path) -> dict[str, int]:
    """Read the name and label value of each segment. Other NRRD files have none."""
    return {segment.name: segment.value or 1 for segment in _segments(path)}


def read_segments(path: Path, values: Mapping[str, int]) -> Volume:
    """Paint the segments named in `values`, from all layers, into one mask."""
    from autoatria.io.itk import read_itk

    file = read_itk(path, every=True)

    def inside(segment: _Segment) -> np.ndarray:
        if not 0 <= segment.layer < file.voxels.shape[3]:
            raise ValueError(f"it has no layer {segment.layer}")
        layer = file.voxels[..., segment.layer]
        return layer == segment.value if segment.value else layer != 0

    with blaming_file(path, "NRRD"):
        wanted = ((value, inside(own)) for own in _segments(path) if (value := value_of(own.name, values)))
        mask = painted(file.grid, wanted, values)
    return replace(file, voxels=mask.voxels, flags=(*file.flags, *mask.flags), names=mask.names)


def _segments(path: Path) -> list[_Segment]:
    header = text_header(path)
    fields: dict[int, dict[str, str]] = {}
    for number, key, value in re.findall(r"^Segment(\d{1,9})_(\w+):=(.*?)\r?$", header, re.MULTILINE):
        fields.setdefault(int(number), {})[key] = value
    named = [own for _, own in sorted(fields.items()) if own.get("Name") or own.get("ID")]
    # Without these fields, as before Slicer 4.11, each segment has a layer of its own, or else the next value.
    has_layers = len(named) == 1 or bool(re.search(r"^dimension: *4", header, re.MULTILINE))
    segments = []
    with blaming_file(path, "NRRD"):
        for index, own in enumerate(named):
            value = int(own["LabelValue"]) if "LabelValue" in own else None if has_layers else index + 1
            if value is not None and not 0 < value < 2**31:
                raise ValueError(f"a segment has the value {value}")
            segments.append(_Segment(own.get("Name") or own["ID"], int(own.get("Layer", index * has_layers)), value))
    return segments
