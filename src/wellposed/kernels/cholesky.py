"""Solving with, and deleting rows from, the leading rows of a lower Cholesky factor."""

import numpy as np

from wellposed.kernels.compiler import jit


@jit
def substitute_forward(L: np.ndarray, size: int, x: np.ndarray) -> None:
    """Overwrite x with `inv(L) @ x`."""
    zeros = 0  # after an exact step only the rows just added have a right-hand side
    while zeros < size and x[zeros] == 0:
        zeros += 1
    first = np.uint64(zeros - zeros % 4)
    # Four rows at a time share the loads of x and hide the latency of each sum.
    for block in range(zeros // 4, size // 4):
        i = 4 * block
        a = b = c = d = 0.0
        for j in range(first, np.uint64(i)):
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
def _close_row(
    pivots: np.ndarray,
    keeps: np.ndarray,
    mixes: np.ndarray,
    at: int,
    carried: float,
    diagonal: float,
    weight: float,
) -> float:
    """Record how this row's column changes in the rows below. Returns the update's new weight."""
    pivots[at] = carried / diagonal
    keeps[at] = np.sqrt(1 + weight * pivots[at] ** 2)
    mixes[at] = weight * pivots[at] / keeps[at]
    return weight / keeps[at] ** 2


@jit
def delete_row(L: np.ndarray, size: int, row: int) -> None:
    """Turn the factor into that of the matrix without this row and column."""
    # What the deleted column held is a rank-one update of the rows below it. In this form of
    # the update each entry waits for one multiply-add only, where rotations chain two.
    pivots, keeps, mixes = np.empty(size), np.empty(size), np.empty(size)
    weight, carried, spare = 1.0, np.empty(2), np.empty(size)
    for i in range(row, size - 1, 2):  # two rows at a time, so that their chains overlap
        other, done = min(i + 1, size - 2), i - row
        for k in range(i, other + 1):
            source, target = L[k + 1], L[k]
            carried[k - i] = source[row]
            for j in range(row):
                target[j] = source[j]
        a, b = carried[0], carried[other - i]
        first, second, moved = L[i + 1, row + 1 :], L[other + 1, row + 1 :], L[i, row:]
        for j in range(done):
            a -= pivots[j] * first[j]
            b -= pivots[j] * second[j]
            moved[j] = keeps[j] * first[j] + mixes[j] * a
            spare[j] = keeps[j] * second[j] + mixes[j] * b
        weight = _close_row(pivots, keeps, mixes, done, a, first[done], weight)
        moved[done] = first[done] * keeps[done]
        if other > i:
            b -= pivots[done] * second[done]
            spare[done] = keeps[done] * second[done] + mixes[done] * b
            weight = _close_row(pivots, keeps, mixes, done + 1, b, second[done + 1], weight)
            spare[done + 1] = second[done + 1] * keeps[done + 1]
            moved = L[other, row:]
            for j in range(done + 2):
                moved[j] = spare[j]
