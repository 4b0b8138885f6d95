"""Plain ridge with a smooth loss, by L-BFGS, for as long as that is cheaper than Newton's method.

The objective is `l2`-strongly convex, so at the best intercepts its gap is `|gradient|^2 / (2 l2)`.
"""

from dataclasses import replace

import numpy as np

from wellposed.designs.dense import DenseView
from wellposed.designs.sparse import SparseView
from wellposed.kernels.losses import evaluate, new_state
from wellposed.kernels.ridge_steps import next_step
from wellposed.losses import Hinge
from wellposed.solvers.points import Point
from wellposed.solvers.problem import Problem
from wellposed.solvers.ridge_passes import DensePasses, Passes, SparsePasses
from wellposed.solvers.smooth import fit_null

_LEAST_SIZE = 50_000  # entries times outputs, below which Newton's method costs next to nothing
_MEMORY, _LEAST_BUDGET, _MOST_BUDGET = 8, 25, 500  # steps
_RESTARTS = 3  # from exact correlations, when rounding has misled the steps


def suits_quasi_newton(problem: Problem) -> bool:
    view = problem.view
    if isinstance(problem.statement.loss, Hinge) or not isinstance(view, DenseView | SparseView):
        return False
    is_direct = problem.is_least_squares and isinstance(view, DenseView)
    return not is_direct and view.shape[0] * view.shape[1] * problem.outputs >= _LEAST_SIZE


class QuasiNewton:
    """Coefficients are laid out as in `ridge_passes`."""

    def __init__(self, problem: Problem) -> None:
        self.problem, view, statement, null = problem, problem.view, problem.statement, problem.null
        (n, p), outputs = view.shape, problem.outputs
        targets, self.budget = statement.loss.targets(statement.y[view.rows]), _MOST_BUDGET
        self.passes: Passes
        if isinstance(view, DenseView):
            unit = float(np.linalg.norm(null.residual)) or 1.0
            self.passes = DensePasses(view, targets, outputs, unit)
            self.budget = int(np.clip(outputs**2 * min(n, p) / 2, _LEAST_BUDGET, _MOST_BUDGET))
        else:
            assert isinstance(view, SparseView)
            self.passes = SparsePasses(view, targets)
        self.offsets = 0.0 if statement.offset is None else statement.offset[:, view.rows]
        self.coef, self.l2 = np.zeros((outputs, len(self.passes.norms))), 0.0
        self.coef[:, p], self.ridges = null.intercepts, 1.0 * (np.arange(self.coef.shape[1]) < p)
        self.state, self.trial = (new_state(np.empty((outputs, n))) for _ in range(2))
        self.state.scores[:] = null.intercepts[:, None] + self.offsets
        evaluate(targets, self.state)
        self.loss = null.loss
        self.correlations = self.passes.correlate(null.residual.reshape(outputs, n))
        (self.moves, self.changes), self.count = np.zeros((2, _MEMORY, self.coef.size)), 0

    def _objective(self, loss: float, coef: np.ndarray) -> float:
        return loss + self.l2 * np.vdot(coef, coef * self.ridges) / 2

    def _inverse_hessian(self) -> np.ndarray:
        """If all samples had the mean curvature. With no Gram matrix, it is the diagonal."""
        view, norms = self.problem.view, self.passes.norms
        bend = np.mean(self.state.curvatures @ view.weights) + 1e-12
        if self.passes.gram is None:
            # On a wide X, the full diagonal would break up the cluster of eigenvalues at l2.
            shares = 1 - self.ridges * (0.99 if view.shape[0] < view.shape[1] else 0.0)
            diagonal = bend * shares * norms**2 + self.l2 * self.ridges
            return np.divide(1, diagonal, out=np.zeros(len(norms)), where=norms > 0)[None]
        lengths = np.sqrt(bend * norms**2 + self.l2 * self.ridges) + (norms == 0)
        shares = np.sqrt(bend) * norms / lengths
        hessian = self.passes.gram * np.outer(shares, shares)
        np.fill_diagonal(hessian, 1 + 1e-5)  # a margin for the rounding of float32
        factors = (norms > 0) / lengths
        return np.linalg.inv(hessian) * np.outer(factors, factors)

    def solve(self, l2: float) -> Point:
        """From the last solution. The gap is above the tolerance if progress was too slow."""
        self.changes += np.tile((l2 - self.l2) * self.ridges, len(self.coef)) * self.moves
        self.l2 = l2
        for _ in range(min(_RESTARTS, self.problem.max_iter)):
            has_arrived = self._descend()
            if (point := self._certified()).gap <= self.problem.tol or not has_arrived:
                break
        return point

    def _descend(self) -> bool:
        """Whether it got as far as the tolerance asks."""
        problem, ridges = self.problem, self.l2 * self.ridges
        inverse, goal = self._inverse_hessian(), self.l2 * problem.tol * problem.null.loss
        pulls, least = (self.correlations - ridges * self.coef).ravel(), list[float]()
        problem.rounds += 1
        for steps in range(min(self.budget, problem.max_iter)):
            least.append(min([float(pulls @ pulls), *least[-1:]]))
            if not least[-1] > goal:
                return True
            # Give up once the rate of the later half of the steps falls far short.
            if steps >= _LEAST_BUDGET:
                rate = (least[-1] / least[steps // 2]) ** (2 / steps)
                if least[-1] * rate ** (self.budget - steps) > goal:
                    break
            step = next_step(pulls, self.moves, self.changes, self.count, inverse)
            if not (share := self._advance(step.reshape(self.coef.shape), pulls @ step)):
                break
            before, pulls = pulls, (self.correlations - ridges * self.coef).ravel()
            if step @ (change := before - pulls) > 0:
                row, self.count = self.count % _MEMORY, self.count + 1
                self.moves[row], self.changes[row] = share * step, change
        return False

    def _advance(self, step: np.ndarray, promised: float) -> float:
        """Take as much of the step as lowers the objective, and return that share."""
        objective, share = self._objective(self.loss, self.coef), 1.0
        for _ in range(30):
            with np.errstate(over="ignore", invalid="ignore"):  # a step may go much too far
                change = self.passes.attempt(share * step, self.state, self.trial)
                loss, coef = self.trial.values @ self.problem.view.weights, self.coef + share * step
            rise, gain = self._objective(loss, coef) - objective, share * promised
            if rise <= 1e-14 * objective - 1e-4 * gain:
                self.coef, self.loss, self.state, self.trial = coef, loss, self.trial, self.state
                self.correlations += change
                return share
            share *= np.fmax(min(gain / 2 / (rise + gain), 0.5), 0.05)  # a parabola's
        return 0.0

    def _certified(self) -> Point:
        """Start from exact scores, and settle the intercepts as the gap requires."""
        problem, view, p = self.problem, self.problem.view, self.problem.view.shape[1]
        coef = self.coef[:, :p]
        offset = scores = self.passes.scores(coef) + self.offsets
        if view.shape != view.design.shape:
            offset = np.zeros((problem.outputs, view.design.shape[0]))
            offset[:, view.rows] = scores
        best = fit_null(Problem(view, replace(problem.statement, offset=offset)), self.coef[:, p])
        self.coef[:, p], self.loss = best.intercepts, best.loss
        residuals = best.residual.reshape(scores.shape)
        np.add(scores, best.intercepts[:, None], out=self.state.scores)
        np.divide(residuals, view.root_weights, out=self.state.residuals)
        self.correlations = self.passes.correlate(residuals)
        objective = self._objective(best.loss, self.coef)
        excess = np.sum((self.correlations[:, :p] - self.l2 * coef) ** 2) / (2 * self.l2)
        gap = excess / max(problem.null.loss, objective, 1e-300)
        return Point(np.flatnonzero(coef), coef[coef != 0], best.intercepts, objective, gap)
