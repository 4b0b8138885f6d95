"""The Dantzig selector: the least `weights @ |b|` with `|X' r| <= alpha * weights`.

One working set gives both the variables and the constraints. Its program is then always feasible,
since least squares on the set leaves no correlation with it. Only the set's Gram matrix is formed.
"""

import numpy as np
from scipy import sparse

from wellposed.solvers.points import Point, point_of
from wellposed.solvers.problem import Problem
from wellposed.solvers.simplex import (
    NOISE,
    Program,
    Ranges,
    WorkingColumns,
    shrinkage,
    without_dust,
)

_ZOOM = 100  # HiGHS's tolerances are absolute, and at their tightest too loose for unit vectors


class DantzigSolver:
    """Solves for one alpha after another, with columns and target at unit length."""

    def __init__(self, problem: Problem) -> None:
        self.problem, view = problem, problem.view
        self.program, self.columns = Program(problem.max_iter), WorkingColumns(view)
        self.length = float(np.linalg.norm(problem.null.residual)) or 1.0
        self.target = problem.null.residual / self.length
        self.factors = np.divide(1, view.norms, out=np.zeros(view.shape[1]), where=problem.usable)
        self.price, self.costs = problem.cheapest, problem.terms.weights * self.factors
        self.costs /= self.price
        self.at_zero = self.correlations = problem.null_correlations * self.factors / self.length
        self.pulls, self.noise, self.used = np.zeros(view.shape[1]), NOISE, np.empty(0, np.int64)
        self._gram = np.empty((0, 0)), self.used

    def _pressures(self, limits: np.ndarray) -> np.ndarray:
        """Above one for a broken constraint, and for a variable that would lower the cost."""
        return np.maximum(
            np.abs(self.correlations) / (limits + NOISE), self.pulls / (self.costs + self.noise)
        )

    def solve(self, alpha: float) -> Point:
        """The solution. Its gap covers both the cost and the constraints, over all features."""
        columns, view = self.columns, self.problem.view
        limits = self.costs * (alpha * self.price / self.length)
        columns.evict(self._pressures(limits), self.used)
        columns.admit(self._pressures(limits), len(self.used) // 2)
        while True:
            self.problem.rounds += 1
            features, (coef, dual) = columns.features, self._solve_working_set(limits)
            self.used = features[(coef != 0) | (dual != 0)]
            self.correlations = view.correlate(self.target - columns.combine(coef)) * self.factors
            self.pulls = np.abs(view.correlate(columns.combine(dual))) * self.factors
            self.noise = NOISE * max(np.abs(dual).max(initial=0.0), 1.0)
            if not columns.admit(self._pressures(limits), len(self.used) // 2):
                break
        cost = self.costs[features] @ np.abs(coef)
        bound = dual @ self.at_zero[features] - np.abs(dual) @ limits[features]
        bound *= shrinkage(self.pulls, self.costs, self.noise + 0 * self.costs)
        gap = max(abs(cost - bound) / max(cost, 1), (np.abs(self.correlations) - limits).max())
        spread = np.zeros(view.shape[1])
        spread[features] = coef * self.factors[features] * self.length
        (intercept,) = self.problem.null.intercepts
        return point_of(spread, intercept, cost * self.price * self.length, gap)

    def _solve_working_set(self, limits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        features, block, offsets = self.columns.features, self.columns.block, self.columns.offsets
        if not (count := len(features)):
            return np.empty(0), np.empty(0)
        if self._gram[1] is not features:
            gram = block @ block.T
            gram = gram.toarray() - np.outer(offsets, offsets) if sparse.issparse(gram) else gram
            self._gram = np.hstack([gram, -gram]), features  # for positive and negative parts
        centres, reaches = _ZOOM * self.at_zero[features], _ZOOM * limits[features]
        parts, dual = self.program.solve(
            self._gram[0],
            np.tile(self.costs[features], 2),
            Ranges(features, centres - reaches, centres + reaches),
            Ranges(np.r_[features, ~features], np.zeros(2 * count), np.full(2 * count, np.inf)),
        )
        return without_dust((parts[:count] - parts[count:]) / _ZOOM, 1.0), dual
