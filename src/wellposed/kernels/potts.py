"""The Potts model on a line, exactly: the best cut of a signal into constant pieces.

Each kernel fills `best[t] = min over s < t of opening[s] + alpha + cost(s, t)`, and `starts[t]`
with that s. With `opening` and `best` the same array, alpha is the price of a jump. With two
arrays, `best` may use one jump more than `opening`. y is channels by points, with positive weights.
Each returns its work, as pairs of a point and a candidate.
"""

import numpy as np

from wellposed.kernels.compiler import difference, jit

_BLOCK = 32  # points that the candidates meet in one vectorized loop, between two prunings
_RIVALS = 6  # earlier candidates that may prune one


@jit
def _absorb(y: np.ndarray, at: int, weight: float, mean: np.ndarray, mass: float) -> float:
    """Move the mean of a piece of this mass to take in a point; return the cost that it adds."""
    share, squares = weight / (mass + weight), 0.0
    for c in range(len(mean)):
        step = difference(y[c, at], mean[c])
        mean[c] = mean[c] + share * step if mass else y[c, at]
        squares += step * step
    return mass * share * squares / 2


@jit
def cut_squared(
    y: np.ndarray,
    weights: np.ndarray,
    alpha: float,
    opening: np.ndarray,
    best: np.ndarray,
    starts: np.ndarray,
) -> int:
    """For the squared loss. A candidate start is a bowl, its cost as a function of the level.

    It can win only at levels where it is below a fresh start, which form a ball. It is dropped
    once that ball is empty, or lies within the ball of an earlier candidate.
    """
    channels, n = y.shape
    places, means = np.empty(n, np.int64), np.empty((n, channels))
    masses, costs, radii = np.empty(n), np.empty(n), np.empty(n)
    run_means, mean = np.empty((channels, _BLOCK)), np.zeros(channels)
    run_masses, run_costs, squares = np.empty(_BLOCK), np.empty(_BLOCK), np.empty(_BLOCK)
    count = work = 0
    for first in range(0, n, _BLOCK):
        size = min(_BLOCK, n - first)
        last, mass, cost = first + size, 0.0, 0.0
        lowest, winners = best[first + 1 : last + 1], starts[first + 1 : last + 1]
        for j in range(size):
            cost += _absorb(y, first + j, weights[first + j], mean, mass)
            mass += weights[first + j]
            run_masses[j], run_costs[j] = mass, cost
            lowest[j], winners[j] = opening[first] + alpha + cost, first
            for c in range(channels):
                run_means[c, j] = mean[c]
        for k in range(count - 1, -1, -1):
            own_mass, own_cost, place = masses[k], costs[k], places[k]
            for c in range(channels):
                level = means[k, c]
                for j in range(size):
                    squares[j] = (squares[j] if c else 0.0) + (run_means[c, j] - level) ** 2
                means[k, c] += mass / (mass + own_mass) * difference(mean[c], level)
            for j in range(size):
                joint = own_mass * run_masses[j] / (own_mass + run_masses[j])
                cost = own_cost + run_costs[j] + joint * squares[j] / 2
                winners[j] = place if cost <= lowest[j] else winners[j]
                lowest[j] = min(lowest[j], cost)
                squares[j] = cost
            masses[k], costs[k] = own_mass + mass, squares[size - 1]
        work += count * size
        for start in range(first + 1, last):
            entry = opening[start] + alpha
            if entry >= best[last]:  # costs only rise, so no later start wins in this block
                break
            mass = 0.0
            for at in range(start, last):
                entry += _absorb(y, at, weights[at], mean, mass)
                mass += weights[at]
                work += 1
                if entry < best[at + 1]:
                    best[at + 1], starts[at + 1] = entry, start
                elif entry >= best[last]:
                    break
        mass = cost = 0.0
        for at in range(last - 1, first - 1, -1):
            cost += _absorb(y, at, weights[at], mean, mass)
            mass += weights[at]
            k = count + at - first
            places[k], masses[k], costs[k] = at, mass, opening[at] + alpha + cost
            for c in range(channels):
                means[k, c] = mean[c]
        count = _prune(places, means, masses, costs, radii, count + size, opening[last] + alpha)
    return work


@jit
def _prune(
    places: np.ndarray,
    means: np.ndarray,
    masses: np.ndarray,
    costs: np.ndarray,
    radii: np.ndarray,
    count: int,
    fresh: float,
) -> int:
    kept = 0
    for k in range(count):
        if costs[k] >= fresh:
            continue
        radius, covered = np.sqrt(2 * (fresh - costs[k]) / masses[k]), False
        for rival in range(max(kept - _RIVALS, 0), kept):
            room, distance = radii[rival] - radius, 0.0
            for c in range(means.shape[1]):
                distance += (means[rival, c] - means[k, c]) ** 2
            covered |= room * abs(room) >= distance
        places[kept], masses[kept], costs[kept] = places[k], masses[k], costs[k]
        radii[kept] = radius
        for c in range(means.shape[1]):
            means[kept, c] = means[k, c]
        kept += not covered
    return kept


@jit
def cut_lines(y: np.ndarray, alpha: float, out: np.ndarray) -> None:
    """The squared-loss optimum of each signal in an array of lines by channels by points."""
    n = y.shape[2]
    weights, best, starts = np.ones(n), np.full(n + 1, -alpha), np.empty(n + 1, np.int32)
    for line in range(len(y)):
        cut_squared(y[line], weights, alpha, best, best, starts)
        end = n
        while end:
            for c in range(y.shape[1]):
                out[line, c, starts[end] : end] = y[line, c, starts[end] : end].mean()
            end = starts[end]


@jit
def trace(starts: np.ndarray) -> np.ndarray:
    """Where the pieces begin. The k-th piece from the end is read from row k, or the last row."""
    found, end, count = np.empty(starts.shape[1], np.int64), starts.shape[1] - 1, 0
    while end:
        end = starts[min(count, len(starts) - 1), end]
        count += 1
        found[len(found) - count] = end
    return found[len(found) - count :].copy()
