"""A design over a stored matrix, which is read in passes and a few columns at a time."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from wellposed.checks import check_magnitudes
from wellposed.designs.base import Cosines, Design, View
from wellposed.designs.dense import Dense
from wellposed.designs.stores import DeviceStore, Store, as_store, passes
from wellposed.designs.stores.passes import Pass
from wellposed.devices import Device
from wellposed.kernels.dense import gather_columns

HELD_ENTRIES = 2**26  # of the columns that a solver works on in memory
_LARGEST_COPY = 2**29


def as_blocked(X: Any) -> "Blocked | None":
    """None if X is to be used as an array in memory."""
    if isinstance(X, Blocked):
        return X
    store = as_store(X)
    return None if store is None else Blocked(store, *map(np.arange, store.shape))


def on_device(X: Any, device: Device) -> "Blocked":
    """A copy of a dense or stored matrix on this device."""
    if issparse(X):
        raise ValueError("a device takes dense data only")
    if not isinstance(X, Blocked):
        return Blocked(DeviceStore(device.put(X), device), *map(np.arange, X.shape))
    return Blocked(DeviceStore(device.put(X.store.array[:]), device), X.row_ids, X.column_ids)


class Blocked(Design):
    """These rows and columns of a store. Indexing it reads nothing, and `np.asarray` all of it."""

    ndim, dtype = 2, np.dtype(np.float64)

    def __init__(self, store: Store, rows: np.ndarray, columns: np.ndarray) -> None:
        self.store, self.shape = store, (len(rows), len(columns))
        self.row_ids, self.column_ids = rows, columns
        self._has_all_rows = np.array_equal(rows, np.arange(store.shape[0]))
        self._has_all_columns = np.array_equal(columns, np.arange(store.shape[1]))

    @property
    def device(self) -> Device | None:
        return getattr(self.store, "device", None)

    def __getitem__(self, key: Any) -> "Blocked":
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        return Blocked(self.store, self.row_ids[rows], self.column_ids[columns])

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(self.take(np.arange(self.shape[1])), dtype)

    toarray = __array__

    def take(self, columns: np.ndarray) -> np.ndarray:
        if self.store.shape[0] * len(columns) > _LARGEST_COPY:
            raise ValueError(
                f"this needs {len(columns):,} columns of {self.store.shape[0]:,} rows in memory, "
                f"which is past the limit of {_LARGEST_COPY:,} entries for a stored matrix. Use a "
                "penalty that selects fewer features, or load X yourself."
            )
        values = self.store.take(self.column_ids[columns])
        return values if self._has_all_rows else values[self.row_ids]

    def run(
        self, function: Any, by_row: tuple[Any, ...], by_column: tuple[Any, ...], axis: int = 0
    ) -> np.ndarray:
        """A pass over the store, in which other rows and columns than ours get zeros."""
        n, p = self.store.shape
        if not self._has_all_rows:
            by_row = tuple(_scattered(each, self.row_ids, n) for each in by_row)
        if not self._has_all_columns:
            by_column = tuple(_scattered(each, self.column_ids, p) for each in by_column)
        result = self.store.run(Pass(function, by_row, by_column, axis))
        is_whole, ids = (
            (self._has_all_rows, self.row_ids) if axis else (self._has_all_columns, self.column_ids)
        )
        return result if is_whole else result[..., ids]

    def combine(self, columns: np.ndarray, coefs: np.ndarray, means: np.ndarray) -> np.ndarray:
        """`coefs @ (X[:, columns] - means).T`."""
        if self.store.shape[0] * len(columns) <= HELD_ENTRIES:
            return passes.combinations(self.take(columns), coefs, means)
        return self[:, columns].run(passes.combinations, (), (coefs, means), axis=1)

    def digests(self) -> np.ndarray:
        """A hash of each row."""
        keys = np.random.default_rng(0).integers(2**63, size=self.shape[1], dtype=np.uint64)
        return self.run(passes.digests, (), (2 * keys + 1,), axis=1)

    def check(self) -> None:
        means, variances = self.store.moments[:, self.column_ids]
        if not np.isfinite(variances).all():
            column = int(np.isfinite(variances).argmin())
            values = self.store.take(self.column_ids[[column]])[:, 0]
            if not np.isfinite(values[row := int(np.isfinite(values).argmin())]):
                raise ValueError(
                    f"X[{row}, {column}] is {values[row]}. A matrix that is not loaded into memory "
                    "must be finite, so fill its missing values first."
                )
        check_magnitudes(
            np.maximum(np.abs(means), np.sqrt(np.nan_to_num(variances, nan=np.inf))), "X"
        )

    def subset(self, columns: np.ndarray) -> Dense:
        return Dense(self.take(columns))

    def view(self, weights: np.ndarray, centre: bool, standardize: bool) -> "BlockedView":
        self.check()
        return BlockedView(self, weights, centre, standardize)


def _scattered(values: np.ndarray, places: np.ndarray, size: int) -> np.ndarray:
    whole = np.zeros((*values.shape[:-1], size), values.dtype)
    np.add.at(whole.T, places, values.T)
    return whole


class BlockedView(View):
    design: Blocked
    has_gram = is_remote = True

    def __init__(
        self, design: Blocked, weights: np.ndarray, centre: bool, standardize: bool
    ) -> None:
        super().__init__(design, weights, centre, standardize)
        if design._has_all_rows and weights.min() == weights.max():
            self._set_moments(*design.store.moments[:, design.column_ids])
        else:
            self._set_moments(*design.run(passes.moments, (weights,), ())[1:])

    def gather(self, columns: np.ndarray) -> np.ndarray:
        values, own = passes.readable(self.design.take(columns)), np.arange(len(columns))
        return gather_columns(
            values, self.rows, self.root_weights, own, self.means[columns], self.scales[columns]
        )

    def predict(self, rows: np.ndarray, columns: np.ndarray, coefs: np.ndarray) -> np.ndarray:
        return self.design[rows].combine(columns, coefs / self.scales[columns], self.means[columns])

    def correlate(self, residual: np.ndarray) -> np.ndarray:
        spread = self.spread(residual * self.root_weights)
        return self.design.run(passes.products, (spread,), (self.means,)) / self.scales

    def cosines(self, residuals: np.ndarray) -> Cosines:
        lengths, spread = (
            np.linalg.norm(residuals, axis=1),
            np.zeros((len(residuals), self.design.shape[0])),
        )
        spread[:, self.rows] = (
            residuals / np.where(lengths > 0, lengths, 1)[:, None] * self.root_weights
        )
        factors = 1 / np.where(self.norms > 0, self.norms * self.scales, np.inf)
        values = self.design.run(passes.rough_products, (spread,), (self.means, factors))
        return Cosines(np.ascontiguousarray(values), lengths, self.design.store.rough_error)

    def gram(self) -> np.ndarray:
        design, (n, p) = self.design, self.design.store.shape
        roots = np.sqrt(_scattered(self.spread(self.weights), design.row_ids, n))
        means = np.zeros(p)
        means[design.column_ids] = self.means
        scatter = design.store.run(Pass(passes.scatter, (roots,), (means,)))
        return scatter[np.ix_(design.column_ids, design.column_ids)] / np.outer(
            self.scales, self.scales
        )
