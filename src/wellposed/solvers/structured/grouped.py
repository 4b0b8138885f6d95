"""What disjoint and overlapping groups share: restriction, the gap, and second-order steps."""

from copy import copy
from typing import Self

import numpy as np

from wellposed.kernels.groups import Groups, group_norm, shrink_groups
from wellposed.penalties import Penalty
from wellposed.penalties.grouping import Membership
from wellposed.penalties.groups import Layout
from wellposed.solvers.structured.group_newton import face_of, newton_cost, solve_newton
from wellposed.solvers.structured.interior import Interior
from wellposed.solvers.structured.patch import Patch, State
from wellposed.solvers.structured.structure import Fit, Structure

_LARGEST_TRACE = 3e9  # multiplications, for exact degrees of freedom


class Grouped(Structure):
    has_working_sets = is_certified = True
    directions = None
    # Before the interior-point method: so many iterations, and the cost of so many Newton steps.
    budget = 300, 15
    kept: np.ndarray  # the groups that a restriction has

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
        left = shrink_groups(self.groups, pulls, alpha, shares, 1000)
        conjugate = np.vdot(left, left) / (2 * alpha * self.l2_ratio)
        return alpha * value + conjugate - np.vdot(pulls, state.coef[patch.free :]), alpha

    def solve(self, patch: Patch, coef: np.ndarray, alpha: float, tol: float, max_iter: int) -> Fit:
        """The interior-point method takes over where the others prove slow."""
        budget = self.budget[0] + self.budget[1] * newton_cost(self.groups, patch, coef.size)
        if self.solver != "auto" or not budget < max_iter / 2:
            return self._refined(patch, coef, alpha, tol, max_iter)
        fit = self._refined(patch, coef, alpha, tol, int(budget))
        if fit.gap <= tol:
            return fit
        inner = self._through_interior(patch, fit.state, alpha, tol)
        return inner or self._refined(patch, fit.state.coef, alpha, tol, max_iter - int(budget))

    def _through_interior(self, patch: Patch, start: State, alpha: float, tol: float) -> Fit | None:
        interior = Interior(self.groups, self.l2_ratio, patch, start, alpha)
        for level in interior.steps():
            for least in (level**0.5, 1e3 * level) if level < tol / 100 else ():
                state, is_settled = self.settle(patch, interior.rounded(least))
                fit = self._judge(interior).certify(patch, state, alpha, tol)
                if is_settled and fit.gap <= tol:
                    return fit
        return None

    def _judge(self, interior: Interior) -> Self:
        """This penalty, with whatever its certificate can use of the interior point."""
        return self

    def _refined(
        self, patch: Patch, coef: np.ndarray, alpha: float, tol: float, max_iter: int
    ) -> Fit:
        """The gap is the square of an error in a group's direction, so that is checked as well."""
        fit = super().solve(patch, coef, alpha, tol, max_iter)
        face = face_of(self.groups, self.l2_ratio, patch, fit.state, alpha)
        errors = np.abs(fit.pulls.ravel()[face.entries] - face.slopes)
        limits = 30 * tol * patch.smooth.length * patch.norms[face.entries // patch.smooth.outputs]
        if fit.gap > tol or (errors <= limits).all():
            return fit
        state = self.improve(patch, fit._replace(gap=tol), alpha, tol, 0, max_iter)[0]
        state = self.settle(patch, state)[0]
        finer = self.certify(patch, state, alpha, tol)
        return finer if finer.gap <= tol else fit

    def polish(self, patch: Patch, state: State, alpha: float) -> State:
        """Newton's step on the nonzero entries. Those that it takes through zero stay there."""
        face = face_of(self.groups, self.l2_ratio, patch, state, alpha)
        if len(face.entries) == 0:
            return state
        values = state.coef.ravel()[face.entries]
        pulls = patch.adjoint(state.residual).ravel()[face.entries] - face.slopes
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
        return float(np.vdot(Z, solve_newton(Z.copy(), face, Z)))
