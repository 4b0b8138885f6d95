"""A Newton step on sparse columns, as a least-squares problem for `descent`."""

from typing import Any

import numpy as np

from wellposed.kernels.blocks import by_storage
from wellposed.kernels.compiler import jit
from wellposed.kernels.descent import Quadratic, descend
from wellposed.kernels.optimality import Terms
from wellposed.kernels.sparse import SparseColumns, add_stored

_ROUNDS, _SWEEPS = 3, 3  # few, since the next Newton step has another model
_THIN = 8  # entries of the Hessian for each of its columns' entries


@jit
def _count_entries(X: SparseColumns, members: np.ndarray) -> int:
    entries = 0
    for j in members:
        entries += int(X.starts[j + 1]) - int(X.starts[j])
    return entries


@jit
def _curved(
    X: SparseColumns, members: np.ndarray, curvatures: np.ndarray
) -> tuple[SparseColumns, np.ndarray]:
    """These columns times the root curvatures, less the rows that have none, and their norms."""
    size, entries, roots = len(members), _count_entries(X, members), np.sqrt(curvatures)
    starts, norms, end = np.zeros(size + 1, np.uint64), np.empty(size), np.uint64(0)
    rows, values = np.empty(entries + 1, np.uint32), np.empty(entries + 1)
    for a, j in enumerate(members):
        squares = 0.0
        for at in range(X.starts[j], X.starts[j + 1]):
            value = X.values[at] * roots[X.rows[at]]
            rows[end], values[end] = X.rows[at], value
            squares += value**2
            end += np.uint64(value != 0)
        starts[a + 1], norms[a] = end, np.sqrt(squares)
    return SparseColumns(starts, rows, values, np.zeros(size), X.n_rows), norms


@jit
def _sparse_step(
    X: SparseColumns,
    terms: Terms,
    members: np.ndarray,
    curvatures: np.ndarray,
    l1: float,
    l2: float,
    damping: float,
    pulls: np.ndarray,
    tol: float,
    noise: float,
    hard: bool,
    goal: np.ndarray,
) -> tuple[int, bool]:
    """Move `goal` toward the model's minimum over `members`. Returns what `descend` does."""
    size = len(members)
    curved, norms = _curved(X, members, curvatures)
    local = Terms(norms, np.empty(size), np.empty(size), np.empty(size), np.empty(size))
    coef, trial, linear, target = np.empty(size), np.empty(size), np.empty(size), np.zeros(X.n_rows)
    bent = 1e-300  # the members' mean curvatures, summed
    for a, j in enumerate(members):
        local.weights[a], local.lower[a] = terms.weights[j], terms.lower[j]
        local.upper[a] = terms.upper[j]
        local.ridges[a] = l2 * terms.ridges[j] + damping * terms.norms[j] ** 2
        coef[a] = trial[a] = goal[j]
        linear[a] = pulls[j] + local.ridges[a] * goal[j]
        add_stored(curved, a, goal[j], target)
        bent += (norms[a] / terms.norms[j]) ** 2
    model = Quadratic(curved, target, linear, local, l1, 1.0)
    noise *= np.sqrt(size / bent)
    found = descend(model, coef, trial, tol, noise, np.int64(_ROUNDS), np.int64(_SWEEPS), hard)
    for a, j in enumerate(members):
        goal[j] = coef[a]
    return found


@jit
def _is_thin(X: SparseColumns, members: np.ndarray) -> bool:
    return len(members) ** 2 > _THIN * (X.n_rows + _count_entries(X, members))


@jit
def _never(X: np.ndarray, *rest: Any) -> bool:
    return False


@jit
def _no_step(X: np.ndarray, *rest: Any) -> tuple[int, bool]:
    return 0, False


suits_descent = by_storage(_never, _is_thin)
descent_step = by_storage(_no_step, _sparse_step)
