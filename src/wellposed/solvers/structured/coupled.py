"""Task Laplacians: Newton's method, by conjugate gradients that solve each task's own block."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from wellposed.penalties import Clustered
from wellposed.penalties.task_laplacian import TaskLaplacian
from wellposed.solvers.structured.patch import Patch, State
from wellposed.solvers.structured.structure import Fit, Structure

_ROUNDS = 20  # of reassigning tasks to clusters


class Coupled(Structure):
    is_rotation_invariant = True
    penalty: TaskLaplacian

    def __init__(self, penalty: TaskLaplacian, n_features: int, tasks: int, outputs: int) -> None:
        super().__init__(penalty, n_features, tasks)
        self.count, self.is_certified = tasks * outputs, True
        self.to_learn = (
            penalty.clusters if isinstance(penalty, Clustered) and penalty.is_learned else 0
        )
        if self.to_learn > self.count:
            raise ValueError(f"clusters is {self.to_learn}, but there are {self.count} tasks")
        self._couple(Clustered(1, l2_ratio=penalty.l2_ratio) if self.to_learn else penalty)

    def _couple(self, penalty: TaskLaplacian) -> None:
        self.penalty, self.coupling = penalty, penalty.coupling(self.count)

    def _cluster(self, clusters: Any) -> None:
        self._couple(Clustered(clusters, l2_ratio=self.penalty.l2_ratio))

    def _by_task(self, coef: np.ndarray) -> np.ndarray:
        return coef.reshape(self.tasks, -1) if self.tasks > 1 else coef.T

    def _slopes(self, coef: np.ndarray) -> np.ndarray:
        slopes = self.coupling.times(self._by_task(coef))
        return slopes.reshape(coef.shape) if self.tasks > 1 else slopes.T

    def value(self, coef: np.ndarray) -> float:
        return np.vdot(coef, self._slopes(coef)) / 2

    def _gap(
        self, patch: Patch, state: State, pulls: np.ndarray, alpha: float, value: float
    ) -> tuple[float, float]:
        """The L2 term alone bounds the conjugate."""
        left = pulls - alpha * self._slopes(state.coef[patch.free :])
        return np.vdot(left, left) / (2 * alpha * self.penalty.l2_ratio), alpha

    def _preconditioner(
        self, patch: Patch, state: State, alpha: float
    ) -> Callable[[np.ndarray], np.ndarray]:
        free, roots = patch.free, self.roots
        curvature = 1.0 if state.curvatures is None else state.curvatures.mean() + 1e-12
        ridges = alpha * self.coupling.direct.diagonal()
        if self.tasks > 1:
            ridges = ridges.repeat((len(state.coef) - free) // self.tasks)[:, None]
        diagonal = np.tile(curvature * patch.norms[:, None] ** 2 + 1e-300, state.coef.shape[1])
        if roots is None:
            diagonal[free:] += ridges
            return lambda pulls: pulls / diagonal
        transpose = roots.T
        squares = (transpose * transpose) @ np.ones((roots.shape[0], 1))
        own = (transpose * transpose) @ np.broadcast_to(ridges, state.coef[free:].shape)
        shares = curvature / (curvature * squares + own / np.maximum(squares, 1e-300) + 1e-300)
        shares *= 1 - 1e-12  # stays positive definite, whatever the rounding
        diagonal[free:] = ridges

        def solve(pulls: np.ndarray) -> np.ndarray:
            left = pulls.copy()
            left[free:] -= roots @ (shares * (transpose @ pulls[free:]))
            return left / diagonal

        return solve

    def improve(
        self, patch: Patch, fit: Fit, alpha: float, tol: float, spent: int, left: int
    ) -> tuple[State, int]:
        state, free, curvatures = fit.state, patch.free, fit.state.curvatures
        precondition = self._preconditioner(patch, state, alpha)
        pulls = fit.pulls.copy()
        pulls[free:] -= alpha * self._slopes(state.coef[free:])
        # The gap is the square of the error, so squares are solved well beyond what it asks.
        drop = 1e-6 * tol / fit.gap if curvatures is None else min(fit.gap, 1e-3)
        goal, move = min(drop, 1e-2) * np.vdot(pulls, pulls), np.zeros(pulls.shape)
        direction, before, count = move, np.inf, 0
        while count < min(left, 1000) and np.vdot(pulls, pulls) > goal:
            scaled, count = precondition(pulls), count + 1
            size = np.vdot(pulls, scaled)
            direction, before = scaled + size / before * direction, size
            image = patch.forward(direction)
            if curvatures is not None:
                mean = (curvatures * image).sum(axis=0) if patch.smooth.is_coupled else 0.0
                image = curvatures * (image - mean) + 1e-12 * image
            bent = patch.adjoint(image)
            bent[free:] += alpha * self._slopes(direction[free:])
            length = size / max(np.vdot(direction, bent), 1e-300)
            move, pulls = move + length * direction, pulls - length * bent
        return self.search(patch, state, move, alpha)[0], count + 10

    def solve(self, patch: Patch, coef: np.ndarray, alpha: float, tol: float, max_iter: int) -> Fit:
        tight = tol * 1e-4 if patch.smooth.is_squared else tol  # see `improve`
        if not self.to_learn:
            return super().solve(patch, coef, alpha, tight, max_iter)
        self._cluster(1)
        fit = super().solve(patch, coef, alpha, tight, max_iter)
        labels = self._k_means(fit.state.coef[patch.free :], None)
        for _ in range(_ROUNDS):
            self._cluster(clusters := labels)
            fit = super().solve(patch, fit.state.coef, alpha, tight, max_iter)
            labels = self._k_means(fit.state.coef[patch.free :], clusters)
            if np.array_equal(labels, clusters):
                break
        return fit._replace(clusters=clusters)

    def _k_means(self, coef: np.ndarray, labels: np.ndarray | None) -> np.ndarray:
        """Clusters numbered in order of appearance, improved from `labels` if there are any."""
        from sklearn.cluster import KMeans

        points = self._by_task(coef)
        if labels is None:
            count = min(self.to_learn, len(np.unique(points, axis=0)))
            search = KMeans(count, n_init=10, random_state=0)
        else:
            centres = [points[labels == label].mean(axis=0) for label in range(labels.max() + 1)]
            search = KMeans(len(centres), init=np.array(centres), n_init=1)
        with warnings.catch_warnings(action="ignore"):  # fewer clusters than asked for are fine
            found = search.fit_predict(points)
        _, firsts, places = np.unique(found, return_index=True, return_inverse=True)
        return firsts.argsort().argsort()[places]
