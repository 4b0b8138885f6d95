"""The fused lasso: a proximal step proposes runs, and an active-set method solves on them."""

import numpy as np
from scipy import sparse

from wellposed.kernels.runs import add_runs, level_runs
from wellposed.penalties import TotalVariation
from wellposed.solvers.structured.atoms import LARGEST_ROOT, MOST_ATOMS, best_heights, moved_to
from wellposed.solvers.structured.patch import Patch, State, dense, uncancelled
from wellposed.solvers.structured.structure import Fit, Structure

_ROUNDS = 100  # for one alpha, before first-order steps take over


class Fused(Structure):
    penalty: TotalVariation

    def solve(self, patch: Patch, coef: np.ndarray, alpha: float, tol: float, max_iter: int) -> Fit:
        self.rounds = 0
        return super().solve(patch, coef, alpha, tol, max_iter)

    def improve(
        self, patch: Patch, fit: Fit, alpha: float, tol: float, spent: int, left: int
    ) -> tuple[State, int]:
        runs, heights = level_runs(fit.state.coef[patch.free :].T.copy())
        count, n = len(runs) + patch.free * patch.smooth.outputs, fit.state.residual.size
        work = 2e6 + count**2 * (n + count)
        cost = work / (patch.block.size * patch.smooth.outputs + 1e5)  # in gradient steps
        is_large = count > MOST_ATOMS or count * n > LARGEST_ROOT
        if is_large or cost > 200 + spent or self.rounds == _ROUNDS:
            return super().improve(patch, fit, alpha, tol, spent, left)
        self.descent.forget()
        self.rounds += 1
        new = self._proposals(patch, fit, alpha, 20 + len(runs) // 2)
        runs, heights = np.vstack([runs, new]), np.append(heights, np.zeros(len(new)))
        if not len(runs):
            return self.settle(patch, fit.state)[0], 1
        return self._solve_on(patch, fit.state, runs, heights, alpha), 1

    def _costs(self, runs: np.ndarray) -> np.ndarray:
        (_, firsts, ends, _), ratio = runs.T, self.penalty.l1_ratio
        return ratio * (ends - firsts) + (1 - ratio) * (
            2.0 - (firsts == 0) - (ends == len(self.columns))
        )

    def _proposals(self, patch: Patch, fit: Fit, alpha: float, most: int) -> np.ndarray:
        """Of the runs that a proximal step would make, those that are pulled the hardest."""
        step, pulls = 1 / (patch.norms.max() ** 2 or 1.0), fit.pulls[patch.free :]
        ahead = self.prox(fit.state.coef[patch.free :] + step * pulls, step * alpha)
        runs = level_runs(ahead.T.copy())[0]
        (outputs, firsts, ends, signs), costs = runs.T, self._costs(runs)
        sums = np.vstack([0 * pulls[:1], pulls.cumsum(axis=0)])
        gains = signs * (sums[ends, outputs] - sums[firsts, outputs]) - alpha * costs
        best = np.argsort(-gains / np.sqrt(ends - firsts))[:most]
        return runs[best[gains[best] > 0]]

    def _solve_on(
        self, patch: Patch, state: State, runs: np.ndarray, heights: np.ndarray, alpha: float
    ) -> State:
        free, outputs = patch.free, patch.smooth.outputs
        block = np.vstack([dense(patch.free_columns), _columns_of(runs, patch)])
        atoms, lead = Patch(patch.smooth, block, None, patch.norms, free), free * outputs
        entries = np.append(np.arange(lead), lead + outputs * np.arange(len(runs)) + runs[:, 0])
        roots = atoms.curvature_roots(state, entries, 1e-12)
        pulls = atoms.adjoint(state.residual).ravel()[entries]
        costs = np.append(np.zeros(lead), self._costs(runs))
        start = np.append(state.coef[:free], heights)
        solved = best_heights(patch, roots, pulls, costs, start, alpha)
        add_runs(runs, solved[lead:], rows := np.zeros((outputs, len(self.columns))))
        goal = np.vstack([solved[:lead].reshape(free, outputs), rows.T])
        return moved_to(self, patch, state, goal, alpha)


def _columns_of(runs: np.ndarray, patch: Patch) -> np.ndarray:
    """Their signed sums of columns, by way of the pieces between all their ends."""
    (_, firsts, ends, signs), cuts = runs.T[..., None], np.unique(runs[:, 1:3])
    inside, sizes = (firsts <= cuts[:-1]) & (cuts[1:] <= ends), np.diff(cuts)
    covered = inside.any(axis=0)
    members = patch.free + cuts[0] + np.flatnonzero(covered.repeat(sizes))
    starts = np.append(0, sizes[covered].cumsum())
    shape = len(starts) - 1, len(patch.norms)
    pieces = sparse.csr_array((np.ones(len(members)), members, starts), shape)
    sums = (1.0 * signs * inside[:, covered]) @ dense(pieces @ patch.block)
    return uncancelled(sums, inside[:, covered] @ (pieces @ patch.norms))
