"""A path on a matrix that is costly to pass over.

The likeliest columns are brought into memory, where the usual solver takes a long stretch of the
path. One pass then checks the whole stretch against all other columns.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from wellposed.designs import blocked
from wellposed.solvers.points import Point
from wellposed.solvers.problem import Problem

_STRETCH = 34  # points
_MOST_COSINES = 2**25
_SLACK = 0.01  # the share of a threshold that a residual's remainder may take up
_LEAST_HELD = 200  # columns


class Stages:
    """`solve_held(problem, start, l1s, l2s)` gives points and their residuals."""

    def __init__(self, problem: Problem, start: Point, solve_held: Callable[..., Any]) -> None:
        self.problem, self.start, self.solve_held = problem, start, solve_held
        self.n, self.p = problem.view.shape
        terms = problem.terms
        self.needed = self._by_column(terms.weights == 0) > 0  # and every column used so far
        self.needed[start.variables % self.p] = self.needed[problem.rest.variables % self.p] = True
        gains = np.maximum(*problem.gains)[terms.weights > 0]
        self._typical_gain = (len(gains) and np.quantile(gains, 0.99)) or 1.0
        self.priorities = self._pulls(problem.null_cosines.values[0], 0.0)

    def _by_column(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(-1, self.p).max(axis=0)

    def _pulls(self, cosines: np.ndarray, error: float) -> np.ndarray:
        """A bound on each column's correlation with a unit residual, over its weight."""
        up, down = self.problem.gains
        cosines = cosines[: len(up)]
        return self._by_column(np.maximum((cosines + error) * up, (error - cosines) * down))

    def solve(self, l1s: np.ndarray, l2s: np.ndarray) -> list[Point]:
        problem, points, held = self.problem, list[Point](), np.zeros(self.p, bool)
        stretch = min(max(_MOST_COSINES // len(problem.terms.norms), 1), _STRETCH)
        while (done := len(points)) < len(l1s):
            own = slice(done, done + stretch)
            columns = self._chosen(held, l1s[done] == 0).nonzero()[0]
            found, residuals = self._solve_on(columns, l1s[own], l2s[own])
            good = (
                len(found) if len(columns) == self.p else self._clear(columns, residuals, l1s[own])
            )
            points += found[:good]
            self.start = found[min(good, len(found) - 1)]
            for point in found[: good + 1]:
                self.needed[point.variables % self.p] = True
            held[:], held[columns] = False, good == 0  # without progress, nothing leaves
        return points

    def _chosen(self, held: np.ndarray, needs_all: bool) -> np.ndarray:
        chosen = held | self.needed
        room = min(blocked.HELD_ENTRIES // self.n, self.p // 10) - np.count_nonzero(self.needed)
        count = max(int(room), _LEAST_HELD, int(chosen.sum()))
        if needs_all or count >= np.count_nonzero(~chosen):
            return np.ones(self.p, bool)
        chosen[np.where(chosen, -np.inf, self.priorities).argpartition(-count)[-count:]] = True
        return chosen

    def _solve_on(
        self, columns: np.ndarray, l1s: np.ndarray, l2s: np.ndarray
    ) -> tuple[list[Point], np.ndarray]:
        problem = self.problem
        small = Problem(problem.view.subset(columns), problem.statement.of_columns(columns))
        points, residuals = self.solve_held(small, self.start.within(columns, self.p), l1s, l2s)
        problem.rounds += small.rounds
        return [point.beyond(columns, self.p) for point in points], residuals

    def _clear(self, columns: np.ndarray, residuals: np.ndarray, l1s: np.ndarray) -> int:
        """Count the leading residuals that surely leave all other columns at rest."""
        lengths = np.maximum(np.linalg.norm(residuals, axis=1), 1e-200)
        units, levels = residuals / lengths[:, None], l1s / lengths
        basis = _leading_directions(units, _SLACK * levels / self._typical_gain)
        mixes = units @ basis.T
        remainders = np.linalg.norm(units - mixes @ basis, axis=1)
        values, sizes, error = self.problem.matrix.cosines(basis)
        mixes *= sizes
        errors = (error + 3e-6) * np.abs(mixes).sum(axis=1) + remainders  # the mixing rounds too
        for good, (mix, own_error, level) in enumerate(zip(mixes, errors, levels)):
            self.priorities = self._pulls(mix.astype(values.dtype) @ values, own_error)
            outside = self.priorities.copy()
            outside[columns] = 0.0
            if outside.max() > level:
                return good
        return len(l1s)


def _leading_directions(units: np.ndarray, allowances: np.ndarray) -> np.ndarray:
    """The fewest principal directions that leave no more than its allowance of each row.

    The residuals of neighbouring points are nearly dependent, so these are few.
    """
    left, sizes, directions = np.linalg.svd(units, full_matrices=False)
    tails = np.cumsum((left * sizes)[:, ::-1] ** 2, axis=1)  # what the last directions hold
    needed = np.count_nonzero((tails > allowances[:, None] ** 2).any(axis=0))
    return np.ascontiguousarray(directions[: max(needed, 1)])
