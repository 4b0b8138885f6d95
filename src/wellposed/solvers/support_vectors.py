"""The hinge losses with plain ridge, solved in their dual.

With `b = sum(v_i * sign_i * x_i)`, the hinge's dual is to minimize `|b|^2 / 2 - sum(v)` over
`0 <= v_i <= weight_i / l2`. The squared hinge has an L2 term in place of the upper bound. That is
least squares with samples for columns and a negative L1 term. The intercept is one more feature,
of size `reach`, and is penalized toward its last value until that stops moving.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy import sparse

from wellposed.designs.dense import DenseView
from wellposed.designs.sparse import SparseView, kernel_columns
from wellposed.kernels.active_set import solve_on_gram
from wellposed.kernels.descent import solve_sparse
from wellposed.kernels.face import empty_face
from wellposed.kernels.optimality import Terms
from wellposed.losses import Hinge, SquaredHinge
from wellposed.solvers.points import Point, point_of
from wellposed.solvers.problem import Problem

_ROUNDS = 25
_MANY_FEATURES = 500  # of a sparse X
_MOST_SAMPLES, _TALLEST = 6000, 8  # of a dense X, and for each of its features
_L1 = -np.ones(1)


def suits_dual(problem: Problem) -> bool:
    view, (n, p), loss = problem.view, problem.view.shape, problem.statement.loss
    if not isinstance(loss, Hinge | SquaredHinge):
        return False
    if isinstance(view, SparseView):
        return p > _MANY_FEATURES
    most = min(_MOST_SAMPLES, _TALLEST * p if isinstance(loss, Hinge) else p)
    return isinstance(view, DenseView) and n <= most


class _Samples(ABC):
    """Each is scaled by its root weight, and its dual variable by the inverse."""

    is_exact = False  # then further rounds are cheap, and settle the intercept to the last digits

    def __init__(self, problem: Problem, rows: Any, order: np.ndarray, boldness: float) -> None:
        self.problem, self.rows, view, statement = problem, rows, problem.view, problem.statement
        self.roots = view.root_weights[order]
        self.signs, self.margins = statement.y[view.rows][order], self.roots
        if statement.offset is not None:
            self.margins = self.roots * (1 - self.signs * statement.offset[0, view.rows][order])
        self.pushes = self.signs * self.roots
        squares = rows.power(2).sum(axis=1) if sparse.issparse(rows) else np.vecdot(rows, rows)
        self.reach = boldness * np.sqrt(np.median(squares / self.roots**2) or 1.0) * view.centre
        self.norms = np.sqrt(squares + (self.reach * self.roots) ** 2)

    @abstractmethod
    def solve(
        self, terms: Terms, duals: np.ndarray, intercept: float, ridge: float, accuracy: float
    ) -> np.ndarray:
        """The best duals, with the intercept penalized toward this one."""


class _Sparse(_Samples):
    def __init__(self, problem: Problem, view: SparseView) -> None:
        # Descent crawls on rows that are sorted by class.
        order = np.random.default_rng(0).permutation(view.shape[0])
        super().__init__(problem, view.stored.tocsr()[order], order, 1.0)
        extra = sparse.csr_array(self.reach * self.roots[:, None])
        samples = sparse.hstack([self.rows, extra], "csr")
        samples.data *= self.signs.repeat(np.diff(samples.indptr))
        self.columns = kernel_columns(samples.T)

    def solve(
        self, terms: Terms, duals: np.ndarray, intercept: float, ridge: float, accuracy: float
    ) -> np.ndarray:
        target, most = np.zeros(self.columns.n_rows), min(self.problem.max_iter, 300)
        target[-1] = -intercept / self.reach if self.reach else 0.0
        strengths = _L1, np.full(1, ridge)
        return solve_sparse(self.columns, target, terms, duals, *strengths, accuracy, most)[0]


class _Dense(_Samples):
    """The active-set method is exact, so it can afford a large reach, which saves rounds."""

    is_exact = True

    def __init__(self, problem: Problem, view: DenseView) -> None:
        super().__init__(problem, view.toarray(), np.arange(view.shape[0]), 10.0)
        self.gram, self.face = self.rows @ self.rows.T, empty_face(view.shape[0])
        self.gram += np.outer(self.reach**2 * self.roots, self.roots)
        self.gram *= self.signs
        self.gram *= self.signs[:, None]

    def solve(
        self, terms: Terms, duals: np.ndarray, intercept: float, ridge: float, accuracy: float
    ) -> np.ndarray:
        pulls, most = -intercept * self.pushes - self.gram @ duals, self.problem.max_iter
        size = np.abs(self.margins).max() / (self.norms.max() or 1.0)
        strengths = _L1, np.full(1, ridge)
        return solve_on_gram(self.gram, self.face, terms, duals, pulls, *strengths, size, most)[0]


def solve_support_vectors(problem: Problem, l2s: np.ndarray) -> list[Point]:
    view: Any = problem.view
    samples = (_Sparse if isinstance(view, SparseView) else _Dense)(problem, view)
    rows, roots, margins, pushes = samples.rows, samples.roots, samples.margins, samples.pushes
    n, is_squared = len(roots), isinstance(problem.statement.loss, SquaredHinge)
    duals, intercept, points, last = np.zeros(n), 0.0, [], np.full(n, np.inf)
    for l2 in l2s:
        upper, ridge = (np.full(n, np.inf), l2 / 2) if is_squared else (roots / l2, 0.0)
        alone = np.maximum(margins, 0) / ridge if is_squared else upper * (margins > 0)
        duals = np.where(duals < last, np.minimum(duals, upper), upper)
        duals, accuracy, last = np.where(samples.norms > 0, duals, alone), 1e-2, upper
        terms = Terms(samples.norms, margins, np.zeros(n), upper, np.ones(n))
        move = np.inf
        for _ in range(min(_ROUNDS, problem.max_iter)):
            duals = samples.solve(terms, duals, intercept, ridge, accuracy)
            coef = duals * samples.signs @ rows
            before, move = move, samples.reach**2 * duals @ pushes
            intercept += move
            short = np.maximum(margins - rows @ coef * samples.signs - pushes * intercept, 0)
            objective = short @ (short if is_squared else roots) + l2 * coef @ coef / 2
            feasible = _balanced(duals, pushes) if view.centre else duals
            squares = np.sum((feasible * samples.signs @ rows) ** 2)
            bound = l2 * (feasible @ (margins - ridge * feasible / 2) - squares / 2)
            gap = max(objective - bound, 0.0) / max(problem.null.loss, objective, 1e-300)
            problem.rounds += 1
            is_settling = samples.is_exact and 1e-10 < abs(move) < abs(before) / 2
            if gap <= problem.tol and not is_settling:
                break
            accuracy = max(accuracy / (30 if view.centre else 1e3), 1e-13)
        shift = view.offsets @ coef if isinstance(view, SparseView) else 0.0
        points.append(point_of(coef, intercept + shift, objective, gap))
    return points


def _balanced(duals: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Scale down the heavier class, since an intercept needs `duals @ signs == 0`."""
    totals = np.array([duals @ np.maximum(-signs, 0), duals @ np.maximum(signs, 0)])
    return duals * (totals.min() / np.maximum(totals, 1e-300))[(signs > 0).astype(int)]
