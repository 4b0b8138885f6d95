"""SLOPE: proximal steps split and order the clusters, and an active-set method solves on them."""

from copy import copy
from typing import Self

import numpy as np

from wellposed.kernels.active_set import solve_on_gram
from wellposed.kernels.face import empty_face
from wellposed.kernels.optimality import Terms
from wellposed.kernels.sorted_l1 import running_sums
from wellposed.penalties import SortedL1
from wellposed.solvers.structured.patch import Patch, State
from wellposed.solvers.structured.structure import Fit, Structure

_LARGEST_SYSTEM, _LARGEST_ROOT = 2000, 2**25


class Sorted(Structure):
    has_working_sets = True

    def __init__(self, weights: np.ndarray, n_features: int) -> None:
        super().__init__(SortedL1(weights), n_features)
        self.weights, self.outputs = weights, len(weights) // n_features

    def restricted(self, variables: np.ndarray) -> Self:
        small = copy(self)
        small.penalty = copy(self.penalty)
        vars(small.penalty)["weights"] = self.weights[: len(variables) * self.outputs]
        return small

    def priorities(self, pulls: np.ndarray, level: float, inside: np.ndarray) -> np.ndarray:
        sizes = np.abs(pulls)
        ordered = np.sort(sizes, axis=None)[::-1]
        excess = (ordered - level * self.weights).cumsum()
        last = excess.argmax()  # the prox keeps this many, and one more
        if excess[last] <= 0:
            return np.zeros(len(pulls))
        return sizes.max(axis=1) * ((1 + 1e-12) / ordered[last])

    def improve(
        self, patch: Patch, fit: Fit, alpha: float, tol: float, spent: int, left: int
    ) -> tuple[State, int]:
        size, n = np.count_nonzero(fit.state.coef) + patch.free, fit.state.residual.size
        clusters = len(np.unique(np.abs(fit.state.coef))) + patch.free
        work = 4e5 + 8 * size * n + clusters**2 * (n + clusters) / 4
        cost = work / (patch.block.size * patch.smooth.outputs + 5e4)  # in gradient steps
        if clusters > _LARGEST_SYSTEM or size * n > _LARGEST_ROOT or cost > 20 + spent:
            return super().improve(patch, fit, alpha, tol, spent, left)
        count = min(max(int(cost / 2), 3), left)
        self.descent.forget()
        state = self.descent.gradient_steps(fit.state, count)
        self.descent.forget()
        return (state if count == left else self._polish(patch, state, alpha)), count

    def _polish(self, patch: Patch, state: State, alpha: float) -> State:
        """Newton's step with the order and the signs held, in which clusters may merge.

        The gaps between the clusters' sizes are the coefficients of a non-negative lasso.
        """
        lead, flat = patch.free * self.outputs, state.coef.ravel()
        support = lead + np.flatnonzero(flat[lead:])
        support = support[np.argsort(-np.abs(flat[support]))]
        if len(support) == 0:
            return self.settle(patch, state)[0]
        sizes, signs = np.abs(flat[support]), np.sign(flat[support])
        drops = sizes - np.append(sizes[1:], 0.0)
        ends = drops.nonzero()[0]
        entries = np.concatenate([np.arange(lead), support])

        atoms = running_sums(patch.curvature_roots(state, entries, 1e-12), lead, signs, ends)
        entry_pulls = patch.adjoint(state.residual).reshape(-1, 1)[entries]
        pulls = running_sums(entry_pulls, lead, signs, ends)[:, 0]
        gram, count = atoms @ atoms.T, len(atoms)
        weights = np.append(np.zeros(lead), self.weights[: len(support)].cumsum()[ends])
        lower = np.where(weights > 0, 0.0, -np.inf)
        terms = Terms(
            np.sqrt(gram.diagonal()), weights, lower, np.full(count, np.inf), np.ones(count)
        )
        start, strengths = np.append(flat[:lead], drops[ends]), (np.array([alpha]), np.zeros(1))
        (solved,) = solve_on_gram(
            gram, empty_face(count), terms, start, pulls, *strengths, patch.smooth.length, 200
        )
        coef = np.zeros(len(flat))
        coef[:lead] = solved[:lead]
        coef[support] = signs * solved[lead:][::-1].cumsum()[::-1].repeat(np.diff(ends, prepend=-1))
        trial = patch.at(coef.reshape(state.coef.shape))  # taken whole, so that ties are exact
        if self.objective(patch, trial, alpha) <= self.objective(patch, state, alpha) * (1 + 1e-13):
            return trial
        return self.search(patch, state, (trial.coef - state.coef) / 2, alpha)[0]

    def degrees_of_freedom(self, patch: Patch, state: State, alpha: float) -> float:
        """One for each cluster."""
        sizes = np.unique(np.abs(state.coef[patch.free :]))
        return len(sizes.nonzero()[0]) + patch.free * (self.outputs - patch.smooth.is_coupled)
