"""An interior-point method for groups, where first-order methods and faces stall.

Chains of groups can have lengths that fall geometrically, so no face stands out. Here group g has
a direction u in the unit ball and a length t, with `b_g = t u`, and t times u's slack is led to
zero. An entry's L1 term is one more group.
"""

from collections.abc import Iterator

import numpy as np

from wellposed.kernels.groups import Groups
from wellposed.solvers.structured.group_newton import Face, solve_newton
from wellposed.solvers.structured.patch import Patch, State

_FIRST, _LAST = 1e-3, 1e-15  # the product of length and slack, over the longest length
_MOST_STEPS = 40


class Interior:
    """Direction entry k belongs to group `owners[k]`, and to `places[k]` in the flat coef."""

    def __init__(
        self, groups: Groups, ridge: float, patch: Patch, state: State, alpha: float
    ) -> None:
        self.groups, self.patch, self.state = groups, patch, state
        outputs, lead = patch.smooth.outputs, patch.free * patch.smooth.outputs
        singles = np.flatnonzero(groups.l1s.repeat(outputs))
        sizes = np.append(np.diff(groups.starts) * outputs, np.ones(len(singles), int))
        self.owners = np.arange(len(sizes)).repeat(sizes)
        entries = groups.members[:, None] * outputs + np.arange(outputs)
        self.places = lead + np.append(entries, singles)
        self.prices = alpha * np.append(groups.weights, groups.l1s[singles // outputs])
        self.ridges = alpha * ridge * (np.arange(state.coef.size) >= lead)

        values = state.coef.ravel()[self.places]
        lengths = np.sqrt(self._by_group(values**2))
        self.scale = lengths.max() or patch.smooth.length / patch.norms.max()
        product = _FIRST * self.scale
        self.lengths = product + np.hypot(product, lengths)
        self.directions, self.slacks = values / self.lengths[self.owners], product / self.lengths

    def _by_group(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.owners, values, len(self.prices))

    def _by_entry(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.places, values, len(self.ridges))

    def _face(self) -> Face:
        pivots = self.slacks + self._by_group(self.directions**2)
        stiffness, count = self.prices / self.lengths, len(self.prices)
        bends = self._by_entry(stiffness[self.owners]) + self.ridges
        flat = np.flatnonzero(bends == 0)
        bends[flat] = self.patch.norms[flat // self.patch.smooth.outputs] ** 2 + 1e-200
        radial = self.directions * np.sqrt(stiffness / pivots)[self.owners]
        owners = np.append(self.owners, count + np.arange(len(flat)))
        rows = owners, np.append(self.places, flat), np.append(radial, np.sqrt(bends[flat]))
        return Face(np.arange(len(bends)), np.empty(0), bends, *rows, count, count + len(flat))

    def _changes(self, step: np.ndarray, goal: float) -> tuple[np.ndarray, np.ndarray]:
        """Of the directions and the lengths, by Newton's method, for this step of the flat coef."""
        u, t, owners = self.directions, self.lengths, self.owners
        squares = self._by_group(u**2)
        misses = (self.state.coef.ravel() + step)[self.places] - t[owners] * u
        longer = goal - t * (1 - squares) / 2 + self._by_group(u * misses)
        longer /= self.slacks + squares
        return (misses - u * longer[owners]) / t[owners], longer

    def steps(self) -> Iterator[float]:
        """After each one, yield the mean product of length and slack, over the longest length."""
        patch, share, level = self.patch, 0.0, _FIRST
        for _ in range(_MOST_STEPS):
            u, t, s, coef = self.directions, self.lengths, self.slacks, self.state.coef
            goal = max(level * max((1 - share) ** 2, 0.02), _LAST) * self.scale
            pulls = patch.adjoint(self.state.residual).ravel() - self.ridges * coef.ravel()
            turn = self._changes(np.zeros(coef.size), goal)[0]
            pulls -= self._by_entry(self.prices[self.owners] * (u + turn))
            face = self._face()
            Z = patch.curvature_roots(self.state, face.entries, 1e-12)
            step = solve_newton(Z, face, pulls[:, None])[:, 0]
            turn, longer = self._changes(step, goal)
            looser = (goal - s * longer) / t - s
            share = 0.99 / max((-longer / t).max(), (-looser / s).max(), 0.99)
            self.directions = u + share * turn
            self.lengths, self.slacks = t + share * longer, s + share * looser
            self.state = patch.at(coef + share * step.reshape(coef.shape))
            level = self.lengths @ self.slacks / len(t) / self.scale
            if not level + self.state.loss < np.inf:
                return
            yield level

    def rounded(self, least: float) -> State:
        """With zeros for the groups that are shorter than this share of the longest."""
        coef = self.state.coef.copy()
        is_zero = (self.lengths < least * self.scale) & (self.prices > 0)
        coef.ravel()[self.places[is_zero[self.owners]]] = 0.0
        return self.patch.at(coef)

    def shares(self) -> np.ndarray:
        """As `shrink_groups` keeps them."""
        members, weights = self.groups.members, self.groups.weights
        sizes = np.maximum(np.sqrt(self._by_group(self.directions**2)), 1.0)[: len(weights)]
        count = len(members) * self.patch.smooth.outputs
        shares = self.directions[:count] * (weights / sizes)[self.owners[:count]]
        return shares.reshape(len(members), -1)
