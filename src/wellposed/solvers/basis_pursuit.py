"""Basis pursuit: the least `weights @ |b| + eps |b|^2` with a residual no longer than a bound.

With a positive bound this is a point of the elastic-net path, found as a root. While the lasso's
support stays the same, the squared residual is linear in the squared penalty, so the secant lands
on the root exactly. A bound of zero is a linear program, or with eps the limit of that path.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from wellposed.losses import Quantile
from wellposed.solvers.choice import least_squares
from wellposed.solvers.path import PathSolver
from wellposed.solvers.points import Point, point_of
from wellposed.solvers.problem import Problem
from wellposed.solvers.programs import NOISE, WorkingColumns, shrinkage, without_dust
from wellposed.solvers.quantile import QuantileSolver

_EXACT = 1e-11  # a residual counts as zero at this share of the target's length
_WEAKEST = 1e-12  # the end of the search, as a share of the penalty that shuts out the dearest
_ROUNDS = 100  # of the method of multipliers


class PursuitSolver:
    """Solves for one bound after another."""

    def __init__(self, problem: Problem, eps: float) -> None:
        self.problem, self.view, self.eps = problem, problem.view, eps
        self.target = problem.null.residual
        self.length = float(np.linalg.norm(self.target))
        self.top = self.length / problem.cheapest
        held = problem.usable & (problem.terms.weights > 0)
        costs = problem.terms.weights[held] / problem.terms.norms[held]
        self.span = costs.max(initial=problem.cheapest) / problem.cheapest
        # The gap here is relative to the penalty alone, which is less than the engine's unit.
        self.statement = replace(problem.statement, tol=problem.tol / 1000)
        self.engine = PathSolver(Problem(self.view, self.statement))
        self._lengths: dict[float, float] = {}

    @cached_property
    def least_squares(self) -> Point:
        return least_squares(self.problem)

    @cached_property
    def floor(self) -> float:
        """The length of the shortest residual."""
        return float(np.linalg.norm(self._residual(self._spread(self.least_squares))))

    def _is_out_of_reach(self, bound: float) -> bool:
        """Whether least squares proves it, with its own gap allowed for."""
        return self.floor**2 - self.least_squares.gap * self.length**2 > bound**2

    def solve(self, bound: float) -> Point | None:
        """The solution, or None if no coefficients meet the bound."""
        (n, p), slack = self.view.shape, self.problem.tol * self.length
        if bound >= self.length:
            return Point(np.empty(0, np.int64), np.empty(0), self.problem.null.intercepts, 0.0, 0.0)
        if bound == 0 and p < n and self._is_out_of_reach(slack):
            return None
        if bound > _EXACT * self.length:
            coef, dual = self._on_the_path(bound)
        else:
            coef, dual = self._at_the_limit() if self.eps else self._as_program()
        residual = self._residual(coef)
        if np.linalg.norm(residual) > bound + slack and self._is_out_of_reach(bound + slack):
            return None
        return self._certified(coef, dual, residual, bound)

    def _spread(self, point: Point) -> np.ndarray:
        return np.bincount(point.variables, point.values, self.view.shape[1]).astype(float)

    def _residual(self, coef: np.ndarray) -> np.ndarray:
        columns, used = WorkingColumns(self.view), coef.nonzero()[0]
        columns.add(used)
        residual = self.target - columns.combine(coef[used] * self.view.norms[used])
        roots = self.view.root_weights * self.view.centre  # a large mean is subtracted inexactly
        return residual - residual @ roots * roots

    def _elastic_net(self, engine: PathSolver, l1: float) -> tuple[np.ndarray, np.ndarray]:
        """Its coefficients and residual."""
        self.problem.rounds += 1
        residual, working = engine.residual_at(l1, 2 * self.eps * l1), engine.working
        return self._spread(Point(working.variables, working.coef, working.intercepts)), residual

    def length_at(self, square: float) -> float:
        """The length of the elastic net's residual, for this square of its L1 term."""
        if square not in self._lengths:
            residual = self._elastic_net(self.engine, np.sqrt(square))[1]
            self._lengths[square] = float(np.linalg.norm(residual))
        return self._lengths[square]

    def _on_the_path(self, bound: float) -> tuple[np.ndarray, np.ndarray]:
        from scipy.optimize import brentq

        def excess(square: float) -> float:
            difference = self.length_at(square) ** 2 - bound**2
            return difference * (abs(difference) > 1e-13 * bound * self.length)

        def result(square: float) -> tuple[np.ndarray, np.ndarray]:
            coef, residual = self._elastic_net(self.engine, np.sqrt(square))
            return coef, residual / np.sqrt(square)

        high = min((each for each in self._lengths if excess(each) >= 0), default=self.top**2)
        while excess(high) < 0:  # free columns may meet the bound alone
            if high > (self.top / _WEAKEST) ** 2 or not self.eps:
                return result(high)[0], np.zeros(len(self.target))
            high *= 1e4
        low = max((each for each in self._lengths if excess(each) <= 0), default=high)
        while excess(low) > 0:
            is_weakest = low < (_WEAKEST * self.top / self.span) ** 2
            if is_weakest or (low < 1e-10 * self.top**2 and self.floor > bound):
                return result(low)
            high, low = low, low * max((bound / self._lengths[low] / 2) ** 2, 0.1)
        return result(brentq(excess, low, high, xtol=1e-300, rtol=1e-15, disp=False))

    def _as_program(self) -> tuple[np.ndarray, np.ndarray]:
        """The absolute loss fits exactly once its penalty is weak enough."""
        robust = Problem(self.view, replace(self.problem.statement, loss=Quantile()))
        solver = QuantileSolver(robust)
        for alpha in 0.01 ** np.arange(1, 8 + np.log10(self.span) // 2) / self.problem.cheapest:
            point = solver.solve(alpha)
            if np.linalg.norm(solver.residual) <= self.problem.tol * self.length:
                break
        self.problem.rounds += robust.rounds
        return self._spread(point), solver.dual / alpha

    def _at_the_limit(self) -> tuple[np.ndarray, np.ndarray]:
        """The method of multipliers: add each elastic net's residual back to the target."""
        view, dual, start, before = self.view, np.zeros(len(self.target)), None, np.inf
        l1 = 0.01 * self.top / (1 + 2 * self.eps * self.length * self.problem.cheapest)
        for _ in range(min(_ROUNDS, self.problem.max_iter)):
            y = view.spread((self.target + l1 * dual) / view.root_weights)
            engine = PathSolver(Problem(view, replace(self.statement, y=y, offset=None)), start)
            coef, residual = self._elastic_net(engine, l1)
            dual, start = residual / l1, point_of(coef, 0.0, np.nan, np.nan)
            miss = float(np.linalg.norm(self._residual(coef)))
            has_stalled = before / 2 < miss < _EXACT * self.length
            if miss <= _EXACT / 100 * self.length or has_stalled:
                break
            if miss > before / 10 and l1 * np.linalg.norm(dual) > 1e-6 * self.length:
                l1 /= 10
            before = miss
        coef[without_dust(coef * view.norms, self.length) == 0] = 0.0
        return coef, dual

    def _certified(
        self, coef: np.ndarray, dual: np.ndarray, residual: np.ndarray, bound: float
    ) -> Point:
        """The gap is relative to the objective, and also covers any excess over the bound."""
        problem, terms = self.problem, self.problem.terms
        slopes = 2 * self.eps * terms.ridges * coef
        squares, size = slopes @ coef / 2, np.linalg.norm(dual)
        objective = terms.weights @ np.abs(coef) + squares
        pulls, length = self.view.correlate(dual) * problem.usable, np.linalg.norm(residual)
        # The objective is certified for the target less that excess, which rounding can cause.
        excess = max(float(length) - bound, 0.0)
        fit = dual @ (self.target - residual * (excess and excess / length)) - bound * size
        # A short residual is a difference of long vectors, and carries their rounding.
        rounding = 1e-15 * (self.length + np.abs(coef) @ terms.norms) / (bound or np.inf)
        noises = max(NOISE, rounding) * size * terms.norms
        factor = shrinkage(np.abs(pulls - slopes), terms.weights, noises)
        least = factor * fit - factor**2 * squares
        # With the L2 term, any dual that leaves the free columns alone is feasible.
        if self.eps and not (np.abs(pulls) > noises)[terms.ridges == 0].any():
            over = np.maximum(np.abs(pulls) - terms.weights, 0) * terms.ridges
            least = max(least, fit - over @ over / (4 * self.eps))
        gap = abs(objective - least) / max(objective, self.length * problem.cheapest)
        return point_of(coef, problem.null.intercepts[0], objective, max(gap, excess / self.length))
