"""The free coefficients of the active-set method, and the upkeep of their Cholesky factor."""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from wellposed.kernels.blas import dot, factor_rows
from wellposed.kernels.cholesky import delete_row, substitute_backward, substitute_forward
from wellposed.kernels.compiler import jit
from wellposed.kernels.optimality import EPSILON, Terms

_SOUND_PIVOT = 1e-7  # a column's squared distance from the others' span, over its squared length
_REUSED_ROWS = 200  # from this size on, refining on a stale factor beats making a new one
STALENESS = 3.0  # how far above l2 the factor's may be, as a multiple of it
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


@register_jitable
def empty_face(capacity: int) -> Face:
    """Room for this many columns."""
    return Face(
        np.empty(capacity, np.int64), np.empty(capacity), np.empty(capacity), np.empty(capacity),
        np.empty((capacity, capacity)),
        np.empty(capacity, np.bool_), np.empty(capacity, np.bool_), np.zeros(2),
    )  # fmt: skip


def enlarged(small: Face, capacity: int) -> Face:
    free, size = empty_face(capacity), int(small.state[0])
    free.members[:size], free.damping[:size] = small.members[:size], small.damping[:size]
    free.factor[:size, :size], free.state[:] = small.factor[:size, :size], small.state
    return free


@jit
def _load_row(gram: np.ndarray, l2: float, free: Face, i: int) -> None:
    source, row, members = gram[free.members[i]], free.factor[i], free.members
    for j in range(i + 1):
        row[j] = source[np.uint64(members[j])]
    row[i] += l2
    free.damping[i] = 0.0


@jit
def extend_factor(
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
def remove_member(free: Face, size: int, place: int) -> None:
    delete_row(free.factor, size, place)
    for i in range(place, size - 1):
        free.members[i], free.slopes[i] = free.members[i + 1], free.slopes[i + 1]
        free.signs[i], free.damping[i] = free.signs[i + 1], free.damping[i + 1]


@jit
def resume(terms: Terms, coef: np.ndarray, free: Face) -> tuple[int, int]:
    """Put the last call's face on `coef`. Returns its size, and how much of it is factored."""
    factored = int(free.state[0])
    for j in range(len(coef)):
        free.is_free[j] = coef[j] != 0 and terms.lower[j] < coef[j] < terms.upper[j]
        free.declined[j] = False  # here: is a member already
    for i in range(factored - 1, -1, -1):
        free.declined[free.members[i]] = True
        if not free.is_free[free.members[i]]:
            remove_member(free, factored, i)
            factored -= 1
    size = factored
    for j in range(len(coef)):
        if free.is_free[j] and not free.declined[j]:
            free.members[size] = j
            size += 1
    return size, factored


@jit
def absorb_l2(free: Face, size: int, l2: float) -> bool:
    """Count a small change in l2 as damping of the present factor. Returns whether that will do."""
    fall, free.state[1] = free.state[1] - l2, l2
    close = size >= _REUSED_ROWS
    for i in range(size):
        free.damping[i] += fall
        close &= -l2 / 4 < free.damping[i] < l2 * STALENESS
    return close or fall == 0
