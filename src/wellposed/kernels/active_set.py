"""The elastic net on a Gram matrix, by an active-set Newton method.

On a *face* (a set of free coefficients with fixed signs) the objective is quadratic, so one
Cholesky solve minimizes it. Coefficients that reach zero or a bound leave the face, violators
join it, and the objective falls at every step.
"""

from typing import NamedTuple

import numpy as np

from wellposed.kernels.blas import add_multiple, dot, factor_rows
from wellposed.kernels.cholesky import (
    delete_row,
    solve_factored,
    substitute_backward,
    substitute_forward,
)
from wellposed.kernels.compiler import jit
from wellposed.kernels.optimality import EPSILON, Terms, face, rounding_noise, violation

_SOUND_PIVOT = 1e-7  # a column's squared distance from the others' span, over its squared length
_REUSED_ROWS = 200  # from this size on, refining on a stale factor beats making a new one
_STALENESS = 0.9  # how far above l2 the factor's may be, as a share of it
_BLOCK_ROWS = 8  # from this many new rows on, LAPACK beats substitution


class Face(NamedTuple):
    """The free coefficients, in the order of their Cholesky factor, which outlives a call."""

    members: np.ndarray
    signs: np.ndarray
    slopes: np.ndarray  # minus the gradient of the objective
    damping: np.ndarray  # what the factored matrix has on its diagonal beyond the Hessian
    factor: np.ndarray
    is_free: np.ndarray  # by column of the Gram matrix, like the next
    declined: np.ndarray
    state: np.ndarray  # the number of members, and the l2 that `damping` refers to


def empty_face(capacity: int, like: Face | None = None) -> Face:
    """Room for this many columns, with the contents of a smaller face if one is given."""
    free = Face(
        np.empty(capacity, np.int64), np.empty(capacity), np.empty(capacity), np.empty(capacity),
        np.empty((capacity, capacity)),
        np.empty(capacity, bool), np.empty(capacity, bool), np.zeros(2),
    )  # fmt: skip
    if like is not None:
        size = int(like.state[0])
        free.members[:size], free.damping[:size] = like.members[:size], like.damping[:size]
        free.factor[:size, :size], free.state[:] = like.factor[:size, :size], like.state
    return free


@jit
def _load_row(gram: np.ndarray, l2: float, free: Face, i: int) -> None:
    source, row, members = gram[free.members[i]], free.factor[i], free.members
    for j in range(i + 1):
        row[j] = source[np.uint64(members[j])]
    row[i] += l2
    free.damping[i] = 0.0


@jit
def _extend_factor(
    gram: np.ndarray, terms: Terms, l1: float, l2: float, free: Face, start: int, stop: int
) -> int:
    """Factor members `start:stop`, and return the size reached.

    A nearly dependent newcomer waits until it is the worst violator. If it is dependent to
    rounding, it is damped: the next step then runs along the dependency until a coefficient
    reaches zero. Where that would not lower the penalty, its violation is noise and it stays out.
    """
    L, members = free.factor, free.members
    if stop - start >= _BLOCK_ROWS:
        for i in range(start, stop):
            _load_row(gram, l2, free, i)
        sound = factor_rows(L, start, stop)
        for i in range(start, stop):
            sound = sound and L[i, i] ** 2 > _SOUND_PIVOT * gram[members[i], members[i]]
        if sound:
            return stop
    for i in range(start, stop):
        _load_row(gram, l2, free, i)
        substitute_forward(L, i, L[i])
        j, pivot = members[i], L[i, i] - dot(L[i], L[i], i)
        if pivot <= _SOUND_PIVOT * L[i, i]:
            if i > start and not free.is_free[j]:
                return i
            recipe = np.empty(i)  # this column as a combination of the others
            for k in range(i):
                recipe[k] = L[i, k]
            substitute_backward(L, i, recipe)
            magnitude, cost = terms.norms[j], terms.weights[j] * free.signs[i]
            gross = abs(cost)
            for k in range(i):
                magnitude += abs(recipe[k]) * terms.norms[members[k]]
                cost -= recipe[k] * terms.weights[members[k]] * free.signs[k]
                gross += abs(recipe[k]) * terms.weights[members[k]]
            floor = 8 * EPSILON * magnitude**2
            if pivot < floor:
                if (
                    not free.is_free[j]
                    and l1 * (cost * np.sign(free.slopes[i]) + 1e-12 * gross) >= 0
                ):
                    return i
                free.damping[i] = max(floor, -pivot) - pivot
        L[i, i] = np.sqrt(pivot + free.damping[i])
    return stop


@jit
def _remove(free: Face, size: int, place: int) -> None:
    delete_row(free.factor, size, place)
    for i in range(place, size - 1):
        free.members[i], free.slopes[i] = free.members[i + 1], free.slopes[i + 1]
        free.signs[i], free.damping[i] = free.signs[i + 1], free.damping[i + 1]


@jit
def _minimize_on_face(
    gram: np.ndarray, terms: Terms, l1: float, l2: float, coef: np.ndarray, free: Face, size: int
) -> int:
    """Take Newton steps, shrinking the face until one fits inside it. Returns the face's size."""
    members, slopes = free.members, free.slopes
    step, edges, reach = np.empty(size), np.empty(size), np.empty(size)
    blocked = np.empty(size, np.int64)
    while size:
        for i in range(size):
            step[i] = slopes[i]
        solve_factored(free.factor, size, step)
        count, length = 0, 1.0
        for i in range(size):
            j = members[i]
            low, high = face(free.signs[i], l1 * terms.weights[j], terms.lower[j], terms.upper[j])
            if coef[j] + step[i] < low or coef[j] + step[i] > high:
                blocked[count], edges[count] = i, low if step[i] < 0 else high
                reach[count] = min((edges[count] - coef[j]) / step[i], 1.0)
                length = min(length, reach[count])
                count += 1

        # Clipping the full step drops many coefficients at once. Take it if it gains more.
        clip = count > 1
        if clip:
            descent = curvature = dot(step, slopes, size)
            extent = 0.0
            for i in range(size):
                curvature -= free.damping[i] * step[i] ** 2
                extent += abs(step[i]) * terms.norms[members[i]]
            loss = 32 * EPSILON * extent**2  # a huge step along a dependency is all rounding
            for a in range(count):
                j, over = members[blocked[a]], (1 - reach[a]) * step[blocked[a]]
                loss += over * (l2 * over / 2 + free.damping[blocked[a]] * step[blocked[a]])
                for b in range(count):
                    loss += (
                        over * gram[j, members[blocked[b]]] * (1 - reach[b]) * step[blocked[b]] / 2
                    )
            clip = loss < (1 - length) * (descent - (1 + length) * curvature / 2)
        if clip:
            length = 1.0
        for i in range(size):
            coef[members[i]] += length * step[i]
            slopes[i] = (1 - length) * slopes[i] + length * free.damping[i] * step[i]
        if count == 0:
            break

        for a in range(count - 1, -1, -1):
            if reach[a] > length:
                continue
            j = members[blocked[a]]
            if clip:
                for i in range(size):
                    slopes[i] += gram[j, members[i]] * (coef[j] - edges[a])
            coef[j], free.is_free[j] = edges[a], False
            _remove(free, size, blocked[a])
            size -= 1
    return size


@jit
def _queue_violators(
    terms: Terms,
    l1: float,
    l2: float,
    coef: np.ndarray,
    correlations: np.ndarray,
    noise: float,
    free: Face,
    size: int,
) -> int:
    """Place the worst violators behind the face's members, worst first, and count them."""
    members, slopes, norms = free.members, free.slopes, terms.norms
    end = size
    for j in range(len(coef)):
        if not (free.is_free[j] or free.declined[j]):
            threshold, pull = l1 * terms.weights[j], correlations[j] - l2 * coef[j]
            slope = violation(coef[j], pull, threshold, terms.lower[j], terms.upper[j])
            if abs(slope) > noise * norms[j] + 1e-12 * threshold and norms[j] > 0:
                members[end], slopes[end] = j, slope
                end += 1
    count = min(end - size, 3 + size // 6)
    for i in range(size, size + count):
        worst = i
        for other in range(i + 1, end):
            if (
                abs(slopes[other]) * norms[members[worst]]
                > abs(slopes[worst]) * norms[members[other]]
            ):
                worst = other
        members[i], members[worst] = members[worst], members[i]
        slopes[i], slopes[worst] = slopes[worst], slopes[i]
        free.signs[i] = np.sign(coef[members[i]] if coef[members[i]] != 0 else slopes[i])
    return count


@jit
def _resume(terms: Terms, coef: np.ndarray, free: Face) -> tuple[int, int]:
    """Put the last call's face on `coef`. Returns its size, and how much of it is factored."""
    factored = int(free.state[0])
    for j in range(len(coef)):
        free.is_free[j] = coef[j] != 0 and terms.lower[j] < coef[j] < terms.upper[j]
        free.declined[j] = False  # here: is a member already
    for i in range(factored - 1, -1, -1):
        free.declined[free.members[i]] = True
        if not free.is_free[free.members[i]]:
            _remove(free, factored, i)
            factored -= 1
    size = factored
    for j in range(len(coef)):
        if free.is_free[j] and not free.declined[j]:
            free.members[size] = j
            size += 1
    return size, factored


@jit
def _absorb_l2(free: Face, size: int, l2: float) -> bool:
    """Count a small change in l2 as damping of the present factor. Returns whether that will do."""
    fall, free.state[1] = free.state[1] - l2, l2
    close = size >= _REUSED_ROWS
    for i in range(size):
        free.damping[i] += fall
        close &= -l2 / 4 < free.damping[i] < l2 * _STALENESS
    return close or fall == 0


@jit
def _unsettled(terms: Terms, l1: float, l2: float, noise: float, free: Face, size: int) -> bool:
    """Whether a stale factor has left a slope that further steps will remove."""
    for i in range(size):
        j = free.members[i]
        if (
            free.damping[i] < l2
            and abs(free.slopes[i]) > noise * terms.norms[j] + 1e-10 * l1 * terms.weights[j]
        ):
            return True
    return False


@jit
def _update_correlations(
    gram: np.ndarray,
    free: Face,
    size: int,
    start: np.ndarray,
    start_correlations: np.ndarray,
    coef: np.ndarray,
    correlations: np.ndarray,
) -> None:
    """Bring those off the face up to date, through the fewer of the rows on it and off it."""
    m = len(coef)
    change = np.empty(m)
    for j in range(m):
        change[j], correlations[j] = coef[j] - start[j], start_correlations[j]
    for j in range(m):
        if 3 * size < m:
            if change[j] != 0:
                add_multiple(correlations, -change[j], gram[j], m)
        elif not free.is_free[j]:
            correlations[j] -= dot(gram[j], change, m)


@jit
def solve_on_gram(
    gram: np.ndarray,
    free: Face,
    terms: Terms,
    start: np.ndarray,
    start_correlations: np.ndarray,
    l1s: np.ndarray,
    l2s: np.ndarray,
    target_norm: float,
    max_iter: int,
) -> np.ndarray:
    """One row of coefficients for each pair of penalties.

    The method works on the change from `start`, so a second call, with correlations from the
    true residual, refines away the rounding errors of the Gram matrix.
    """
    m, members = len(start), free.members
    coefs, coef, correlations = np.empty((len(l1s), m)), np.empty(m), np.empty(m)
    for j in range(m):
        coef[j], correlations[j] = start[j], start_correlations[j]
    size, factored = _resume(terms, coef, free)

    for t in range(len(l1s)):
        l1, l2 = l1s[t], l2s[t]
        for i in range(size):
            j = members[i]
            free.signs[i] = np.sign(coef[j]) if coef[j] != 0 else free.signs[i]
            free.slopes[i] = correlations[j] - l2 * coef[j] - l1 * terms.weights[j] * free.signs[i]
        factored = size if t else factored
        _extend_factor(gram, terms, l1, l2, free, factored * _absorb_l2(free, factored, l2), size)
        for j in range(m):
            free.declined[j] = False
        noise, refining = 0.0, False
        for iteration in range(max_iter):
            size = _minimize_on_face(gram, terms, l1, l2, coef, free, size)
            last = iteration == max_iter - 1
            if refining and not last and _unsettled(terms, l1, l2, noise, free, size):
                continue
            _update_correlations(gram, free, size, start, start_correlations, coef, correlations)
            if last:
                break
            noise = rounding_noise(coef, terms.norms, target_norm) / 2
            count = _queue_violators(terms, l1, l2, coef, correlations, noise, free, size)
            refining = count == 0
            if refining and not _unsettled(terms, l1, l2, noise, free, size):
                break
            grown = _extend_factor(gram, terms, l1, l2, free, size, size + count)
            if count and grown == size:
                free.declined[members[size]] = True
            for i in range(size, grown):
                free.is_free[members[i]] = True
            size = grown
        for i in range(size):
            j = members[i]
            correlations[j] = free.slopes[i] + l2 * coef[j] + l1 * terms.weights[j] * free.signs[i]
        for j in range(m):
            coefs[t, j] = coef[j]
    free.state[0] = size
    return coefs


@jit
def store_products(gram: np.ndarray, places: np.ndarray, products: np.ndarray) -> None:
    """Write these rows of a symmetric matrix, and the matching columns."""
    count, m = products.shape
    for k in range(count):
        row = gram[places[k]]
        for j in range(m):
            row[j] = products[k, j]
    for j in range(m):
        row = gram[j]
        for k in range(count):
            row[np.uint64(places[k])] = products[k, j]
