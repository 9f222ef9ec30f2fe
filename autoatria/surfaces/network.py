"""A surface as a network of points and edges: smoothing, connected patches, and fields that flow over it."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.sparse.linalg import splu

from autoatria.geometry.surface import Surface


class Network:
    """Values are arrays with a row for each of the surface's points. A patch is such an array of booleans."""

    def __init__(self, surface: Surface) -> None:
        self.surface, self.points = surface, surface.points
        corner, first, second = (np.roll(surface.triangles, -turn, axis=1).ravel() for turn in range(3))
        products = np.einsum("ij,ij->i", *(self.points[end] - self.points[corner] for end in (first, second)))
        halves = sparse.csr_array((products / np.repeat(4 * surface.areas + 1e-9, 3), (first, second)), self._shape)
        # Cotangent weights make a field independent of the triangles. Positive ones keep it free of false peaks.
        halves.data = halves.data.clip(0.01, 5)
        self.weights = halves + halves.T
        self.starts = np.repeat(np.arange(len(self.points)), np.diff(self.weights.indptr))
        self.ends = self.weights.indices

    @property
    def _shape(self) -> tuple[int, int]:
        return len(self.points), len(self.points)

    @cached_property
    def edges(self) -> np.ndarray:
        """These are the vectors from `starts` to `ends`. Each edge is listed in both directions."""
        return self.points[self.ends] - self.points[self.starts]

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.sqrt(np.einsum("ij,ij->i", self.edges, self.edges))

    def with_values(self, values: np.ndarray) -> sparse.csr_array:
        """Give a matrix that holds a value for each edge."""
        return sparse.csr_array((values, self.ends, self.weights.indptr), self._shape)

    @cached_property
    def _mean(self) -> sparse.csr_array:
        around = self.with_values(self.weights.data / self.weights.sum(axis=1)[self.starts])
        return 0.8 * around + 0.2 * sparse.eye_array(len(self.points))

    def smoothed(self, values: np.ndarray, spread_mm: float) -> np.ndarray:
        """Blur values over the surface, much as a Gaussian of this deviation would."""
        step_mm2 = 0.4 * np.average(self.lengths**2, weights=self.weights.data)
        for _ in range(max(round(spread_mm**2 / step_mm2), 1)):
            values = self._mean @ values
        return values

    def dilated(self, values: np.ndarray, steps: int = 1) -> np.ndarray:
        """Give each point the highest value within this many edges."""
        for _ in range(steps):
            values = np.maximum(values, np.maximum.reduceat(values[self.ends], self.weights.indptr[:-1]))
        return values

    def pieces(self, kinds: np.ndarray) -> np.ndarray:
        """Number the connected pieces whose points are of one kind."""
        links = self.with_values((kinds[self.starts] == kinds[self.ends]).astype(float)).copy()
        links.eliminate_zeros()
        # Every link runs both ways, and the search for strong components needs no transposing.
        return connected_components(links, connection="strong")[1]

    def largest_piece(self, patch: np.ndarray) -> np.ndarray:
        numbers = self.pieces(patch)
        return patch & (numbers == np.bincount(numbers, self.surface.point_areas * patch).argmax())

    def disc(self, patch: np.ndarray) -> np.ndarray:
        """Keep a patch's largest piece, and fill its holes."""
        return self.filled(self.largest_piece(patch))

    def filled(self, patch: np.ndarray) -> np.ndarray:
        """Fill the holes of a patch that is one piece."""
        numbers = self.pieces(patch)
        is_beside = np.bincount(numbers, self.dilated(patch) & ~patch) > 0
        is_beside[np.argmax(np.bincount(numbers, self.surface.point_areas) * is_beside)] = False
        return patch | is_beside[numbers]

    def rim(self, patch: np.ndarray) -> np.ndarray:
        """Give the middle of each edge that leaves a patch."""
        is_leaving = patch[self.starts] & ~patch[self.ends]
        return self.points[self.starts[is_leaving]] + self.edges[is_leaving] / 2

    def distances(self, patch: np.ndarray, limit_mm: float = np.inf) -> np.ndarray:
        """Measure in mm how far each point is from a patch, along the edges. Past the limit it is infinite."""
        links = self.with_values(self.lengths + 1e-9)
        return dijkstra(links, indices=np.flatnonzero(patch), min_only=True, limit=limit_mm)

    def potential_solver(self, conductances: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """Give the function from currents into the points to their potentials, with each edge's weight so scaled."""
        flow = self.with_values(self.weights.data * conductances)
        system = sparse.diags_array(flow.sum(axis=1) + 1e-8) - flow
        return splu(system.tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True}).solve
