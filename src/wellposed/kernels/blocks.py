"""What Newton's method does with a block of columns, dense (one to a row) or sparse."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from wellposed.kernels.blas import add_gram, add_multiple, dot
from wellposed.kernels.compiler import jit
from wellposed.kernels.sparse import SparseColumns, add_stored, stored_dot

_BAND = 512  # samples in one update of a dense Hessian


def by_storage(dense: Any, sparse: Any) -> Callable[..., Any]:
    """One name for two kernels, chosen at compile time by the type of the first argument."""

    def generic(X: Any, *arguments: Any) -> Any:
        return (dense if isinstance(X, np.ndarray) else sparse)(X, *arguments)

    @overload(generic, strict=False)
    def choose(X: Any, *arguments: Any) -> Any:
        kernel = dense if isinstance(X, types.Array) else sparse

        def call(X: Any, *arguments: Any) -> Any:
            return kernel(X, *arguments)

        # Cached code is linked by name and argument types, which other kernels share.
        call.__qualname__ = f"call_{kernel.py_func.__qualname__}"
        return call

    return generic


@jit
def _dense_dot(X: np.ndarray, j: int, vector: np.ndarray) -> float:
    return dot(X[j], vector, len(vector))


@jit
def _dense_add(X: np.ndarray, j: int, factor: float, vector: np.ndarray) -> None:
    add_multiple(vector, factor, X[j], len(vector))


@jit
def _dense_curvature(X: np.ndarray, j: int, curvatures: np.ndarray) -> float:
    total = 0.0
    for i in range(len(curvatures)):
        total += curvatures[i] * X[j, i] ** 2
    return total


@jit
def _sparse_curvature(X: SparseColumns, j: int, curvatures: np.ndarray) -> float:
    total = 0.0
    for at in range(X.starts[j], X.starts[j + 1]):
        total += curvatures[X.rows[at]] * X.values[at] ** 2
    return total


@jit
def _dense_hessian(
    X: np.ndarray, outputs: np.ndarray, members: np.ndarray, curvatures: np.ndarray
) -> tuple[np.ndarray, float]:
    (classes, n), size = curvatures.shape, len(members)
    curved, count = np.empty(n, np.uint64), 0
    for i in range(n):
        curved[count] = i
        count += classes > 1 or curvatures[0, i] > 0
    hessian = np.zeros((size, size))
    for start in range(0, count, _BAND):
        rows = curved[start : min(start + _BAND, count)]
        scaled, roots = np.empty((size, len(rows))), np.empty((classes, len(rows)))
        for c in range(classes):
            for i in range(len(rows)):
                roots[c, i] = np.sqrt(curvatures[c, rows[i]])
        for a in range(size):
            column, root, target = X[members[a]], roots[outputs[members[a]]], scaled[a]
            for i in range(len(rows)):
                target[i] = column[rows[i]] * root[i]
        if classes == 1:
            add_gram(hessian, 1.0, scaled, np.bool_(True))
            continue
        for a in range(size):
            for b in range(a + 1):
                if outputs[members[a]] == outputs[members[b]]:
                    hessian[a, b] += dot(scaled[a], scaled[b], len(rows))
        for a in range(size):
            for i in range(len(rows)):
                scaled[a, i] *= roots[outputs[members[a]], i]
        add_gram(hessian, -1.0, scaled, np.bool_(True))
    return hessian, size * count * (size / 16 + 2) / (2 * X.size)


@jit
def _sparse_hessian(
    X: SparseColumns, outputs: np.ndarray, members: np.ndarray, curvatures: np.ndarray
) -> tuple[np.ndarray, float]:
    (classes, n), size = curvatures.shape, len(members)
    starts, ends = np.zeros(n + 1, np.uint64), np.empty(n, np.uint64)
    for j in members:
        for at in range(X.starts[j], X.starts[j + 1]):
            starts[X.rows[at] + 1] += np.uint64(1)
    for i in range(n):
        ends[i] = starts[i]
        starts[i + 1] += starts[i]
    # The block is transposed as we go, so each column meets just those before it.
    places, values = np.empty(starts[n], np.uint32), np.empty(starts[n])
    hessian, work = np.zeros((size, size)), 0.0
    owners = np.empty(size, np.int64)
    for a, j in enumerate(members):
        row, owners[a] = hessian[a], outputs[j]
        for at in range(X.starts[j], X.starts[j + 1]):
            i = X.rows[at]
            curvature, end = curvatures[outputs[j], i], ends[i]
            if curvature > 0:
                weighted = curvature * X.values[at]
                places[end], values[end], ends[i] = a, X.values[at], end + np.uint64(1)
                work += ends[i] - starts[i]
                if classes == 1:
                    for other in range(starts[i], ends[i]):
                        row[places[other]] += weighted * values[other]
                    continue
                for other in range(starts[i], ends[i]):
                    c = np.uint64(owners[places[other]])
                    row[places[other]] += (
                        weighted * values[other] * ((c == outputs[j]) - curvatures[c, i])
                    )
    return hessian, work / (2 * len(X.values) + 20 * curvatures.size)


@jit
def _dense_effort(X: np.ndarray) -> float:
    return X.size / 4


@jit
def _sparse_effort(X: SparseColumns) -> float:
    return len(X.values) + 5.0 * (X.n_rows + len(X.starts))


# Of a product with the block, in about nanoseconds.
product_effort = by_storage(_dense_effort, _sparse_effort)
column_dot = by_storage(_dense_dot, stored_dot)
add_column = by_storage(_dense_add, add_stored)
column_curvature = by_storage(_dense_curvature, _sparse_curvature)
# The lower triangle over `members`, and what it cost in gradient evaluations.
loss_hessian = by_storage(_dense_hessian, _sparse_hessian)
