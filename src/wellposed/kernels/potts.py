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
def _grow(
    y: np.ndarray, weights: np.ndarray, first: int, step: int, size: int, run: np.ndarray
) -> None:
    """The mass, cost and means, as rows of `run`, of a piece that grows from one point.

    Updating the means, and not sums of squares, keeps small steps exact beside huge ones.
    """
    mass = 0.0
    for j in range(size):
        mass += weights[np.uint64(first + j * step)]
        run[0, j], run[1, j] = mass, 0.0
    for c in range(len(y)):
        mean, cost, mass = y[c, first], 0.0, 0.0
        for j in range(size):
            at = np.uint64(first + j * step)
            share, offset = weights[at] / run[0, j], difference(y[c, at], mean)
            mean += share * offset
            cost += mass * share * offset * offset / 2
            mass, run[c + 2, j] = run[0, j], mean
            run[1, j] += cost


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
    places, radii, bowls = np.empty(n, np.int32), np.empty(n), np.empty((n, channels + 2))
    run, squares, lowest = np.empty((channels + 2, _BLOCK)), np.zeros(_BLOCK), np.empty(_BLOCK)
    winners, count, work = np.empty(_BLOCK, np.int64), 0, 0
    for first in range(0, n, _BLOCK):
        size = min(_BLOCK, n - first)
        last, end = first + size, size - 1
        _grow(y, weights, first, 1, size, run)
        for j in range(size):
            lowest[j], winners[j] = opening[first] + alpha + run[1, j], first
        for k in range(count - 1, -1, -1):
            mass, own_cost, level, place = bowls[k, 0], bowls[k, 1], bowls[k, 2], places[k]
            if channels > 1:
                squares[:] = 0
            for c in range(3, channels + 2):
                other = bowls[k, c]
                for j in range(size):
                    squares[j] += (run[c, j] - other) ** 2
            for j in range(size):
                spread = squares[j] + (run[2, j] - level) ** 2
                cost = own_cost + run[1, j] + mass * run[0, j] / (mass + run[0, j]) * spread / 2
                held, winner = lowest[j], winners[j]
                lowest[j], winners[j] = min(held, cost), place if cost <= held else winner
            share = run[0, end] / (mass + run[0, end])
            spread = squares[end] + (run[2, end] - level) ** 2
            bowls[k, 0] += run[0, end]
            bowls[k, 1] += run[1, end] + mass * share * spread / 2
            for c in range(2, channels + 2):
                bowls[k, c] += share * difference(run[c, end], bowls[k, c])
        for j in range(size):
            best[first + 1 + j], starts[first + 1 + j] = lowest[j], winners[j]
        work += count * size + _cut_within(
            y, weights, alpha, opening, best, starts, first, last, run
        )
        _grow(y, weights, last - 1, -1, size, run)
        for j in range(size):
            places[count + j] = first + j
            for row in range(channels + 2):
                bowls[count + j, row] = run[row, end - j]
            bowls[count + j, 1] += opening[first + j] + alpha
        count = _prune(places, bowls, radii, count + size, opening[last] + alpha)
    return work


@jit
def _cut_within(
    y: np.ndarray,
    weights: np.ndarray,
    alpha: float,
    opening: np.ndarray,
    best: np.ndarray,
    starts: np.ndarray,
    first: int,
    last: int,
    run: np.ndarray,
) -> int:
    """Try the pieces that start and end within one block."""
    work = 0
    for start in range(first + 1, last):
        entry = opening[start] + alpha
        if entry >= best[last]:  # costs only rise, so no later start wins either
            break
        _grow(y, weights, start, 1, last - start, run)
        for j in range(last - start):
            if entry + run[1, j] < best[start + 1 + j]:
                best[start + 1 + j], starts[start + 1 + j] = entry + run[1, j], start
        work += last - start
    return work


@jit
def _prune(
    places: np.ndarray, bowls: np.ndarray, radii: np.ndarray, count: int, fresh: float
) -> int:
    """With one channel the rivals are the two balls that reach furthest; else, the latest few."""
    kept, width = 0, bowls.shape[1]
    left = right = (np.inf, -np.inf)
    for k in range(count):
        if bowls[k, 1] >= fresh:
            continue
        radius, covered = np.sqrt(2 * (fresh - bowls[k, 1]) / bowls[k, 0]), False
        if width == 3:
            low, high = bowls[k, 2] - radius, bowls[k, 2] + radius
            covered = ((left[0] <= low) & (high <= left[1])) | (
                (right[0] <= low) & (high <= right[1])
            )
            left, right = (
                (low, high) if low < left[0] else left,
                (low, high) if high > right[1] else right,
            )
        else:
            for rival in range(max(kept - _RIVALS, 0), kept):
                room, distance = radii[rival] - radius, 0.0
                for c in range(2, width):
                    distance += (bowls[rival, c] - bowls[k, c]) ** 2
                covered |= room * abs(room) >= distance
        if not covered:
            places[kept], radii[kept] = places[k], radius
            for c in range(width):
                bowls[kept, c] = bowls[k, c]
            kept += 1
    return kept


@jit
def fill_means(y: np.ndarray, weights: np.ndarray, firsts: np.ndarray, out: np.ndarray) -> float:
    """Write the mean of each piece, and return the squared loss. `out` may be y."""
    loss = 0.0
    for c in range(len(y)):
        for piece in range(len(firsts)):
            end = firsts[piece + 1] if piece + 1 < len(firsts) else y.shape[1]
            points = range(np.uint64(firsts[piece]), np.uint64(end))
            base, total, mass = y[c, firsts[piece]], 0.0, 0.0
            for at in points:
                total += weights[at] * difference(y[c, at], base)
                mass += weights[at]
            mean = base + total / mass
            for at in points:
                loss += weights[at] * difference(y[c, at], mean) ** 2
            for at in points:
                out[c, at] = mean
    return loss / 2


@jit
def cut_lines(y: np.ndarray, alpha: float) -> None:
    """Replace each signal, in an array of lines by channels by points, by its optimum."""
    n = y.shape[2]
    weights, best, starts = np.ones(n), np.full(n + 1, -alpha), np.empty((1, n + 1), np.int32)
    for line in range(len(y)):
        cut_squared(y[line], weights, alpha, best, best, starts[0])
        fill_means(y[line], weights, trace(starts), y[line])


@jit
def trace(starts: np.ndarray) -> np.ndarray:
    """Where the pieces begin. The k-th piece from the end is read from row k, or the last row."""
    found, end, count = np.empty(starts.shape[1], np.int64), starts.shape[1] - 1, 0
    while end:
        end = starts[min(count, len(starts) - 1), end]
        count += 1
        found[len(found) - count] = end
    return found[len(found) - count :].copy()
