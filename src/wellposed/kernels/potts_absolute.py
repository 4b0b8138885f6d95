"""The Potts model on a line with the absolute loss. The arguments are those of `potts`."""

import numpy as np

from wellposed.kernels.compiler import jit


@jit
def cut_one_channel(
    y: np.ndarray,
    weights: np.ndarray,
    alpha: float,
    opening: np.ndarray,
    best: np.ndarray,
    starts: np.ndarray,
) -> int:
    """The best cost so far is a piecewise linear function of the last level, cut off at the cost
    of a fresh start. A knot holds a level, its cost, and the start of the stretch up to it.
    """
    values, n = y[0], y.shape[1]
    knots, spare = np.empty((3, 64)), np.empty((3, 64))
    knots[0, 0], knots[0, 1], knots[1, :2], knots[2, :2] = values.min(), values.max(), 0.0, 0.0
    count, work = 2, 0
    for at in range(n):
        if 2 * count + 4 > spare.shape[1]:
            spare = np.empty((3, 4 * count + 8))
        value, place = values[at], 1
        while knots[0, place] < value:
            place += 1
        left, right = knots[0, place - 1], knots[0, place]
        if left < value < right:
            for k in range(count, place, -1):
                for row in range(3):
                    knots[row, k] = knots[row, k - 1]
            rise = knots[1, place] - knots[1, place - 1]
            knots[0, place] = value
            knots[1, place] = knots[1, place - 1] + rise * ((value - left) / (right - left))
            count += 1
        lowest, winner = np.inf, 0.0
        for k in range(count):
            knots[1, k] += weights[at] * abs(knots[0, k] - value)
            if knots[1, k] < lowest:
                lowest, winner = knots[1, k], knots[2, k]
        best[at + 1], starts[at + 1] = lowest, int(winner)
        work += count
        count = _cap(knots, count, opening[at + 1] + alpha, at + 1.0, spare)
        knots, spare = spare, knots
    return work


@jit
def _cap(knots: np.ndarray, count: int, fresh: float, start: float, out: np.ndarray) -> int:
    kept = 0
    for k in range(count):
        level, cost = knots[0, k], knots[1, k]
        below = cost < fresh
        if k and below != (knots[1, k - 1] < fresh):
            share = (fresh - knots[1, k - 1]) / (cost - knots[1, k - 1])
            out[0, kept] = min(knots[0, k - 1] + share * (level - knots[0, k - 1]), level)
            out[1, kept], out[2, kept] = fresh, start if below else knots[2, k]
            kept += 1
        if below or k == 0 or k == count - 1:
            out[0, kept], out[1, kept] = level, min(cost, fresh)
            out[2, kept] = knots[2, k] if below else start
            kept += 1
    return kept


@jit
def cut_channels(
    y: np.ndarray,
    weights: np.ndarray,
    alpha: float,
    opening: np.ndarray,
    best: np.ndarray,
    starts: np.ndarray,
) -> int:
    """Tries every start since the oldest that can still win, with each channel sorted."""
    channels, n = y.shape
    orders, links = np.empty((channels, n), np.int64), np.empty((3, n + 2), np.int64)
    costs, dropped = np.empty(n), np.zeros(n + 1, np.bool_)
    oldest = size = work = 0
    for end in range(1, n + 1):
        for s in range(oldest, end):
            costs[s] = opening[s] + alpha
        for c in range(channels):
            order, kept = orders[c], 0
            for k in range(size):
                order[kept] = order[k]
                kept += order[k] >= oldest
            while kept and y[c, order[kept - 1]] > y[c, end - 1]:
                order[kept] = order[kept - 1]
                kept -= 1
            order[kept] = end - 1
            _add_deviations(y[c], weights, order, oldest, end, links, costs)
        size = end - oldest
        starts[end] = oldest + np.argmin(costs[oldest:end])
        best[end] = costs[starts[end]]
        for s in range(oldest, end):
            dropped[s] |= costs[s] >= opening[end] + alpha
        while dropped[oldest]:
            oldest += 1
        work += size
    return work


@jit
def _add_deviations(
    values: np.ndarray,
    weights: np.ndarray,
    order: np.ndarray,
    oldest: int,
    end: int,
    links: np.ndarray,
    costs: np.ndarray,
) -> None:
    """Add to each `costs[s]` the deviation of the points from s on from their weighted median.

    Points leave a sorted, linked list from the oldest on, and the median moves a little each time.
    """
    lower, higher, ranks = links[0], links[1], links[2]
    size, middle, cost, below, total = end - oldest, 1, 0.0, 0.0, 0.0
    for rank in range(1, size + 1):
        at = order[rank - 1]
        lower[rank], higher[rank], ranks[at] = rank - 1, rank + 1, rank
        cost += weights[at] * (values[at] - values[order[0]])
        total += weights[at]
    for s in range(oldest, end):
        # `below` weighs the points before the median. Its own point is still in the list.
        while higher[middle] <= size and 2 * (below + weights[order[middle - 1]]) < total:
            below += weights[order[middle - 1]]
            step = values[order[higher[middle] - 1]] - values[order[middle - 1]]
            cost, middle = cost + step * (2 * below - total), higher[middle]
        while lower[middle] and 2 * below > total:
            step = values[order[middle - 1]] - values[order[lower[middle] - 1]]
            cost, middle = cost - step * (2 * below - total), lower[middle]
            below -= weights[order[middle - 1]]
        costs[s] += cost
        rank = ranks[s]
        cost -= weights[s] * abs(values[s] - values[order[middle - 1]])
        total -= weights[s]
        below -= weights[s] * (rank < middle)
        higher[lower[rank]], lower[higher[rank]] = higher[rank], lower[rank]
        if rank == middle and s < end - 1:
            middle = higher[rank] if higher[rank] <= size else lower[rank]
            cost += (values[order[middle - 1]] - values[s]) * (2 * below - total)
            below -= weights[order[middle - 1]] * (middle < rank)
