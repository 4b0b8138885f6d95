"""Cutting a signal into constant pieces: the Potts model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from wellposed import checks
from wellposed.inverse.signals import Recovery, Signal
from wellposed.kernels.potts import fill_means
from wellposed.penalties import potts_grid, potts_line


@dataclass(frozen=True)
class Segmentation(Recovery):
    """`labels` numbers each point's piece from 0, and `loss` is the objective without the jumps.

    On a line, `jumps` holds the index at which each piece after the first begins.
    """

    labels: np.ndarray
    jumps: np.ndarray | None
    loss: float


def segment(
    signal: Any,
    alpha: float | str = "auto",
    *,
    n_jumps: Any = None,
    loss: str = "squared",
    weights: Any = None,
    channel_axis: int | str | None = "auto",
    noise: float | None = None,
) -> Any:
    """Minimize `sum(weights * (u - signal)^2) / 2 + alpha * (number of jumps)`: a `Segmentation`.

    A jump is a pair of neighbours along an axis that differ in any channel. On a line the result
    is the exact optimum. On an image or volume it is a heuristic's, and its status says so.

    Parameters
    ----------
    signal : In any units. NaN marks a gap, which has weight zero and is filled in.
    alpha : The price of a jump. "auto" sets it so that noise alone rarely pays for one.
    n_jumps : In place of alpha, on a line: the best fit with at most so many jumps. A sequence,
        such as `range(10)`, gives the path, as a list with one fit for each.
    loss : "squared", or "absolute" for `sum(weights * |u - signal|)`, which resists outliers.
    weights, channel_axis, noise : As in `denoise`.

    Examples
    --------
    >>> fit = segment([1.0, 2.0, 0.0, 8.0, 10.0], 2.0)
    >>> fit.coef, fit.jumps, fit.objective
    (array([1., 1., 1., 9., 9.]), array([3]), 4.0)
    >>> [each.loss for each in segment([1.0, 2.0, 0.0, 8.0, 10.0], n_jumps=range(1, 4))]
    [2.0, 1.0, 0.25]
    """
    if loss not in ("squared", "absolute"):
        raise ValueError(f"loss is {loss!r}, but must be 'squared' or 'absolute'")
    is_auto = checks.is_auto(alpha, "alpha")
    data, absolute = Signal(signal, weights, channel_axis), loss == "absolute"
    y, masses = data.observed if data.axes == 1 else (data.values, data.weights)
    masses = np.ones(y.shape[1:]) if masses is None else masses
    if n_jumps is not None:
        if not is_auto or data.axes > 1:
            raise ValueError("n_jumps is for a signal on a line, and takes the place of alpha")
        counts = [checks.as_count(each, "n_jumps", 0) for each in np.ravel(n_jumps).tolist()]
        cuts = potts_line.cuts(y, masses, counts or [0], absolute)[: len(counts)]
        fits = [_on_line(data, y, masses, starts, absolute, 0.0, None) for starts in cuts]
        return fits if np.ndim(n_jumps) else fits[0]
    if is_auto:
        noise = data.noise(noise, order=1)
        alpha = price(noise, y.shape, absolute)
        if absolute:
            alpha *= np.sqrt(masses[masses > 0].mean())
    else:
        alpha, noise = checks.as_number(alpha, "alpha"), None
    if data.axes == 1:
        starts = potts_line.cut(y, masses, alpha, absolute)
        return _on_line(data, y, masses, starts, absolute, alpha, noise)
    return _on_grid(data, masses, absolute, alpha, noise)


def price(noise: float, shape: tuple[int, ...], absolute: bool = False) -> float:
    """The default alpha for channels on a grid, just above what a spurious piece gains."""
    channels, axes, points = shape[0], len(shape) - 1, np.prod(shape[1:])
    gain = np.log(points) + np.sqrt(np.log(points) * channels / 2) + channels / 2
    gain *= 1 + 20 / (points + 10)  # few points leave the noise level in doubt
    if axes > 1:  # a region pays for its whole border
        gain /= axes + 1
    return float(gain * (1.1 * noise if absolute else noise**2))


def _loss(y: np.ndarray, masses: np.ndarray, u: np.ndarray, absolute: bool) -> float:
    errors = y - u
    return float(np.vdot(errors * masses, np.sign(errors) if absolute else errors / 2))


def _labels(starts: np.ndarray, size: int) -> np.ndarray:
    return np.arange(len(starts), dtype=np.int32).repeat(np.diff(starts, append=size))


def _on_line(
    data: Signal,
    y: np.ndarray,
    masses: np.ndarray,
    starts: np.ndarray,
    absolute: bool,
    alpha: float,
    noise: float | None,
) -> Segmentation:
    if absolute:
        pieces = _labels(starts, y.shape[1])
        u = potts_grid.levels(y, masses, pieces, True).take(pieces, axis=1)
        loss = _loss(y, masses, u, True)
    else:
        loss = fill_means(y, masses, starts, u := np.empty(y.shape))
    # A tie may cut for nothing.
    jumps = starts[1:][(u[:, starts[1:]] != u[:, starts[:-1]]).any(axis=0)]
    if data.weights is not None:
        jumps, u = np.flatnonzero(data.weights)[jumps], data.spread(u)
    labels = _labels(np.append(0, jumps), u.shape[1])
    solution = data.restored(u), 0.0, loss + alpha * len(jumps), 0.0, "optimal"
    return Segmentation(*solution, float(alpha), noise, 0, labels.reshape(data.grid), jumps, loss)


def _on_grid(
    data: Signal, masses: np.ndarray, absolute: bool, alpha: float, noise: float | None
) -> Segmentation:
    y, fits = data.values, []
    found = potts_grid.partition(y, masses, alpha, absolute) if alpha else None
    for labels in (found, np.zeros(masses.shape, int), potts_grid.regions([y] * data.axes)):
        if labels is not None:
            u = potts_grid.levels(y, masses, labels, absolute).take(labels, axis=1)
            loss = _loss(y, masses, u, absolute)
            fits.append((loss + alpha * potts_grid.count_jumps(u), loss, u))
    objective, loss, u = min(fits, key=lambda fit: fit[0])
    labels = potts_grid.regions([u] * data.axes).reshape(data.grid)
    solution = data.restored(u), 0.0, objective, np.nan, "heuristic"
    return Segmentation(
        *solution, float(alpha), noise, len(potts_grid.COUPLINGS), labels, None, loss
    )
