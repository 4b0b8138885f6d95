"""Primal-dual steps for total variation on a grid: in threads, or on a device.

Signals have their channels first, and `dual[a]` belongs to the differences along axis a.
"""

from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from wellposed import threads
from wellposed.devices import Device, fetch
from wellposed.kernels import variation_grid as kernel

_HALO = 12  # steps between exchanges, and so slices that a band borrows: a step reaches one further
_LEAST_BAND = 2**16  # entries


class Data(NamedTuple):
    y: np.ndarray
    weights: np.ndarray | None
    isotropic: bool


@lru_cache(maxsize=64)
def _neighbours(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """For each leading axis and line, the line before and the line after."""
    lines = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    before, after = np.full((2, len(shape), *shape), -1)
    for place, axis in enumerate(reversed(range(len(shape)))):
        source = lines.swapaxes(0, axis)
        before[place].swapaxes(0, axis)[1:] = source[:-1]
        after[place].swapaxes(0, axis)[:-1] = source[1:]
    return before.reshape(len(shape), lines.size), after.reshape(len(shape), lines.size)


def _lines(array: Any, leading: int) -> Any:
    return None if array is None else array.reshape(*array.shape[:leading], -1, array.shape[-1])


class _Band:
    """Slices `first:last` of the first axis, with copies of some on either side."""

    def __init__(
        self, data: Data, u: np.ndarray, dual: np.ndarray, dtype: Any, first: int, last: int
    ) -> None:
        held = slice(max(first - _HALO, 0), last + _HALO)
        self.own, self.isotropic = slice(first - held.start, last - held.start), data.isotropic
        y, weights = data.y[:, held], None if data.weights is None else data.weights[held]
        self.exact, self.rounded = (
            [
                None if each is None else _lines(np.ascontiguousarray(each, kind), leading)
                for each, leading in ((y, 1), (weights, 0))
            ]
            for kind in (np.float64, dtype)
        )
        self.u = np.array(u[:, held], dtype, order="C")
        self.dual = np.array(dual[::-1, :, held], dtype, order="C")
        self.ahead, self.neighbours = self.u.copy(), _neighbours(y.shape[1:-1])
        self.state = _lines(self.u, 1), _lines(self.ahead, 1), _lines(self.dual, 2)

    def sweep(self, radius: Any, steps: np.ndarray) -> None:
        kernel.sweep(*self.rounded, *self.state, *self.neighbours, radius, self.isotropic, steps)

    def bounds(self, reach: float) -> tuple[float, float, float]:
        (u, _, dual), height = self.state, self.u.shape[1]
        span = (end * u.shape[1] // height for end in (self.own.start, self.own.stop))
        return kernel.bounds(*self.exact, u, dual, *self.neighbours, self.isotropic, reach, *span)


class InBands:
    """Each thread has a band. Its own slices come out as if there were no others."""

    def __init__(self, data: Data, u: np.ndarray, dual: np.ndarray, dtype: Any) -> None:
        height = data.y.shape[1]
        count = min(data.y.size // _LEAST_BAND, height // (3 * _HALO) * (data.y.ndim > 2))
        count = min(count, threads.count()) if count > 1 else 1
        cuts = pairwise(height * band // count for band in range(count + 1))
        self.bands = threads.run(_Band, [(data, u, dual, dtype, *cut) for cut in cuts])

    def sweep(self, radius: Any, steps: np.ndarray) -> None:
        stride = _HALO if len(self.bands) > 1 else len(steps)
        for done in range(0, len(steps), stride):
            threads.run(
                _Band.sweep, [(band, radius, steps[done : done + stride]) for band in self.bands]
            )
            for above, below in pairwise(self.bands):
                for name in ("u", "ahead", "dual"):
                    upper, lower = (
                        np.moveaxis(getattr(band, name), 1 + (name == "dual"), 0)
                        for band in (above, below)
                    )
                    upper[-_HALO:] = lower[_HALO : 2 * _HALO]
                    lower[:_HALO] = upper[-2 * _HALO : -_HALO]

    def bounds(self, reach: float) -> np.ndarray:
        """The loss, the variation and the dual objective."""
        return np.sum(threads.run(_Band.bounds, [(band, reach) for band in self.bands]), axis=0)

    def result(self) -> tuple[np.ndarray, np.ndarray]:
        if len(self.bands) == 1:
            return self.bands[0].u, self.bands[0].dual[::-1]
        u = np.concatenate([band.u[:, band.own] for band in self.bands], axis=1)
        return u, np.concatenate([band.dual[::-1, :, band.own] for band in self.bands], axis=2)


class OnDevice:
    """The steps of `kernels.variation_grid`, in whole arrays."""

    def __init__(
        self, data: Data, u: np.ndarray, dual: np.ndarray, dtype: Any, device: Device
    ) -> None:
        self.device, self.isotropic = device, data.isotropic
        weights = np.ones(1) if data.weights is None else data.weights
        self.exact, self.rounded = (
            [device.put(each.astype(kind)) for each in (data.y, weights)]
            for kind in (np.float64, dtype)
        )
        self.u, self.dual = device.put(u.astype(dtype)), device.put(dual.astype(dtype))
        self.ahead = self.u

    def _cuts(self) -> Any:
        for axis in range(len(self.dual.shape) - 2):
            lead = (slice(None),) * (axis + 1)
            yield axis, (*lead, slice(None, -1), ...), (*lead, slice(1, None), ...)

    def _gradient(self, u: Any) -> Any:
        xp = self.device.xp
        jumps = xp.zeros(self.dual.shape, dtype=u.dtype, device=self.device.place)
        for axis, early, late in self._cuts():
            jumps[(axis, *early)] = u[late] - u[early]
        return jumps

    def _divergence(self, dual: Any) -> Any:
        total = self.device.xp.sum(dual, axis=0, dtype=dual.dtype)
        for axis, early, late in self._cuts():
            total[late] -= dual[(axis, *early)]
        return total

    def _sizes(self, jumps: Any) -> Any:
        xp = self.device.xp
        if not self.isotropic:
            return xp.abs(jumps)
        return xp.sqrt(xp.sum(jumps * jumps, axis=(0, 1), dtype=jumps.dtype))

    def sweep(self, radius: Any, steps: np.ndarray) -> None:
        (y, weights), xp = self.rounded, self.device.xp
        for tau, sigma, theta in steps.tolist():
            self.dual += sigma * self._gradient(self.ahead)
            self.dual *= float(radius) / xp.clip(self._sizes(self.dual), min=float(radius))
            pull = self._divergence(self.dual) + weights * (y - self.u)
            move = pull * (tau / (1 + tau * weights))
            self.u = self.u + move
            self.ahead = self.u + theta * move

    def bounds(self, reach: float) -> np.ndarray:
        (y, weights), device, xp = self.exact, self.device, self.device.xp
        u, pull = device.floats(self.u), self._divergence(device.floats(self.dual))
        best = y + pull / xp.clip(weights, min=1e-200)
        best = xp.clip(best, min=-float(reach), max=float(reach)) if reach else best
        parts = (
            weights * (u - y) ** 2 / 2,
            self._sizes(self._gradient(u)),
            weights * (best - y) ** 2 / 2 - pull * best,
        )
        return np.array([float(xp.sum(each)) for each in parts])

    def result(self) -> tuple[np.ndarray, np.ndarray]:
        return fetch(self.u), fetch(self.dual)
