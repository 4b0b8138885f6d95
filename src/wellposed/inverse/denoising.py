"""Denoising by total variation."""

from copy import copy
from typing import Any

import numpy as np

from wellposed import checks
from wellposed.devices import Device, working_on
from wellposed.inverse.ladder import lowest_rung
from wellposed.inverse.signals import Recovery, Signal
from wellposed.kernels import variation_line
from wellposed.penalties import variation_grid
from wellposed.solvers.problem import warn_of_gaps


def denoise(
    signal: Any,
    alpha: float | str = "auto",
    *,
    weights: Any = None,
    isotropic: bool = True,
    channel_axis: int | str | None = "auto",
    noise: float | None = None,
    tol: float = 1e-4,
    max_iter: int = 50_000,
) -> Recovery:
    """Minimize `sum(weights * (u - signal)^2) / 2 + alpha * TV(u)` on a line, image or volume.

    One channel on a line is solved exactly. Anything else stops when the duality gap is at most
    `tol` times the objective, which makes `gap` smaller still.

    Parameters
    ----------
    signal : In any units. NaN marks a gap, which has weight zero and is filled in. An
        image or volume on a GPU is solved there, and returned there.
    alpha : In the signal's units. "auto" minimizes Stein's estimate of the squared error.
    weights : One for each point, as inverse variances.
    isotropic : TV sums the Euclidean length of each point's differences to its next neighbours,
        over all axes and channels. If False, it sums their absolute values.
    channel_axis : The axis of colours or other channels, or None. "auto" takes the last axis
        if it has at most 4 entries and every other has at least 8.
    noise : The standard deviation for choosing alpha. None estimates it.

    Examples
    --------
    >>> fit = denoise([1.0, 0.0, np.nan, 5.0, 6.0], 1.0)
    >>> fit.coef, fit.objective, fit.status
    (array([1., 1., 1., 5., 5.]), 5.0, 'optimal')
    """
    device = Device.of(signal)
    data, tol = Signal(signal, weights, channel_axis), checks.as_number(tol, "tol")
    max_iter = checks.as_count(max_iter, "max_iter", 1)
    with working_on(device):
        if checks.is_auto(alpha, "alpha"):
            noise = data.noise(noise, order=2)
            alpha = _default_alpha(data, noise, isotropic)
        else:
            alpha, noise = checks.as_number(alpha, "alpha"), None
        fit = _solve(data, alpha, isotropic, tol, max_iter)
    gap = fit.gap / data.empty if data.empty else 0.0
    status = "optimal" if gap <= max(tol * fit.objective / (data.empty or 1), 1e-12) else "max_iter"
    if status != "optimal":
        warn_of_gaps([fit.gap / fit.objective], tol, "Raise max_iter or tol.")
    u = device.put(data.restored(fit.u)) if device else data.restored(fit.u)
    return Recovery(u, 0.0, fit.objective, gap, status, alpha, noise, round(fit.steps))


def _is_exact(data: Signal, isotropic: bool) -> bool:
    return data.axes == 1 and (len(data.values) == 1 or not isotropic)


def _solve(
    data: Signal, alpha: float, isotropic: bool, tol: float, max_iter: int
) -> variation_grid.Iterate:
    points = data.values[0].size
    mass = points if data.weights is None else data.weights.sum()
    if alpha == 0:
        return variation_grid.Iterate(data.values.copy(), None, 0.0, 0.0)
    if alpha >= np.sqrt(2 * data.empty * mass * data.axes):  # enough to carry every residual
        constant = np.zeros_like(data.values) + data.means
        return variation_grid.Iterate(constant, None, data.empty, 0.0)
    if _is_exact(data, isotropic):
        channels, weights = data.observed
        u, objective, gap = np.empty(channels.shape), 0.0, 0.0
        for y, out in zip(channels, u):
            variation_line.flatten(y, weights, alpha, out)
            value, excess = variation_line.certify(y, weights, alpha, out)
            objective, gap = objective + value, gap + excess
        return variation_grid.Iterate(data.spread(u), None, objective, gap)
    scale, unit = np.sqrt(2 * data.empty / mass / len(data.values)), mass / points
    y = data.values - data.means
    y /= scale
    weights = None if data.weights is None else data.weights / unit
    fit = variation_grid.minimize(y, weights, alpha / scale / unit, isotropic, tol, max_iter)
    fit.u = fit.u * scale
    fit.u += data.means
    fit.objective, fit.gap = (float(each * unit * scale**2) for each in (fit.objective, fit.gap))
    return fit


def _default_alpha(data: Signal, noise: float, isotropic: bool) -> float:
    """Ties would pass for smoothing, so coarse data get as much noise again, to break them."""
    if not (data.is_coarse and noise):
        return _least_risk(data, noise, isotropic)
    dithered, weights = copy(data), 1.0 if data.weights is None else data.weights
    dither = np.random.default_rng(0).normal(0, noise, data.values.shape)
    dithered.values = data.values + dither / np.sqrt(np.where(weights > 0, weights, np.inf))
    dithered.measure()
    return _least_risk(dithered, 2**0.5 * noise, isotropic) / 2**0.5


def _least_risk(data: Signal, noise: float, isotropic: bool) -> float:
    """The degrees of freedom are the number of pieces, or else the response to a random probe."""
    if noise == 0 or data.empty == 0:
        return 0.0
    weights = np.float64(1) if data.weights is None else data.weights
    roots, shaken = np.sqrt(weights), copy(data)
    if not _is_exact(data, isotropic):
        probe = np.random.default_rng(0).choice([-1.0, 1.0], data.values.shape) * (weights > 0)
        shaken.values = data.values + 0.2 * noise * probe / np.where(weights > 0, roots, 1)
        shaken.measure()

    def risk(alpha: float) -> float:
        u = _solve(data, alpha, isotropic, 2e-3, 500).u
        if _is_exact(data, isotropic):
            freedom = np.count_nonzero(np.diff(u))
        else:
            response = _solve(shaken, alpha, isotropic, 2e-3, 500).u - u
            freedom = np.sum(probe * roots * response) / (0.2 * noise)
        return np.sum(weights * (u - data.values) ** 2) + 2 * noise**2 * freedom

    start = noise * roots[roots > 0].mean() * (2.0 if data.axes == 1 else 0.7)
    return lowest_rung(risk, start, 2**0.5, patience=3 if _is_exact(data, isotropic) else 1)
