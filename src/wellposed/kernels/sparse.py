"""Passes over compressed sparse columns that are centred implicitly."""

from typing import NamedTuple

import numpy as np

from wellposed.kernels.compiler import difference, jit


class SparseColumns(NamedTuple):
    """Column j is its stored entries minus `offsets[j]` times the root weights, a unit vector."""

    starts: np.ndarray  # unsigned, like `rows`, which spares the loops a test for negative indices
    rows: np.ndarray
    values: np.ndarray
    offsets: np.ndarray
    n_rows: int


@jit
def stored_dot(X: SparseColumns, j: int, vector: np.ndarray) -> float:
    values, rows, at, end = X.values, X.rows, X.starts[j], X.starts[j + 1]
    one, even, odd = np.uint64(1), 0.0, 0.0  # two sums, so that neither waits for the other
    while at + one < end:
        even += values[at] * vector[rows[at]]
        odd += values[at + one] * vector[rows[at + one]]
        at += one + one
    return even + odd + (values[at] * vector[rows[at]] if at < end else 0.0)


@jit
def add_stored(X: SparseColumns, j: int, factor: float, vector: np.ndarray) -> None:
    at, end = X.starts[j], X.starts[j + 1]
    while at < end:
        vector[X.rows[at]] += factor * X.values[at]
        at += np.uint64(1)


@jit
def squared_lengths(X: SparseColumns) -> np.ndarray:
    """Of the stored entries."""
    squares = np.zeros(len(X.offsets))
    for j in range(len(squares)):
        for at in range(X.starts[j], X.starts[j + 1]):
            squares[j] += X.values[at] ** 2
    return squares


@jit
def weigh_and_centre(
    starts: np.ndarray, rows: np.ndarray, values: np.ndarray, weights: np.ndarray, centre: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """`values` times root weights, and the columns' means, variances and offsets.

    Only a column with no zeros can have a mean far larger than its spread. It is centred
    outright, which keeps the implicit centring of the others free of cancellation.
    """
    p, roots, out = len(starts) - 1, np.sqrt(weights), np.empty(len(values))
    means, variances, offsets = np.zeros(p), np.zeros(p), np.zeros(p)
    for j in range(p):
        start, end = np.uint64(starts[j]), np.uint64(starts[j + 1])
        full = starts[j + 1] - starts[j] == len(weights)
        origin = values[start] if full else 0.0
        shift = covered = squares = 0.0
        for at in range(start, end):
            weight = weights[np.uint64(rows[at])]
            shift += weight * difference(values[at], origin)
            covered += weight
        means[j] = mean = origin + shift
        removed = mean if full and centre else 0.0
        for at in range(start, end):
            root = roots[np.uint64(rows[at])]
            squares += (root * difference(values[at], mean)) ** 2
            out[at] = difference(values[at], removed) * root
        variances[j] = squares if full else squares + max(1 - covered, 0.0) * mean**2
        offsets[j] = mean if centre and not full else 0.0
    return out, means, variances, offsets


@jit
def nonzero_entries(
    names: np.ndarray, order: np.ndarray, matrix: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The compressed rows of `matrix[:, order]`, with each column under its name."""
    starts, count = np.zeros(len(matrix) + 1, np.int64), 0
    for row in matrix:
        for value in row:
            count += value != 0
    used, values, count = np.empty(count + 1, np.int64), np.empty(count + 1), 0
    for t in range(len(matrix)):
        for j in order:
            used[count], values[count] = names[j], matrix[t, j]
            count += matrix[t, j] != 0
        starts[t + 1] = count
    return used, values, starts
