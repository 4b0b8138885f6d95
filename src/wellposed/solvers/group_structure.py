"""Group penalties: first-order steps find the groups, and Newton's method finishes on them."""

from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np

from wellposed.designs.sparse import kernel_columns
from wellposed.kernels.group_descent import Model, Runs, descend_groups
from wellposed.kernels.groups import (
    Groups,
    entry_levels,
    group_norm,
    is_nested,
    level_beyond,
    shrink_groups,
    split_pulls,
)
from wellposed.penalties import Penalty
from wellposed.penalties.grouping import Membership
from wellposed.penalties.groups import Layout
from wellposed.solvers.group_newton import (
    face_of,
    is_separable,
    newton_cost,
    solve_newton,
    solve_separable,
)
from wellposed.solvers.patch import Patch, State
from wellposed.solvers.structure import Fit, Structure

_LARGEST_TRACE = 3e9  # multiplications, for exact degrees of freedom
_SPARE = 1e-3


class Grouped(Structure):
    """What disjoint and overlapping groups share."""

    has_working_sets = is_certified = True
    directions = None

    def __init__(self, penalty: Penalty, layout: Layout) -> None:
        self.penalty, self.groups, self.l2_ratio = penalty, layout.groups, layout.l2_ratio
        self.columns, self.free, self.places = layout.columns, layout.free, layout.places
        self.tasks = 1  # a layout has them built in
        self.damping = 1e-12  # of the loss's curvature, raised when a step overshoots

    def restricted(self, variables: np.ndarray) -> Self:
        starts, members, weights, l1s = self.groups
        places = np.full(len(l1s), -1)
        places[variables] = np.arange(len(variables))
        members = places[members]
        sizes = np.add.reduceat(members >= 0, starts[:-1]) if len(members) else starts[:0]
        small = copy(self)
        small.kept = kept = sizes.nonzero()[0]
        membership = Membership.of_sizes(sizes[kept], members[members >= 0])
        small.groups = Groups(*membership, weights[kept], l1s[variables])
        return small

    kept: np.ndarray  # the groups that a restriction has

    def value(self, coef: np.ndarray) -> float:
        ridge = self.l2_ratio and self.l2_ratio * np.vdot(coef, coef) / 2
        return group_norm(self.groups, coef) + ridge

    def _gap(
        self, patch: Patch, state: State, pulls: np.ndarray, alpha: float, value: float
    ) -> tuple[float, float]:
        gap, level = self._rescaled_gap(patch, state, pulls, alpha, value)
        if level < np.inf:
            return gap, level
        # Some variable has the L2 term alone, which makes the residual feasible as it is.
        shares = np.zeros((len(self.groups.members), pulls.shape[1]))
        left = shrink_groups(self.groups, pulls, alpha, shares, 1000)[0]
        conjugate = np.vdot(left, left) / (2 * alpha * self.l2_ratio)
        return alpha * value + conjugate - np.vdot(pulls, state.coef[patch.free :]), alpha

    def polish(self, patch: Patch, state: State, alpha: float) -> State:
        """Newton's step on the nonzero entries. Those that it takes through zero stay there."""
        face = face_of(self.groups, self.l2_ratio, patch, state, alpha)
        if len(face.entries) == 0:
            return state
        values = state.coef.ravel()[face.entries]
        pulls = patch.adjoint(state.residual).ravel()[face.entries] - face.slopes
        if is_separable(patch, self.groups):
            step = solve_separable(patch, face, pulls)
        else:
            Z = patch.curvature_roots(state, face.entries, self.damping)
            step = solve_newton(Z, face, pulls[:, None])[:, 0]

        # The reciprocals of the shares of the step at which groups and entries vanish.
        falls, drops = np.zeros(face.rows), np.zeros(len(step))
        falls[: face.groups] = -face.along(step)[: face.groups] / face.along(values)[: face.groups]
        if self.groups.l1s.any():
            l1s = np.append(np.zeros(patch.free), self.groups.l1s)
            np.divide(-step, values, out=drops, where=l1s[face.entries // patch.smooth.outputs] > 0)
        first = 1 / max(falls.max(initial=1.0), drops.max(initial=1.0))
        limit = self.objective(patch, state, alpha) * (1 + 1e-13)
        for share in dict.fromkeys([1.0, first, first / 2, first / 8, first / 64]):
            moved, coef = values + share * step, np.zeros(state.coef.shape)
            if first < 1:
                moved[drops * share > 1 - 1e-9] = 0.0
                moved[face.places[falls[face.owners] * share > 1 - 1e-9]] = 0.0
            coef.ravel()[face.entries] = moved
            trial = patch.at(coef)
            if self.objective(patch, trial, alpha) <= limit:
                return trial
        return state

    def degrees_of_freedom(self, patch: Patch, state: State, alpha: float) -> float | None:
        face = face_of(self.groups, self.l2_ratio, patch, state, alpha)
        size, n = len(face.entries), state.residual.size
        if size * max(n, face.rows) * min(size, n) > _LARGEST_TRACE:
            return None
        if size == 0:
            return 0.0
        Z = patch.curvature_roots(state, face.entries, 0.0)
        Z = np.linalg.qr(Z.T)[1].T if n > size else Z
        return float(np.vdot(Z, solve_newton(Z, face, Z)))


class Disjoint(Grouped):
    """Groups that share no variable, though latent variables may share a column."""

    is_stiff = False  # whether descent alone has proved too slow

    _stiffness: np.ndarray | None = None  # of all groups, kept while the loss's Hessian is constant
    _runs: tuple[Any, np.ndarray, Runs] | None = None

    def hand_back(self, whole: Self) -> None:
        super().hand_back(whole)
        whole.is_stiff = self.is_stiff
        if self._runs is not None:
            if whole._stiffness is None:
                whole._stiffness = np.zeros(len(whole.groups.weights))
            whole._stiffness[self.kept] = self._runs[2].stiffness[::-1][: len(self.kept)][::-1]

    def completed(self, wanted: np.ndarray) -> np.ndarray:
        starts = self.groups.starts
        if len(wanted):
            wanted = np.logical_or.reduceat(wanted, starts[:-1]).repeat(starts[1:] - starts[:-1])
        return np.flatnonzero(wanted)

    def prox(self, coef: np.ndarray, step: float) -> np.ndarray:
        shrunk = shrink_groups(self.groups, coef, step, np.zeros(coef.shape), 1)[0]
        return shrunk / (1 + step * self.l2_ratio)

    def level(self, pulls: np.ndarray, least: float) -> float:
        return entry_levels(self.groups, pulls, least).max(initial=least)

    def alpha_max(self, pulls: np.ndarray, curvature: float) -> float:
        levels = entry_levels(self.groups, pulls, 0.0)
        return levels.max(initial=0.0, where=levels < np.inf)

    def priorities(self, pulls: np.ndarray, level: float, inside: np.ndarray) -> np.ndarray:
        groups = self.groups
        levels = entry_levels(
            groups._replace(members=self.columns, l1s=self._by_column), pulls, level
        )
        return (levels / level).repeat(groups.starts[1:] - groups.starts[:-1])

    @cached_property
    def _by_column(self) -> np.ndarray:
        l1s = np.zeros(self.columns.max(initial=0) + 1)
        l1s[self.columns] = self.groups.l1s
        return l1s

    def _descend(
        self, patch: Patch, state: State, alpha: float, goal: float, budget: int
    ) -> tuple[State, int, bool]:
        free, groups, smooth = patch.free, self.groups, patch.smooth
        if self._runs is None:  # each unpenalized variable is a group of weight zero

            def padded(values: np.ndarray, first: Any = 0.0) -> np.ndarray:
                return np.concatenate([np.broadcast_to(first, free), values]) if free else values

            units = groups.weights + np.maximum.reduceat(
                padded(groups.l1s), groups.starts[:-1] + free
            )
            runs = Runs(
                padded(groups.starts + free, np.arange(free)), padded(groups.weights),
                padded(groups.l1s), padded(np.full(len(units), self.l2_ratio)), padded(units),
                padded(0 * units if self._stiffness is None or not smooth.is_squared else self._stiffness[self.kept]),
            )  # fmt: skip
            X = patch.block if patch.is_dense else kernel_columns(patch.block.T)
            self._runs = X, np.arange(len(state.coef)) if patch.rows is None else patch.rows, runs
        X, rows, unit = self._runs
        natural = np.maximum.reduceat(patch.norms, unit.starts[:-1]) * smooth.length + 1e-300
        units = np.where(unit.units > 0, alpha * unit.units, natural / 100)
        runs = Runs(
            unit.starts,
            alpha * unit.weights,
            alpha * unit.l1s,
            alpha * unit.ridges,
            units,
            unit.stiffness,
        )
        none, n = np.empty((0, 0)), state.residual.shape[1]
        if state.curvatures is None:
            model = Model(X, rows, none, none, np.ones((1, n)))
        else:
            weights, shares = state.curvatures + self.damping, state.curvatures
            model = Model(X, rows, weights, none, weights)
            if smooth.is_coupled:
                model = Model(X, rows, weights, shares, weights - shares**2)
        coef = state.coef.copy()
        sweeps, worst = descend_groups(model, runs, coef, state.residual.copy(), goal, budget)
        better, share = self.search(patch, state, coef - state.coef, alpha)
        self.damping = (
            max(self.damping / 10, 1e-12)
            if share == 1
            else min(max(self.damping * 10, 1e-6 / (share + 1e-6)), 1.0)
        )
        if share < 0.1:
            unit.stiffness[:] = (
                0 if state.curvatures is not None and self.damping < 1 else 2 * unit.stiffness
            )
        return better, sweeps, worst <= goal

    def improve(
        self, patch: Patch, fit: Fit, alpha: float, tol: float, spent: int, left: int
    ) -> tuple[State, int]:
        cost = newton_cost(self.groups, patch, fit.state)
        goal = min(tol, fit.gap / 10) if patch.smooth.is_squared else fit.gap / 100
        budget = 4 if self.is_stiff and cost < 100 else int(min(max(2 * cost, 10), 500))
        state, sweeps, is_done = self._descend(patch, fit.state, alpha, goal, min(budget, left))
        if (
            is_done
            or sweeps == left
            or newton_cost(self.groups, patch, state) > max(2 * budget, spent, 100)
        ):
            return state, sweeps
        self.is_stiff = True
        return self.polish(patch, state, alpha), sweeps + 10


class Overlapping(Grouped):
    """A sum of norms over groups that share variables. Each prox resumes the last one's dual."""

    shares = np.empty((0, 0))
    patience = 0  # sweeps that the certificate may spend on `split_pulls`

    def __init__(self, penalty: Penalty, layout: Layout) -> None:
        super().__init__(penalty, layout)
        self.is_tree = is_nested(self.groups)

    def restricted(self, variables: np.ndarray) -> Self:
        small = super().restricted(variables)
        small.shares = np.empty((0, 0))
        return small

    def _shrink(self, coef: np.ndarray, step: float, sweeps: int) -> np.ndarray:
        shape = len(self.groups.members), coef.shape[1]
        if self.is_tree or self.shares.shape != shape:
            self.shares, sweeps = np.zeros(shape), 1 if self.is_tree else sweeps
        return shrink_groups(self.groups, coef, step, self.shares, sweeps)[0]

    def prox(self, coef: np.ndarray, step: float) -> np.ndarray:
        return self._shrink(coef, step, 5) / (1 + step * self.l2_ratio)

    def _gap(
        self, patch: Patch, state: State, pulls: np.ndarray, alpha: float, value: float
    ) -> tuple[float, float]:
        coef, step = (
            state.coef[patch.free :],
            (self.step or 1 / (patch.norms.max(initial=0.0) ** 2 or 1.0)) / 100,
        )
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
        self.patience = 0 if coef[patch.free :].any() else 1000
        return super().solve(patch, coef, alpha, tol, max_iter)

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
        held = np.bincount(
            self.groups.members, is_zero.repeat(np.diff(self.groups.starts)), len(wanted)
        )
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
        count, self.patience = min(10 + spent // 4, 100, left), spent * (spent > 50)
        state = self.iterate(patch, fit.state, alpha, count)
        if count == left or newton_cost(self.groups, patch, state) > 3 * (count + spent):
            return state, count
        before = self.objective(patch, state, alpha)
        polished = self.polish(patch, state, alpha)
        if self.objective(patch, polished, alpha) <= before * (1 + 1e-13) and polished is not state:
            self._run = None
        return polished, count
