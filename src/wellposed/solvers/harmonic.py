"""The smoothest extension of labels over a graph.

It minimizes `sum(weights * (f[labelled] - targets)^2) / 2 + alpha * f @ L @ f / 2`. At alpha = 0
the labels are held fixed, and the rest is `-inv(L_uu) @ L_ul @ targets`.
"""

import warnings
from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy import sparse

from wellposed.kernels import graphs
from wellposed.kernels.optimality import EPSILON
from wellposed.solvers.multigrid import COARSEST, Level, as_graph, eliminate
from wellposed.solvers.problem import TOL, ConvergenceWarning, warn_of_gaps

_MAX_ITER, _PATIENCE = 500, 40  # the second where a direct solution can take over
_LAST_STEP = 1e-6  # of the solution; the gap alone is blind to nodes with light edges
_FAINT = 1e9  # a node's degree times its resistance to the labels, beyond which iteration is unsafe
_LARGEST_DIRECT = 4000
_NEGLIGIBLE = 1e-200  # of the heaviest edge; products of lighter ones would vanish


@dataclass(frozen=True)
class Extension:
    values: np.ndarray  # nodes by outputs; the labels' mean where no label reaches
    reached: np.ndarray
    gap: float
    iterations: int


def extend_labels(
    similarity: sparse.csr_array,
    nodes: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    alpha: float,
) -> Extension:
    """Row i of `targets` labels `nodes[i]`. A node with several labels has their weighted mean."""
    n, shares = similarity.shape[0], weights / weights.sum()
    mean = targets[0] + shares @ (targets - targets[0])
    labelled, places = np.unique(nodes, return_inverse=True)
    pool = sparse.csr_array((shares, (places, np.arange(len(nodes)))))
    shares = pool.sum(axis=1)
    labels = pool @ (targets - mean) / shares[:, None]
    scales = np.abs(labels).max(axis=0)
    scales[scales == 0] = 1
    labels /= scales

    heaviest = similarity.data.max(initial=0.0) or 1.0
    similarity = similarity / heaviest
    similarity.data[similarity.data < _NEGLIGIBLE] = 0
    ground, values = np.zeros(n), np.zeros((n, targets.shape[1]))
    ground[labelled] = shares / max(alpha * heaviest, 1e-100) if alpha else np.inf
    order, parents, links = graphs.spanning_forest(as_graph(similarity), ground)
    # Start from what each label would be among neighbours at zero, and solve for the rest.
    degrees = similarity[labelled].sum(axis=1)
    kept = 1 / (1 + degrees / ground[labelled])
    values[labelled], baseline = kept[:, None] * labels, np.sum(kept * degrees @ labels**2) / 2
    free = order if alpha else order[len(labelled) :]
    rows = similarity[free]
    border = rows[:, labelled]
    ground, b = ground[free] if alpha else border.sum(axis=1), border @ values[labelled]
    places = np.full(n + 1, -1)  # the last is for the parent -1
    places[free] = np.arange(len(free))
    system = _System(rows[:, free], ground, b, places[parents[free]], links[free], baseline)
    rest, gap, iterations = system.solve()
    values[free] += rest
    return Extension(values * scales + mean, np.bincount(order, minlength=n) > 0, gap, iterations)


@dataclass
class _System:
    """The unknown nodes, each after its parent in a forest rooted in the ground."""

    similarity: sparse.csr_array
    ground: np.ndarray
    b: np.ndarray
    parents: np.ndarray
    links: np.ndarray
    baseline: float  # the objective of the labels as lone spikes on a constant

    def __post_init__(self) -> None:
        self.degrees = self.similarity @ np.ones(len(self.b))

    def solve(self) -> tuple[np.ndarray, float, int]:
        faint = np.sum(self.degrees * graphs.resistances(self.parents, self.links) > _FAINT)
        is_small = len(self.b) <= _LARGEST_DIRECT
        if len(self.b) > COARSEST and not (faint and is_small):
            x, gap, iterations, has_settled = self._iterate(_PATIENCE if is_small else _MAX_ITER)
            if has_settled and not faint:
                return x, gap, iterations
            if not is_small:
                cause = (
                    f"{faint} points are tied to the labels by under {1 / _FAINT:g} of their weight"
                    if faint
                    else f"The solver stopped after {iterations} iterations"
                )
                warnings.warn(
                    f"{cause}, so values may be inexact; the relative duality gap is {gap:.2g}. "
                    "Use more even weights, as a wider kernel or a neighbour graph gives.",
                    ConvergenceWarning,
                    stacklevel=6,
                )
                return x, gap, iterations
        x = eliminate(self.similarity.toarray(), self.ground, self.b)
        gap = self._gap(as_graph(self.similarity), x)
        warn_of_gaps([gap], TOL, "The graph's weights are too uneven.")
        return x, gap, 0

    def _iterate(self, limit: int) -> tuple[np.ndarray, float, int, bool]:
        level, x = Level(self.similarity, self.ground), np.zeros_like(self.b)
        goal = TOL * self.baseline  # the gain of a step at which the gap is worth a look
        steps = islice(level.descend(x, self.b.copy()), limit)
        for iterations, (gain, direction) in enumerate(steps, 1):
            if gain <= goal and _size(direction) <= _LAST_STEP * _size(x):
                if (gap := self._gap(level.graph, x)) <= TOL:
                    return x, gap, iterations, True
                goal = gain * TOL / gap
        return x, self._gap(level.graph, x), limit, False

    def _gap(self, graph: graphs.Graph, x: np.ndarray) -> float:
        """The flow along the edges is dual feasible once its residual has drained to the ground.

        The energy of that correction is the duality gap. Rounding error counts as zero.
        """
        residual = np.empty_like(x)
        graphs.multiply(graph, self.ground, x, residual)
        residual -= self.b
        rounding = 32 * EPSILON * _size(x) * (self.degrees + self.ground)
        residual[np.abs(residual) <= rounding[:, None]] = 0
        return graphs.drain(self.parents, self.links, residual) / (self.baseline or 1.0)


def _size(x: np.ndarray) -> float:
    return max(x.max(initial=0.0), -x.min(initial=0.0))
