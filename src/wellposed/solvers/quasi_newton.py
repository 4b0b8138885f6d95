"""Plain ridge with a smooth loss, by L-BFGS, for as long as that is cheaper than Newton's method.

The objective is `l2`-strongly convex, so at the best intercepts its gap is `|gradient|^2 / (2 l2)`.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg

from wellposed.designs.dense import DenseView
from wellposed.designs.sparse import SparseView
from wellposed.losses import Hinge
from wellposed.solvers.points import Point
from wellposed.solvers.problem import Problem
from wellposed.solvers.smooth import fit_null
from wellposed.solvers.structured.patch import Smooth

_LEAST_SIZE = 50_000  # entries times outputs, below which Newton's method costs next to nothing
_MEMORY, _LEAST_BUDGET, _MOST_BUDGET = 8, 25, 500  # steps
_WIDEST_GRAM = 200  # columns for one output, up to which a Gram matrix preconditions


def suits_quasi_newton(problem: Problem) -> bool:
    view = problem.view
    if isinstance(problem.statement.loss, Hinge) or not isinstance(view, DenseView | SparseView):
        return False
    is_direct = problem.is_least_squares and isinstance(view, DenseView)
    return not is_direct and view.shape[0] * view.shape[1] * problem.outputs >= _LEAST_SIZE


class QuasiNewton:
    """Coefficients are outputs by columns, with the intercepts in a last column."""

    def __init__(self, problem: Problem) -> None:
        self.problem, view, statement = problem, problem.view, problem.statement
        (n, p), outputs = view.shape, problem.outputs
        self.X: Any
        self.gram, self.budget = None, _MOST_BUDGET
        if isinstance(view, DenseView):
            self.X, self.offsets, m = view.toarray(), np.zeros(p), outputs * min(n, p)
            self.gram = self.X.T @ self.X if p <= min(_WIDEST_GRAM * outputs**0.5, n) else None
            self.budget = int(np.clip(m * outputs / 2, _LEAST_BUDGET, _MOST_BUDGET))
        else:
            assert isinstance(view, SparseView)
            self.X, self.offsets = view.stored, view.offsets
        self.transpose, self.varies = self.X.T, np.append(view.norms > 0, view.centre)
        offsets = (
            np.zeros((outputs, n)) if statement.offset is None else statement.offset[:, view.rows]
        )
        self.smooth = Smooth(
            statement.loss, statement.y[None, view.rows], view.root_weights, offsets
        )
        self.coef, self.l2 = np.zeros((outputs, p + 1)), 0.0
        self.coef[:, p] = problem.null.intercepts
        self.is_penalized = np.arange(p + 1) < p
        self.scores = np.outer(problem.null.intercepts, view.root_weights)
        self.loss, residual, self.curvatures = self.smooth.at(self.scores)
        self.correlations = self._correlate(residual)
        self.pairs: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_MEMORY)

    def _scores(self, coef: np.ndarray) -> np.ndarray:
        scores = coef[:, :-1] @ self.transpose
        scores += np.outer(coef[:, -1] - coef[:, :-1] @ self.offsets, self.smooth.roots)
        return scores

    def _correlate(self, residual: np.ndarray) -> np.ndarray:
        sums = residual @ self.smooth.roots
        return (
            np.column_stack([residual @ self.X - np.outer(sums, self.offsets), sums]) * self.varies
        )

    def _objective(self, loss: float, coef: np.ndarray) -> float:
        return loss + self.l2 * np.vdot(coef[:, :-1], coef[:, :-1]) / 2

    def _preconditioner(self) -> Callable[[np.ndarray], np.ndarray]:
        """The inverse Hessian, if all samples had the mean curvature."""
        view, bend = self.problem.view, 1.0
        if self.curvatures is not None:
            bend = np.mean(self.curvatures @ view.weights) + 1e-12
        if self.gram is None:
            # On a wide X, the full diagonal would break up the cluster of eigenvalues at l2.
            share = 1.0 if view.shape[0] >= view.shape[1] else 0.01
            inverses = 1 / np.append(bend * share * view.norms**2 + self.l2, bend)
            return lambda pulls: pulls * inverses
        hessian = linalg.block_diag(bend * self.gram, bend)
        np.fill_diagonal(hessian, hessian.diagonal() * (1 + 1e-10) + self.l2 * self.is_penalized)
        factor = linalg.cho_factor(hessian, check_finite=False)
        return lambda pulls: linalg.cho_solve(factor, pulls.T, check_finite=False).T * self.varies

    def solve(self, l2: float) -> Point:
        """From the last solution. The gap is above the tolerance if progress was too slow."""
        problem, rise, self.l2 = self.problem, (l2 - self.l2) * self.is_penalized, l2
        for moved, changed in self.pairs:
            changed += rise * moved
        precondition, goal = self._preconditioner(), l2 * problem.tol / 2 * problem.null.loss
        pulls, least = self.correlations - l2 * self.is_penalized * self.coef, list[float]()
        for steps in range(min(self.budget, problem.max_iter)):
            least.append(min([float(np.vdot(pulls, pulls)), *least[-1:]]))
            if not least[-1] > goal:
                break
            # Give up once the rate of the later half of the steps falls far short.
            if steps >= _LEAST_BUDGET:
                rate = (least[-1] / least[steps // 2]) ** (2 / steps)
                if least[-1] * rate ** (self.budget - steps) > goal:
                    break
            if (step := self._advance(_two_loops(pulls, self.pairs, precondition), pulls)) is None:
                break
            before, pulls = pulls, self.correlations - l2 * self.is_penalized * self.coef
            self.pairs.append((step, before - pulls))
        problem.rounds += 1
        return self._certified()

    def _advance(self, step: np.ndarray, pulls: np.ndarray) -> np.ndarray | None:
        """Take as much of the step as lowers the objective, and return that."""
        change, promised = self._scores(step), np.vdot(pulls, step)
        objective = self._objective(self.loss, self.coef)
        for _ in range(30):
            loss, residual, curvatures = self.smooth.at(scores := self.scores + change)
            rise = self._objective(loss, self.coef + step) - objective
            if rise <= 1e-14 * objective - 1e-4 * promised:
                self.coef, self.scores, self.loss = self.coef + step, scores, loss
                self.correlations, self.curvatures = self._correlate(residual), curvatures
                return step
            share = np.fmax(min(promised / 2 / (rise + promised), 0.5), 0.05)  # a parabola's
            step, change, promised = share * step, share * change, share * promised
        return None

    def _certified(self) -> Point:
        """Start from fresh scores, and settle the intercepts as the gap requires."""
        problem, view = self.problem, self.problem.view
        coef, scores = self.coef[:, :-1], self._scores(self.coef * self.is_penalized)
        offset = np.zeros((problem.outputs, view.design.shape[0]))
        offset[:, view.rows] = scores / view.root_weights + self.smooth.offsets
        best = fit_null(Problem(view, replace(problem.statement, offset=offset)), self.coef[:, -1])
        self.coef[:, -1], self.loss = best.intercepts, best.loss
        self.scores = scores + np.outer(best.intercepts, view.root_weights)
        self.correlations = self._correlate(best.residual.reshape(problem.outputs, -1))
        objective = self._objective(best.loss, self.coef)
        excess = np.sum((self.correlations[:, :-1] - self.l2 * coef) ** 2) / (2 * self.l2)
        gap = excess / max(problem.null.loss, objective, 1e-300)
        return Point(np.flatnonzero(coef), coef[coef != 0], best.intercepts, objective, gap)


def _two_loops(
    pulls: np.ndarray, pairs: Any, precondition: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """The step that recent steps, with their changes of gradient, point to."""
    step, shares = pulls.copy(), []
    pairs = [(*pair, bend) for pair in pairs if (bend := np.vdot(*pair)) > 0]
    for moved, changed, bend in reversed(pairs):
        shares.append(np.vdot(moved, step) / bend)
        step -= shares[-1] * changed
    step = precondition(step)
    if pairs:
        _, changed, bend = pairs[-1]
        step *= bend / np.vdot(changed, precondition(changed))
    for moved, changed, bend in pairs:
        step += (shares.pop() - np.vdot(changed, step) / bend) * moved
    return step
