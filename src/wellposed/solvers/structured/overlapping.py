"""A sum of norms over overlapping groups: proximal steps, Newton's, or an interior point."""

from copy import copy
from typing import Self

import numpy as np

from wellposed.kernels.groups import group_norm, is_nested, level_beyond, shrink_groups, split_pulls
from wellposed.penalties import Penalty
from wellposed.penalties.groups import Layout
from wellposed.solvers.structured.group_newton import newton_cost
from wellposed.solvers.structured.grouped import Grouped
from wellposed.solvers.structured.interior import Interior
from wellposed.solvers.structured.patch import Patch, State
from wellposed.solvers.structured.structure import Fit

_SPARE = 1e-3


class Overlapping(Grouped):
    """A sum of norms over groups that share variables. Each prox resumes the last one's dual."""

    budget = 30, 2
    shares = last_shares = np.empty((0, 0))  # the second are those of the last patch
    entries: np.ndarray  # which members of the whole a restriction has
    has_own_shares = False  # then the certificate takes `shares` as they are
    patience = 0  # sweeps that the certificate may spend on `split_pulls`

    def __init__(self, penalty: Penalty, layout: Layout) -> None:
        super().__init__(penalty, layout)
        self.is_tree = is_nested(self.groups)

    def restricted(self, variables: np.ndarray) -> Self:
        small = super().restricted(variables)
        small.entries = np.isin(self.groups.members, variables)
        is_known = len(self.last_shares) > 0
        small.shares = self.last_shares[small.entries] if is_known else np.empty((0, 0))
        return small

    def hand_back(self, whole: Self) -> None:
        super().hand_back(whole)
        whole.last_shares = np.zeros((len(self.entries), self.shares.shape[1]))
        if len(self.shares):
            whole.last_shares[self.entries] = self.shares

    def _shrink(self, coef: np.ndarray, step: float, sweeps: int) -> np.ndarray:
        shape = len(self.groups.members), coef.shape[1]
        if self.is_tree or self.shares.shape != shape:
            self.shares, sweeps = np.zeros(shape), 1 if self.is_tree else sweeps
        return shrink_groups(self.groups, coef, step, self.shares, sweeps)

    def prox(self, coef: np.ndarray, step: float) -> np.ndarray:
        return self._shrink(coef, step, 10) / (1 + step * self.l2_ratio)

    def _gap(
        self, patch: Patch, state: State, pulls: np.ndarray, alpha: float, value: float
    ) -> tuple[float, float]:
        if self.has_own_shares:
            return super()._gap(patch, state, pulls, alpha, value)
        coef, step = state.coef[patch.free :], self.next_step(patch) / 100
        own = pulls - alpha * self.l2_ratio * coef
        self._shrink(coef + step * own, step * alpha, 50)
        if self.patience and not self.is_tree:
            self._split(coef, own, alpha, self.patience)
        return super()._gap(patch, state, pulls, alpha, value)

    def _split(self, coef: np.ndarray, pulls: np.ndarray, level: float, sweeps: int) -> None:
        """Try the other way to find shares, and keep the better."""
        bound, shares = self.level(pulls, level), self.shares
        if bound > level * (1 + 1e-12):
            self.shares = split_pulls(self.groups, coef, pulls, level, sweeps)
            if not self.level(pulls, level) < bound:
                self.shares = shares

    def solve(self, patch: Patch, coef: np.ndarray, alpha: float, tol: float, max_iter: int) -> Fit:
        self.patience = 50 if coef[patch.free :].any() else 1000
        return super().solve(patch, coef, alpha, tol, max_iter)

    def _judge(self, interior: Interior) -> Self:
        self.shares, judge = interior.shares(), copy(self)
        judge.shares, judge.has_own_shares = self.shares.copy(), True
        return judge

    def level(self, pulls: np.ndarray, least: float) -> float:
        return least + level_beyond(self.groups, pulls, self.shares, least).max(initial=0.0)

    def alpha_max(self, pulls: np.ndarray, curvature: float) -> float:
        level, left, whole = 0.0, pulls, copy(self)
        for _ in range(50):  # Newton's method, as in `Norm.dual_norm`
            if not (value := group_norm(self.groups, left)) > 0:
                break
            level = max(np.vdot(pulls, left) / value, level) * (1 + 1e-6)
            left = whole._shrink(pulls, level, 100)
            whole._split(0 * pulls, pulls, level, 300)
            if (bound := whole.level(pulls, level)) <= level * (1 + 1e-4):
                break
        return level and (bound if bound < np.inf else level) * (1 + 1e-3 * (not self.is_tree))

    def _clear_of(self, inside: np.ndarray) -> np.ndarray:
        """Which groups have no member inside."""
        return ~np.logical_or.reduceat(inside[self.groups.members], self.groups.starts[:-1])

    def completed(self, wanted: np.ndarray) -> np.ndarray:
        """A variable can stay at zero only as part of a zero group, or under the L1 term."""
        is_zero = self._clear_of(wanted) & (self.groups.weights > 0)
        by_member = is_zero.repeat(np.diff(self.groups.starts))
        held = np.bincount(self.groups.members, by_member, len(wanted))
        return np.flatnonzero(wanted | ((held == 0) & (self.groups.l1s == 0)))

    def priorities(self, pulls: np.ndarray, level: float, inside: np.ndarray) -> np.ndarray:
        """The groups wholly outside must absorb the pulls there, with a little to spare."""
        outside, sizes = copy(self), np.abs(pulls[self.columns]) * ~inside[:, None]
        outside.groups = self.groups._replace(weights=self.groups.weights * self._clear_of(inside))
        for sweeps in (2, 10, 30):
            left = outside._shrink(sizes, (1 - _SPARE) * level, sweeps)
            beyond = level_beyond(outside.groups, sizes, outside.shares, (1 - _SPARE) * level)
            if not (doubtful := beyond > _SPARE * level).any() or self.is_tree:
                break
        self.shares = outside.shares
        return doubtful * (1 + _SPARE + left.max(axis=1) / level)

    def improve(
        self, patch: Patch, fit: Fit, alpha: float, tol: float, spent: int, left: int
    ) -> tuple[State, int]:
        self.patience = spent
        state, count = super().improve(patch, fit, alpha, tol, spent, left)
        cost = newton_cost(self.groups, patch, np.count_nonzero(state.coef))
        if count == left or cost > 5 * (count + spent):
            return state, count
        for _ in range(3):  # which squares the error each time, if the groups are the right ones
            before, state = state, self.polish(patch, state, alpha)
            if np.abs(state.coef - before.coef).max() <= 1e-6 * np.abs(state.coef).max():
                self.descent.forget()
                break
        return state, count
