"""Proximal Newton for any smooth loss on a working set.

Columns carry the root weights of their view, and so do the residuals that leave this module.
A Hessian is reused, across path points too, for as long as that is cheaper than a new one.
"""

from typing import NamedTuple

import numpy as np

from wellposed.kernels.blocks import add_column, column_dot, product_effort
from wellposed.kernels.compiler import jit
from wellposed.kernels.face import Face
from wellposed.kernels.losses import (
    HINGE,
    HUBER,
    SQUARED,
    SQUARED_HINGE,
    State,
    Targets,
    evaluate,
    new_state,
)
from wellposed.kernels.newton_steps import Block, direct_step, iterative_step, local_hessian
from wellposed.kernels.optimality import EPSILON, Terms, face, penalty_parts, violation
from wellposed.kernels.sparse_step import descent_step, suits_descent

_LEAST_DAMPING = 1e-13
_MOST_GROWTH = 100.0  # of the largest score, in one step of the hinge
_LEAST_CREDIT = 25  # steps of conjugate gradients
_DESCENT_CREDIT = 300  # passes for one point, before a factor takes over
_NEARLY_IN = 0.9  # share of its threshold from which a column joins a costly Hessian in advance


class Samples(NamedTuple):
    targets: Targets
    root_weights: np.ndarray
    offsets: np.ndarray  # outputs by samples


class Slopes(NamedTuple):
    """One entry for each variable."""

    pulls: np.ndarray  # minus the gradient of the loss and the L2 term
    violations: np.ndarray
    moving: np.ndarray  # whether the next step may change it


class Solved(NamedTuple):
    """One row for each pair of penalties."""

    coefs: np.ndarray
    correlations: np.ndarray
    residuals: np.ndarray
    scores: np.ndarray  # of the last pair
    losses: np.ndarray
    noises: np.ndarray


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
    evaluate(samples.targets, state)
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
    if kind in (HINGE, HUBER, SQUARED_HINGE):  # these can be flat everywhere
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
    """The share of the way to `goal` where the slope vanishes. `trial` starts at `goal`."""
    outputs, n = state.scores.shape
    change = np.empty((outputs, n))
    for c in range(outputs):
        for i in range(n):
            change[c, i] = trial.scores[c, i] - state.scores[c, i]
    first = falling = _slope(block, samples, l1, l2, coef, goal, 0.0, state, change)
    short, long, length, rising = 0.0, 1.0, 1.0, np.inf
    for attempt in range(60 if first < 0 else 0):
        slope = _slope(block, samples, l1, l2, coef, goal, length, trial, change)
        if slope <= 0 and (slope > first / 10 or length > 0.9 * long or attempt == 59):
            break
        if slope > 0 or slope != slope:
            long, rising = length, slope
        else:
            short, falling = length, slope
        share = falling / (falling - rising) if rising < np.inf else 0.0
        if attempt % 2:  # the secant alone can crawl where the slope has kinks
            share = 0.5 if short else 0.01
        length = short + (long - short) * min(max(share, 0.01), 0.9) if attempt < 58 else short
        for c in range(outputs):
            for i in range(n):
                trial.scores[c, i] = state.scores[c, i] + length * change[c, i]
        _loss(samples, trial)
    return length if first < 0 else 0.0


@jit
def _longest(state: State, trial: State) -> float:
    """The share of a step that keeps the scores' digits. Past the margin, no search stops it."""
    size, change = 1.0, 1e-300
    for i, score in enumerate(state.scores[0]):
        size, change = max(size, abs(score)), max(change, abs(trial.scores[0, i] - score))
    return _MOST_GROWTH * size / change


@jit
def _flagged(flags: np.ndarray) -> np.ndarray:
    places, count = np.empty(len(flags), np.int64), 0
    for j in range(len(flags)):
        places[count] = j
        count += flags[j]
    return places[:count]


@jit
def _examine(
    terms: Terms,
    l1: float,
    l2: float,
    coef: np.ndarray,
    correlations: np.ndarray,
    tol: float,
    noise: float,
    enough: float,
    slopes: Slopes,
) -> float:
    """Fill `slopes`, and return the worst violation over its allowance.

    With `enough` above zero, the variables under a ridge are judged together by their gap, and
    left alone once it is that small.
    """
    worst = squares = 0.0
    for j in range(len(coef)):
        b, low, high, threshold = coef[j], terms.lower[j], terms.upper[j], l1 * terms.weights[j]
        ridge = l2 * terms.ridges[j] * b
        slopes.pulls[j] = correlations[j] - ridge
        slopes.violations[j] = slope = violation(b, slopes.pulls[j], threshold, low, high)
        allowed = tol / 5 * (threshold + abs(ridge)) + noise / 2 * terms.norms[j] + 1e-300
        slopes.moving[j] = terms.norms[j] > 0 and (
            abs(slope) > allowed or (b != 0 and low < b < high)
        )
        if slopes.moving[j] and enough and terms.ridges[j]:
            squares += slope**2
        elif slopes.moving[j]:
            worst = max(worst, abs(slope) / allowed)
    if enough and squares > 2 * l2 * enough:
        return np.sqrt(squares / (2 * l2 * enough))
    for j in range(len(coef) if enough else 0):
        slopes.moving[j] &= terms.ridges[j] == 0
    return worst


@jit
def _cover(terms: Terms, l1: float, slopes: Slopes, room: int, covered: np.ndarray) -> np.ndarray:
    """The variables of a new Hessian: those that move, and up to `room` that soon may."""
    for j in range(len(covered)):
        near = abs(slopes.pulls[j]) > _NEARLY_IN * l1 * terms.weights[j] and terms.norms[j] > 0
        covered[j] = slopes.moving[j] or (near and room > 0)
        room -= covered[j] and not slopes.moving[j]
    return _flagged(covered)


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
    roughness: float,
) -> tuple[np.ndarray, ...]:
    """The fields of `Solved`. `free` is scratch space, and bounds a Hessian's size.

    It stops early after a full step that gains under this `roughness` of what all have gained.
    """
    m, count, terms, (outputs, n) = len(start), len(l1s), block.terms, samples.offsets.shape
    coefs, correlations = np.empty((count, m)), np.empty((count, m))
    residuals, losses, noises = np.empty((count, outputs * n)), np.empty(count), np.empty(count)
    state, trial = new_state(np.empty((outputs, n))), new_state(np.empty((outputs, n)))
    goal, covered = np.empty(m), np.zeros(m, np.bool_)
    slopes = Slopes(np.empty(m), np.empty(m), np.empty(m, np.bool_))
    hessian, members = np.empty((0, 0)), _flagged(covered)
    cost, spent, damping, limit = 0.0, 0.0, _LEAST_DAMPING, len(free.members)
    iterated, hard = 0, np.bool_(False)

    for t in range(count):
        l1, l2, coef = l1s[t], l2s[t], coefs[t]
        last, before = coefs[t - 1] if t else start, coefs[t - 2] if t > 1 else start
        is_near = t > 0 and l1 + l2 > 0.7 * (l1s[t - 1] + l2s[t - 1])
        for j in range(m):  # on a fine grid, go on as before
            low, high = face(last[j], l1 * terms.weights[j], terms.lower[j], terms.upper[j])
            onward = min(max(2 * last[j] - before[j], low), high)
            coef[j] = onward if is_near and last[j] != 0 else last[j]
        _predict(block, samples, coef, state.scores)
        loss = first_loss = _loss(samples, state)
        previous = best = np.inf
        gained, most_steps = 0.0, max_iter
        stalled, descended, length, noise = 0, 0, 1.0, 0.0
        for iteration in range(max_iter + 1):
            noise, curvature = _scales(block, samples, state, coef)
            current, ridge = loss + sum(penalty_parts(coef, terms, l1, l2)), damping * curvature
            enough = tol / 10 * current if l1 == 0 < l2 and m > limit else 0.0
            for j in range(m):
                correlations[t, j] = column_dot(block.columns, j, state.residuals[block.outputs[j]])
                goal[j] = coef[j]
            worst = _examine(terms, l1, l2, coef, correlations[t], tol, noise, enough, slopes)
            # An objective that vanishes has no minimum, which the caller finds out.
            is_stuck = stalled > 10 or current < 1e-40 * first_loss
            if worst <= 1 or iteration == most_steps or is_stuck:
                break

            moving = _flagged(slopes.moving)
            # Conjugate gradients go first, until they have cost as much as one factor.
            credit = len(moving) ** 3 / (100 * product_effort(block.columns) + 1e5) - iterated
            is_patient = len(moving) > limit or descended < _DESCENT_CREDIT + 3 * credit
            is_fresh = outputs == 1 and l1 > 0 and not len(members)
            if is_fresh and is_patient and suits_descent(block.columns, moving):
                slack = max(0.3, worst * min(0.1, max(np.sqrt(worst * tol / 5), 1e-3)))
                passes, hard = descent_step(
                    block.columns, terms, moving, state.curvatures[0], l1, l2, ridge,
                    slopes.pulls, slack * tol, slack * noise / 4, hard, goal,
                )  # fmt: skip
                descended += passes
            elif len(moving) > limit or (credit > _LEAST_CREDIT and not len(members)):
                trust = 0.02 if length == 1 and iteration else 0.1  # in the quadratic model
                reduction = max(0.3 / worst, 0.0 if samples.targets.kind == SQUARED else trust)
                most = np.int64(10_000 if len(moving) > limit else credit)
                iterated += iterative_step(
                    block,
                    moving,
                    state.curvatures,
                    l1,
                    l2,
                    ridge,
                    slopes.violations,
                    min(reduction, 0.1),
                    most,
                    goal,
                )
            else:
                # The iterations that a new Hessian would save, at three digits apiece.
                lost = max(1 + np.log10(worst / previous) / 3, 0.0) * (worst > 10)
                spent += lost if iteration else 0.5
                stale = length < 1 or spent > cost / 3
                for j in moving:
                    stale |= not covered[j]
                if stale:
                    members = _cover(
                        terms, l1, slopes, limit - len(moving) if cost > 5 else 0, covered
                    )
                    hessian, cost = local_hessian(block, members, state.curvatures, l2, ridge)
                    cost += len(members) ** 3 / (100 * m * n + 1e5)  # of factoring it
                    spent = free.state[0] = 0.0
                direct_step(hessian, free, terms, members, l1, slopes.pulls, noise, goal)

            promised = 0.0
            for j in range(m):
                promised += l1 * terms.weights[j] * (abs(goal[j]) - abs(coef[j]))
                promised -= slopes.pulls[j] * (goal[j] - coef[j])
            _predict(block, samples, goal, trial.scores)
            loss, length = _loss(samples, trial), 1.0
            reached = loss + sum(penalty_parts(goal, terms, l1, l2))
            longest = _longest(state, trial) if samples.targets.kind == HINGE else 1.0
            if not reached <= current * (1 + 1e-12) + min(promised, 0.0) / 10:
                length = _search(block, samples, l1, l2, coef, goal, state, trial)
            length = min(length, longest)
            for j in range(m):
                coef[j] = goal[j] if length == 1 else coef[j] + length * (goal[j] - coef[j])
            if length < 1:
                _predict(block, samples, coef, trial.scores)
                loss = _loss(samples, trial)
            state, trial = trial, state
            gained -= length * promised
            if roughness and length == 1 and -promised < roughness * gained:
                most_steps = iteration + 1
            damping *= 0.1 if length > 0.3 else 1 / max(length, 1e-8)
            damping = min(max(damping, _LEAST_DAMPING), 1e-2)
            stalled = 0 if worst < best or -promised > 1e-13 * current else stalled + 1
            previous, best = worst, min(best, worst)

        losses[t], noises[t] = loss, noise
        for c in range(outputs):
            for i in range(n):
                residuals[t, c * n + i] = state.residuals[c, i]
    return coefs, correlations, residuals, state.scores, losses, noises
