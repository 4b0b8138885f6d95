"""Minimizing `sum(weights * (u - y)^2) / 2 + alpha * TV(u)` on a grid, with the duality gap.

Signals have their channels first. The method is Chambolle and Pock's accelerated primal-dual one.
Its steps reach one point further each, so a large alpha starts from a grid of half the size.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from wellposed.kernels import variation_grid as kernel
from wellposed.penalties.differences import divergence

_ACCELERATION = 0.6
_SINGLE = float(np.finfo(np.float32).eps)


@dataclass
class Iterate:
    """`dual[a]` belongs to the differences along axis a, and `gap` is in the objective's units."""

    u: np.ndarray
    dual: Any
    objective: float = np.inf
    gap: float = np.inf
    steps: float = 0.0  # those on a coarser grid count by its size


@lru_cache(maxsize=16)
def _neighbours(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """For each leading axis and line, the line before and the line after."""
    lines = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    before, after = np.full((2, len(shape), *shape), -1)
    for place, axis in enumerate(reversed(range(len(shape)))):
        source = lines.swapaxes(0, axis)
        before[place].swapaxes(0, axis)[1:] = source[:-1]
        after[place].swapaxes(0, axis)[:-1] = source[1:]
    return before.reshape(len(shape), lines.size), after.reshape(len(shape), lines.size)


def _lines(array: Any, leading: int, dtype: Any) -> Any:
    if array is None:
        return None
    shape = (*array.shape[:leading], -1, array.shape[-1])
    return np.ascontiguousarray(array, dtype).reshape(shape)


def minimize(
    y: np.ndarray,
    weights: np.ndarray | None,
    alpha: float,
    isotropic: bool,
    tol: float,
    max_iter: int,
    start: Iterate | None = None,
) -> Iterate:
    """Stop at a gap of `tol` times the objective. y and the weights have a scale near one.

    Each channel of y has a weighted mean of zero, and a point of weight zero holds a guess.
    """
    shape, axes, tau = y.shape, y.ndim - 1, 1.0
    # Acceleration rests on the curvature of the loss, which a gap lacks.
    least_tau = 0.0 if weights is None or weights.min() > 0.1 else 0.06 / alpha
    if start is None and alpha > 0.4 and max(shape[1:]) >= 32:
        start = _from_coarse(y, weights, alpha, isotropic, max(tol, 1e-4), max_iter)
    if start is None:
        start = Iterate(y, np.zeros((axes, *shape), np.float32))
    else:
        tau = min(0.2 / np.sqrt(alpha), tau)
    neighbours = _neighbours(shape[1:-1])
    exact, exact_weights = _lines(y, 1, np.float64), _lines(weights, 0, np.float64)
    lines = (0, exact.shape[1])
    empty = np.vdot(y, y if weights is None else y * weights) / 2
    reach = 0.0 if weights is None else np.abs(y).max()
    u, dual, ahead = start.u, start.dual[::-1], None
    done, objective, gap = 0, empty, np.inf
    dtype: np.dtype = np.dtype(np.float64)
    while done < max_iter and gap > tol * objective + 1e-29 * empty:
        # Single precision is three times as fast, and serves while its rounding is far below tol.
        is_rough = done < 3000 and tol * objective > 4 * _SINGLE * alpha * y.size and tol > 1e-6
        if ahead is None or (dtype == np.float32 and not is_rough):
            dtype = np.dtype(np.float32 if is_rough and alpha > 1e-4 else np.float64)
            u = np.array(u, dtype, order="C").reshape(exact.shape)
            dual = np.array(dual, dtype, order="C").reshape(axes, *exact.shape)
            ahead, data = u.copy(), (_lines(y, 1, dtype), _lines(weights, 0, dtype))
            radius = dtype.type(alpha * (1 - 4 * np.finfo(dtype).eps))  # feasible after rounding
        count = _batch(done, gap / objective / max(tol, 1e-16), max_iter)
        steps, tau = _schedule(tau, least_tau, count, axes)
        state = u, ahead, dual, *neighbours
        kernel.sweep(*data, *state, radius, isotropic, steps.astype(dtype), *lines)
        done += len(steps)
        loss, variation, lower = kernel.bounds(
            exact, exact_weights, u, dual, *neighbours, isotropic, reach, *lines
        )
        objective = min(loss + alpha * variation, empty)
        gap = max(objective - lower, 0.0)
    if objective == empty:  # nothing has beaten the constant
        u = np.zeros_like(u)
    dual = dual.reshape(axes, *shape)[::-1]
    return Iterate(u.reshape(shape), dual, objective, gap, start.steps / 2**axes + done)


def refine(
    y: np.ndarray, alpha: float, isotropic: bool, dual: np.ndarray, count: int
) -> np.ndarray:
    """So many steps from a dual point over alpha, which is updated: a prox for an outer method."""
    shape, y = y.shape, np.ascontiguousarray(y)
    u = _lines(y + alpha * divergence(dual), 1, np.float64)
    scaled = _lines(alpha * dual[::-1], 2, np.float64)
    state = u, u.copy(), scaled, *_neighbours(shape[1:-1])
    steps = _schedule(0.5, 0.0, count, len(dual))[0]
    kernel.sweep(y.reshape(u.shape), None, *state, alpha, isotropic, steps, 0, u.shape[1])
    np.divide(scaled.reshape(dual.shape)[::-1], alpha, out=dual)
    return u.reshape(shape)


def _schedule(tau: float, least: float, count: int, axes: int) -> tuple[np.ndarray, float]:
    """Rows of the primal step, the dual step and the extrapolation, and the next primal step."""
    taus = [max(tau, least)]
    for _ in range(count):
        taus.append(max(taus[-1] / (1 + _ACCELERATION * taus[-1]) ** 0.5, least))
    now = np.array(taus[:-1])
    return np.column_stack([now, 1 / (4 * axes * now), taus[1:] / now]), taus[-1]


def _batch(done: int, excess: float, max_iter: int) -> int:
    """Steps until the next look at the gap, which falls about as their number to the power -3."""
    wanted = done * (min(excess, 8.0) ** (1 / 3) - 1) if done else 8
    return min(max(int(wanted) + 1, 4, done // 16), max_iter - done, 500)


def _from_coarse(y: np.ndarray, weights: np.ndarray | None, alpha: float, *rest: Any) -> Iterate:
    def halved(array: np.ndarray) -> np.ndarray:
        for axis in range(1 - y.ndim, 0):
            firsts = np.arange(0, array.shape[axis], 2)
            array = (array.take(firsts, axis) + array.take(firsts + 1, axis, mode="clip")) / 2
        return array

    def doubled(array: np.ndarray) -> np.ndarray:
        for axis in range(1 - y.ndim, 0):
            array = array.take(np.arange(y.shape[axis]) // 2, axis)
        return array

    if weights is None:
        masses, small = None, halved(y)
    else:
        masses, small = halved(weights), halved(y * (weights + 1e-12)) / halved(weights + 1e-12)
    coarse = minimize(small, masses, alpha / 2, *rest)
    dual = 2 * doubled(coarse.dual)
    for axis, part in enumerate(dual):  # spread each divergence evenly over its two points
        along = part.swapaxes(0, axis + 1)
        along[2::2] += along[1:-1:2]
        along[::2] /= 2
        along[-1] = 0
    return Iterate(doubled(coarse.u), dual, steps=coarse.steps)
