"""The hinge losses with plain ridge, solved in their dual.

With `b = sum(v_i * sign_i * x_i)`, the hinge's dual is to minimize `|b|^2 / 2 - sum(v)` over
`0 <= v_i <= weight_i / l2`. The squared hinge has an L2 term in place of the upper bound. The
intercept is the multiplier of `v @ signs == 0`.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from wellposed.designs.dense import DenseView
from wellposed.designs.sparse import SparseView, kernel_columns
from wellposed.kernels.active_set import solve_on_gram
from wellposed.kernels.face import empty_face
from wellposed.kernels.optimality import Terms
from wellposed.kernels.sparse import squared_lengths
from wellposed.kernels.sparse_dual import Dual, solve_sparse_dual
from wellposed.losses import Hinge, SquaredHinge
from wellposed.solvers.points import Point, point_of
from wellposed.solvers.problem import Problem

_ROUNDS = 25
_MANY_FEATURES = 500  # of a sparse X
_MOST_SAMPLES, _TALLEST = 6000, 8  # of a dense X, and for each of its features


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

    def __init__(self, problem: Problem, rows: Any, squares: np.ndarray, boldness: float) -> None:
        self.problem, self.rows, view, statement = problem, rows, problem.view, problem.statement
        self.signs, self.squares, roots = statement.y[view.rows], squares, view.root_weights
        offset = 0.0 if statement.offset is None else statement.offset[0, view.rows]
        self.margins, self.pushes = roots * (1 - self.signs * offset), self.signs * roots
        self.pushes *= view.centre
        self.stiffness = boldness * (np.median(squares / view.weights) or 1.0)
        self.norms = np.sqrt(squares + self.stiffness * self.pushes**2)

    @abstractmethod
    def improve(
        self, duals: np.ndarray, intercept: float, upper: np.ndarray, ridge: float, enough: float
    ) -> tuple[np.ndarray, float]:
        """Better duals and intercept. Their gap need not be less than `enough`."""


class _Sparse(_Samples):
    def __init__(self, problem: Problem, view: SparseView) -> None:
        rows = view.stored.tocsr()
        self.columns = kernel_columns(rows.T)
        super().__init__(problem, rows, squared_lengths(self.columns), 1.0)

    def improve(
        self, duals: np.ndarray, intercept: float, upper: np.ndarray, ridge: float, enough: float
    ) -> tuple[np.ndarray, float]:
        samples = self.columns, self.signs, self.pushes, self.margins
        dual = Dual(*samples, upper, self.squares + ridge, ridge, self.stiffness)
        rounds = min(self.problem.max_iter, 100)
        return duals, solve_sparse_dual(dual, duals, intercept, enough, rounds)


class _Dense(_Samples):
    """Least squares with samples for columns and a negative L1 term.

    The intercept is one more feature, penalized toward its last value until that stops moving.
    The active-set method is exact, so it can afford a large feature, which saves rounds.
    """

    def __init__(self, problem: Problem, view: DenseView) -> None:
        rows = view.toarray()
        super().__init__(problem, rows, np.vecdot(rows, rows), 100.0)
        self.gram, self.face = rows @ rows.T, empty_face(len(rows))
        self.gram *= self.signs
        self.gram *= self.signs[:, None]
        self.gram += np.outer(self.stiffness * self.pushes, self.pushes)

    def improve(
        self, duals: np.ndarray, intercept: float, upper: np.ndarray, ridge: float, enough: float
    ) -> tuple[np.ndarray, float]:
        terms = Terms(self.norms, self.margins, 0 * duals, upper, np.ones(len(duals)))
        size, move = np.abs(self.margins).max() / (self.norms.max() or 1.0), np.inf
        strengths, most = (-np.ones(1), np.full(1, ridge)), self.problem.max_iter
        for _ in range(min(_ROUNDS, most)):
            pulls = -intercept * self.pushes - self.gram @ duals
            (duals,) = solve_on_gram(
                self.gram, self.face, terms, duals, pulls, *strengths, size, most
            )
            before, move = move, self.stiffness * duals @ self.pushes
            intercept += move
            if not 1e-10 < abs(move) < abs(before) / 2:
                break
        return duals, intercept


def solve_support_vectors(problem: Problem, l2s: np.ndarray) -> list[Point]:
    view: Any = problem.view
    samples = (_Sparse if isinstance(view, SparseView) else _Dense)(problem, view)
    rows, roots, margins, pushes = samples.rows, view.root_weights, samples.margins, samples.pushes
    n, is_squared = len(roots), isinstance(problem.statement.loss, SquaredHinge)
    duals, (intercept,), points, last = np.zeros(n), problem.null.intercepts, [], np.full(n, np.inf)
    for l2 in l2s:
        upper, ridge = (np.full(n, np.inf), l2 / 2) if is_squared else (roots / l2, 0.0)
        alone = np.maximum(margins, 0) / ridge if is_squared else upper * (margins > 0)
        duals = np.where(duals < last, np.minimum(duals, upper), upper)
        duals, last = np.where(samples.norms > 0, duals, alone), upper
        enough = problem.tol * problem.null.loss / l2
        for _ in range(min(_ROUNDS, problem.max_iter)):
            duals, intercept = samples.improve(duals, intercept, upper, ridge, enough := enough / 4)
            coef = duals * samples.signs @ rows
            short = np.maximum(margins - rows @ coef * samples.signs - pushes * intercept, 0)
            objective = short @ (short if is_squared else roots) + l2 * coef @ coef / 2
            feasible = _balanced(duals, pushes) if view.centre else duals
            squares = np.sum((feasible * samples.signs @ rows) ** 2) if view.centre else coef @ coef
            bound = l2 * (feasible @ (margins - ridge * feasible / 2) - squares / 2)
            gap = max(objective - bound, 0.0) / max(problem.null.loss, objective, 1e-300)
            problem.rounds += 1
            if gap <= problem.tol:
                break
        shift = view.offsets @ coef if isinstance(view, SparseView) else 0.0
        points.append(point_of(coef, intercept + shift, objective, gap))
    return points


def _balanced(duals: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Scale down the heavier class, since an intercept needs `duals @ signs == 0`."""
    totals = np.array([duals @ np.maximum(-signs, 0), duals @ np.maximum(signs, 0)])
    return duals * (totals.min() / np.maximum(totals, 1e-300))[(signs > 0).astype(int)]
