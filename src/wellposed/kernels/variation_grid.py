"""Total variation on a grid of any number of axes, by primal-dual steps.

A signal is channels by lines by width, where a line runs along the last axis. The dual has a
leading axis for the direction: 0 is along the line, and `1 + a` is towards `after[a, line]`, the
next line on axis a. `before` is the reverse, and both are -1 at the border. A line is worked on
while it is in the cache, in loops that vectorize, in the precision of the arrays.
"""

import numpy as np

from wellposed.kernels.compiler import jit


@jit
def sweep(
    y: np.ndarray,
    weights: np.ndarray | None,
    u: np.ndarray,
    ahead: np.ndarray,
    dual: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    radius: float,
    isotropic: bool,
    steps: np.ndarray,
) -> None:
    """For each row (tau, sigma, theta) of `steps`, one step."""
    channels, lines, width = y.shape
    sizes, pull = np.empty(width, y.dtype), np.empty(width, y.dtype)
    one = y.dtype.type(1)
    for step in range(len(steps)):
        tau, sigma, theta = steps[step, 0], steps[step, 1], steps[step, 2]
        share = tau / (one + tau)
        for line in range(lines):
            sizes[:] = 0
            for c in range(channels):
                here = ahead[c, line]
                _ascend(dual[0, c, line], here, here[1:], sigma, sizes)
                for axis in range(len(after)):
                    if after[axis, line] >= 0:
                        there = ahead[c, after[axis, line]]
                        _ascend(dual[axis + 1, c, line], here, there, sigma, sizes)
            if isotropic:
                for i in range(width):
                    sizes[i] = radius / max(np.sqrt(sizes[i]), radius)
            for c in range(channels):
                for axis in range(len(dual)):
                    p = dual[axis, c, line]
                    if isotropic:
                        for i in range(width):
                            p[i] *= sizes[i]
                    else:
                        for i in range(width):
                            p[i] = min(max(p[i], -radius), radius)
                _divergence(dual, before, c, line, pull)
                data, now, then = y[c, line], u[c, line], ahead[c, line]
                for i in range(width):
                    if weights is None:
                        move = share * (pull[i] + (data[i] - now[i]))
                    else:
                        weight = weights[line, i]
                        move = tau * (pull[i] + weight * (data[i] - now[i])) / (one + tau * weight)
                    now[i] += move
                    then[i] = now[i] + theta * move


@jit
def _ascend(
    p: np.ndarray, here: np.ndarray, there: np.ndarray, sigma: float, sizes: np.ndarray
) -> None:
    for i in range(len(there)):
        value = p[i] + sigma * (there[i] - here[i])
        p[i] = value
        sizes[i] += value * value


@jit
def _divergence(dual: np.ndarray, before: np.ndarray, c: int, line: int, out: np.ndarray) -> None:
    cast, p = out.dtype.type, dual[0, c, line]
    out[0], rest, later = p[0], out[1:], p[1:]
    for i in range(len(rest)):
        rest[i] = cast(later[i]) - cast(p[i])
    for axis in range(len(before)):
        p = dual[axis + 1, c, line]
        if before[axis, line] < 0:
            for i in range(len(out)):
                out[i] += p[i]
        else:
            earlier = dual[axis + 1, c, before[axis, line]]
            for i in range(len(out)):
                out[i] += cast(p[i]) - cast(earlier[i])


@jit
def bounds(
    y: np.ndarray,
    weights: np.ndarray | None,
    u: np.ndarray,
    dual: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    isotropic: bool,
    reach: float,
    first: int,
    last: int,
) -> tuple[float, float, float]:
    """The loss and variation of u, and the dual objective, over these lines and in float64.

    The optimum lies within `reach` of zero, which keeps the dual finite where a weight is zero.
    """
    channels, _, width = y.shape
    sizes, pull = np.empty(width), np.empty(width)
    loss = variation = lower = 0.0
    for line in range(first, last):
        sizes[:] = 0
        for c in range(channels):
            here, data = u[c, line], y[c, line]
            for axis in range(len(dual)):
                if axis == 0 or after[axis - 1, line] >= 0:
                    there = u[c, after[axis - 1, line]] if axis else here[1:]
                    for i in range(len(there)):
                        jump = np.float64(there[i]) - np.float64(here[i])
                        sizes[i] += jump * jump if isotropic else abs(jump)
            _divergence(dual, before, c, line, pull)
            for i in range(width):
                if weights is None:
                    loss += (here[i] - data[i]) ** 2
                    lower -= pull[i] * (data[i] + pull[i] / 2)
                else:
                    weight = np.float64(weights[line, i])
                    best = min(max(data[i] + pull[i] / max(weight, 1e-200), -reach), reach)
                    loss += weight * (here[i] - data[i]) ** 2
                    lower += weight * (best - data[i]) ** 2 / 2 - pull[i] * best
        for i in range(width):
            variation += np.sqrt(sizes[i]) if isotropic else sizes[i]
    return loss / 2, variation, lower
