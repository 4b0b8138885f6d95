"""The Dantzig selector: the least `weights @ |b|` with `|X' r| <= alpha * weights`.

One working set gives both the variables and the constraints. Its program is then always feasible,
since least squares on the set leaves no correlation with it. Only the set's Gram matrix is formed,
unless X is tall.
"""

import numpy as np
from scipy import sparse

from wellposed.solvers.highs import Ranges
from wellposed.solvers.points import Point, point_of
from wellposed.solvers.problem import Problem
from wellposed.solvers.programs import NOISE, ProgramPath, shrinkage, without_dust
from wellposed.solvers.tall import is_tall

_ZOOM = 100  # a program's tolerances are absolute, and too loose for unit vectors


class DantzigSolver(ProgramPath):
    """Works with the columns and the target at unit length, and with a least cost of one."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        p, self.length = self.view.shape[1], float(np.linalg.norm(problem.null.residual)) or 1.0
        self.factors = np.divide(1, self.view.norms, out=np.zeros(p), where=problem.usable)
        self.costs = problem.terms.weights * self.factors / problem.cheapest
        self.reaches = problem.terms.weights * self.factors / self.length  # the bounds, over alpha
        self.at_zero = self.correlations = problem.null_correlations * self.factors / self.length
        self.pulls, self.noise, held = np.zeros(p), NOISE, self.costs > 0
        self.alpha = (np.abs(self.at_zero[held]) / self.reaches[held]).max(initial=0.0)
        self._gram = np.empty((0, 0)), self.used
        self._whole_gram = None
        if is_tall(problem, 1):
            self._whole_gram = self.view.gram() * np.outer(self.factors, self.factors)

    def _pressures(self, alpha: float) -> np.ndarray:
        """Above one for a broken constraint, and for a variable that would lower the cost."""
        broken = np.abs(self.correlations) / (alpha * self.reaches + NOISE)
        return np.maximum(broken, self.pulls / (self.costs + self.noise))

    def _improve(self) -> bool:
        self.problem.rounds += 1
        self.coef, self.dual = self._solve_working_set()
        self.used = self.columns.features[(self.coef != 0) | (self.dual != 0)]
        self.correlations = self.at_zero - self._correlations_of(self.coef)
        self.pulls = np.abs(self._correlations_of(self.dual))
        self.noise = NOISE * np.abs(self.dual).max(initial=1.0)
        return False

    def _correlations_of(self, factors: np.ndarray) -> np.ndarray:
        """Of all unit columns with this combination of the working ones."""
        if self._whole_gram is not None:
            return factors @ self._whole_gram[self.columns.features]
        return self.view.correlate(self.columns.combine(factors)) * self.factors

    def _solve_working_set(self) -> tuple[np.ndarray, np.ndarray]:
        features, block, offsets = self.columns.features, self.columns.block, self.columns.offsets
        if not (count := len(features)):
            return np.empty(0), np.empty(0)
        if self._gram[1] is not features:
            whole = self._whole_gram
            gram = block @ block.T if whole is None else whole[np.ix_(features, features)]
            gram = gram.toarray() - np.outer(offsets, offsets) if sparse.issparse(gram) else gram
            self._gram = np.hstack([gram, -gram]), features  # for positive and negative parts
        centres = _ZOOM * self.at_zero[features]
        reaches = _ZOOM * self.alpha * self.reaches[features]
        parts, dual = self.program.solve(
            self._gram[0],
            np.tile(self.costs[features], 2),
            Ranges(features, centres - reaches, centres + reaches),
            Ranges(np.r_[features, ~features], np.zeros(2 * count), np.full(2 * count, np.inf)),
        )
        return without_dust((parts[:count] - parts[count:]) / _ZOOM, 1.0), dual

    def _certified(self) -> Point:
        """The gap is relative to the cost, and also covers any excess over a bound."""
        problem, features, limits = self.problem, self.columns.features, self.alpha * self.reaches
        cost = self.costs[features] @ np.abs(self.coef)
        bound = self.dual @ self.at_zero[features] - np.abs(self.dual) @ limits[features]
        bound *= shrinkage(self.pulls, self.costs, self.noise)
        gap = max(abs(cost - bound) / max(cost, 1), (np.abs(self.correlations) - limits).max())
        coef = np.zeros(len(limits))
        coef[features] = self.coef * self.factors[features] * self.length
        objective = cost * problem.cheapest * self.length
        return point_of(coef, problem.null.intercepts[0], objective, gap)
