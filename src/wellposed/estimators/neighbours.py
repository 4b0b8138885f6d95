"""The nearest-neighbour graph, and the edges that tie new points to it."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from wellposed import threads
from wellposed.kernels.neighbours import nearest
from wellposed.kernels.optimality import EPSILON

_MOST_AT_ONCE = 4000  # points whose inner products are taken together, which halves their cost
_TREE_FEATURES = 15  # up to which a tree is the fastest search
_DECAY = 4.0
_LIGHTEST = 12.0  # exponent: an outlier keeps its edges
_FAR = 10.0  # radii
_ROUNDING = 2e-7  # of a point's norm, in a distance that comes from inner products


def distinct_rows(points: Any) -> tuple[np.ndarray, np.ndarray]:
    """The first of each set of equal rows, and each row's set, in an order of their values."""
    direction = np.random.default_rng(0).random(points.shape[1])
    heights, reach = points @ direction, row_norms(points).max() * np.linalg.norm(direction)
    order = heights.argsort()
    if (np.diff(heights[order]) > 4 * EPSILON * points.shape[1] * reach).all():
        return order, order.argsort()
    if sparse.issparse(points):
        points.eliminate_zeros()
        points.sort_indices()
        spans = map(slice, points.indptr[:-1], points.indptr[1:])
        keys = np.array(
            [points.indices[span].tobytes() + points.data[span].tobytes() for span in spans], object
        )
    else:
        points = np.add(points, 0.0, order="C")  # -0.0 becomes 0.0
        keys = points.view(f"V{points.itemsize * points.shape[1]}").ravel()
    return np.unique(keys, return_index=True, return_inverse=True)[1:]


def neighbour_graph(points: Any, count: int) -> tuple[sparse.csr_array, np.ndarray]:
    """The similarity of distinct points, and each one's distance to its last neighbour."""
    if (count := min(count, points.shape[0] - 1)) == 0:
        return sparse.csr_array((1, 1)), np.zeros(1)
    distances, neighbours = _nearest(points, count)
    radii = distances[:, -1].copy()
    edges = _edges(_weights(distances, radii[neighbours]), neighbours, len(radii))
    return (edges + edges.T) / 2, radii


def _nearest(points: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each point's distances to its nearest others, rising, and their numbers."""
    n, p = points.shape
    if p <= _TREE_FEATURES and not sparse.issparse(points):  # each point finds itself first
        return KDTree(points).query(points, range(2, count + 2), workers=threads.count())
    if n > _MOST_AT_ONCE:
        return NearestNeighbors(n_neighbors=count).fit(points).kneighbors()
    return nearest(safe_sparse_dot(points, points.T, dense_output=True), count)


def edges_to(points: Any, radii: np.ndarray, count: int, new: Any) -> sparse.csr_array:
    """New points by old. One that repeats an old point has that edge only, and a far one none."""
    new = sparse.csr_array(new) if sparse.issparse(points) else new
    new = new.toarray() if sparse.issparse(new) and not sparse.issparse(points) else new
    search = NearestNeighbors(n_neighbors=min(count, len(radii))).fit(points)
    distances, neighbours = search.kneighbors(new)
    weights = _weights(distances, radii[neighbours])
    weights[distances[:, 0] > _FAR * radii[neighbours].max(axis=1)] = 0
    weights[distances[:, 0] <= _ROUNDING * row_norms(new)] = np.arange(weights.shape[1]) == 0
    return _edges(weights, neighbours, len(radii))


def _weights(distances: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Gaussian, on the scale of the neighbourhoods at both ends."""
    scales = np.maximum(distances[:, -1:] * radii, 1e-280)
    return np.exp(-np.minimum(_DECAY * distances**2, _LIGHTEST * scales) / scales)


def _edges(weights: np.ndarray, neighbours: np.ndarray, width: int) -> sparse.csr_array:
    starts = np.arange(len(weights) + 1) * weights.shape[1]
    return sparse.csr_array((weights.ravel(), neighbours.ravel(), starts), (len(weights), width))
