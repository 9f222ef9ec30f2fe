"""Splitting, collapsing and flipping many edges of a closed surface at once. None of them changes its topology."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from autoatria.geometry.surface import Surface


@dataclass(frozen=True)
class Edges:
    """Each edge runs from `start` to `end`, with the point `left` of one triangle and `right` of another beside it."""

    start: np.ndarray
    end: np.ndarray
    left: np.ndarray
    right: np.ndarray
    left_triangle: np.ndarray
    right_triangle: np.ndarray

    @classmethod
    def of(cls, surface: Surface) -> "Edges":
        starts, ends, across = (np.roll(surface.triangles, -turn, axis=1).ravel() for turn in range(3))
        first, second = np.argsort(_keys(starts, ends)).reshape(-1, 2).T
        return cls(starts[first], ends[first], across[first], across[second], first // 3, second // 3)

    def __getitem__(self, chosen: np.ndarray) -> "Edges":
        return Edges(*(values[chosen] for values in vars(self).values()))

    def lengths(self, points: np.ndarray) -> np.ndarray:
        return np.sqrt(_dot(vectors := points[self.start] - points[self.end], vectors))


def _keys(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.minimum(first, second) << 32 | np.maximum(first, second)


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", first, second)


def _apart(needs: np.ndarray, urgency: np.ndarray, neighbours: Edges | None = None) -> np.ndarray:
    """Choose, the most urgent first, edits that need nothing in common. `needs` has a column of indices for each.

    With `neighbours`, the indices are points, and the edits don't even need two that share an edge.
    """
    ranks, chosen = np.argsort(np.argsort(urgency)) + 1, []
    size = 1 + (max(neighbours.start.max(), neighbours.end.max()) if neighbours else needs.max(initial=0))
    left = np.arange(len(urgency))

    def claims(edits: np.ndarray) -> np.ndarray:
        highest = np.zeros(size, int)
        np.maximum.at(highest, needs[:, edits].ravel(), np.tile(ranks[edits], len(needs)))
        if neighbours:
            at_start, at_end = highest[neighbours.start], highest[neighbours.end]
            np.maximum.at(highest, neighbours.start, at_end)
            np.maximum.at(highest, neighbours.end, at_start)
        return highest[needs[:, left]].max(axis=0)

    for _ in range(3):
        chosen.append(left[claims(left) == ranks[left]])
        left = left[claims(chosen[-1]) == 0]
    return np.concatenate(chosen)


def split(surface: Surface, longest: float) -> Surface:
    """Halve edges that are too long, one a triangle."""
    edges = Edges.of(surface)
    lengths = edges.lengths(surface.points)
    edges, lengths = edges[lengths > longest], lengths[lengths > longest]
    edges = edges[_apart(np.array([edges.left_triangle, edges.right_triangle]), lengths)]
    middle, triangles = len(surface.points) + np.arange(len(edges.start)), surface.triangles.copy()
    triangles[edges.left_triangle] = np.column_stack([edges.start, middle, edges.left])
    triangles[edges.right_triangle] = np.column_stack([middle, edges.start, edges.right])
    added = [np.column_stack([middle, edges.end, edges.left]), np.column_stack([edges.end, middle, edges.right])]
    points = (surface.points[edges.start] + surface.points[edges.end]) / 2
    return Surface(np.vstack([surface.points, points]), np.vstack([triangles, *added]))


def quartered(surface: Surface) -> Surface:
    """Halve every edge."""
    corners, following = surface.triangles, np.roll(surface.triangles, -1, axis=1)
    keys, numbers = np.unique(_keys(corners, following), return_inverse=True)
    middles = len(surface.points) + numbers.reshape(-1, 3)
    outer = np.stack([corners, middles, np.roll(middles, 1, axis=1)], axis=2).reshape(-1, 3)
    points = (surface.points[keys >> 32] + surface.points[keys & 0xFFFFFFFF]) / 2
    return Surface(np.vstack([surface.points, points]), np.vstack([middles, outer]))


def collapsed(surface: Surface, shortest: float) -> Surface:
    """Shrink edges that are too short to their middles, if they are far enough from each other."""
    every, count = Edges.of(surface), len(surface.points)
    lengths = every.lengths(surface.points)
    edges, lengths = every[lengths < shortest], lengths[lengths < shortest]
    links = sparse.csr_array((np.ones(len(every.start), np.int16), (every.start, every.end)), (count, count))
    links = links + links.T
    # A third common neighbour would pinch the surface, and a tetrahedron would become flat.
    is_safe = links[edges.start].multiply(links[edges.end]).sum(axis=1) == 2
    is_safe &= np.diff(links.indptr)[edges.left] > 3
    edges, lengths = edges[is_safe], lengths[is_safe]
    edges = edges[_apart(np.array([edges.start, edges.end]), -lengths, every)]
    points, merged = surface.points.copy(), np.arange(count)
    points[edges.start] = (points[edges.start] + points[edges.end]) / 2
    merged[edges.end] = edges.start
    is_kept = merged == np.arange(count)
    triangles = np.delete(surface.triangles, [edges.left_triangle, edges.right_triangle], axis=0)
    return Surface(points[is_kept], (is_kept.cumsum() - 1)[merged][triangles])


def flipped(surface: Surface) -> Surface:
    """Turn edges to join the two points beside them, where the angles at those add up to over 180°."""
    every, points = Edges.of(surface), surface.points
    start, end, excess = points[every.start], points[every.end], np.zeros(len(every.start))
    for corner in (points[every.left], points[every.right]):
        first, second = start - corner, end - corner
        excess -= _dot(first, second) / np.sqrt(_dot(first, first) * _dot(second, second) + 1e-18)
    edges, excess = every[excess > 1e-6], excess[excess > 1e-6]
    known, new = _keys(every.start, every.end), _keys(edges.left, edges.right)
    is_new = (known[np.searchsorted(known, new).clip(max=len(known) - 1)] != new) & (edges.left != edges.right)
    edges, excess = edges[is_new], excess[is_new]
    edges = edges[_apart(np.array([edges.start, edges.end, edges.left, edges.right]), excess)]
    triangles = surface.triangles.copy()
    triangles[edges.left_triangle] = np.column_stack([edges.start, edges.right, edges.left])
    triangles[edges.right_triangle] = np.column_stack([edges.end, edges.left, edges.right])
    return Surface(points, triangles)
