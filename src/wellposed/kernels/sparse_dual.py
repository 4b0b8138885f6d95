"""The dual of a hinge loss with plain ridge, on sparse samples.

Coordinate descent finds which duals lie at their bounds, and conjugate gradients converge on the
others. The intercept is the multiplier of `duals @ pushes == 0`. Descent estimates it with a
penalty on the imbalance; conjugate gradients keep the balance exactly.
"""

from typing import NamedTuple

import numpy as np

from wellposed.kernels.blas import add_multiple, dot
from wellposed.kernels.compiler import jit
from wellposed.kernels.sparse import SparseColumns, add_stored, stored_dot

_LEAST_SWEEPS, _MOST_SWEEPS = 4, 20  # between runs of conjugate gradients
_SETTLED = 0.01  # the share of the duals in a sweep that may still meet or leave a bound
_OVERSHOOT = 0.3  # stop once the face is this much as wrong as the solution on it
_BALANCERS = 100  # the penalty on the imbalance is as stiff as so many samples together


class Dual(NamedTuple):
    """Minimize `(|coef|^2 + ridge * |duals|^2) / 2 - margins @ duals` from zero to `upper`."""

    samples: SparseColumns  # `coef` is `samples @ (signs * duals)`
    signs: np.ndarray
    pushes: np.ndarray  # zero without an intercept
    margins: np.ndarray
    upper: np.ndarray
    diagonal: np.ndarray  # of the Hessian
    ridge: float
    stiffness: float  # of the penalty on the imbalance, at most


@jit
def _shuffle(order: np.ndarray, seed: int) -> None:
    """In any one order, descent crawls on samples that share a direction."""
    state = np.uint64(seed)
    for i in range(1, len(order)):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = (state >> np.uint64(32)) * np.uint64(i + 1) >> np.uint64(32)
        order[i], order[other] = order[other], order[i]


@jit
def _pull(dual: Dual, i: int, duals: np.ndarray, coef: np.ndarray, intercept: float) -> float:
    score = dual.signs[i] * stored_dot(dual.samples, i, coef) + dual.pushes[i] * intercept
    return dual.margins[i] - dual.ridge * duals[i] - score


@jit
def _sweep(
    dual: Dual,
    order: np.ndarray,
    duals: np.ndarray,
    coef: np.ndarray,
    intercept: float,
    stiffness: float,
    doubt: float,
) -> tuple[float, float, float, int, int]:
    """Minimize along each dual in `order`, and move to its front those that may move again.

    Those are the ones not held at a bound by a gain beyond `doubt`. Returns the intercept, the
    gap that was met on the way, the mean gain, their number, and how many met or left a bound.
    """
    intercept += stiffness * dot(dual.pushes, duals, len(duals))
    gap, squares, moved, kept, changed = 0.0, 0.0, 0, 0, 0
    for place, i in enumerate(order):
        pull, old, top = _pull(dual, i, duals, coef, intercept), duals[i], dual.upper[i]
        curvature = dual.diagonal[i] + stiffness * dual.pushes[i] ** 2
        new = min(max(old + pull / curvature, 0.0), top)
        if new != old:
            duals[i], squares, moved = new, squares + pull**2 / curvature, moved + 1
            add_stored(dual.samples, i, dual.signs[i] * (new - old), coef)
            intercept += stiffness * dual.pushes[i] * (new - old)
            changed += (0 < old < top) != (0 < new < top)
            if dual.ridge:
                gap += pull**2 / dual.ridge / 2
            else:
                gap += pull * ((top if pull > 0 else 0.0) - old)
        if new != old or 0 < old < top or pull**2 <= doubt * curvature:
            order[kept], order[place] = i, order[kept]
            kept += 1
    return intercept, gap, squares / max(moved, 1), kept, changed


@jit
def _face_step(
    dual: Dual,
    free: np.ndarray,
    duals: np.ndarray,
    coef: np.ndarray,
    intercept: float,
    reduction: float,
) -> tuple[np.ndarray, float]:
    """Toward the balanced minimum over these duals, perhaps past their bounds; its intercept."""
    size, image = len(free), np.empty(len(coef))
    slopes, curved, step = np.empty(size), np.empty(size), np.zeros(size)
    pushes, inverse, direction = np.empty(size), np.empty(size), np.empty(size)
    weight = 1e-300
    for a, i in enumerate(free):
        slopes[a] = _pull(dual, i, duals, coef, intercept)
        pushes[a], inverse[a] = dual.pushes[i], 1 / dual.diagonal[i]
        weight += pushes[a] ** 2 * inverse[a]
    imbalance = dot(dual.pushes, duals, len(duals))
    for a in range(size):  # the first step only restores the balance
        direction[a] = -imbalance * (pushes[a] * inverse[a] / weight)
    fit, goal, steps = np.inf, 0.0, 0
    while steps < 50 + size:
        image[:], flat = 0.0, 0.0
        for a, i in enumerate(free):
            add_stored(dual.samples, i, dual.signs[i] * direction[a], image)
            flat += 1e-11 * direction[a] ** 2 * dual.diagonal[i]
        for a, i in enumerate(free):
            curved[a] = dual.signs[i] * stored_dot(dual.samples, i, image)
            curved[a] += dual.ridge * direction[a]
        curvature = dot(direction, curved, size)
        if steps and not curvature > flat:  # dependent samples: the face has no minimum
            break
        length = fit / curvature if steps else 1.0
        add_multiple(step, length, direction, size)
        add_multiple(slopes, -length, curved, size)
        shift = 0.0
        for a in range(size):
            shift += pushes[a] * inverse[a] * slopes[a]
        add_multiple(slopes, -shift / weight, pushes, size)
        intercept, last, fit, outside = intercept + shift / weight, fit, 0.0, 0.0
        for a, i in enumerate(free):
            fit += slopes[a] ** 2 * inverse[a]
            point = duals[i] + step[a]
            outside += (point - min(max(point, 0.0), dual.upper[i])) ** 2 * dual.diagonal[i]
        goal, steps = goal if steps else fit * reduction**2, steps + 1
        if not fit > goal or outside > _OVERSHOOT * fit:
            break
        for a in range(size):
            direction[a] = slopes[a] * inverse[a] + fit / last * direction[a]
    return step, intercept


@jit
def _advance(
    dual: Dual,
    free: np.ndarray,
    step: np.ndarray,
    duals: np.ndarray,
    coef: np.ndarray,
    intercept: float,
    stiffness: float,
) -> float:
    """Take as much of the step, clipped, as halving finds to pay. Returns that share."""
    image, moves, share = np.empty(len(coef)), np.empty(len(free)), 1.0
    imbalance = dot(dual.pushes, duals, len(duals))
    for _ in range(8):
        image[:], rise, size, tilt = 0.0, 0.0, 0.0, 0.0
        for a, i in enumerate(free):
            moves[a] = move = min(max(share * step[a], -duals[i]), dual.upper[i] - duals[i])
            add_stored(dual.samples, i, dual.signs[i] * move, image)
            rise += move * (dual.ridge * (duals[i] + move / 2) - dual.margins[i])
            size += abs(move * dual.margins[i])
            tilt += move * dual.pushes[i]
        rise += dot(image, coef, len(coef)) + dot(image, image, len(coef)) / 2
        rise += tilt * (intercept + stiffness * (imbalance + tilt / 2))
        if rise <= 1e-13 * size:
            add_multiple(coef, 1.0, image, len(coef))
            for a, i in enumerate(free):
                duals[i] = min(max(duals[i] + moves[a], 0.0), dual.upper[i])
            return share
        share /= 2
    return 0.0


@jit
def solve_sparse_dual(
    dual: Dual, duals: np.ndarray, intercept: float, enough: float, rounds: int
) -> float:
    """Minimize in place until the gap seems to be `enough`. Returns the intercept."""
    coef, order, count = np.zeros(dual.samples.n_rows), np.empty(len(duals), np.int64), 0
    for i in range(len(duals)):
        if duals[i] != 0:
            add_stored(dual.samples, i, dual.signs[i] * duals[i], coef)
        order[count] = i
        count += dual.diagonal[i] > 0 or dual.pushes[i] != 0
    order, doubt, free = order[:count], np.inf, np.empty(count + 1, np.int64)
    stiffness = dual.stiffness * _BALANCERS / max(count, _BALANCERS)
    for done in range(rounds):
        kept = count
        for sweep in range(_MOST_SWEEPS):
            _shuffle(order[:kept], done * _MOST_SWEEPS + sweep)
            intercept, gap, doubt, kept, changed = _sweep(
                dual, order[:kept], duals, coef, intercept, stiffness, doubt
            )
            if sweep == 0 and gap <= enough:
                return intercept
            stiffness = dual.stiffness * _BALANCERS / max(kept, _BALANCERS)
            if changed <= _SETTLED * kept and sweep >= _LEAST_SWEEPS - 1:
                break
        size = 0
        for i in range(len(duals)):
            free[size] = i
            size += 0 < duals[i] < dual.upper[i] and dual.diagonal[i] > 0
        needed = np.sqrt(enough / gap) if dual.ridge else enough / gap
        reduction = min(max(needed / 3, 1e-2 if changed else 1e-9), 0.3)
        step, moved = _face_step(dual, free[:size], duals, coef, intercept, reduction)
        share = _advance(dual, free[:size], step, duals, coef, moved, stiffness)
        intercept += share * (moved - intercept)
    return intercept
