"""Groups that share no variable: block descent finds them, and Newton's method finishes."""

from functools import cached_property
from typing import Self

import numpy as np

from wellposed.designs.sparse import kernel_columns
from wellposed.kernels.group_descent import Model, Runs, descend_groups
from wellposed.kernels.groups import (
    entry_levels,
    shrink_groups,
)
from wellposed.solvers.structured.group_newton import (
    newton_cost,
)
from wellposed.solvers.structured.grouped import Grouped
from wellposed.solvers.structured.patch import Patch, State
from wellposed.solvers.structured.structure import Fit

_NONE = np.empty((0, 0))


class Disjoint(Grouped):
    """Groups that share no variable, though latent variables may share a column."""

    is_stiff = False  # whether descent alone has proved too slow

    _stiffness: np.ndarray | None = None  # of all groups, kept while the loss's Hessian is constant
    _prepared: tuple[Model, Runs] | None = None

    def hand_back(self, whole: Self) -> None:
        super().hand_back(whole)
        whole.is_stiff = self.is_stiff
        if self._prepared is not None:
            stiffness = self._prepared[1].stiffness
            if whole._stiffness is None:
                whole._stiffness = np.zeros(len(whole.groups.weights))
            whole._stiffness[self.kept] = stiffness[len(stiffness) - len(self.kept) :]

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

    def _prepare(self, patch: Patch) -> tuple[Model, Runs]:
        """The kernel's arguments for squares and an alpha of one."""
        free, (starts, _, weights, l1s) = patch.free, self.groups

        def padded(values: np.ndarray) -> np.ndarray:  # a free variable is a group of weight zero
            return np.concatenate([np.zeros(free), values])

        starts, l1s = np.concatenate([np.arange(free), starts + free]), padded(l1s)
        stiffness = np.zeros(len(weights))
        if self._stiffness is not None and patch.smooth.is_squared:
            stiffness = self._stiffness[self.kept]
        ridges, weights = padded(np.full(len(weights), self.l2_ratio)), padded(weights)
        units = weights + np.maximum.reduceat(l1s, starts[:-1])
        natural = np.maximum.reduceat(patch.norms, starts[:-1]) * patch.smooth.length / 100
        self._least_units = np.where(units > 0, 0.0, natural + 1e-300)
        X = patch.block if patch.is_dense else kernel_columns(patch.block.T)
        rows = np.arange(len(l1s)) if patch.rows is None else patch.rows
        model = Model(X, rows, _NONE, _NONE, np.ones((1, patch.block.shape[1])))
        return model, Runs(starts, weights, l1s, ridges, units, padded(stiffness))

    def _descend(
        self, patch: Patch, state: State, alpha: float, goal: float, budget: int
    ) -> tuple[State, int, bool]:
        """Sweep on the loss's quadratic model. Returns the sweeps, and whether they sufficed."""
        self._prepared = self._prepared or self._prepare(patch)
        model, (starts, weights, l1s, ridges, units, stiffness) = self._prepared
        units = alpha * units + self._least_units
        runs = Runs(starts, alpha * weights, alpha * l1s, alpha * ridges, units, stiffness)
        if (curvatures := state.curvatures) is not None:
            damped = curvatures + self.damping
            model = Model(model.X, model.rows, damped, _NONE, damped)
            if patch.smooth.is_coupled:
                model = model._replace(shares=curvatures, diagonal=damped - curvatures**2)
        coef = state.coef.copy()
        sweeps, worst = descend_groups(model, runs, coef, state.residual.copy(), goal, budget)
        better, share = self.search(patch, state, coef - state.coef, alpha)
        if share == 1:
            self.damping = max(self.damping / 10, 1e-12)
        else:
            self.damping = min(max(self.damping * 10, 1e-6 / (share + 1e-6)), 1.0)
        if share < 0.1:  # the stiffness is out of date, or else was underestimated
            stiffness *= 0 if curvatures is not None and self.damping < 1 else 2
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
