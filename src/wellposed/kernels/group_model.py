"""A quadratic model of the loss, as block descent reads and updates it.

Variable k is column `rows[k]` of X acting on all outputs, so groups can share a column. The model
tracks only the *change* of the residual, for which single precision is enough: a dense X is held
that way, at unit length and padded with zeros, which halves the memory that a sweep reads.
"""

from typing import Any, NamedTuple

import numpy as np

from wellposed.kernels.blocks import by_storage
from wellposed.kernels.compiler import jit
from wellposed.kernels.sparse import SparseColumns

_PADDING = 32  # a dense column's length is a multiple of this, so that no loop has a remainder


class Model(NamedTuple):
    """The loss's Hessian at a sample is `diag(weights) - shares shares'`."""

    X: Any
    rows: np.ndarray
    factors: np.ndarray  # the true column of variable k is the stored one times this
    weights: np.ndarray  # by output, or one row for all
    shares: np.ndarray  # no rows, unless the outputs are coupled
    unit: float  # of the change of the residual


@jit
def _four_dots(
    A: np.ndarray, a: int, B: np.ndarray, b0: int, b1: int, b2: int, b3: int
) -> tuple[Any, ...]:
    s0 = s1 = s2 = s3 = np.float32(0)
    for i in range(A.shape[1]):
        s0 += A[a, i] * B[b0, i]
        s1 += A[a, i] * B[b1, i]
        s2 += A[a, i] * B[b2, i]
        s3 += A[a, i] * B[b3, i]
    return s0, s1, s2, s3


@jit
def _pull_dense(
    X: np.ndarray, rows: np.ndarray, first: int, last: int, change: np.ndarray, out: np.ndarray
) -> None:
    top = len(change) - 1
    if top == 0:
        for k in range(first, last, 4):
            a, b, c = min(k + 1, last - 1), min(k + 2, last - 1), min(k + 3, last - 1)
            out[k, 0], out[a, 0], out[b, 0], out[c, 0] = _four_dots(
                change, top, X, rows[k], rows[a], rows[b], rows[c]
            )
        return
    for k in range(first, last):
        for t in range(0, top + 1, 4):
            a, b, c = min(t + 1, top), min(t + 2, top), min(t + 3, top)
            out[k, t], out[k, a], out[k, b], out[k, c] = _four_dots(X, rows[k], change, t, a, b, c)


@jit
def _pull_sparse(
    X: SparseColumns, rows: np.ndarray, first: int, last: int, change: np.ndarray, out: np.ndarray
) -> None:
    starts, samples, values = X.starts, X.rows, X.values
    for k in range(first, last):
        for t in range(len(change)):
            total = 0.0
            for at in range(starts[rows[k]], starts[rows[k] + 1]):
                total += values[at] * change[t, samples[at]]
            out[k, t] = total


@jit
def _push_dense(
    X: np.ndarray,
    rows: np.ndarray,
    first: int,
    last: int,
    steps: np.ndarray,
    weights: np.ndarray,
    shares: np.ndarray,
    change: np.ndarray,
) -> None:
    outputs, n = change.shape
    for t in range(outputs):
        own = min(t, len(weights) - 1)
        for k in range(first, last, 4):
            j, step = rows[k], steps[k, t]
            if k + 1 == last:
                for i in range(n):
                    change[t, i] -= weights[own, i] * (step * X[j, i])
                continue
            a, b, c, zero = k + 1, min(k + 2, last - 1), min(k + 3, last - 1), np.float32(0)
            sa, sb, sc = steps[a, t], steps[b, t] if b > a else zero, steps[c, t] if c > b else zero
            a, b, c = rows[a], rows[b], rows[c]
            for i in range(n):
                change[t, i] -= weights[own, i] * (
                    step * X[j, i] + sa * X[a, i] + sb * X[b, i] + sc * X[c, i]
                )
    if len(shares):
        mean = np.zeros(n, np.float32)
        for k in range(first, last):
            for t in range(outputs):
                j, step = rows[k], steps[k, t]
                for i in range(n):
                    mean[i] += step * shares[t, i] * X[j, i]
        for t in range(outputs):
            for i in range(n):
                change[t, i] += mean[i] * shares[t, i]


@jit
def _push_sparse(
    X: SparseColumns,
    rows: np.ndarray,
    first: int,
    last: int,
    steps: np.ndarray,
    weights: np.ndarray,
    shares: np.ndarray,
    change: np.ndarray,
) -> None:
    starts, samples, values = X.starts, X.rows, X.values
    for k in range(first, last):
        for t in range(len(change)):
            own, step = min(t, len(weights) - 1), steps[k, t]
            for at in range(starts[rows[k]], starts[rows[k] + 1]):
                change[t, samples[at]] -= step * weights[own, samples[at]] * values[at]
        if len(shares):
            for at in range(starts[rows[k]], starts[rows[k] + 1]):
                i, mean = samples[at], 0.0
                for t in range(len(shares)):
                    mean += steps[k, t] * shares[t, i]
                for t in range(len(shares)):
                    change[t, i] += mean * shares[t, i] * values[at]


# `out[k] = column k @ change.T`, and `change -= Hessian @ (columns @ steps)`, as stored.
pull = by_storage(_pull_dense, _pull_sparse)
push = by_storage(_push_dense, _push_sparse)


@jit
def narrowed(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A dense block as the model stores it, and the lengths of its columns."""
    count, n = block.shape
    out, lengths = np.zeros((count, n + -n % _PADDING), np.float32), np.empty(count)
    for j in range(count):
        squares = 0.0
        for i in range(n):
            squares += block[j, i] ** 2
        lengths[j], factor = np.sqrt(squares), 1 / np.sqrt(squares) if squares > 0 else 0.0
        for i in range(n):
            out[j, i] = block[j, i] * factor
    return out, lengths
