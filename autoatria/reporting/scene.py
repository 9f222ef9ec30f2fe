"""What the report shows of one case: its voxels and surfaces, made small, as a script that loads from disk.

A page that was opened from disk may run a script that lies beside it, but may read no other kind of file.
"""

import base64
import io
import json
import math
import zlib

import numpy as np
from PIL import Image

from autoatria.geometry.box import Box
from autoatria.geometry.resample import resample
from autoatria.geometry.surface import Mesh
from autoatria.reporting.colours import colour_of
from autoatria.result import Result

_MAX_BYTES = 390_000
_MAX_VOXELS, _MAX_SIDE = 1_300_000, 256
_MARGIN_MM = 22
_JPEG_BLOCK = 8
_JPEG_QUALITIES = (80, 68, 55, 40, 25, 10)
# A surface's points are merged within cubes. About this many of their faces would cover all the surfaces.
_CUBES = 4500
_POINT_STEPS = 1000
_RATIO_STEPS = 100


def scene_script(result: Result) -> bytes:
    """Give a script of at most about 390 kB. `templates/scene.js` unpacks what it holds."""
    scan = result.scan
    box, step = _lattice(result)
    numbers = np.zeros(result.labels.shape, np.uint8)
    for number, (label, *_) in enumerate(result.structures.values(), 1):
        numbers[result.labels == label] = number
    structures = _nearest(numbers, result.box, box, step)
    # The planes start in the first structure. The middle of two would lie on the border between them.
    inside = np.argwhere(structures == structures.min(where=structures > 0, initial=255))
    scene = {
        "legend": [{"name": name, "colour": colour_of(index)} for index, name in enumerate(result.structures)],
        "shape": box.shape,
        "spacing": (scan.spacing * step).round(3).tolist(),
        "centre": (np.median(inside[::7], axis=0) if len(inside) else np.divide(box.shape, 2)).astype(int).tolist(),
        "structures": _packed(structures.T),
        "parts": None if result.parts is None else _packed(_nearest(result.parts, result.box, box, step).T),
        "surfaces": _surfaces(result),
    }
    if scan.channels:
        grey = resample(scan.channels[0], step, box, limits=scan.limits[0])
        scene["grey"] = _as_mosaic(grey, _MAX_BYTES - len(json.dumps(scene)))
    return f"document.currentScript.scene = {json.dumps(scene)};\n".encode()


def _lattice(result: Result) -> tuple[Box, np.ndarray]:
    """Give the box around the mask, or the whole scan if that is empty, on a lattice `step` times as coarse."""
    scan, shown = result.scan, Box.whole(result.scan.shape)
    if found := Box.bounding(result.labels):
        margin = np.ceil(_MARGIN_MM / scan.spacing).astype(int)
        shown &= found.shifted(result.box.low).grown(margin, margin)
    size_mm = scan.spacing * shown.shape
    finest_mm = size_mm.max() / _MAX_SIDE
    while np.prod(size_mm / np.maximum(scan.spacing, finest_mm)) > _MAX_VOXELS:
        finest_mm *= 1.02
    step = np.maximum(finest_mm / scan.spacing, 1)
    return shown.scaled(1 / step), step


def _nearest(values: np.ndarray, own: Box, box: Box, step: np.ndarray) -> np.ndarray:
    """Sample values that fill the box `own` of the scan at the voxels of `box` on the coarser lattice."""
    padded = np.pad(values, 1)
    for axis in range(3):
        indices = ((np.arange(box.low[axis], box.high[axis]) + 0.5) * step[axis]).astype(int)
        padded = padded.take(indices - own.low[axis] + 1, axis, mode="clip")
    return padded


def _as_mosaic(grey: np.ndarray, room: int) -> dict[str, object]:
    """Lay the axial slices side by side in the best JPEG that fits into `room` characters."""
    brightest = max(float(np.percentile(grey[::3, ::3, ::3], 99.5)), 1e-6)
    slices = (grey.T * (225 / brightest)).clip(0, 255).astype(np.uint8)
    columns = math.ceil(math.sqrt(len(slices)))
    # Whole blocks keep one slice from bleeding into the next.
    slices = np.pad(slices, [(0, 0), *((0, -side % _JPEG_BLOCK) for side in slices.shape[1:])], "edge")
    slices = np.pad(slices, [(0, -len(slices) % columns), (0, 0), (0, 0)])
    _, height, width = slices.shape
    mosaic = Image.fromarray(slices.reshape(-1, columns, height, width).swapaxes(1, 2).reshape(-1, columns * width))
    for quality in _JPEG_QUALITIES:
        content = io.BytesIO()
        mosaic.save(content, "JPEG", quality=quality, optimize=True)
        if len(text := base64.b64encode(content.getvalue()).decode()) <= room:
            break
    return {"jpeg": text, "columns": columns, "width": width, "height": height}


def _surfaces(result: Result) -> list[dict[str, object]]:
    meshes = {name: mesh.in_frame("LPS") for name, mesh in result.meshes.items()}
    if not meshes:
        return []
    corners = np.array([end(mesh.points, axis=0) for mesh in meshes.values() for end in (np.min, np.max)])
    low, span_mm = corners.min(axis=0), np.ptp(corners, axis=0).max()
    cube_mm = math.sqrt(sum(100 * (own.surface_cm2 or 0) for own in result.measures.values()) / _CUBES)
    return [
        {"structure": number, **_coarsened(meshes[name], low, span_mm, max(cube_mm, span_mm / _POINT_STEPS))}
        for number, name in enumerate(result.structures, 1)
        if name in meshes
    ]


def _coarsened(mesh: Mesh, low: np.ndarray, span_mm: float, cube_mm: float) -> dict[str, object]:
    """Merge the points within each cube, and drop the triangles that collapse."""
    points = mesh.points - low
    cubes = np.ravel_multi_index(tuple((points / cube_mm).astype(int).T), (_POINT_STEPS + 1,) * 3)
    _, merged, counts = np.unique(cubes, return_inverse=True, return_counts=True)
    triangles = merged[mesh.triangles]
    is_kept = (triangles != np.roll(triangles, 1, axis=1)).all(axis=1)

    def averaged(values: np.ndarray) -> np.ndarray:
        return np.bincount(merged, values) / counts

    parts, ratios = mesh.cell_data.get("part"), mesh.point_data.get("IIR")
    return {
        "points": _packed_numbers(np.array([averaged(axis) for axis in points.T]) * (_POINT_STEPS / span_mm)),
        "triangles": _packed_numbers(triangles[is_kept].T),
        "parts": None if parts is None else _packed(_commonest(parts, triangles, len(counts))),
        "ratios": None if ratios is None else _packed((averaged(ratios) * _RATIO_STEPS).round().clip(0, 255)),
    }


def _commonest(parts: np.ndarray, triangles: np.ndarray, points: int) -> np.ndarray:
    """Give each point the part that most of its triangles have."""
    kinds = int(parts.max()) + 1
    votes = np.bincount((triangles * kinds + parts[:, None]).ravel(), minlength=points * kinds)
    return votes.reshape(points, kinds).argmax(axis=1)


def _packed_numbers(values: np.ndarray) -> str:
    """Store the steps between 16-bit numbers, low bytes first. Neighbours are alike, so those compress well."""
    steps = np.diff(values.ravel().round().astype(np.int64), prepend=0).astype("<u2")
    return _packed(steps.view(np.uint8).reshape(-1, 2).T)


def _packed(values: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(values.astype(np.uint8).tobytes(), 4)).decode()
