"""Quadratic penalties that pull the coefficients of related tasks together."""

import numbers
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from wellposed import checks
from wellposed.penalties.base import Penalty
from wellposed.similarity import as_similarity, laplacian


class Coupling(NamedTuple):
    """The matrix `direct - means.T @ means`, tasks by tasks, which is never formed."""

    direct: sparse.csr_array
    means: sparse.csr_array

    def times(self, by_task: np.ndarray) -> np.ndarray:
        return self.direct @ by_task - self.means.T @ (self.means @ by_task)


class TaskLaplacian(Penalty):
    """`((1 - l2_ratio) * trace(b @ L @ b.T) + l2_ratio * |b|^2) / 2`, for features by tasks.

    L leaves what the tasks have in common free, so the L2 term is what makes a fit unique.
    """

    def __init__(self, l2_ratio: float) -> None:
        self.l2_ratio = checks.as_number(l2_ratio, "l2_ratio", 1e-8, 1)

    def _laplacian(self, n_tasks: int) -> Coupling:
        raise NotImplementedError

    def coupling(self, n_tasks: int) -> Coupling:
        """The penalty's Hessian over tasks."""
        (direct, means), share = self._laplacian(n_tasks), 1 - self.l2_ratio
        direct = share * direct + self.l2_ratio * sparse.eye_array(n_tasks)
        return Coupling(sparse.csr_array(direct), means * np.sqrt(share))

    def value(self, coef: Any) -> float:
        by_task = np.atleast_2d(np.transpose(coef)).astype(float)
        return float(np.vdot(by_task, self.coupling(len(by_task)).times(by_task))) / 2

    def prox(self, coef: Any, step: float) -> np.ndarray:
        by_task = np.atleast_2d(np.transpose(coef))
        identity = np.eye(len(by_task))
        system = identity + step * self.coupling(len(by_task)).times(identity)
        return np.linalg.solve(system, by_task).T.reshape(np.shape(coef))


class Clustered(TaskLaplacian):
    """Half the sum over tasks of `|b_t - mean of its cluster|^2`, mixed with `|b|^2 / 2`.

    `clusters` has a label for each task, or is the number of clusters to learn. Learning
    alternates fits with k-means, and is a heuristic.

    >>> round(Clustered(["a", "a", "b"], l2_ratio=0.5).value([[1.0, 3.0, 2.0]]), 9)
    4.0
    """

    def __init__(self, clusters: Any, *, l2_ratio: float = 0.01) -> None:
        super().__init__(l2_ratio)
        if isinstance(clusters, numbers.Number):
            self.clusters: Any = checks.as_count(clusters, "clusters", 1)
        else:
            self.clusters = checks.as_labels(clusters, "clusters", np.size(clusters))

    @property
    def is_learned(self) -> bool:
        return np.ndim(self.clusters) == 0 and self.clusters > 1

    def _laplacian(self, n_tasks: int) -> Coupling:
        if self.is_learned:
            raise ValueError("clusters that are still to be learned have no value or prox")
        labels = self.clusters if np.ndim(self.clusters) else np.zeros(n_tasks)
        if len(labels) != n_tasks:
            raise ValueError(f"clusters has {len(labels)} entries, but there are {n_tasks} tasks")
        _, places, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        means = sparse.csr_array((sizes[places] ** -0.5, (places, np.arange(n_tasks))))
        return Coupling(sparse.eye_array(n_tasks, format="csr"), means)


class MeanConstrained(Clustered):
    """Half the sum over tasks of `|b_t - mean of all tasks|^2`, mixed with `|b|^2 / 2`.

    >>> round(MeanConstrained(l2_ratio=0.5).value([[1.0, 3.0]]), 9)
    3.0
    """

    def __init__(self, *, l2_ratio: float = 0.01) -> None:
        super().__init__(1, l2_ratio=l2_ratio)


class TaskGraph(TaskLaplacian):
    """Half the sum over pairs s < t of `similarity[s, t] * |b_s - b_t|^2`, mixed with `|b|^2 / 2`.

    `similarity` is symmetric, not negative, and dense or sparse.

    >>> TaskGraph([[0, 2], [2, 0]], l2_ratio=0.5).value([[1.0, 3.0]])
    4.5
    """

    def __init__(self, similarity: Any, *, l2_ratio: float = 0.01) -> None:
        super().__init__(l2_ratio)
        size = (similarity.shape if sparse.issparse(similarity) else np.shape(similarity) or [0])[0]
        self.similarity = as_similarity(similarity, size, "similarity")

    def _laplacian(self, n_tasks: int) -> Coupling:
        if self.similarity.shape[0] != n_tasks:
            shape = self.similarity.shape
            raise ValueError(f"similarity has shape {shape}, but there are {n_tasks} tasks")
        return Coupling(laplacian(self.similarity), sparse.csr_array((0, n_tasks)))
