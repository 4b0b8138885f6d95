"""Minimizing `sum(weights * (u - y)^2) / 2 + alpha * TV(u)` on a grid, with the duality gap.

Signals have their channels first. The method is Chambolle and Pock's accelerated primal-dual one.
Its steps reach one point further each, so a large alpha starts from a grid of half the size.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from wellposed import devices
from wellposed.penalties.differences import divergence
from wellposed.penalties.variation_steps import Data, InBands, OnDevice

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


def minimize(
    y: np.ndarray,
    weights: np.ndarray | None,
    alpha: float,
    isotropic: bool,
    tol: float,
    max_iter: int,
) -> Iterate:
    """Stop at a gap of `tol` times the objective. y and the weights have a scale near one.

    Each channel of y has a weighted mean of zero, and a point of weight zero holds a guess.
    """
    shape, axes, tau = y.shape, y.ndim - 1, 1.0
    # Acceleration rests on the curvature of the loss, which a gap lacks.
    least_tau = 0.0 if weights is None or weights.min() > 0.1 else 0.06 / alpha
    if alpha > 0.4 and max(shape[1:]) >= 32:
        start = _from_coarse(y, weights, alpha, isotropic, max(tol, 1e-4), max_iter)
        tau = min(0.2 / np.sqrt(alpha), tau)
    else:
        start = Iterate(y, np.zeros((axes, *shape), np.float32))
    data, empty = Data(y, weights, isotropic), np.vdot(y, y if weights is None else y * weights) / 2
    reach = 0.0 if weights is None else np.abs(y).max()
    device = devices.active() if axes > 1 else None
    state: InBands | OnDevice | None = None
    done, objective, gap = 0, empty, np.inf
    dtype: np.dtype = np.dtype(np.float64)
    while state is None or (done < max_iter and gap > tol * objective + 1e-29 * empty):
        # Single precision is three times as fast, and serves while its rounding is far below tol.
        is_rough = done < 3000 and tol * objective > 4 * _SINGLE * alpha * y.size and tol > 1e-6
        if state is None or (dtype == np.float32 and not is_rough):
            dtype = np.dtype(np.float32 if is_rough and alpha > 1e-4 else np.float64)
            u, dual = state.result() if state else (start.u, start.dual)
            state = (
                OnDevice(data, u, dual, dtype, device) if device else InBands(data, u, dual, dtype)
            )
            radius = dtype.type(alpha * (1 - 4 * np.finfo(dtype).eps))  # feasible after rounding
        count = _batch(done, gap / objective / max(tol, 1e-16), max_iter)
        steps, tau = _schedule(tau, least_tau, count, axes)
        state.sweep(radius, steps.astype(dtype))
        done += len(steps)
        loss, variation, lower = state.bounds(reach)
        objective = min(loss + alpha * variation, empty)
        gap = max(objective - lower, 0.0)
    u, dual = state.result()
    if objective == empty:  # nothing has beaten the constant
        u = np.zeros_like(u)
    return Iterate(u, dual, objective, gap, start.steps / 2**axes + done)


def refine(
    y: np.ndarray, alpha: float, isotropic: bool, dual: np.ndarray, count: int
) -> np.ndarray:
    """So many steps from a dual point over alpha, which is updated: a prox for an outer method."""
    u = y + alpha * divergence(dual)
    state = InBands(Data(y, None, isotropic), u, alpha * dual, np.float64)
    state.sweep(alpha, _schedule(0.5, 0.0, count, len(dual))[0])
    u, scaled = state.result()
    np.divide(scaled, alpha, out=dual)
    return u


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
