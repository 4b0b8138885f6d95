"""Solving `(L + diag(ground)) @ x = b` on a graph, for several columns of b at once."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy import sparse

from wellposed.kernels import graphs

COARSEST = 150  # nodes
_ONE_BY_ONE = 64  # nodes, up to which matrix products do not pay
_LEAST_OPENING = 0.15  # of a group's weight
_DAMPING = 1e-13  # keeps the preconditioner from blowing up rounding errors


def as_graph(similarity: sparse.csr_array) -> graphs.Graph:
    """Unsigned indices spare the kernels a test for negative ones."""
    return (
        similarity.indptr.astype(np.uint64),
        similarity.indices.astype(np.uint32),
        similarity.data,
    )


def eliminate(weights: np.ndarray, ground: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The direct solution on a dense graph, whose diagonal is ignored.

    What is left after eliminating half the nodes is again a graph with a ground. Kept in that
    form, nothing is ever subtracted, so weights may differ by any factor and no digit is lost.
    """
    n, half = len(b), len(b) // 2
    if n <= _ONE_BY_ONE:
        return graphs.eliminate(weights.copy(), ground.copy(), b.copy())
    across, rest = weights[:half, half:], n - half
    first = eliminate(
        weights[:half, :half],
        ground[:half] + across.sum(axis=1),
        np.hstack([across, ground[:half, None], b[:half]]),
    )
    gains = across.T @ first
    gains[:, :rest] += weights[half:, half:]
    second = eliminate(
        gains[:, :rest], ground[half:] + gains[:, rest], b[half:] + gains[:, rest + 1 :]
    )
    return np.vstack([first[:, rest + 1 :] + first[:, :rest] @ second, second])


def _coarsen(
    similarity: sparse.csr_array, ground: np.ndarray, degrees: np.ndarray
) -> tuple[np.ndarray, sparse.csr_array, np.ndarray]:
    """Each node's group, and the groups' graph and ground: a third of the edges, if it can be."""
    groups, goal, volumes = np.arange(len(ground)), similarity.nnz / 3, degrees
    while True:
        # A group whose weight lies mostly inside it has to be swept before it may grow.
        closed = _LEAST_OPENING * volumes > similarity @ np.ones(len(ground))
        parents = graphs.aggregate(as_graph(similarity), ground, closed)
        members, count = np.flatnonzero(parents >= 0), parents.max() + 1
        merge = sparse.csr_array(
            (np.ones(len(members)), (parents[members], members)), (count, len(ground))
        )
        groups, volumes = np.append(parents, -1)[groups], merge @ volumes
        ground = merge @ (ground + similarity @ (parents < 0))
        similarity = merge @ similarity @ merge.T
        similarity -= sparse.diags_array(similarity.diagonal())
        if similarity.nnz <= goal or count <= COARSEST or count > 0.7 * len(parents):
            return groups, similarity, ground


class Level:
    """A graph, above ever coarser ones in which groups of nodes are merged."""

    def __init__(self, similarity: sparse.csr_array, ground: np.ndarray) -> None:
        similarity.sort_indices()
        self.graph, self.ground = as_graph(similarity), ground
        degrees = similarity @ np.ones(len(ground))
        self.diagonal = ground + degrees * (1 + _DAMPING)
        self.inverse = None
        if len(ground) <= COARSEST:
            damped = ground + _DAMPING * degrees
            self.inverse = eliminate(similarity.toarray(), damped, np.eye(len(ground)))
            return
        self.groups, coarse, coarse_ground = _coarsen(similarity, ground, degrees)
        self.below = Level(coarse, coarse_ground)
        # A second step below repairs the crude grouping, and is taken where it costs little.
        self.goes_twice = 2.2 * coarse.nnz < similarity.nnz and self.below.inverse is None

    def cycle(self, b: np.ndarray, x: np.ndarray) -> None:
        """Write a rough solution to x."""
        if self.inverse is not None:
            np.matmul(self.inverse, b, out=x)
            return
        # The extra last row belongs to the nodes in no group.
        residual, correction = np.zeros((2, len(self.below.ground) + 1, b.shape[1]))
        graphs.sweep_down(self.graph, self.diagonal, self.groups, b, x, residual)
        if not self.goes_twice:
            self.below.cycle(residual[:-1], correction[:-1])
        else:
            list(islice(self.below.descend(correction[:-1], residual[:-1]), 2))
        graphs.sweep_up(self.graph, self.diagonal, self.groups, b, x, correction)

    def descend(self, x: np.ndarray, residual: np.ndarray) -> Iterator[tuple[float, np.ndarray]]:
        """Flexible conjugate gradients, in place. Yields each step's gain and its direction."""
        direction, previous, product = np.empty((3, *x.shape))
        curvatures = None
        while True:
            self.cycle(residual, direction)
            if curvatures is not None:
                overlaps = graphs.dots(direction, product) / curvatures
                graphs.add_scaled(direction, -overlaps, previous)
            graphs.multiply(self.graph, self.ground, direction, product)
            curvatures, slopes = graphs.dots(direction, product), graphs.dots(direction, residual)
            curvatures[curvatures <= 0] = np.inf  # this column is solved
            graphs.add_scaled(x, slopes / curvatures, direction)
            graphs.add_scaled(residual, -slopes / curvatures, product)
            yield slopes @ (slopes / curvatures) / 2, direction
            direction, previous = previous, direction
