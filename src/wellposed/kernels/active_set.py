"""The elastic net on a Gram matrix, by an active-set Newton method.

On a *face* (a set of free coefficients with fixed signs) the objective is quadratic, so one
Cholesky solve minimizes it. Coefficients that reach zero or a bound leave the face, violators
join it, and the objective falls at every step.
"""

import numpy as np

from wellposed.kernels.blas import add_multiple, dot
from wellposed.kernels.cholesky import solve_factored
from wellposed.kernels.compiler import jit
from wellposed.kernels.face import STALENESS, Face, absorb_l2, extend_factor, remove_member, resume
from wellposed.kernels.optimality import EPSILON, Terms, face, rounding_noise, violation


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
            remove_member(free, size, blocked[a])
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
            if abs(slope) > noise * norms[j] + 1e-12 * abs(threshold) and norms[j] > 0:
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
def _unsettled(terms: Terms, l1: float, l2: float, noise: float, free: Face, size: int) -> bool:
    """Whether a stale factor has left a slope that further steps will remove."""
    for i in range(size):
        j = free.members[i]
        if (
            free.damping[i] < STALENESS * l2
            and abs(free.slopes[i]) > noise * terms.norms[j] + 1e-10 * abs(l1) * terms.weights[j]
        ):
            return True
    return False


@jit
def _refine(
    terms: Terms, l1: float, l2: float, noise: float, coef: np.ndarray, free: Face, size: int
) -> None:
    """Conjugate gradients on the face, with the stale factor as preconditioner, up to any edge.

    The Hessian is the factored matrix less the damping, so its products come for nothing.
    """
    slopes, members, fit = free.slopes, free.members, np.inf
    scaled, direction, factored, curved = (
        np.empty(size),
        np.zeros(size),
        np.zeros(size),
        np.empty(size),
    )
    for _ in range(30):
        for i in range(size):
            scaled[i] = slopes[i]
        solve_factored(free.factor, size, scaled)
        last, fit = fit, dot(slopes, scaled, size)
        for i in range(size):
            direction[i] = scaled[i] + fit / last * direction[i]
            factored[i] = slopes[i] + fit / last * factored[i]
            curved[i] = factored[i] - free.damping[i] * direction[i]
        length = fit / dot(direction, curved, size)
        for i in range(size):
            j = members[i]
            low, high = face(free.signs[i], l1 * terms.weights[j], terms.lower[j], terms.upper[j])
            if not (0 < length < 10 and low < coef[j] + length * direction[i] < high):
                return
        for i in range(size):
            coef[members[i]] += length * direction[i]
            slopes[i] -= length * curved[i]
        if not _unsettled(terms, l1, l2, noise, free, size):
            return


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
    size, factored = resume(terms, coef, free)

    for t in range(len(l1s)):
        l1, l2 = l1s[t], l2s[t]
        for i in range(size):
            j = members[i]
            free.signs[i] = np.sign(coef[j]) if coef[j] != 0 else free.signs[i]
            free.slopes[i] = correlations[j] - l2 * coef[j] - l1 * terms.weights[j] * free.signs[i]
        factored = size if t else factored
        extend_factor(gram, terms, l1, l2, free, factored * absorb_l2(free, factored, l2), size)
        for j in range(m):
            free.declined[j] = False
        noise, refining = 0.0, False
        for iteration in range(max_iter):
            if refining:
                _refine(terms, l1, l2, noise, coef, free, size)
            if not refining or _unsettled(terms, l1, l2, noise, free, size):
                size = _minimize_on_face(gram, terms, l1, l2, coef, free, size)
            _update_correlations(gram, free, size, start, start_correlations, coef, correlations)
            if iteration == max_iter - 1:
                break
            noise = rounding_noise(coef, terms.norms, target_norm) / 2
            count = _queue_violators(terms, l1, l2, coef, correlations, noise, free, size)
            refining = count == 0
            if refining and not _unsettled(terms, l1, l2, noise, free, size):
                break
            grown = extend_factor(gram, terms, l1, l2, free, size, size + count)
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
