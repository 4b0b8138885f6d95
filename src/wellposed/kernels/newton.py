"""Proximal Newton for any smooth loss on a working set.

Columns carry the root weights of their view, and so do the residuals that leave this module.
A Hessian is reused, across path points too, for as long as that is cheaper than a new one.
"""

from typing import NamedTuple

import numpy as np

from wellposed.kernels.active_set import Face
from wellposed.kernels.blocks import add_column, column_dot
from wellposed.kernels.compiler import jit
from wellposed.kernels.losses import HINGE, HUBER, SQUARED, SQUARED_HINGE, Targets, evaluate
from wellposed.kernels.newton_steps import Block, direct_step, iterative_step, local_hessian
from wellposed.kernels.optimality import EPSILON, face, penalty_parts, violation

_LEAST_DAMPING = 1e-13
_NEARLY_IN = 0.9  # share of its threshold from which a column joins a costly Hessian in advance


class Samples(NamedTuple):
    targets: Targets
    root_weights: np.ndarray
    offsets: np.ndarray  # outputs by samples


class State(NamedTuple):
    """The loss at some coefficients, as outputs by samples."""

    scores: np.ndarray
    residuals: np.ndarray
    curvatures: np.ndarray
    values: np.ndarray


class Solved(NamedTuple):
    """One row for each pair of penalties."""

    coefs: np.ndarray
    correlations: np.ndarray
    residuals: np.ndarray
    scores: np.ndarray  # of the last pair
    losses: np.ndarray
    noises: np.ndarray


@jit
def _new_state(outputs: int, n: int) -> State:
    return State(
        np.empty((outputs, n)), np.empty((outputs, n)), np.empty((outputs, n)), np.empty(n)
    )


@jit
def _predict(block: Block, samples: Samples, coef: np.ndarray, scores: np.ndarray) -> None:
    outputs, n = scores.shape
    for c in range(outputs):
        for i in range(n):
            scores[c, i] = 0.0
    for j in range(len(coef)):
        if coef[j] != 0:
            add_column(block.columns, j, coef[j], scores[block.outputs[j]])
    for c in range(outputs):
        for i in range(n):
            scores[c, i] = scores[c, i] / samples.root_weights[i] + samples.offsets[c, i]


@jit
def _loss(samples: Samples, state: State) -> float:
    """The mean loss at the state's scores. Brings the rest of the state up to date."""
    evaluate(samples.targets, state.scores, state.values, state.residuals, state.curvatures)
    roots, total = samples.root_weights, 0.0
    for i in range(len(roots)):
        total += roots[i] ** 2 * state.values[i]
    for c in range(len(state.scores)):
        for i in range(len(roots)):
            state.residuals[c, i] *= roots[i]
    return total


@jit
def _scales(block: Block, samples: Samples, state: State, coef: np.ndarray) -> tuple[float, float]:
    """The rounding noise in a unit column's correlation, and a typical curvature."""
    magnitude = residuals = errors = curvature = 0.0
    for j in range(len(coef)):
        magnitude += abs(coef[j]) * block.terms.norms[j]
    roots, kind = samples.root_weights, samples.targets.kind
    for c in range(len(state.scores)):
        for i in range(len(roots)):
            bend = state.curvatures[c, i]
            residuals += state.residuals[c, i] ** 2
            errors += (roots[i] * bend * (abs(state.scores[c, i]) + magnitude)) ** 2
            curvature += roots[i] ** 2 * bend
    if kind == HINGE or kind == HUBER or kind == SQUARED_HINGE:  # these can be flat everywhere
        curvature = samples.targets.parameter if kind == HINGE else 1.0
    return 1e-12 * np.sqrt(residuals) + 4 * EPSILON * np.sqrt(errors), max(curvature, 1e-100)


@jit
def _slope(
    block: Block,
    samples: Samples,
    l1: float,
    l2: float,
    coef: np.ndarray,
    goal: np.ndarray,
    length: float,
    trial: State,
    change: np.ndarray,
) -> float:
    """The objective's derivative at `trial`, which lies this share of the way to `goal`."""
    slope, terms = 0.0, block.terms
    for c in range(len(change)):
        for i in range(change.shape[1]):
            slope -= trial.residuals[c, i] * samples.root_weights[i] * change[c, i]
    for j in range(len(coef)):
        step = goal[j] - coef[j]
        b = coef[j] + length * step
        slope += step * (
            l2 * terms.ridges[j] * b + l1 * terms.weights[j] * np.sign(b if b != 0 else step)
        )
    return slope


@jit
def _search(
    block: Block,
    samples: Samples,
    l1: float,
    l2: float,
    coef: np.ndarray,
    goal: np.ndarray,
    state: State,
    trial: State,
) -> float:
    """The share of the way to `goal` where the slope vanishes. `trial` moves from `goal` to there."""
    outputs, n = state.scores.shape
    change = np.empty((outputs, n))
    for c in range(outputs):
        for i in range(n):
            change[c, i] = trial.scores[c, i] - state.scores[c, i]
    first = falling = _slope(block, samples, l1, l2, coef, goal, 0.0, state, change)
    short, long, length, rising = 0.0, 1.0, 1.0, np.inf
    for attempt in range(60):
        slope = _slope(block, samples, l1, l2, coef, goal, length, trial, change)
        if slope <= 0 and (slope > first / 10 or length > 0.9 * long or attempt > 40):
            break
        if slope > 0 or slope != slope:
            long, rising = length, slope
        else:
            short, falling = length, slope
        share = falling / (falling - rising) if rising < np.inf else 0.0
        length = short + (long - short) * min(max(share, 0.1), 0.9)
        for c in range(outputs):
            for i in range(n):
                trial.scores[c, i] = state.scores[c, i] + length * change[c, i]
        _loss(samples, trial)
    return length if first < 0 else 0.0


@jit
def _flagged(flags: np.ndarray) -> np.ndarray:
    places, count = np.empty(len(flags), np.int64), 0
    for j in range(len(flags)):
        places[count] = j
        count += flags[j]
    return places[:count]


@jit
def solve_smooth(
    block: Block,
    samples: Samples,
    free: Face,
    start: np.ndarray,
    l1s: np.ndarray,
    l2s: np.ndarray,
    tol: float,
    max_iter: int,
) -> Solved:
    """Solve for each pair of penalties. `free` is scratch space, and bounds a Hessian's size."""
    m, count, terms, (outputs, n) = len(start), len(l1s), block.terms, samples.offsets.shape
    coefs, correlations = np.empty((count, m)), np.empty((count, m))
    residuals, losses, noises = np.empty((count, outputs * n)), np.empty(count), np.empty(count)
    state, trial = _new_state(outputs, n), _new_state(outputs, n)
    goal, pulls, violations = np.empty(m), np.empty(m), np.empty(m)
    needed, covered = np.empty(m, np.bool_), np.zeros(m, np.bool_)
    hessian, members, cost, spent, damping = (
        np.empty((0, 0)),
        _flagged(covered),
        0.0,
        0.0,
        _LEAST_DAMPING,
    )

    for t in range(count):
        l1, l2, coef = l1s[t], l2s[t], coefs[t]
        last, before = coefs[t - 1] if t else start, coefs[t - 2] if t > 1 else start
        even = t > 0 and l1 + l2 > 0.7 * (l1s[t - 1] + l2s[t - 1])
        for j in range(m):  # on a fine grid, go on as before
            low, high = face(last[j], l1 * terms.weights[j], terms.lower[j], terms.upper[j])
            coef[j] = (
                min(max(2 * last[j] - before[j], low), high) if even and last[j] != 0 else last[j]
            )
        _predict(block, samples, coef, state.scores)
        loss = first_loss = _loss(samples, state)
        previous = best = np.inf
        stalled, length, noise = 0, 1.0, 0.0
        for iteration in range(max_iter + 1):
            noise, curvature = _scales(block, samples, state, coef)
            worst, size, uncovered, penalized_fit = 0.0, 0, False, True
            # A large ridge problem stops on its gap, which is the square of these violations.
            leeway = np.sqrt(tol / 50 * l2 * loss / m) if l1 == 0 and m > len(free.members) else 0.0
            for j in range(m):
                correlations[t, j] = column_dot(block.columns, j, state.residuals[block.outputs[j]])
                threshold, ridge = l1 * terms.weights[j], l2 * terms.ridges[j] * coef[j]
                pulls[j] = correlations[t, j] - ridge
                violations[j] = violation(
                    coef[j], pulls[j], threshold, terms.lower[j], terms.upper[j]
                )
                allowed = tol / 5 * (threshold + abs(ridge)) + noise / 2 * terms.norms[j]
                excess = abs(violations[j]) / (allowed + leeway * terms.ridges[j] + 1e-300)
                penalized_fit &= excess <= 1 or terms.ridges[j] == 0
                moving = excess > 1 or (coef[j] != 0 and terms.lower[j] < coef[j] < terms.upper[j])
                needed[j] = moving and terms.norms[j] > 0
                worst = max(worst, excess) if needed[j] else worst
                size += needed[j]
                uncovered |= needed[j] and not covered[j]
            # A loss that vanishes has no minimum, which the caller finds out.
            if worst <= 1 or iteration == max_iter or stalled > 10 or loss < 1e-40 * first_loss:
                break

            for j in range(m):
                goal[j] = coef[j]
                if leeway and penalized_fit and needed[j] and terms.ridges[j]:
                    needed[j], size = False, size - 1
            if size > len(free.members):
                trust = (
                    0.0
                    if samples.targets.kind == SQUARED
                    else 0.02
                    if length == 1 and iteration
                    else 0.1
                )
                reduction = min(max(0.1 / worst, trust), 0.1)
                iterative_step(
                    block,
                    _flagged(needed),
                    state.curvatures,
                    l1,
                    l2,
                    damping * curvature,
                    violations,
                    reduction,
                    goal,
                )
            else:
                # The iterations that a new Hessian would save, at three digits apiece.
                spent += (
                    max(1 + np.log10(worst / previous) / 3, 0.0) * (worst > 10)
                    if iteration
                    else 0.5
                )
                if uncovered or length < 1 or spent > cost / 3:
                    for j in range(m):
                        near = cost > 5 and abs(pulls[j]) > _NEARLY_IN * l1 * terms.weights[j]
                        covered[j] = needed[j] or (
                            near and terms.norms[j] > 0 and size < len(free.members)
                        )
                        size += covered[j] and not needed[j]
                    members, spent, free.state[0] = _flagged(covered), 0.0, 0
                    hessian, cost = local_hessian(
                        block, members, state.curvatures, l2, damping * curvature
                    )
                    cost += size**3 / (100 * m * n + 1e5)
                direct_step(hessian, free, terms, members, l1, pulls, noise, goal)
            previous = worst

            absolute, squares = penalty_parts(coef, terms, l1, l2)
            current, promised = loss + absolute + squares, -absolute
            for j in range(m):
                promised += l1 * terms.weights[j] * abs(goal[j]) - pulls[j] * (goal[j] - coef[j])
            _predict(block, samples, goal, trial.scores)
            absolute, squares = penalty_parts(goal, terms, l1, l2)
            loss, length = _loss(samples, trial), 1.0
            if not loss + absolute + squares <= current * (1 + 1e-12) + promised / 10:
                length = _search(block, samples, l1, l2, coef, goal, state, trial)
            for j in range(m):
                coef[j] = goal[j] if length == 1 else coef[j] + length * (goal[j] - coef[j])
            if length < 1:
                _predict(block, samples, coef, trial.scores)
                loss = _loss(samples, trial)
            state, trial = trial, state
            damping = (
                max(damping / 10, _LEAST_DAMPING)
                if length > 0.3
                else min(damping / max(length, 1e-8), 1e-2)
            )
            stalled = 0 if worst < best or -promised > 1e-13 * current else stalled + 1
            best = min(best, worst)

        losses[t], noises[t] = loss, noise
        for c in range(outputs):
            for i in range(n):
                residuals[t, c * n + i] = state.residuals[c, i]
    return Solved(coefs, correlations, residuals, state.scores, losses, noises)
