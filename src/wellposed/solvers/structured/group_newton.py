"""Newton's equations for a group penalty, on the entries where it is smooth."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from wellposed.kernels.groups import Groups, group_curvature
from wellposed.solvers.structured.patch import Patch, State, dense

_LARGEST_SYSTEM, _LARGEST_ROOT = 3000, 2**25  # equations; entries of the Hessian's root
_LARGEST_DENSE = 2**16  # entries of R, below which a sparse matrix costs more than it saves


class Face(NamedTuple):
    """The penalty's Hessian is `diag(bends) - R.T @ R`, where `R[owners, places] = radial`.

    R has a row for each nonzero group, then one for each entry that has no curvature.
    """

    entries: np.ndarray  # of the flat coefficients
    slopes: np.ndarray
    bends: np.ndarray
    owners: np.ndarray
    places: np.ndarray
    radial: np.ndarray
    groups: int
    rows: int

    def along(self, vector: np.ndarray) -> np.ndarray:
        """`R @ vector`."""
        return np.bincount(self.owners, self.radial * vector[self.places], self.rows)


def face_of(groups: Groups, ridge: float, patch: Patch, state: State, alpha: float) -> Face:
    return Face(*group_curvature(groups, state.coef, patch.free, patch.norms, alpha, alpha * ridge))


def sweep_cost(patch: Patch, size: int) -> float:
    """Of block descent over so many nonzero entries, in nanoseconds. Only ratios matter."""
    return size * (15 + 0.15 * patch.block.size / max(patch.block.shape[0], 1)) + 500


def newton_cost(groups: Groups, patch: Patch, nonzero: Any) -> float:
    """In sweeps over a support of so many entries."""
    size, n = int(nonzero) + patch.free, patch.smooth.offsets.size
    count = min(len(groups.weights), size)
    least, short = min(size, n + count), min(size, n)
    if least > _LARGEST_SYSTEM or size * max(n, least) > _LARGEST_ROOT:
        return np.inf
    work = size * n * (0.04 * short + 5) + 0.04 * short * count**2 + least**2 * (0.01 * least + 5)
    return (2e5 + work) / sweep_cost(patch, size)


def _solve_positive(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    """A singular direction gets a long but finite step, which the line search then cuts short."""
    if not matrix.size:
        return right
    diagonal = matrix.diagonal().copy()
    for damping in (1e-13, 1e-10, 1e-6, 1.0):
        np.fill_diagonal(matrix, diagonal * (1 + damping) + damping**2 * diagonal.max())
        _, solution, failure = lapack.dposv(matrix.T, right)
        if not failure:
            return solution
    return 0 * right


def solve_newton(Z: np.ndarray, face: Face, right: np.ndarray) -> np.ndarray:
    """Solve with `Z @ Z.T` plus the penalty's Hessian, by entries or samples. Z is overwritten."""
    (size, n), count = Z.shape, face.rows
    is_primal = size <= n + count
    roots = np.ones(size) if is_primal else face.bends**-0.5
    values = face.radial * roots[face.places]
    radial: Any
    if count * size > _LARGEST_DENSE:
        radial = sparse.csr_array((values, (face.owners, face.places)), (count, size))
    else:
        radial = np.zeros((count, size))
        radial[face.owners, face.places] = values
    if is_primal:
        hessian = Z @ Z.T - dense(radial.T @ radial)
        hessian.flat[:: size + 1] += face.bends
        return _solve_positive(hessian, right)
    right = right * roots[:, None]
    Z *= roots[:, None]
    kernel, along = Z.T @ Z, radial @ Z
    kernel.flat[:: n + 1] += 1
    solved = _solve_positive(kernel, np.hstack([along.T, Z.T @ right]))
    slack = np.eye(count) - dense(radial @ radial.T)
    slack[np.abs(slack) < 1e-14] = 0.0
    system = slack + along @ solved[:, :count]
    lengths = _solve_positive(system, radial @ right - along @ solved[:, count:])
    dual = solved[:, count:] + solved[:, :count] @ lengths
    return (right + radial.T @ lengths - Z @ dual) * roots[:, None]
