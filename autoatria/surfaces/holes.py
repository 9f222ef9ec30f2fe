"""Cutting holes with smooth rims in a closed surface."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from autoatria.geometry.surface import Mesh, Surface
from autoatria.surfaces.network import Network
from autoatria.surfaces.relaxation import Projection, relaxed

_RIM_SMOOTHING_MM = 1.5
# The points within this many edges of a rim make room for it.
_YIELDING = 3


class Unsound(Exception):
    """The message says why the holes would not leave one sound sheet."""


def with_holes(mesh: Mesh, network: Network, patches: Mapping[str, np.ndarray]) -> Mesh:
    """Cut out patches of points. What is left is one manifold sheet with no handle, and a rim for each patch."""
    is_kept = _without_pinches(mesh, network, np.any(list(patches.values()), axis=0))
    used, triangles = np.unique(mesh.triangles[is_kept], return_inverse=True)
    sheet = Surface(mesh.points[used], triangles.reshape(-1, 3))
    loops = sheet.boundaries()
    distances = np.array([network.distances(patch, 10)[used] for patch in patches.values()])
    names = [list(patches)[distances[:, loop].clip(max=10).mean(axis=1).argmin()] for loop in loops]
    if sorted(names) != sorted(patches):
        raise Unsound("two of its openings would run into each other")
    if len(used) - (sheet.triangles.size + sum(map(len, loops))) // 2 + len(sheet.triangles) != 2 - len(loops):
        raise Unsound("it has a handle")
    rims = dict(zip(names, loops))
    return replace(
        mesh,
        points=_with_smooth_rims(sheet, loops, Projection(mesh)).points,
        triangles=sheet.triangles,
        point_data={name: values[used] for name, values in mesh.point_data.items()},
        cell_data={name: values[is_kept] for name, values in mesh.cell_data.items()},
        rims={name: rims[name] for name in patches},
    )


def _without_pinches(mesh: Mesh, network: Network, is_cut: np.ndarray) -> np.ndarray:
    """Choose the triangles to keep, so that no rim touches itself or has a triangle that hangs by one edge."""
    is_kept = network.largest_piece(~is_cut)[mesh.triangles].all(axis=1)
    while is_kept.any():
        kept = mesh.triangles[is_kept]
        fans = np.bincount(kept.ravel(), minlength=len(mesh.points))
        rim_edges = np.bincount(Surface(mesh.points, kept).boundary_edges()[0], minlength=len(mesh.points))
        if not (is_bad := (fans == 1) | (rim_edges > 1)).any():
            return is_kept
        is_kept &= network.largest_piece((fans > 0) & ~is_bad)[mesh.triangles].all(axis=1)
    raise Unsound("its triangles are too large for its openings")


def _with_smooth_rims(sheet: Surface, loops: list[np.ndarray], project: Projection) -> Surface:
    points, on_rim = sheet.points.copy(), np.zeros(len(sheet.points), bool)
    for loop in loops:
        on_rim[loop] = True
        for _ in range(2):
            points[loop] = project.of_points(_rounded(points[loop]), sheet.normals[loop])
        points[loop] = _rounded(points[loop])
    is_near = on_rim.copy()
    for _ in range(_YIELDING + 1):
        is_near[sheet.triangles[is_near[sheet.triangles].any(axis=1)]] = True
    collar = sheet.triangles[is_near[sheet.triangles].all(axis=1)]
    is_free = is_near & ~on_rim
    is_free[Surface(points, collar).boundary_edges()[0]] = False
    # The collar first follows its rim as a membrane would, so that no triangle starts out folded.
    moves, network = points - sheet.points, Network(Surface(sheet.points, collar))
    for _ in range(8):
        moves[is_free] = (network.weights @ moves)[is_free] / network.weights.sum(axis=1)[is_free, None]
    points = sheet.points + moves
    for _ in range(3):
        points[is_free] = relaxed(Surface(points, collar)).points[is_free]
    points[is_free] = project.of_points(points[is_free], sheet.normals[is_free])
    return Surface(points, sheet.triangles)


def _rounded(loop: np.ndarray) -> np.ndarray:
    """Take the short waves out of a closed line, and space its points evenly."""
    waves = np.abs(np.fft.fftfreq(len(loop), 1 / len(loop)))
    length = np.linalg.norm(loop - np.roll(loop, 1, axis=0), axis=1).sum()
    # An ellipse is made of the first waves alone, and keeps its size.
    reach = max(_RIM_SMOOTHING_MM / length, 1 / len(loop))
    gains = np.exp(-((2 * np.pi * reach * np.maximum(waves - 1, 0)) ** 4))
    smooth = np.fft.ifft(np.fft.fft(loop, axis=0) * gains[:, None], axis=0).real
    steps = np.linalg.norm(np.roll(smooth, -1, axis=0) - smooth, axis=1)
    places, even = steps.cumsum() - steps, np.arange(len(loop)) * steps.mean()
    # Points slide only so far as makes near neighbours even, since the triangles behind them must follow.
    slides = np.fft.ifft(np.fft.fft(even - places) * (1 - np.exp(-((2 * np.pi * reach * waves) ** 2)))).real
    return np.column_stack([np.interp(places + slides, places, axis, period=steps.sum()) for axis in smooth.T])
