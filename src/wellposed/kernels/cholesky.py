"""Solving with, and deleting rows from, the leading rows of a lower Cholesky factor."""

import numpy as np

from wellposed.kernels.compiler import jit


@jit
def substitute_forward(L: np.ndarray, size: int, x: np.ndarray) -> None:
    """Overwrite x with `inv(L) @ x`."""
    # Four rows at a time share the loads of x and hide the latency of each sum.
    for block in range(size // 4):
        i = 4 * block
        a = b = c = d = 0.0
        for j in range(i):
            a += L[i, j] * x[j]
            b += L[i + 1, j] * x[j]
            c += L[i + 2, j] * x[j]
            d += L[i + 3, j] * x[j]
        x[i] = a = (x[i] - a) / L[i, i]
        x[i + 1] = b = (x[i + 1] - b - L[i + 1, i] * a) / L[i + 1, i + 1]
        x[i + 2] = c = (x[i + 2] - c - L[i + 2, i] * a - L[i + 2, i + 1] * b) / L[i + 2, i + 2]
        d += L[i + 3, i] * a + L[i + 3, i + 1] * b + L[i + 3, i + 2] * c
        x[i + 3] = (x[i + 3] - d) / L[i + 3, i + 3]
    for i in range(size - size % 4, size):
        a = 0.0
        for j in range(i):
            a += L[i, j] * x[j]
        x[i] = (x[i] - a) / L[i, i]


@jit
def substitute_backward(L: np.ndarray, size: int, x: np.ndarray) -> None:
    """Overwrite x with `inv(L.T) @ x`."""
    for i in range(size - 1, size - size % 4 - 1, -1):
        x[i] = a = x[i] / L[i, i]
        for j in range(i):
            x[j] -= a * L[i, j]
    for block in range(size // 4 - 1, -1, -1):
        i = 4 * block
        x[i + 3] = d = x[i + 3] / L[i + 3, i + 3]
        x[i + 2] = c = (x[i + 2] - d * L[i + 3, i + 2]) / L[i + 2, i + 2]
        x[i + 1] = b = (x[i + 1] - d * L[i + 3, i + 1] - c * L[i + 2, i + 1]) / L[i + 1, i + 1]
        x[i] = a = (x[i] - d * L[i + 3, i] - c * L[i + 2, i] - b * L[i + 1, i]) / L[i, i]
        first, second, third, fourth = L[i], L[i + 1], L[i + 2], L[i + 3]
        for j in range(i):
            x[j] -= a * first[j] + b * second[j] + c * third[j] + d * fourth[j]


@jit
def solve_factored(L: np.ndarray, size: int, x: np.ndarray) -> None:
    """Overwrite x with `inv(L @ L.T) @ x`."""
    substitute_forward(L, size, x)
    substitute_backward(L, size, x)


@jit
def delete_row(L: np.ndarray, size: int, row: int) -> None:
    """Turn the factor into that of the matrix without this row and column."""
    # What the deleted column held is a rank-one update of the rows below it. In this form of
    # the update each entry waits for one multiply-add only, where rotations chain two.
    pivots, keeps, mixes = np.empty(size), np.empty(size), np.empty(size)
    weight = 1.0
    for i in range(row, size - 1):
        source, target = L[i + 1], L[i]
        for j in range(row):
            target[j] = source[j]
        carried = source[row]
        tail, moved = source[row + 1 :], target[row:]
        for j in range(i - row):
            carried -= pivots[j] * tail[j]
            moved[j] = keeps[j] * tail[j] + mixes[j] * carried
        diagonal, at = source[i + 1], i - row
        pivots[at] = carried / diagonal
        keeps[at] = np.sqrt(1 + weight * pivots[at] ** 2)
        mixes[at] = weight * pivots[at] / keeps[at]
        weight /= keeps[at] ** 2
        target[i] = diagonal * keeps[at]
