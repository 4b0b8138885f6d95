"""The two costs of a step of L-BFGS: its direction, and its pass over X."""

import numpy as np

from wellposed.kernels.blas import add_multiple, combine_rows, dot
from wellposed.kernels.compiler import jit
from wellposed.kernels.losses import State, Targets, evaluate, evaluate_span
from wellposed.kernels.skinny import add_rows, row_products
from wellposed.kernels.sparse import SparseColumns, add_stored, stored_dot

_CACHED = 2**16  # entries of X that stay in the cache between their two products


@jit
def _preconditioned(pulls: np.ndarray, inverse: np.ndarray) -> np.ndarray:
    width = inverse.shape[1]
    if len(inverse) > 1:
        return combine_rows(pulls.reshape(-1, width), inverse).reshape(len(pulls))
    out = np.empty(len(pulls))
    for start in range(0, len(pulls), width):
        for j in range(width):
            out[np.uint64(start + j)] = pulls[np.uint64(start + j)] * inverse[0, j]
    return out


@jit
def next_step(
    pulls: np.ndarray, moves: np.ndarray, changes: np.ndarray, count: int, inverse: np.ndarray
) -> np.ndarray:
    """The step that the last of `count` moves, with their changes of gradient, point to.

    Move k is in row `k % len(moves)`. `inverse` is that of each output's guessed Hessian, or one
    row with its diagonal.
    """
    memory, size = moves.shape
    step, shares, bends = pulls.copy(), np.empty(memory), np.empty(memory)
    oldest, scale = max(count - memory, 0), 1.0
    for k in range(count - 1, oldest - 1, -1):
        row = k % memory
        bends[row] = dot(moves[row], changes[row], size)
        shares[row] = dot(moves[row], step, size) / bends[row]
        add_multiple(step, -shares[row], changes[row], size)
        if k == count - 1:
            scale = bends[row] / dot(changes[row], _preconditioned(changes[row], inverse), size)
    step = _preconditioned(step, inverse)
    for j in range(size):
        step[j] *= scale
    for k in range(oldest, count):
        row = k % memory
        add_multiple(
            step, shares[row] - dot(changes[row], step, size) / bends[row], moves[row], size
        )
    return step


@jit
def try_step(
    X: np.ndarray,
    step: np.ndarray,
    size: float,
    unit: float,
    targets: Targets,
    roots: np.ndarray,
    state: State,
    trial: State,
) -> np.ndarray:
    """Fill `trial` from `state` moved by `size * step`. Returns the change of the correlations.

    X is read once, in float32. That is enough for changes, whose errors shrink with the steps.
    The rows of X carry the `roots` of the weights, and a weighted residual is about `unit` long.
    """
    (outputs, n), width = state.scores.shape, X.shape[1]
    height = min(max(_CACHED // width // 4 * 4, 16), 512)
    narrow, part = np.zeros((outputs, height), np.float32), np.zeros((outputs, width), np.float32)
    total, ratios = np.zeros((outputs, width)), np.empty(height)
    for first in range(0, n, height):
        band, last = X[first : first + height], min(first + height, n)
        own = roots[first:last]
        row_products(band, step, narrow)
        for i in range(len(own)):
            ratios[i] = size / own[i]
        for t in range(outputs):
            before, after = state.scores[t, first:last], trial.scores[t, first:last]
            for i in range(len(own)):
                after[i] = before[i] + narrow[t, i] * ratios[i]
        evaluate_span(targets, trial, first, last)
        for t in range(outputs):
            before, after = state.residuals[t, first:last], trial.residuals[t, first:last]
            for i in range(len(own)):
                change = (after[i] - before[i]) * own[i] * (1 / unit)
                narrow[t, i] = change if abs(change) > 1e-20 else 0.0  # subnormals are slow
        add_rows(band, narrow, part)
        for t in range(outputs):
            for j in range(width):
                total[t, j] += unit * part[t, j]
                part[t, j] = 0
    return total


@jit
def try_sparse_step(
    X: SparseColumns,
    step: np.ndarray,
    targets: Targets,
    roots: np.ndarray,
    state: State,
    trial: State,
) -> np.ndarray:
    """The same for sparse columns, with the intercept last in `step`."""
    (outputs, n), p = state.scores.shape, len(X.offsets)
    change, total = np.empty(n), np.empty(step.shape)
    for t in range(outputs):
        change[:], shift = 0.0, step[t, p] - dot(step[t], X.offsets, p)
        for j in range(p):
            add_stored(X, j, step[t, j], change)
        for i in range(n):
            trial.scores[t, i] = state.scores[t, i] + (change[i] / roots[i] + shift)
    evaluate(targets, trial)
    for t in range(outputs):
        for i in range(n):
            change[i] = (trial.residuals[t, i] - state.residuals[t, i]) * roots[i]
        total[t, p] = dot(change, roots, n)
        for j in range(p):
            total[t, j] = stored_dot(X, j, change) - X.offsets[j] * total[t, p]
    return total
