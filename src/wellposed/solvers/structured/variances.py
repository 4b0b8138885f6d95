"""Posing a patch for `kernels.group_variances`, and what that method costs."""

import numpy as np
from scipy import linalg

from wellposed.designs.adjusted import orthonormalize, project_out
from wellposed.kernels.group_variances import Grouping, solve_variances
from wellposed.kernels.groups import Groups
from wellposed.solvers.structured.patch import Patch, dense

_LARGEST_BLOCK, _MOST_GROUPS = 2**23, 5000  # entries and groups of a patch
MOST_FACTORS = 60


def variance_cost(groups: Groups, patch: Patch, used: int) -> float:
    """In nanoseconds for one alpha, with so many nonzero variables."""
    (m, n), outputs = patch.block.shape, patch.smooth.outputs
    count = used * len(groups.weights) / max(len(groups.l1s), 1)
    if not patch.smooth.is_squared or m * n > _LARGEST_BLOCK or len(groups.weights) > _MOST_GROUPS:
        return np.inf
    short, repeats = min(m, n), 1 if count == used else outputs
    products = short**2 * (min(used, m) + short / 3) + count**3 / 3
    products += repeats * count * short * (short + count)
    return 0.035 * (products + (n > m) * n * m**2) + 2 * short * (m + short) * (1 + outputs / 3)


class Variances:
    """The free columns are projected out, and more samples than columns are reduced to as many."""

    def __init__(self, groups: Groups, patch: Patch) -> None:
        self.groups, self.free = groups, patch.free
        block, target = dense(patch.block), patch.smooth.target
        rows = np.arange(len(patch.norms)) if patch.rows is None else patch.rows
        self.rows = rows[self.free :] - self.free
        if self.free:
            basis = orthonormalize(block[: self.free].T)[0]
            block, target = project_out(basis, block[self.free :]), project_out(basis, target)
        if (m := len(block)) < block.shape[1] / 1.3:
            stacked = np.vstack([block, target]).T
            short = linalg.qr(stacked, mode="raw", overwrite_a=True, check_finite=False)[1][:m].T
            block, target = short[:m], short[m:]
        self.block, self.target = np.ascontiguousarray(block), np.ascontiguousarray(target)

    def solve(self, coef: np.ndarray, alpha: float, tol: float) -> tuple[np.ndarray, bool]:
        """Better coefficients for the penalized variables, and whether they are optimal."""
        coef, starts, weights = coef.copy(), self.groups.starts, self.groups.weights
        grouping = Grouping(self.block, self.rows, starts, alpha * weights)
        is_done = solve_variances(grouping, self.target, coef[self.free :], tol / 2, MOST_FACTORS)
        return coef, is_done
