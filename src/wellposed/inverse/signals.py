"""A user's signal as channels on a grid, its noise level, and what is returned for it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from wellposed import checks
from wellposed.kernels.variation_line import moments
from wellposed.solvers.results import Solution

_FLAT_RUN = 64  # points in a row without any noise, as in a mask or a saturated area


@dataclass(frozen=True)
class Recovery(Solution):
    """A `Solution` whose `coef` is the recovered signal, in the shape and units of the input.

    `noise` is the standard deviation by which alpha was chosen, or None if alpha was given.
    A heuristic has the status `"heuristic"` and a gap of NaN.
    """

    alpha: float
    noise: float | None
    iterations: int


class Signal:
    """`values` has the channels first, then the axes longer than one. `weights` is None for ones.

    A gap has weight zero, and the value of the point before it on a line, or else of the nearest.
    """

    def __init__(self, signal: Any, weights: Any, channel_axis: int | str | None) -> None:
        given = checks.as_floats(signal, "signal")
        if given.ndim == 0 or given.size == 0:
            raise ValueError(f"signal must hold some points, but has shape {given.shape}")
        self.channel_axis = find_channel_axis(channel_axis, given.shape)
        values = (
            given[None] if self.channel_axis is None else np.moveaxis(given, self.channel_axis, 0)
        )
        self.grid = values.shape[1:]
        axes = tuple(size for size in self.grid if size > 1) or (1,)
        if len(axes) > 3:
            raise ValueError(
                f"signal has shape {given.shape}, but may have up to three axes and a channel_axis"
            )
        self.values = np.ascontiguousarray(values).reshape(len(values), *axes)
        self.weights = None if weights is None else self._as_weights(weights).reshape(axes)
        self.measure()
        if not np.isfinite(self.empty) or self.weights is not None:
            self._close_gaps(given)
            self.measure()
        if self.weights is not None or not checks.SMALLEST < self.empty < checks.LARGEST:
            checks.check_magnitudes(np.abs(self.values), "signal")

    def _as_weights(self, weights: Any) -> np.ndarray:
        weights = np.array(checks.as_floats(weights, "weights"), order="C")
        if weights.shape != self.grid:
            raise ValueError(f"weights has shape {weights.shape}, but must have shape {self.grid}")
        checks.check_nonnegative(weights, "weights")
        checks.check_magnitudes(weights, "weights")
        return weights

    def measure(self) -> None:
        """Find each channel's mean, and `empty`, the squared loss of that constant."""
        weights = None if self.weights is None else self.weights.ravel()
        means, costs = zip(*(moments(channel.ravel(), weights) for channel in self.values))
        self.means = np.reshape(means, (-1,) + (1,) * self.axes)
        self.empty = sum(costs)

    def _close_gaps(self, given: np.ndarray) -> None:
        checks.reject(np.isinf(given), given, "signal", "finite, or NaN for a gap")
        missing = np.isnan(self.values)
        weights = ~missing.all(axis=0) * (1.0 if self.weights is None else self.weights)
        rule = "a number, unless all channels are NaN there or the weight is zero"
        checks.reject(self.restored(missing & (weights > 0)), given, "signal", rule)
        if not weights.any():
            raise ValueError("signal has no point with a value and a positive weight")
        self.weights = weights
        if self.axes == 1:
            self.values = self.spread(self.observed[0])
        elif not weights.all():
            from scipy.ndimage import distance_transform_edt

            nearest = distance_transform_edt(weights == 0, None, False, True)
            self.values = np.ascontiguousarray(self.values[:, *nearest])

    @property
    def axes(self) -> int:
        return self.values.ndim - 1

    @property
    def observed(self) -> tuple[np.ndarray, np.ndarray | None]:
        """Channels by points, and their weights, without the gaps."""
        if self.weights is None:
            return self.values.reshape(len(self.values), -1), None
        kept = self.weights > 0
        return np.ascontiguousarray(self.values[:, kept]), self.weights[kept]

    def spread(self, observed: np.ndarray) -> np.ndarray:
        """From the observed points of a line to all of them."""
        if self.weights is None:
            return observed
        return observed.take(np.maximum(np.cumsum(self.weights > 0) - 1, 0), axis=-1)

    def restored(self, values: np.ndarray) -> np.ndarray:
        """In the user's shape."""
        values = values.reshape(len(values), *self.grid)
        return values[0] if self.channel_axis is None else np.moveaxis(values, 0, self.channel_axis)

    def noise(self, given: float | None, order: int) -> float:
        """The standard deviation at a point of weight one, from differences of this order."""
        if given is not None:
            return checks.as_number(given, "noise")
        sizes = _differences(self.values, self.weights, order) if self.axes > 1 else np.empty(0)
        scale = _robust_scale(sizes if sizes.size else _differences(*self.observed, order))
        return max(scale, self._reversals()) if self.is_coarse else scale

    @cached_property
    def is_coarse(self) -> bool:
        """Whether most neighbours are tied, as in sparse counts or after heavy rounding."""
        steps = _outside_flat_areas(np.diff(self.observed[0]).ravel())
        return bool(2 * np.count_nonzero(steps) < len(steps))

    def _reversals(self) -> float:
        """Noise undoes its own steps along every axis, so their products average minus its
        variance. Unlike a quantile, this sees noise that touches only a few points."""
        values, weights = self.observed if self.axes == 1 else (self.values, self.weights)
        undone = np.full(values.shape, np.inf)
        for axis in range(1, values.ndim):
            along = values.swapaxes(0, axis)
            steps = np.diff(along, axis=0, prepend=along[:1], append=along[-1:])
            undone = np.minimum(undone, (-steps[1:] * steps[:-1]).swapaxes(0, axis))
        weighted = undone if weights is None else (undone * weights)[:, weights > 0]
        return float(np.sqrt(max(weighted.mean(), 0.0)))


def find_channel_axis(axis: Any, shape: tuple[int, ...]) -> int | None:
    if isinstance(axis, str) and axis == "auto":
        return -1 if len(shape) > 1 and shape[-1] <= 4 and min(shape[:-1]) >= 8 else None
    if axis is not None and (len(shape) < 2 or axis not in range(-len(shape), len(shape))):
        raise ValueError(f"channel_axis is {axis!r}, but the signal has shape {shape}")
    return axis


def _differences(values: np.ndarray, weights: np.ndarray | None, order: int) -> np.ndarray:
    """The sizes of differences taken along every axis in turn, scaled to the noise's variance."""
    with np.errstate(divide="ignore", over="ignore"):
        variances = np.ones(values.shape[1:]) if weights is None else 1 / weights
    for axis, size in enumerate(variances.shape):
        times = order if size >= 32 else 1
        values, along = np.diff(values, times, axis + 1), variances.swapaxes(0, axis)
        along = along[1:] + along[:-1] if times == 1 else along[2:] + 4 * along[1:-1] + along[:-2]
        variances = along.swapaxes(0, axis)
    known = np.isfinite(variances)
    return (np.abs(values[:, known]) / np.sqrt(variances[known])).ravel()


def _outside_flat_areas(steps: np.ndarray) -> np.ndarray:
    if not steps.any():
        return steps[:0]
    varies = np.logical_or.reduceat(steps, np.arange(0, len(steps), _FLAT_RUN))
    return steps[varies.repeat(_FLAT_RUN)[: len(steps)]]


def _robust_scale(sizes: np.ndarray) -> float:
    """The standard deviation of the Gaussian part, whatever the jumps and flat areas."""
    if not sizes.any():
        return 0.0
    sizes = _outside_flat_areas(sizes)
    middle, upper = np.quantile(sizes, [0.5, 0.75], method="lower")
    rough = middle / 0.6745 or upper / 1.1503  # rounding to whole numbers can make half of them 0
    return float(np.sqrt(np.mean(sizes[sizes <= 3 * rough] ** 2)) / 0.9866)
