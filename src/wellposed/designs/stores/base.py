"""The two things that a solver asks of a stored matrix: a pass, and a few columns."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from wellposed.designs.stores import passes
from wellposed.designs.stores.passes import Pass

_MOST_ENTRIES = 1e12


class Store(ABC):
    is_portable = False  # whether another process can open it without a copy
    rough_error = 2e-4  # of `passes.rough_products`, for vectors and columns of unit length

    def __init__(self, array: Any) -> None:
        shape = tuple(array.shape)
        if len(shape) != 2 or not all(each > 0 for each in shape):  # Dask's unknown length is NaN
            raise ValueError(f"X must be a matrix of samples by features, but has shape {shape}")
        if shape[0] * shape[1] > _MOST_ENTRIES:
            raise ValueError(f"X has shape {shape}, which is past {_MOST_ENTRIES:g} entries")
        if isinstance(array.dtype, np.dtype) and array.dtype.kind not in "biuf":
            raise ValueError(f"X must hold real numbers, not {array.dtype}")
        self.array, self.shape = array, shape
        self.passes = 0  # over all of the matrix, so far
        self._held = np.empty(0, np.int64), np.empty((shape[0], 0))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_held": (self._held[0][:0], self._held[1][:, :0])}

    @abstractmethod
    def _run(self, job: Pass) -> np.ndarray: ...

    @abstractmethod
    def _take(self, columns: np.ndarray) -> np.ndarray:
        """Distinct columns, in increasing order."""

    def run(self, job: Pass) -> np.ndarray:
        self.passes += 1
        return self._run(job)

    def take(self, columns: np.ndarray) -> np.ndarray:
        """These columns, in memory. The last large request is kept, and serves parts of itself."""
        held, values = self._held
        if not np.isin(columns, held).all():
            wanted = np.unique(columns)
            if is_kept := 2 * len(wanted) >= len(held):
                values = values[:, :0].copy()  # the old ones go before the new ones come
                self._held = held[:0], values
            held, values = wanted, passes.readable(self._take(wanted))
            if is_kept:
                self._held = held, values
        return values if np.array_equal(held, columns) else values[:, held.searchsorted(columns)]

    @cached_property
    def moments(self) -> np.ndarray:
        """The means and variances of all rows."""
        with np.errstate(invalid="ignore"):
            return self.run(Pass(passes.moments, (np.ones(self.shape[0]),), ()))[1:]


def slices(length: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]
