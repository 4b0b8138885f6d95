"""Groups that share no variable: block descent, and Newton's method where that is too slow."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from wellposed.designs.sparse import kernel_columns
from wellposed.kernels.group_descent import Runs, descend_groups
from wellposed.kernels.group_model import Model, narrowed
from wellposed.kernels.groups import entry_levels, shrink_groups
from wellposed.solvers.structured.group_newton import newton_cost, sweep_cost
from wellposed.solvers.structured.grouped import Grouped
from wellposed.solvers.structured.patch import Patch, State
from wellposed.solvers.structured.structure import Fit
from wellposed.solvers.structured.variances import MOST_FACTORS, Variances, variance_cost

_LARGE = 2**17  # entries of a patch, from which Newton's method is too dear to rely on
_OVERHEAD = 3e5  # nanoseconds of Python in one fit by descent
_LARGEST_TURNED = 128  # variables of a group


def _decorrelated(block: np.ndarray, starts: np.ndarray) -> tuple[Any, np.ndarray]:
    """A rotation within each group that makes its columns orthogonal, and the new columns."""
    sizes = np.diff(starts)
    turned, is_kept = block.copy(), (sizes == 1) | (sizes > _LARGEST_TURNED)
    kept = np.flatnonzero(is_kept.repeat(sizes))
    entries = [(np.ones(len(kept)), kept, kept)]
    for size in np.unique(sizes[~is_kept]):
        members = starts[:-1][sizes == size, None] + np.arange(size)
        columns = block[members]
        turns = np.linalg.eigh(columns @ columns.mT)[1].mT
        turned[members] = turns @ columns
        entries.append((turns.ravel(), members.repeat(size), np.tile(members, size).ravel()))
    values, *places = map(np.concatenate, zip(*entries))
    return sparse.csr_array((values, tuple(places)), (len(block),) * 2), turned


class Disjoint(Grouped):
    """Groups that share no variable, though latent variables may share a column."""

    takes_strides = True
    is_stiff = False  # whether descent alone has proved too slow
    sweeps = 0.0  # what the last fit by descent and Newton's method cost, in sweeps
    can_vary = True  # until the method of variances has failed on this patch

    _variances: Variances | None = None
    _stiffness: np.ndarray | None = None  # of all groups, kept while the loss's Hessian is constant
    _prepared: tuple[Model, Runs] | None = None

    def hand_back(self, whole: Self) -> None:
        super().hand_back(whole)
        whole.is_stiff, whole.sweeps = self.is_stiff, self.sweeps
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
        shrunk = shrink_groups(self.groups, coef, step, np.zeros(coef.shape), 1)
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
        self._rotation, self._turned = None, patch
        if patch.is_dense and patch.rows is None and patch.block.size > _LARGE and not l1s.any():
            self._rotation, block = _decorrelated(patch.block, starts)
            norms = np.sqrt(np.einsum("ij,ij->i", block, block))
            self._turned = patch = Patch(patch.smooth, block, None, norms, free)
            stiffness = 1.0 * (np.diff(starts[free:]) <= _LARGEST_TURNED) * patch.smooth.is_squared
        rows = np.arange(len(l1s)) if patch.rows is None else patch.rows
        if patch.is_dense:
            X, lengths = narrowed(patch.block)
            ones = np.ones((1, X.shape[1]), np.float32)
        else:
            X, lengths = kernel_columns(patch.block.T), np.ones(patch.block.shape[0])
            ones = np.ones((1, patch.block.shape[1]))
        model = Model(X, rows, lengths[rows], ones, ones[:0], patch.smooth.length or 1.0)
        return model, Runs(starts, weights, l1s, ridges, units, padded(stiffness))

    def _curved(
        self, patch: Patch, model: Model, curvatures: np.ndarray | None
    ) -> tuple[Model, np.ndarray]:
        """The model with these curvatures, and the diagonal of its Hessian."""
        if curvatures is None:
            diagonal = (patch.norms**2 + 1e-200).repeat(patch.smooth.outputs)
            return model, diagonal.reshape(len(model.rows), -1)
        both = np.zeros((2, len(curvatures), model.weights.shape[1]), model.weights.dtype)
        both[:, :, : curvatures.shape[1]] = curvatures + self.damping, curvatures
        shares = both[1] if patch.smooth.is_coupled else both[1, :0]
        diagonal = (curvatures * (1 - curvatures) if len(shares) else curvatures) + self.damping
        diagonal = (patch.squares @ diagonal.T)[model.rows] + 1e-200
        return Model(*model[:3], both[0], shares, model.unit), diagonal

    def _descend(
        self, patch: Patch, fit: Fit, alpha: float, goal: float, budget: int, patience: float
    ) -> tuple[State, int, bool]:
        """Sweep on the loss's quadratic model. Returns the sweeps, and whether they sufficed."""
        self._prepared, state = self._prepared or self._prepare(patch), fit.state
        model, (starts, weights, l1s, ridges, units, stiffness) = self._prepared
        units = alpha * units + self._least_units
        runs = Runs(starts, alpha * weights, alpha * l1s, alpha * ridges, units, stiffness)
        model, diagonal = self._curved(self._turned, model, state.curvatures)
        start, pulls, turn = state.coef, fit.pulls, self._rotation
        if turn is not None:
            start, pulls = turn @ start, turn @ pulls
        coef = start.copy()
        sweeps, is_done = descend_groups(model, runs, coef, pulls, diagonal, goal, budget, patience)
        move = coef - start if turn is None else turn.T @ coef - state.coef
        better, share = self.search(patch, state, move, alpha)
        if share == 1:
            self.damping = max(self.damping / 10, 1e-12)
        else:
            self.damping = min(max(self.damping * 10, 1e-6 / (share + 1e-6)), 1.0)
        if share < 0.1:  # the stiffness is out of date, or else was underestimated
            stiffness *= 0 if state.curvatures is not None and self.damping < 1 else 2
        return better, sweeps, is_done

    def solve(self, patch: Patch, coef: np.ndarray, alpha: float, tol: float, max_iter: int) -> Fit:
        """The method of variances goes first if it costs no more than the last descent did."""
        if self._variance_cost(patch, coef, max_iter) <= self.sweeps:
            fit = self._vary(patch, coef, alpha, tol)
            if self.can_vary:
                return fit
            coef = fit.state.coef
        self.sweeps = 0.0
        return super().solve(patch, coef, alpha, tol, max_iter)

    def _variance_cost(self, patch: Patch, coef: np.ndarray, left: int) -> float:
        """In sweeps, less the overhead of descent."""
        if not (self.can_vary and self.solver == "auto" and self._is_pure and left >= MOST_FACTORS):
            return np.inf
        size = int(np.count_nonzero(coef))
        cost = variance_cost(self.groups, patch, size // patch.smooth.outputs)
        return max(cost - _OVERHEAD, 0.0) / sweep_cost(patch, size)

    @cached_property
    def _is_pure(self) -> bool:
        return bool(self.groups.weights.all() and not (self.l2_ratio or self.groups.l1s.any()))

    def _vary(self, patch: Patch, coef: np.ndarray, alpha: float, tol: float) -> Fit:
        """The fit is optimal if `can_vary` still holds."""
        self._variances = self._variances or Variances(self.groups, patch)
        coef, is_done = self._variances.solve(coef, alpha, tol)
        state, is_settled = self.settle(patch, patch.at(coef))
        fit = self.certify(patch, state, alpha, tol)
        self.can_vary = is_done and is_settled and fit.gap <= tol
        return fit

    def improve(
        self, patch: Patch, fit: Fit, alpha: float, tol: float, spent: int, left: int
    ) -> tuple[State, int]:
        """Descend for as long as that is cheaper than either second-order method."""

        def costs(state: State) -> tuple[float, float]:
            by_newton = newton_cost(self.groups, patch, np.count_nonzero(state.coef))
            return by_newton, self._variance_cost(patch, state.coef, left)

        cost = min(costs(fit.state))
        goal = min(tol, fit.gap / 10) if patch.smooth.is_squared else fit.gap / 100
        # Where Newton's method was needed before and is cheap, descent need only find the groups.
        is_stiff = self.is_stiff and cost < 50 + spent
        budget = min(3 if is_stiff else int(min(20 + 3 * cost, 1000)), left)
        state, sweeps, is_done = self._descend(patch, fit, alpha, goal, budget, 1.5 * cost)
        self.sweeps += sweeps
        if is_done or sweeps == left or cost == np.inf:
            return state, sweeps
        by_newton, by_variances = costs(state)
        if min(by_newton, by_variances) > 2 * cost + 100 + spent:
            return state, sweeps
        self.sweeps += 1.5 * cost
        if by_variances > 2 * by_newton or by_variances == np.inf:
            self.is_stiff = True
            return self.polish(patch, state, alpha), sweeps + 10
        varied = self._vary(patch, state.coef, alpha, tol).state
        return min(varied, state, key=lambda each: self.objective(patch, each, alpha)), sweeps + 10
