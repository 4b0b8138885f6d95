"""A preconditioner for sparse columns: exact on their heaviest rows, diagonal on the others.

A sparse face is ill-conditioned where many of its columns crowd into few rows, as rare words do
in the documents of one class. With H those rows, `H.T @ H + D` is inverted by Woodbury's identity.
"""

from typing import NamedTuple

import numpy as np

from wellposed.kernels.blas import factor_rows
from wellposed.kernels.cholesky import solve_factored
from wellposed.kernels.compiler import jit
from wellposed.kernels.sparse import SparseColumns, add_stored, stored_dot

_HEAVY = 3.0  # times the mean load of a row
_LEAST_DIAGONAL = 3e-3  # share of a column's squared length


class Preconditioner(NamedTuple):
    heavy: SparseColumns
    inverse: np.ndarray  # of D
    factor: np.ndarray  # of I + H @ inv(D) @ H.T
    covered: np.ndarray  # the columns that it was made for


@jit
def _heaviest_rows(
    X: SparseColumns, norms: np.ndarray, members: np.ndarray, count: int
) -> tuple[np.ndarray, int]:
    """Number at most `count` heavy rows from zero, and mark the others -1."""
    loads = np.zeros(X.n_rows)
    for j in members:
        for at in range(X.starts[j], X.starts[j + 1]):
            loads[X.rows[at]] += (X.values[at] / norms[j]) ** 2
    low, high = _HEAVY * len(members) / X.n_rows, 1.0 * len(members)
    for _ in range(30):  # bisection; sorting would take longer to compile than to run
        middle, above = (low + high) / 2, 0.0
        for load in loads:
            above += load > middle
        low, high = (middle, high) if above > count else (low, middle)
    places, size = np.empty(X.n_rows, np.int64), 0
    for i in range(X.n_rows):
        places[i] = size if loads[i] > high and size < count else -1
        size += 1 if places[i] >= 0 else 0
    return places, size


@jit
def new_preconditioner(
    X: SparseColumns, norms: np.ndarray, ridges: np.ndarray, members: np.ndarray, thorough: bool
) -> Preconditioner:
    """For the face of `members`. Unless `thorough`, it is the diagonal alone."""
    m, entries = len(norms), 0
    covered = np.zeros(m, np.bool_)
    for j in members:
        covered[j] = True
        entries += int(X.starts[j + 1]) - int(X.starts[j])
    # As many rows as make the dense solve about as costly as the sparse product.
    places, size = _heaviest_rows(
        X, norms, members, min(int(2 * np.sqrt(entries)), 2500) * thorough
    )
    starts = np.zeros(m + 1, np.uint64)
    rows = np.empty(entries, np.uint32)
    values = np.empty(entries)
    inverse, factor, end = np.empty(m), np.zeros((size, size)), 0
    for j in range(m):
        start, rest = end, norms[j] ** 2
        for at in range(X.starts[j], X.starts[j + 1] if covered[j] else X.starts[j]):
            if places[X.rows[at]] >= 0:
                rows[end], values[end] = places[X.rows[at]], X.values[at]
                rest -= X.values[at] ** 2
                end += 1
        starts[j + 1] = end
        inverse[j] = 1 / (max(rest, _LEAST_DIAGONAL * norms[j] ** 2) + ridges[j])
        for a in range(start, end):
            row, scaled = factor[rows[a]], values[a] * inverse[j]
            for b in range(np.uint64(start), np.uint64(a + 1)):  # rows are sorted
                row[rows[b]] += scaled * values[b]
    for i in range(size):
        factor[i, i] += 1.0
    factor_rows(factor, np.int64(0), size)
    return Preconditioner(
        SparseColumns(starts, rows, values, X.offsets, size), inverse, factor, covered
    )


@jit
def precondition(
    M: Preconditioner, members: np.ndarray, slopes: np.ndarray, out: np.ndarray
) -> None:
    image = np.zeros(M.heavy.n_rows)
    for i in range(len(members)):
        add_stored(M.heavy, members[i], slopes[i] * M.inverse[members[i]], image)
    solve_factored(M.factor, len(image), image)
    for i in range(len(members)):
        out[i] = (slopes[i] - stored_dot(M.heavy, members[i], image)) * M.inverse[members[i]]
