"""A penalty as the path driver sees it: its certificate, and a method that suits it.

The base class serves any penalty with a prox. Subclasses add working sets and Newton's method.
"""

from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np

from wellposed.penalties import Norm, Penalty
from wellposed.penalties.base import has_duality_gap, norm_gap
from wellposed.solvers.structured.descent import Descent
from wellposed.solvers.structured.patch import Patch, State, dense, uncancelled


class Fit(NamedTuple):
    state: State
    pulls: np.ndarray
    objective: float
    gap: float  # relative, and valid if no variable outside the patch is pulled above `level`
    level: float
    clusters: np.ndarray | None = None  # of tasks, if they were learned


class Structure:
    """The penalty on some variables. With `tasks`, those are each task's features in turn."""

    l2_ratio = 0.0
    has_working_sets = False
    takes_strides = False  # whether a distant alpha is best reached through others
    is_rotation_invariant = False  # of features, which confines the solution to X's row space
    solver = "auto"
    roots: Any = None  # as in `Metric`, for the penalized variables, where they are at hand
    step = 0.0  # of proximal gradient, passed on from each fit to the next

    def __init__(self, penalty: Penalty, n_features: int, tasks: int = 1) -> None:
        self.penalty, self.tasks = penalty, tasks
        self.columns = np.arange(n_features * tasks)  # of the design, for each variable
        self.free = np.empty(0, np.int64)  # unpenalized columns
        directions = np.linalg.qr(np.asarray(penalty.free_directions(n_features), float).T)[0].T
        self.directions = np.kron(np.eye(tasks), directions) if len(directions) else None
        self.is_certified = has_duality_gap(penalty)

    def _outward(self, coef: np.ndarray) -> np.ndarray:
        """In the shape that a `Penalty` takes."""
        if self.tasks > 1:
            return coef.reshape(self.tasks, -1).T
        return coef[:, 0] if coef.shape[1] == 1 else coef

    def value(self, coef: np.ndarray) -> float:
        return float(self.penalty.value(self._outward(coef)))

    def prox(self, coef: np.ndarray, step: float) -> np.ndarray:
        given = self._outward(coef)
        shrunk = np.asarray(self.penalty.prox(given, step), float)
        if shrunk.shape != given.shape:
            raise ValueError(f"prox returned shape {shrunk.shape} for shape {given.shape}")
        return (shrunk.T if self.tasks > 1 else shrunk).reshape(coef.shape)

    def level(self, pulls: np.ndarray, least: float) -> float:
        """A bound on the dual norm, or `least` if that is larger."""
        assert isinstance(self.penalty, Norm)
        if self.directions is not None:
            pulls = pulls - self.directions.T @ (self.directions @ pulls)
        return max(self.penalty.dual_norm(self._outward(pulls)), least)

    def alpha_max(self, pulls: np.ndarray, curvature: float) -> float:
        """Where a path starts, given the pulls on the empty model and a bound on its curvature."""
        if isinstance(self.penalty, Norm):
            return self.level(pulls, 0.0)
        step = pulls / curvature  # the alpha at which this step costs ten times what it gains
        cost = self.value(step)
        return 10 * np.vdot(pulls, step) / cost if 0 < cost < np.inf else 0.0

    def priorities(self, pulls: np.ndarray, level: float, inside: np.ndarray) -> np.ndarray:
        """For each variable not `inside`, a number above one if such pulls might move it."""
        raise NotImplementedError

    def restricted(self, variables: np.ndarray) -> Self:
        """The penalty when all other variables are zero."""
        return copy(self)

    def hand_back(self, whole: Self) -> None:
        """Tell the structure that this one was cut from what the next patch should know."""
        whole.step = self.step

    def completed(self, wanted: np.ndarray) -> np.ndarray:
        """The variables of a patch that holds those of this mask."""
        return np.flatnonzero(wanted)

    def onward(self, alphas: np.ndarray, coefs: list[np.ndarray], free: int) -> np.ndarray:
        """A guess at the solution for the last alpha, from those for the two before it."""
        last = coefs[-1]
        if len(alphas) < 3 or not 0 < (step := alphas[-2] - alphas[-1]) < 0.3 * alphas[-1]:
            return last
        guess = last + step / max(alphas[-3] - alphas[-2], step) * (last - coefs[-2])
        if self.has_working_sets:
            return guess * (last != 0)
        return guess if self.value(guess[free:]) < np.inf else last

    def degrees_of_freedom(self, patch: Patch, state: State, alpha: float) -> float | None:
        """The trace of the fit's derivative in y, if there is a formula for it."""
        return None

    def _gap(
        self, patch: Patch, state: State, pulls: np.ndarray, alpha: float, value: float
    ) -> tuple[float, float]:
        """The duality gap, and the level of `Fit`. `value` is the penalty's."""
        coef = state.coef[patch.free :]
        if isinstance(self.penalty, Norm) or self.has_working_sets:
            return self._rescaled_gap(patch, state, pulls, alpha, value)
        conjugate = self.penalty.conjugate(self._outward(pulls / alpha))
        if conjugate is not None:
            return alpha * (value + conjugate) - np.vdot(pulls, coef), alpha
        step = self.step or 1 / (patch.norms @ patch.norms or 1.0)
        moves = (self.prox(coef + step * pulls, step * alpha) - coef) / step
        slopes = np.abs(moves).max(axis=1) / np.maximum(patch.norms[patch.free :], 1e-300)
        return slopes.max() * patch.smooth.length, alpha  # in the units of a gap, but not one

    def _rescaled_gap(
        self, patch: Patch, state: State, pulls: np.ndarray, alpha: float, value: float
    ) -> tuple[float, float]:
        """A norm's gap and level. An L2 term counts as part of the loss."""
        coef, smooth = state.coef[patch.free :], state.loss
        if self.l2_ratio:
            ridge = self.l2_ratio * np.vdot(coef, coef) / 2
            pulls = pulls - alpha * self.l2_ratio * coef
            smooth, value = smooth + alpha * ridge, value - ridge
        level, gain = self.level(pulls, alpha), np.vdot(pulls, coef)
        return norm_gap(smooth, value, gain, alpha, level, patch.smooth.is_squared), level

    def certify(self, patch: Patch, state: State, alpha: float, tol: float) -> Fit:
        smooth, pulls = patch.smooth, patch.adjoint(state.residual)
        value = self.value(state.coef[patch.free :])
        objective = state.loss + smooth.constant + alpha * value
        unit = max(smooth.null_loss, objective, 1e-300)
        if not objective < np.inf:
            return Fit(state, pulls, np.inf, np.inf, alpha)
        own = pulls[patch.free :]
        gap, level = self._gap(patch, state, own, alpha, value)
        if gap > tol * unit and self.is_certified and level < alpha * 1.001:
            # Under a tiny alpha, rounding alone can push a pull over its threshold.
            noise = patch.noise(state) * patch.norms[patch.free :, None]
            if noise.max(initial=0.0) > tol / 100 * alpha:
                excused = own - own.clip(-noise, noise)
                gap, level = min((gap, level), self._gap(patch, state, excused, alpha, value))
        return Fit(state, pulls, objective, max(gap, 0.0) / unit, level)

    def settle(self, patch: Patch, state: State) -> tuple[State, bool]:
        """Minimize over what is unpenalized, as a dual point requires. Also says if that worked."""
        if not patch.free and self.directions is None:
            return state, True
        free, columns = patch.free, patch.free_columns
        norms = patch.norms[:free]
        if self.directions is not None:
            columns = np.vstack([dense(columns), self.directions @ patch.block[free:]])
            norms = np.append(norms, np.abs(self.directions) @ patch.norms[free:])
            columns = uncancelled(columns, norms)
        for _ in range(200):
            pulls = np.abs(columns @ state.residual.T)
            noise = max(patch.noise(state), 1e-13 * patch.smooth.length)
            if (pulls <= noise * norms[:, None]).all():
                return state, True
            step, move = patch.newton_step(state, columns), np.zeros(state.coef.shape)
            move[:free] = step[:free]
            if self.directions is not None:
                move[free:] = self.directions.T @ step[free:]
            better = self.search(patch, state, move, 0.0)[0]
            if better is state:
                break
            state = better
        return state, False

    def objective(self, patch: Patch, state: State, alpha: float) -> float:
        return state.loss + (alpha and alpha * self.value(state.coef[patch.free :]))

    def search(
        self, patch: Patch, state: State, move: np.ndarray, alpha: float
    ) -> tuple[State, float]:
        """The first of `move`, its half, and so on that does no harm, and that share of it."""
        limit, share = self.objective(patch, state, alpha) * (1 + 1e-13), 1.0
        while share > 1e-20:
            trial = patch.at(state.coef + share * move)
            if self.objective(patch, trial, alpha) <= limit:
                return trial, share
            share /= 2
        return state, 0.0

    def solve(self, patch: Patch, coef: np.ndarray, alpha: float, tol: float, max_iter: int) -> Fit:
        """Improve these coefficients until their gap is within `tol`, or `max_iter` is spent."""
        state, spent = patch.at(coef), 0
        self.descent = Descent(self, patch, alpha, state)
        while True:
            fit = self.certify(patch, state, alpha, tol)
            if fit.gap <= tol or spent >= max_iter:
                settled, is_settled = self.settle(patch, state)
                if settled is not state:
                    fit = self.certify(patch, settled, alpha, tol)
                fit = fit if is_settled else fit._replace(gap=1.0)
            if fit.gap <= tol or spent >= max_iter:
                return fit
            if self.solver == "auto":
                state, work = self.improve(patch, fit, alpha, tol, spent, max_iter - spent)
            else:
                state, work = self.descent.improve(fit, spent, max_iter - spent)
            spent += work

    def improve(
        self, patch: Patch, fit: Fit, alpha: float, tol: float, spent: int, left: int
    ) -> tuple[State, int]:
        """A better state, and the iterations that it took."""
        return self.descent.improve(fit, spent, left)

    def next_step(self, patch: Patch) -> float:
        """Of proximal gradient, which shortens it as needed."""
        return self.step or 1 / (patch.norms.max(initial=0.0) ** 2 or 1.0)
