"""SLOPE: proximal steps split and order the clusters, and an active-set method solves on them."""

from copy import copy
from typing import Self

import numpy as np

from wellposed.kernels.sorted_l1 import running_sums
from wellposed.penalties import SortedL1
from wellposed.solvers.structured.atoms import LARGEST_ROOT, MOST_ATOMS, best_heights, moved_to
from wellposed.solvers.structured.patch import Patch, State
from wellposed.solvers.structured.structure import Fit, Structure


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
        if clusters > MOST_ATOMS or size * n > LARGEST_ROOT or cost > 20 + spent:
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
        costs = np.append(np.zeros(lead), self.weights[: len(support)].cumsum()[ends])
        solved = best_heights(
            patch, atoms, pulls, costs, np.append(flat[:lead], drops[ends]), alpha
        )
        coef = np.zeros(len(flat))
        coef[:lead] = solved[:lead]
        coef[support] = signs * solved[lead:][::-1].cumsum()[::-1].repeat(np.diff(ends, prepend=-1))
        return moved_to(self, patch, state, coef.reshape(state.coef.shape), alpha)

    def degrees_of_freedom(self, patch: Patch, state: State, alpha: float) -> float:
        """One for each cluster."""
        sizes = np.unique(np.abs(state.coef[patch.free :]))
        return len(sizes.nonzero()[0]) + patch.free * (self.outputs - patch.smooth.is_coupled)
