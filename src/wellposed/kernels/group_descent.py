"""Block descent on a quadratic model of the loss plus a penalty on disjoint runs of variables."""

from typing import NamedTuple

import numpy as np

from wellposed.kernels.blas import add_multiple, dot, factor_rows
from wellposed.kernels.cholesky import solve_factored
from wellposed.kernels.compiler import jit
from wellposed.kernels.group_model import Model, pull, push
from wellposed.kernels.groups import soft

_MEMORY = 5  # sweeps between extrapolations
_POWER_STEPS = 4
_LEAST_DROP = 3e-7  # of the violations in one call, as single precision allows


class Runs(NamedTuple):
    """The penalty, alpha included. Group g is the variables `starts[g]:starts[g + 1]`."""

    starts: np.ndarray
    weights: np.ndarray
    l1s: np.ndarray  # by variable
    ridges: np.ndarray  # by group, like the rest
    units: np.ndarray  # the size of a violation that counts as one
    stiffness: np.ndarray  # the top eigenvalue of its correlation matrix; zero until it is needed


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
    X, rows, factors, weights, shares, _ = model
    value = 1.0
    for turn in range(_POWER_STEPS + 1 if last - first > 1 or len(shares) else 0):
        squares = 0.0
        for k in range(first, last):
            for t in range(len(zeros)):
                pulls[k, t] *= factors[k] if turn else 1.0
                squares += pulls[k, t] ** 2 / curvatures[k, t]
        value = max(np.sqrt(squares), 1.0) if turn else value
        if squares == 0 or turn == _POWER_STEPS:
            break
        for sign in (1.0, -1.0):  # the second push restores the zeros
            for k in range(first, last):
                for t in range(len(zeros)):
                    along = pulls[k, t] * factors[k] / curvatures[k, t] / np.sqrt(squares)
                    steps[k, t] = along if sign > 0 else -steps[k, t]
            push(X, rows, first, last, steps, weights, shares, zeros)
            if sign > 0:
                pull(X, rows, first, last, zeros, pulls)
    return value


@jit
def _shrink_run(
    values: np.ndarray, bends: np.ndarray, first: int, last: int, weight: float
) -> None:
    """Overwrite `values` with the minimizer of `sum(bends b^2) / 2 - values . b + weight |b|`."""
    squares, top, bottom = 0.0, 0.0, np.inf
    span = np.uint64(first), np.uint64(last)
    for k in range(*span):
        squares += values[k] ** 2
        top, bottom = max(top, bends[k]), min(bottom, bends[k])
    length = (np.sqrt(squares) - weight) / top
    # Newton's method, which rises to |b|
    for _ in range(50 if length > 0 < weight and bottom < top * (1 - 1e-13) else 0):
        squares = slope = 0.0
        for k in range(*span):
            inverse = 1 / (bends[k] * length + weight)
            squares += (values[k] * inverse) ** 2
            slope += (values[k] * inverse) ** 2 * inverse * bends[k]
        rise = squares * (np.sqrt(squares) - 1) / slope
        length += rise
        if rise <= 1e-8 * length:
            break
    extra = weight / length if length > 0 else np.inf
    for k in range(*span):
        values[k] /= bends[k] + extra


@jit
def _anderson(history: np.ndarray) -> np.ndarray:
    """The step that the last few changes point to, or zeros."""
    size = history.shape[1]
    gram, mix, step = np.empty((_MEMORY, _MEMORY)), np.ones(_MEMORY), np.zeros(size)
    for a in range(_MEMORY):
        for b in range(a + 1):
            gram[a, b] = dot(history[a], history[b], size)
        gram[a, a] *= 1 + 1e-10
    if factor_rows(gram, np.int64(0), np.int64(_MEMORY)):
        solve_factored(gram, np.int64(_MEMORY), mix)
        total, earlier = dot(mix, np.ones(_MEMORY), np.int64(_MEMORY)), 0.0
        for a in range(1, _MEMORY):
            earlier += mix[a - 1] / total
            add_multiple(step, -earlier, history[a], size)
    return step


@jit
def _penalty_change(runs: Runs, coef: np.ndarray, moves: np.ndarray) -> float:
    """Summed from differences, which keep their digits near the optimum."""
    starts, weights, l1s, ridges = runs.starts, runs.weights, runs.l1s, runs.ridges
    total = 0.0
    for g in range(len(weights)):
        before = after = growth = 0.0
        for k in range(starts[g], starts[g + 1]):
            for t in range(coef.shape[1]):
                b, move = coef[k, t], moves[k, t]
                before, after = before + b**2, after + (b + move) ** 2
                growth += move * (2 * b + move)
                keeps_sign = b * (b + move) > 0
                total += l1s[k] * (np.sign(b) * move if keeps_sign else abs(b + move) - abs(b))
        if before > 0:
            total += growth * (weights[g] / (np.sqrt(before) + np.sqrt(after)) + ridges[g] / 2)
    return total


@jit
def _extrapolate(
    model: Model,
    runs: Runs,
    moves: np.ndarray,
    first_pulls: np.ndarray,
    coef: np.ndarray,
    steps: np.ndarray,
    change: np.ndarray,
) -> None:
    """Take these moves of the nonzero coefficients, if that lowers the model's objective."""
    (X, rows, factors, weights, shares, unit), (outputs, n), rise = model, change.shape, 0.0
    for k in range(len(coef)):
        for t in range(outputs):
            moves[k, t] = moves[k, t] if coef[k, t] != 0 else 0.0
            steps[k, t] = moves[k, t] * factors[k] / unit
            rise -= first_pulls[k, t] * moves[k, t]
    lowered, ones = np.zeros((outputs, n), change.dtype), np.ones((1, n), change.dtype)
    # `lowered` becomes minus the scores' change.
    push(X, rows, np.int64(0), len(coef), steps, ones, shares[:0], lowered)
    moved = change.copy()
    for i in range(n):
        mean = 0.0
        for t in range(len(shares)):
            mean += shares[t, i] * lowered[t, i]
        for t in range(outputs):
            moved[t, i] += lowered[t, i] * weights[min(t, len(weights) - 1), i]
            moved[t, i] -= mean * shares[t, i] if len(shares) else 0.0
            rise += unit**2 / 2 * lowered[t, i] * (change[t, i] + moved[t, i])
    if rise + _penalty_change(runs, coef, moves) < 0:
        for t in range(outputs):
            for k in range(len(coef)):
                coef[k, t] += moves[k, t]
            for i in range(n):
                change[t, i] = moved[t, i]


@jit
def descend_groups(
    model: Model,
    runs: Runs,
    coef: np.ndarray,
    first_pulls: np.ndarray,
    diagonal: np.ndarray,
    goal: float,
    budget: int,
    patience: float,
) -> tuple[int, bool]:
    """Sweep in place until no violation exceeds `goal`. Returns the sweeps, and if they sufficed.

    `first_pulls` are the exact pulls at the start, and `diagonal` is that of the Hessian. It gives
    up once the rate of progress foretells more than `patience` further sweeps.
    """
    X, rows, factors, weights, shares, unit = model
    starts, thresholds, l1s, ridges, units, stiffness = runs
    count, outputs = len(thresholds), coef.shape[1]
    pulls, bends, steps = (
        np.empty(coef.shape),
        np.empty(coef.shape),
        np.empty(coef.shape, weights.dtype),
    )
    flat_pulls, flat_bends = pulls.reshape(coef.size), bends.reshape(coef.size)
    change = np.zeros((outputs, weights.shape[1]), weights.dtype)
    history, zeros, active = (
        np.zeros((_MEMORY, coef.size)),
        change.copy(),
        np.zeros(count, np.bool_),
    )
    for g in range(count):
        for k in range(starts[g], starts[g + 1]):
            for t in range(outputs):
                active[g] |= coef[k, t] != 0
    is_full, earlier = True, np.inf
    for sweep in range(budget):
        worst, turn = 0.0, sweep % _MEMORY
        history[turn] = 0.0
        for g in range(count):
            if not (is_full or active[g]):
                continue
            first, last, squares = starts[g], starts[g + 1], 0.0
            pull(X, rows, first, last, change, pulls)
            for k in range(first, last):
                for t in range(outputs):
                    pulls[k, t] = first_pulls[k, t] + pulls[k, t] * (factors[k] * unit)
            if not active[g]:
                for k in range(first, last):
                    for t in range(outputs):
                        squares += soft(pulls[k, t], l1s[k]) ** 2
                if squares <= thresholds[g] ** 2:
                    continue
            if stiffness[g] == 0:
                for k in range(first, last):
                    for t in range(outputs):
                        bends[k, t] = pulls[k, t]
                stiffness[g] = _stiffness(model, first, last, diagonal, bends, steps, zeros)
            for k in range(first, last):
                for t in range(outputs):
                    curvature = diagonal[k, t] * stiffness[g]
                    pulls[k, t] = soft(pulls[k, t] + curvature * coef[k, t], l1s[k])
                    bends[k, t] = curvature + ridges[g]
            _shrink_run(flat_pulls, flat_bends, first * outputs, last * outputs, thresholds[g])
            squares = size = 0.0
            for k in range(first, last):
                factor = factors[k] / unit
                for t in range(outputs):
                    move = history[turn, k * outputs + t] = pulls[k, t] - coef[k, t]
                    coef[k, t], steps[k, t] = pulls[k, t], move * factor
                    squares += (move * bends[k, t]) ** 2
                    size += abs(pulls[k, t])
            push(X, rows, first, last, steps, weights, shares, change)
            worst, active[g] = max(worst, squares / units[g] ** 2), size > 0
        goal = goal if sweep else max(goal, _LEAST_DROP * np.sqrt(worst))
        if worst <= goal**2 and is_full:
            return sweep + 1, True
        if sweep % (2 * _MEMORY) == _MEMORY - 1:
            if worst * min(worst / earlier, 0.9) ** (patience / (2 * _MEMORY)) > goal**2:
                return sweep + 1, False
            earlier = worst
        is_full = worst <= goal**2 or sweep % (2 * _MEMORY) == 2 * _MEMORY - 1
        if turn == _MEMORY - 1 and sweep + 1 < budget and worst > goal**2:
            moves = _anderson(history).reshape(coef.shape)
            _extrapolate(model, runs, moves, first_pulls, coef, steps, change)
    return budget, False
