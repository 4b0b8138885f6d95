"""Block descent on a quadratic model of the loss plus a penalty on disjoint runs of variables.

Variable k is column `rows[k]` of X acting on all outputs, so groups can share a column.
"""

from typing import Any, NamedTuple

import numpy as np

from wellposed.kernels.blas import add_multiple, dot, factor_rows
from wellposed.kernels.blocks import _by_storage, add_column, column_curvature, column_dot
from wellposed.kernels.cholesky import solve_factored
from wellposed.kernels.compiler import jit
from wellposed.kernels.groups import soft
from wellposed.kernels.sparse import SparseColumns

_MEMORY = 5  # sweeps between extrapolations
_POWER_STEPS = 4


class Model(NamedTuple):
    """The loss's Hessian at a sample is `diag(weights) - shares shares'`. No rows: one, or none."""

    X: Any
    rows: np.ndarray
    weights: np.ndarray
    shares: np.ndarray
    diagonal: np.ndarray  # of that Hessian; one row of ones for squares


class Runs(NamedTuple):
    """The penalty, alpha included. Group g is the variables `starts[g]:starts[g + 1]`."""

    starts: np.ndarray
    weights: np.ndarray
    l1s: np.ndarray  # by variable
    ridges: np.ndarray  # by group, like the rest
    units: np.ndarray  # the size of a violation that counts as one
    stiffness: np.ndarray  # the top eigenvalue of its correlation matrix; zero until it is needed


@jit
def _push_dense(
    X: np.ndarray, j: int, step: np.ndarray, model: Model, residual: np.ndarray
) -> None:
    weights, shares, (outputs, n) = model.weights, model.shares, residual.shape
    for t in range(outputs):
        for i in range(n):
            residual[t, i] -= step[t] * weights[t, i] * X[j, i]
    if len(shares):
        mean = np.zeros(n)
        for t in range(outputs):
            add_multiple(mean, step[t], shares[t], n)
        for t in range(outputs):
            for i in range(n):
                residual[t, i] += mean[i] * shares[t, i] * X[j, i]


@jit
def _push_sparse(
    X: SparseColumns, j: int, step: np.ndarray, model: Model, residual: np.ndarray
) -> None:
    weights, shares = model.weights, model.shares
    for at in range(X.starts[j], X.starts[j + 1]):
        i, value, mean = X.rows[at], X.values[at], 0.0
        for t in range(len(residual)):
            residual[t, i] -= step[t] * weights[t, i] * value
        for t in range(len(shares)):
            mean += step[t] * shares[t, i]
        for t in range(len(shares)):
            residual[t, i] += mean * shares[t, i] * value


_push_weighted = _by_storage(_push_dense, _push_sparse)


@jit
def _push(model: Model, first: int, last: int, steps: np.ndarray, residual: np.ndarray) -> None:
    """Update the model's residual for a change of these variables."""
    X, rows = model.X, model.rows
    for k in range(first, last):
        if len(model.weights):
            if dot(steps[k], steps[k], len(residual)) > 0:
                _push_weighted(X, rows[k], steps[k], model, residual)
            continue
        for t in range(len(residual)):
            if steps[k, t] != 0:
                add_column(X, rows[k], -steps[k, t], residual[t])


@jit
def _pull(model: Model, first: int, last: int, residual: np.ndarray, pulls: np.ndarray) -> None:
    X, rows = model.X, model.rows
    for k in range(first, last):
        for t in range(len(residual)):
            pulls[k, t] = column_dot(X, rows[k], residual[t])


@jit
def _stiffness(
    model: Model,
    first: int,
    last: int,
    curvatures: np.ndarray,
    pulls: np.ndarray,
    steps: np.ndarray,
    zeros: np.ndarray,
) -> float:
    """By the power method from `pulls`, which is overwritten. Half the truth still converges."""
    value = 1.0
    for _ in range(_POWER_STEPS if last - first > 1 or len(model.shares) else 0):
        squares = 0.0
        for k in range(first, last):
            for t in range(len(zeros)):
                squares += pulls[k, t] ** 2 / curvatures[k, t]
        if squares == 0:
            break
        for k in range(first, last):
            for t in range(len(zeros)):
                steps[k, t] = pulls[k, t] / curvatures[k, t] / np.sqrt(squares)
        _push(model, first, last, steps, zeros)
        _pull(model, first, last, zeros, pulls)
        squares = 0.0
        for k in range(first, last):
            for t in range(len(zeros)):
                squares += pulls[k, t] ** 2 / curvatures[k, t]
                steps[k, t] = -steps[k, t]
        _push(model, first, last, steps, zeros)
        value = max(np.sqrt(squares), 1.0)
    return value


@jit
def _shrink_run(
    values: np.ndarray, bends: np.ndarray, first: int, last: int, weight: float
) -> None:
    """Overwrite `values` with the minimizer of `sum(bends b^2) / 2 - values . b + weight |b|`."""
    squares = top = 0.0
    for k in range(first, last):
        squares += values[k] ** 2
        top = max(top, bends[k])
    length = (np.sqrt(squares) - weight) / top
    for _ in range(50 if length > 0 < weight else 0):  # Newton's method, which rises to |b|
        squares = slope = 0.0
        for k in range(first, last):
            inverse = 1 / (bends[k] * length + weight)
            squares += (values[k] * inverse) ** 2
            slope += (values[k] * inverse) ** 2 * inverse * bends[k]
        rise = squares * (np.sqrt(squares) - 1) / slope
        length += rise
        if rise <= 1e-8 * length:
            break
    for k in range(first, last):
        values[k] = values[k] / (bends[k] + weight / length) if length > 0 else 0.0


@jit
def _extrapolate(
    model: Model, runs: Runs, history: np.ndarray, coef: np.ndarray, residual: np.ndarray
) -> None:
    """Anderson's step from the last few changes, kept if it lowers the objective."""
    size, outputs = coef.size, coef.shape[1]
    gram, mix = np.empty((_MEMORY, _MEMORY)), np.ones(_MEMORY)
    for a in range(_MEMORY):
        for b in range(a + 1):
            gram[a, b] = dot(history[a], history[b], size)
        gram[a, a] *= 1 + 1e-10
    if not factor_rows(gram, np.int64(0), np.int64(_MEMORY)):
        return
    solve_factored(gram, np.int64(_MEMORY), mix)
    steps, total, earlier = np.zeros(coef.shape), 0.0, 0.0
    for a in range(_MEMORY):
        total += mix[a]
    for a in range(1, _MEMORY):
        earlier += mix[a - 1] / total
        add_multiple(steps.reshape(size), -earlier, history[a], size)

    change = 0.0  # summed from differences, which keep their digits near the optimum
    for g in range(len(runs.weights)):
        before = after = growth = 0.0
        for k in range(runs.starts[g], runs.starts[g + 1]):
            for t in range(outputs):
                b = coef[k, t]
                step = steps[k, t] = steps[k, t] if b != 0 else 0.0
                before, after = before + b**2, after + (b + step) ** 2
                growth += step * (2 * b + step)
                change += runs.l1s[k] * (
                    np.sign(b) * step if b * (b + step) > 0 else abs(b + step) - abs(b)
                )
        if before > 0:
            change += growth * (
                runs.weights[g] / (np.sqrt(before) + np.sqrt(after)) + runs.ridges[g] / 2
            )
    n = residual.shape[1]
    moved, scores = residual.copy(), np.zeros((outputs, n))
    plain = Model(model.X, model.rows, model.weights[:0], model.shares[:0], model.diagonal)
    _push(plain, np.int64(0), len(coef), steps, scores)  # minus the change of the scores
    for i in range(n):
        mean = 0.0
        for t in range(len(model.shares)):
            mean += model.shares[t, i] * scores[t, i]
        for t in range(outputs):
            moved[t, i] += scores[t, i] * (model.weights[t, i] if len(model.weights) else 1.0)
            moved[t, i] -= mean * model.shares[t, i] if len(model.shares) else 0.0
            change += scores[t, i] * (residual[t, i] + moved[t, i]) / 2
    if change < 0:
        add_multiple(coef.reshape(size), 1.0, steps.reshape(size), size)
        for t in range(outputs):
            for i in range(n):
                residual[t, i] = moved[t, i]


@jit
def descend_groups(
    model: Model, runs: Runs, coef: np.ndarray, residual: np.ndarray, goal: float, budget: int
) -> tuple[int, float]:
    """Sweep in place until no violation exceeds `goal`. Returns the sweeps and the worst one."""
    starts, count, outputs = runs.starts, len(runs.weights), coef.shape[1]
    pulls, steps = np.empty(coef.shape), np.empty(coef.shape)
    curvatures, bends = np.empty(coef.shape), np.empty(coef.shape)
    flat_pulls, flat_bends = pulls.reshape(coef.size), bends.reshape(coef.size)
    history, zeros = np.zeros((_MEMORY, coef.size)), np.zeros(residual.shape)
    ready, active = np.zeros(count, np.bool_), np.zeros(count, np.bool_)
    for g in range(count):
        for k in range(starts[g], starts[g + 1]):
            active[g] |= dot(coef[k], coef[k], outputs) > 0
    worst, is_full = np.inf, True
    for sweep in range(budget):
        worst, changes = 0.0, history[sweep % _MEMORY]
        changes[:] = 0.0
        for g in range(count):
            if not (is_full or active[g]):
                continue
            first, last, squares = starts[g], starts[g + 1], 0.0
            _pull(model, first, last, residual, pulls)
            if not active[g]:
                for k in range(first, last):
                    for t in range(outputs):
                        squares += soft(pulls[k, t], runs.l1s[k]) ** 2
                if squares <= runs.weights[g] ** 2:
                    continue
            if not ready[g]:
                ready[g] = True
                for k in range(first, last):
                    for t in range(outputs):
                        curvatures[k, t] = (
                            curvatures[k, 0]
                            if t >= len(model.diagonal)
                            else (
                                column_curvature(model.X, model.rows[k], model.diagonal[t])
                                or 1e-300
                            )
                        )
                if runs.stiffness[g] == 0:
                    runs.stiffness[g] = _stiffness(
                        model, first, last, curvatures, pulls, steps, zeros
                    )
                    _pull(model, first, last, residual, pulls)
                for k in range(first, last):
                    for t in range(outputs):
                        curvatures[k, t] *= runs.stiffness[g]
                        bends[k, t] = curvatures[k, t] + runs.ridges[g]
            for k in range(first, last):
                for t in range(outputs):
                    pulls[k, t] = soft(pulls[k, t] + curvatures[k, t] * coef[k, t], runs.l1s[k])
            _shrink_run(flat_pulls, flat_bends, first * outputs, last * outputs, runs.weights[g])
            squares, active[g] = 0.0, False
            for k in range(first, last):
                for t in range(outputs):
                    steps[k, t] = changes[k * outputs + t] = pulls[k, t] - coef[k, t]
                    coef[k, t] = pulls[k, t]
                    squares += (steps[k, t] * bends[k, t]) ** 2
                    active[g] |= coef[k, t] != 0
            _push(model, first, last, steps, residual)
            worst = max(worst, np.sqrt(squares) / runs.units[g])
        if worst <= goal and is_full:
            return sweep + 1, worst
        is_full = worst <= goal or sweep % (2 * _MEMORY) == 2 * _MEMORY - 1
        if sweep % _MEMORY == _MEMORY - 1 and sweep + 1 < budget and worst > goal:
            _extrapolate(model, runs, history, coef, residual)
    return budget, worst
