"""Total variation on a line, exactly: `sum(w * (u - y)^2) / 2 + alpha * sum(|diff(u)|)`.

Weights are positive, or None for ones, which Numba compiles as a leaner kernel.
"""

import numpy as np

from wellposed.kernels.compiler import difference, jit

_RESCANS = 8  # of each point on average, before the scan gives way to the dynamic programme


@jit
def flatten(y: np.ndarray, weights: np.ndarray | None, alpha: float, out: np.ndarray) -> int:
    """Write the minimizer, and return the number of points visited, at most about 11 n.

    A piece's level must keep the running sum of residuals within alpha, so each point narrows
    the range of levels. When none is left, the piece ends where the broken bound was set.
    """
    n, one = np.uint64(len(y)), np.uint64(1)  # unsigned indices need no test for a minus sign
    start, inflow, visited = np.uint64(0), 0.0, 0
    while start < n:
        if visited > _RESCANS * np.int64(start) + len(y):  # as on a slowly bending curve
            _programme(y, weights, alpha, inflow, np.int64(start), out)
            return visited + len(y) - int(np.int64(start))
        base, total, mass = y[start], inflow, 0.0
        low, high, low_end, high_end, at = -np.inf, np.inf, start, start, start
        while True:
            weight = 1.0 if weights is None else weights[at]
            total += weight * difference(y[at], base)
            mass += weight
            at += one
            slack, share = alpha if at < n else 0.0, 1 / mass
            floor, ceiling = (total - slack) * share, (total + slack) * share
            if ceiling < low or floor > high or at == n:
                break
            low_end, low = at if floor >= low else low_end, max(low, floor)
            high_end, high = at if ceiling <= high else high_end, min(high, ceiling)
        falls, rises = ceiling < low, floor > high
        end = low_end if falls else high_end if rises else n
        level = base + (low if falls else high if rises else floor)
        for each in range(start, end):
            out[each] = level
        visited += int(np.int64(at - start))
        start, inflow = end, alpha if falls else -alpha
    return visited


@jit
def _programme(
    y: np.ndarray,
    weights: np.ndarray | None,
    alpha: float,
    inflow: float,
    start: int,
    out: np.ndarray,
) -> None:
    """Solve from `start` on, in linear time: each point adds two knots, and each goes once.

    The best cost up to a point, as a function of its level, has a rising, piecewise linear
    derivative, cut off at -alpha and alpha. A knot holds its place and the change of slope there.
    """
    n, base = len(y) - start, y[start]
    places, bends, highs = np.empty(2 * n + 1), np.empty(2 * n + 1), np.empty(n)
    first, last, low = n + 1, n, 0.0
    for i in range(n):
        weight = 1.0 if weights is None else weights[start + i]
        value = difference(y[start + i], base)
        slack = alpha if i < n - 1 else 0.0
        # Walk in from each end, along the line through `height` at `place`.
        place, slope, height = value, weight, -alpha if i else -inflow
        while first <= last and height + slope * (places[first] - place) < -slack:
            height += slope * (places[first] - place)
            place, slope = places[first], max(slope + bends[first], weight)
            first += 1
        low, low_slope = place - (height + slack) / slope, slope
        place, slope, height = value, weight, alpha if i else -inflow
        while first <= last and height + slope * (places[last] - place) > slack:
            height += slope * (places[last] - place)
            place, slope = places[last], max(slope - bends[last], weight)
            last -= 1
        first, last = first - 1, last + 1
        out[start + i], highs[i] = low, max(low, place - (height - slack) / slope)
        places[first], bends[first], places[last], bends[last] = low, low_slope, highs[i], -slope
    for i in range(n - 1, -1, -1):
        low = min(max(low, out[start + i]), highs[i]) if i < n - 1 else low
        out[start + i] = base + low


@jit
def certify(
    y: np.ndarray, weights: np.ndarray | None, alpha: float, u: np.ndarray
) -> tuple[float, float]:
    """The objective of u and its duality gap.

    The dual point is the running sum of residuals, held within alpha and set to it at each jump.
    """
    loss = variation = gap = dual = 0.0
    n = len(y)
    for i in range(n):
        weight = 1.0 if weights is None else weights[i]
        jump, slack = (u[i + 1] - u[i], alpha) if i < n - 1 else (0.0, 0.0)
        residual = difference(u[i], y[i])
        reached = dual + weight * residual
        dual = min(max(reached, slack if jump > 0 else -slack), -slack if jump < 0 else slack)
        gap += (reached - dual) ** 2 / weight
        loss += weight * residual**2
        variation += abs(jump)
    return loss / 2 + alpha * variation, gap / 2


@jit
def moments(y: np.ndarray, weights: np.ndarray | None) -> tuple[float, float]:
    """The mean, and the objective of that constant. Both are NaN if any value is not finite."""
    total = mass = squares = 0.0
    for i in range(len(y)):
        weight = 1.0 if weights is None else weights[i]
        total += weight * difference(y[i], y[0])
        mass += weight
    mean = y[0] + total / mass
    for i in range(len(y)):
        squares += (1.0 if weights is None else weights[i]) * difference(y[i], mean) ** 2
    return mean, squares / 2
