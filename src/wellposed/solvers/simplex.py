"""Linear programs, each solved from the basis of the one before.

A sparse solver spends nearly all its time factoring a dense basis. So small or dense programs
are solved on a tableau, and HiGHS takes the others and any on which the tableau fails.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from wellposed.kernels.tableau import Nonbasic, dual_simplex
from wellposed.solvers.highs import TOLERANCE, Highs, Ranges, compare

_LARGEST_TABLEAU, _LARGEST_DENSIFIED = 2**23, 2**18  # entries
_TABLEAUS = 4  # for one program: each is made anew, free of the last one's rounding
_PERTURBATION = 1e-7  # of the costs in the first, which breaks ties


class Program:
    """A sequence of programs `min costs @ x`, with ranges on x and on `matrix @ x`."""

    def __init__(self, max_iter: int) -> None:
        self._max_iter = max_iter
        self._columns = self._rows = np.empty(0, np.int64), np.empty(0)  # names and directions

    @cached_property
    def _highs(self) -> Highs:
        return Highs()

    def solve(
        self, matrix: Any, costs: np.ndarray, rows: Ranges, columns: Ranges
    ) -> tuple[np.ndarray, np.ndarray]:
        """x and the rows' multipliers. They are unchecked: the caller certifies them."""
        (m, n), is_sparse, found = matrix.shape, sparse.issparse(matrix), None
        limit = min(self._max_iter * (1 + m // 100), 2**31 - 1)
        if m * n <= (_LARGEST_DENSIFIED if is_sparse else _LARGEST_TABLEAU):
            directions = np.r_[_kept(*self._columns, columns, 1), _kept(*self._rows, rows, 0)]
            lower, upper = (np.r_[columns[side], rows[side]] for side in (1, 2))
            dense = matrix.toarray() if is_sparse else matrix
            basis = _Basis(dense, costs, lower, upper, directions)
            if found := basis.optimize(min(limit, 10 * (m + n))):
                self._columns = columns.names, directions[:n]
                self._rows = rows.names, directions[n:]
        x, multipliers = found or self._highs.solve(matrix, costs, rows, columns, limit)
        return np.clip(x, columns.lower, columns.upper), multipliers


def _kept(names: np.ndarray, directions: np.ndarray, new: Ranges, default: float) -> np.ndarray:
    gone, places, _ = compare(names, new.names)
    kept = np.full(len(new.names), float(default))
    kept[places] = np.delete(directions, gone)
    return kept


class _Basis:
    """The variables are x, then `matrix @ x`. A direction of zero marks a basic one."""

    def __init__(
        self,
        matrix: np.ndarray,
        costs: np.ndarray,
        lower: np.ndarray,
        upper: np.ndarray,
        directions: np.ndarray,
    ) -> None:
        self.matrix, self.costs, self.lower, self.upper = matrix, costs, lower, upper
        self.directions, self.n = directions, len(costs)

    def optimize(self, limit: int) -> tuple[np.ndarray, np.ndarray] | None:
        """x and the multipliers, if a fresh factor confirms them within so many pivots."""
        for turn in range(_TABLEAUS + 1):
            self._factor()
            costs, values, is_held = self._solution()
            misses = np.maximum(self.lower - values, values - self.upper)
            if not is_held and misses.max() <= TOLERANCE:
                return values[: self.n], costs[self.n :]
            if turn == _TABLEAUS or not limit:
                break
            if not turn:
                shares = 1 + np.random.default_rng(0).random(len(costs))
                costs += _PERTURBATION * shares * self.directions
            limit -= self._pivot(costs, values, limit)
        return None

    def _factor(self) -> None:
        """Of the basic columns in the rows at a bound, cut down to a regular square."""
        while True:
            self.columns = np.flatnonzero(self.directions[: self.n] == 0)
            self.rows = np.flatnonzero(self.directions[self.n :])
            core = self.matrix[self.rows][:, self.columns]
            size = min(core.shape)
            is_wide, order, dependent = len(self.columns) > size, np.arange(max(core.shape)), []
            if size:
                factor, swaps, _ = lapack.dgetrf(core.T if is_wide else core)
                self.factor, dependent = (factor, swaps), np.abs(factor.diagonal()) < 1e-11
                if len(order) > size:
                    order = lapack.dlaswp(order[:, None], swaps)[:, 0].astype(int)
            if len(order) == size and not np.any(dependent):
                return
            if is_wide:
                self.directions[self.columns[order[size:]]] = 1
            elif len(order) > size:
                self.directions[self.n + self.rows[order[size:]]] = 0
            else:
                self.directions[self.columns[dependent]] = 1

    def _divided(self, right: np.ndarray, trans: int = 0) -> np.ndarray:
        return lapack.dgetrs(*self.factor, right, trans)[0] if len(right) else right

    def _solution(self) -> tuple[np.ndarray, np.ndarray, bool]:
        """Turn each nonbasic variable to the bound that its reduced cost asks for.

        Returns those costs, all values, and whether any such bound is infinite.
        """
        matrix, directions, n = self.matrix, self.directions, self.n
        multipliers = np.zeros(len(matrix))
        multipliers[self.rows] = self._divided(self.costs[self.columns], 1)
        costs = np.r_[self.costs - multipliers @ matrix, multipliers]
        is_open = np.isinf(np.where(directions > 0, self.lower, self.upper))
        directions[costs * directions < np.where(is_open, TOLERANCE, -TOLERANCE)] *= -1
        values = np.where(directions > 0, self.lower, self.upper)
        values[directions == 0] = 0.0
        is_held = np.isinf(values)
        others = np.where(directions > 0, self.upper, self.lower)[is_held]
        values[is_held] = np.where(np.isinf(others), 0.0, others)
        shortfalls = (values[n:] - matrix @ values[:n])[self.rows]
        values[self.columns] = self._divided(shortfalls)
        values[n:] = np.where(directions[n:], values[n:], matrix @ values[:n])
        return costs, values, bool(is_held.any())

    def _pivot(self, costs: np.ndarray, values: np.ndarray, limit: int) -> int:
        directions, n, size = self.directions, self.n, len(self.rows)
        others, slack = np.flatnonzero(directions[:n]), np.flatnonzero(directions[n:] == 0)
        basic, variables = np.r_[self.columns, n + slack], np.r_[others, n + self.rows]
        tableau = np.empty(self.matrix.shape)
        tableau[:size] = self._divided(
            np.hstack([-self.matrix[self.rows][:, others], np.eye(size)])
        )
        tableau[size:] = self.matrix[slack][:, self.columns] @ tableau[:size]
        tableau[size:, : len(others)] += self.matrix[slack][:, others]
        rest = Nonbasic(variables, values[variables], directions[variables], costs[variables])
        distance = 0.01 * np.abs(values[basic]).mean() or 1.0
        pivots = dual_simplex(tableau, basic, rest, self.lower, self.upper, distance, limit)
        directions[variables], directions[basic] = rest.directions, 0
        return pivots


def joined(blocks: list[Any], axis: int) -> Any:
    """Concatenate matrices. The result is sparse if any of them is."""
    if any(map(sparse.issparse, blocks)):
        stack = sparse.hstack if axis else sparse.vstack
        return stack([sparse.csr_array(block) for block in blocks], "csr")
    return np.concatenate(blocks, axis)
