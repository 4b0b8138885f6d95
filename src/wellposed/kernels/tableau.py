"""The dual simplex method on a dense tableau, with steepest edges and long steps.

The basic variables are `tableau @ values`, and the objective is `costs @ values`. A nonbasic
variable rests at a bound, and may move in its `direction`. Where that bound is infinite, it is
held at a finite value, which grows until the variable becomes basic.
"""

from typing import NamedTuple

import numpy as np

from wellposed.kernels.compiler import jit

_TOLERANCE = 2e-11  # of bounds and of costs
_LEAST_PIVOT = 1e-9
_GROWTH, _MOST_GROWTHS = 4.0, 40


class Nonbasic(NamedTuple):
    """One entry for each column of the tableau."""

    variables: np.ndarray
    values: np.ndarray
    directions: np.ndarray  # 1 at a lower bound, -1 at an upper
    costs: np.ndarray


@jit
def _entering(
    row: np.ndarray, shortfall: float, rest: Nonbasic, lower: np.ndarray, upper: np.ndarray
) -> int:
    """The column to pivot on, or -1. Cheaper ones that cannot make up the shortfall are flipped."""
    variables, values, directions, costs = rest
    places, ratios, count = np.empty(len(row), np.int64), np.empty(len(row)), 0
    for j in range(len(row)):
        if (
            np.sign(shortfall) * row[j] * directions[j] > _LEAST_PIVOT
            and lower[variables[j]] < upper[variables[j]]
        ):
            places[count], ratios[count] = j, max(costs[j] * directions[j], 0.0) / abs(row[j])
            count += 1
    order, left, last, largest = np.argsort(ratios[:count]), abs(shortfall), -1, 0.0
    while left > _TOLERANCE and last + 1 < count:
        last += 1
        j = places[order[last]]
        far = upper[variables[j]] if directions[j] > 0 else lower[variables[j]]
        left -= abs(row[j] * (far - values[j]))
        largest = max(largest, abs(row[j]))
    if left > _TOLERANCE:
        return -1
    while abs(row[places[order[last]]]) < largest / 10:  # a shorter step, for a sounder pivot
        last -= 1
    chosen, reach = places[order[last]], np.inf
    for k in order[last:]:  # Harris's rule: the largest pivot among near ties
        if ratios[k] > reach:
            break
        reach = min(reach, ratios[k] + _TOLERANCE / abs(row[places[k]]))
        chosen = places[k] if abs(row[places[k]]) > abs(row[chosen]) else chosen
    for k in order[:last]:
        j = places[k]
        values[j] = upper[variables[j]] if directions[j] > 0 else lower[variables[j]]
        directions[j] = -directions[j]
    return chosen


@jit
def _update(
    tableau: np.ndarray,
    column: int,
    change: np.ndarray,
    values: np.ndarray,
    levels: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Add to each row its entry in this column times `change`; find its value and its length."""
    for i in range(len(tableau)):
        factor, level, square = tableau[i, column], 0.0, 1.0
        for j in range(len(values)):
            tableau[i, j] = entry = tableau[i, j] + factor * change[j]
            level += entry * values[j]
            square += entry * entry
        levels[i], squares[i] = level, square


@jit
def _release(rest: Nonbasic, lower: np.ndarray, upper: np.ndarray, distance: float) -> bool:
    """Move the held variables on by this distance. Returns whether there are any."""
    is_held = False
    for j, variable in enumerate(rest.variables):
        if abs(lower[variable] if rest.directions[j] > 0 else upper[variable]) == np.inf:
            rest.values[j] -= rest.directions[j] * distance
            is_held = True
    return is_held


@jit
def dual_simplex(
    tableau: np.ndarray,
    basic: np.ndarray,
    rest: Nonbasic,
    lower: np.ndarray,
    upper: np.ndarray,
    distance: float,
    most: int,
) -> int:
    """Pivot in place, at most so many times, and count them. `distance` is the first growth."""
    (m, n), (variables, values, directions, costs) = tableau.shape, rest
    levels, squares, change, growths = np.empty(m), np.empty(m), np.zeros(n), 0
    _update(tableau, np.int64(0), change, values, levels, squares)
    for pivots in range(most):
        row, shortfall, steepest = -1, 0.0, 0.0
        for i in range(m):
            miss = min(max(levels[i], lower[basic[i]]), upper[basic[i]]) - levels[i]
            if abs(miss) > _TOLERANCE and miss**2 > steepest * squares[i]:
                row, shortfall, steepest = i, miss, miss**2 / squares[i]
        column = _entering(tableau[row], shortfall, rest, lower, upper) if row >= 0 else -1
        if column < 0:
            if growths == _MOST_GROWTHS or not _release(rest, lower, upper, distance):
                return pivots
            growths, distance = growths + 1, distance * _GROWTH
            _update(tableau, np.int64(0), np.zeros(n), values, levels, squares)
            continue
        pivot, cost = (
            tableau[row, column],
            directions[column] * max(costs[column] * directions[column], 0.0),
        )
        for j in range(n):
            change[j], tableau[row, j] = -tableau[row, j] / pivot, 0.0
            costs[j] += cost * change[j]
        change[column], tableau[row, column], costs[column] = 1 / pivot - 1, 1.0, cost / pivot
        basic[row], variables[column] = variables[column], basic[row]
        directions[column] = np.sign(shortfall)
        values[column] = (lower if shortfall > 0 else upper)[variables[column]]
        _update(tableau, column, change, values, levels, squares)
    return most
