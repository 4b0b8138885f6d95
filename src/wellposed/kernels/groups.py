"""Norms, dual norms and proximal maps of group penalties.

Coefficients are rows by outputs. Group g holds the rows `members[starts[g]:starts[g + 1]]`.
"""

from typing import NamedTuple

import numpy as np

from wellposed.kernels.compiler import jit


class Groups(NamedTuple):
    """The penalty `sum(weights * group lengths) + sum(l1s * |rows|)`."""

    starts: np.ndarray
    members: np.ndarray
    weights: np.ndarray  # one for each group
    l1s: np.ndarray  # one for each row


@jit
def soft(value: float, threshold: float) -> float:
    return value - min(max(value, -threshold), threshold)


@jit
def group_lengths(groups: Groups, coef: np.ndarray) -> np.ndarray:
    lengths = np.empty(len(groups.weights))
    for g in range(len(lengths)):
        squares = 0.0
        for at in range(groups.starts[g], groups.starts[g + 1]):
            for t in range(coef.shape[1]):
                squares += coef[groups.members[at], t] ** 2
        lengths[g] = np.sqrt(squares)
    return lengths


@jit
def group_norm(groups: Groups, coef: np.ndarray) -> float:
    total, lengths = 0.0, group_lengths(groups, coef)
    for g in range(len(lengths)):
        total += groups.weights[g] * lengths[g]
    for j in range(len(coef)):
        for t in range(coef.shape[1]):
            total += groups.l1s[j] * abs(coef[j, t])
    return total


@jit
def entry_levels(groups: Groups, pulls: np.ndarray, least: float) -> np.ndarray:
    """For each group, the least multiple of the penalty that holds it at zero, or else `least`."""
    levels = np.empty(len(groups.weights))
    for g in range(len(levels)):
        level, weight = least, groups.weights[g]
        for _ in range(100):  # Newton's method on `|soft(pulls, level * l1s)| = level * weight`
            squares = slope = 0.0
            for at in range(groups.starts[g], groups.starts[g + 1]):
                j = groups.members[at]
                for t in range(pulls.shape[1]):
                    excess = max(abs(pulls[j, t]) - level * groups.l1s[j], 0.0)
                    squares += excess**2
                    slope += excess * groups.l1s[j]
            length = np.sqrt(squares)
            if length <= level * weight:
                break
            rise = (length - level * weight) / (weight + slope / length)
            level += rise
            if slope == 0 or rise <= 1e-15 * level:
                break
        levels[g] = level
    return levels


@jit
def shrink_groups(
    groups: Groups, coef: np.ndarray, step: float, shares: np.ndarray, sweeps: int
) -> np.ndarray:
    """The proximal map, by descent on its dual.

    `step * shares` is what each group takes from each of its members. Shares are improved in
    place. From zero, one sweep is exact for disjoint groups, or nested ones with the small first.
    """
    (starts, members, weights, l1s), outputs = groups, coef.shape[1]
    # Flat and unsigned, since a loop over one output costs more than its work.
    left, taken = np.empty(coef.size), shares.reshape(shares.size)
    places, ends = np.empty(len(taken), np.uint64), np.empty(len(starts), np.uint64)
    for t in range(outputs):
        for j in range(len(coef)):
            left[j * outputs + t] = soft(coef[j, t], step * l1s[j]) / step
        for at in range(len(members)):
            places[at * outputs + t] = members[at] * outputs + t
    for g in range(len(starts)):
        ends[g] = starts[g] * outputs
    for at in range(len(taken)):
        left[places[at]] -= taken[at]
    emptied = np.zeros(len(weights), np.bool_)
    for _ in range(sweeps):
        has_moved = False
        for g in range(len(weights)):
            squares = change = 0.0
            for at in range(ends[g], ends[g + 1]):
                squares += (left[places[at]] + taken[at]) ** 2
            length = np.sqrt(squares)
            emptied[g] = length <= weights[g] * (1 + 1e-13)
            share = 1.0 if length <= weights[g] else weights[g] / length
            for at in range(ends[g], ends[g + 1]):
                whole = left[places[at]] + taken[at]
                change += (share * whole - taken[at]) ** 2
                taken[at] = share * whole
                left[places[at]] = whole - taken[at]
            has_moved |= change > 1e-28 * weights[g] ** 2
        if not has_moved:
            break
    for g in range(len(weights)):
        if emptied[g]:
            for at in range(ends[g], ends[g + 1]):
                left[places[at]] = 0.0
    for t in range(outputs):
        for j in range(len(coef)):
            left[j * outputs + t] *= step if abs(coef[j, t]) > step * l1s[j] else 0.0
    return left.reshape(coef.shape)


@jit
def split_pulls(
    groups: Groups, coef: np.ndarray, pulls: np.ndarray, level: float, sweeps: int
) -> np.ndarray:
    """Shares by the power method, which unlike descent does not slow down as groups near entry.

    A nonzero group's share is fixed. The zero groups split the rest by their appetites.
    """
    (starts, members, weights, l1s), outputs = groups, coef.shape[1]
    lengths, rest = group_lengths(groups, coef), np.empty(coef.shape)
    for j in range(len(coef)):
        for t in range(outputs):
            rest[j, t] = soft(pulls[j, t] / level, l1s[j])
    appetites, totals = np.empty(len(weights)), np.empty(len(coef))
    for g in range(len(weights)):
        appetites[g] = lengths[g] == 0 < weights[g]
    shares = np.zeros((len(members), outputs))
    for _ in range(sweeps):
        totals[:], worst = 0.0, 0.0
        for g in range(len(weights)):
            for at in range(starts[g], starts[g + 1]):
                totals[members[at]] += appetites[g]
        for g in range(len(weights)):
            squares = 0.0
            for at in range(starts[g], starts[g + 1]):
                j = members[at]
                for t in range(outputs):
                    if appetites[g] > 0:
                        shares[at, t] = rest[j, t] * appetites[g] / totals[j]
                    elif lengths[g] > 0:
                        shares[at, t] = weights[g] * coef[j, t] / lengths[g]
                    squares += shares[at, t] ** 2
            if appetites[g] > 0:
                load = np.sqrt(squares) / weights[g]
                worst, appetites[g] = max(worst, load), min(max(appetites[g] / load, 1e-140), 1e140)
                for at in range(starts[g], starts[g + 1] if load > 1 else 0):
                    for t in range(outputs):
                        shares[at, t] /= load
        if worst <= 1:
            break
    return shares


@jit
def is_nested(groups: Groups) -> bool:
    """Whether each group either holds an earlier one whole, or misses it."""
    starts, members = groups.starts, groups.members
    latest, met = np.zeros(len(groups.l1s), np.int64) - 1, np.zeros(len(starts), np.int64) - 1
    for g in range(len(groups.weights)):
        missing = 0
        for at in range(starts[g], starts[g + 1]):
            earlier = latest[members[at]]
            if earlier >= 0:
                if met[earlier] != g:
                    missing += starts[earlier + 1] - starts[earlier]
                    met[earlier] = g
                missing -= 1
            latest[members[at]] = g
        if missing:
            return False
    return True


@jit
def level_beyond(groups: Groups, pulls: np.ndarray, shares: np.ndarray, level: float) -> np.ndarray:
    """For each row, a multiple of the penalty that absorbs what `level` times the shares leave."""
    starts, members, weights, l1s = groups
    left, beyond = pulls.copy(), np.zeros(len(pulls))
    for at in range(len(members)):
        for t in range(pulls.shape[1]):
            left[members[at], t] -= level * shares[at, t]
    for j in range(len(left)):
        for t in range(pulls.shape[1]):
            left[j, t] = soft(left[j, t], level * l1s[j])
            if left[j, t] != 0:
                beyond[j] = max(beyond[j], abs(left[j, t]) / l1s[j])
    lengths = group_lengths(groups, left)
    for g in range(len(weights)):
        if weights[g] > 0:
            for at in range(starts[g], starts[g + 1]):
                beyond[members[at]] = min(beyond[members[at]], lengths[g] / weights[g])
    return beyond


@jit
def group_curvature(
    groups: Groups, coef: np.ndarray, free: int, norms: np.ndarray, alpha: float, ridge: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, int, int]:
    """The fields of `group_newton.Face`. The first `free` rows of `coef` are unpenalized."""
    starts, members, weights, l1s = groups
    outputs, lengths = coef.shape[1], group_lengths(groups, coef[free:])
    numbers, entries, size = np.empty(coef.shape, np.int64), np.empty(coef.size, np.int64), 0
    bends, slopes = np.zeros(coef.size), np.zeros(coef.size)
    for j in range(len(coef)):
        for t in range(outputs):
            numbers[j, t], entries[size] = size, j * outputs + t
            size += j < free or coef[j, t] != 0
    room = len(members) * outputs + size
    owners, places, radial = np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room)
    count = rows = 0
    for g in range(len(weights)):
        if lengths[g] * weights[g] > 0:
            bend = alpha * weights[g] / lengths[g]
            for at in range(starts[g], starts[g + 1]):
                for t in range(outputs):
                    j = free + members[at]
                    if coef[j, t] != 0:
                        owners[count], places[count] = rows, numbers[j, t]
                        radial[count] = coef[j, t] / lengths[g] * np.sqrt(bend)
                        bends[numbers[j, t]] += bend
                        count += 1
            rows += 1
    nonzero = rows
    for k in range(size):
        j, t = divmod(entries[k], outputs)
        if j >= free:
            bends[k] += ridge
            slopes[k] = bends[k] * coef[j, t] + alpha * l1s[j - free] * np.sign(coef[j, t])
        if bends[k] == 0:
            bends[k] = norms[j] ** 2 + 1e-200
            owners[count], places[count], radial[count] = rows, k, np.sqrt(bends[k])
            count, rows = count + 1, rows + 1
    return (
        entries[:size], slopes[:size], bends[:size],
        owners[:count], places[:count], radial[:count], nonzero, rows,
    )  # fmt: skip


@jit
def sum_by_row(values: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    """Sum `values[k]` into column `rows[k]` of a matrix of outputs by `count`."""
    sums = np.zeros((values.shape[1], count))
    for k in range(len(rows)):
        for t in range(values.shape[1]):
            sums[t, rows[k]] += values[k, t]
    return sums


@jit
def bound_pulls(
    cosines: np.ndarray, lengths: np.ndarray, reach: np.ndarray, error: float
) -> np.ndarray:
    """The largest sizes that a view's cosines allow, by column and output."""
    bounds = np.empty((len(reach), len(lengths)))
    for t in range(len(lengths)):
        for j in range(len(reach)):
            bounds[j, t] = (abs(cosines[t, j]) + error) * reach[j] * lengths[t]
    return bounds
