"""A dense array, read in place in its own memory order and precision."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property, partial

import numpy as np

from wellposed import threads
from wellposed.checks import check_finite, check_magnitudes
from wellposed.designs.base import Cosines, Design, View
from wellposed.kernels import sketch
from wellposed.kernels.blas import add_gram, combine_rows
from wellposed.kernels.dense import (
    centred_products,
    centred_scores,
    column_moments,
    gather_columns,
    gather_rows,
    narrow_rows,
)

_GRAM_ROWS = 1024  # rows centred at a time for a Gram matrix
_CACHED = 2**15  # entries


def _words(shape: tuple[int, int, int]) -> np.ndarray:
    """NumPy asks Linux for huge pages from 4 MB on. Faulting in small ones can cost a quarter of
    a path, so an array not far below that size is rounded up to it."""
    size = math.prod(shape)
    return np.empty(size if size < 2**16 else max(size, 2**20), np.int32)[:size].reshape(shape)


class Dense(Design):
    """All views share one 16-bit sketch of the array, so folds share the cost of screening."""

    def __init__(self, array: np.ndarray) -> None:
        self._array = array if array.flags.forc else np.ascontiguousarray(array)
        self.shape, self.by_rows = array.shape, self.array.flags.c_contiguous
        n = self.shape[0]
        self.moments = self.moments_of(np.arange(n), np.full(n, 1 / n))
        if not np.isfinite(self.moments[1]).all():
            check_finite(array, "X")
        check_magnitudes(np.maximum(np.abs(self.moments[0]), np.sqrt(self.moments[1])), "X")
        self._sketches: dict[bool, tuple[np.ndarray, np.ndarray]] = {}

    @property
    def array(self) -> np.ndarray:
        """Always read-only, so that one compilation serves writable and read-only input."""
        array = np.asarray(self._array).view()
        array.flags.writeable = False
        return array

    def moments_of(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Means and variances, for weights that sum to one."""
        out, data = np.empty((2, self.shape[1])), (self.array, rows, weights, self.by_rows)
        threads.over_spans(
            lambda *span: column_moments(*data, *span, out), self.shape[1], self.array.size
        )
        return out

    def subset(self, columns: np.ndarray) -> "Dense":
        return Dense(self.array[:, columns])

    def view(self, weights: np.ndarray, centre: bool, standardize: bool) -> "DenseView":
        return DenseView(self, weights, centre, standardize)

    def sketch(self, centre: bool) -> tuple[np.ndarray, np.ndarray]:
        """The sketch, and the lengths of the columns that it rounds.

        The residuals of a centred view sum to zero, so any one centring serves all such views.
        """
        if centre not in self._sketches:
            (n, p), (means, variances) = self.shape, self.moments
            lengths = np.sqrt(n * (variances if centre else variances + means**2))
            factors = np.divide(sketch.UNIT, lengths, out=np.zeros(p), where=lengths > 0)
            panels = _words((-(-p // sketch.PANEL), (n + 1) // 2, sketch.PANEL))
            data = self.array, means * centre, factors, self.by_rows, panels
            threads.over_spans(partial(sketch.fill_sketch, *data), len(panels), n * p)
            self._sketches[centre] = panels, lengths
        return self._sketches[centre]


class DenseView(View):
    design: Dense
    has_gram = True

    def __init__(self, design: Dense, weights: np.ndarray, centre: bool, standardize: bool) -> None:
        super().__init__(design, weights, centre, standardize)
        self._parent: DenseView | None = None
        if weights.min() == weights.max():
            self._set_moments(*design.moments)
        else:
            self._set_moments(*design.moments_of(self.rows, self.weights))

    def only(self, rows: np.ndarray) -> View:
        fold = super().only(rows)
        if (
            isinstance(fold, DenseView)
            and fold.design is self.design
            and len(rows) == len(fold.rows)
        ):
            fold._parent = self
        return fold

    @cached_property
    def reach(self) -> np.ndarray:
        return self.design.sketch(self.centre)[1] / self.scales

    def gather(self, columns: np.ndarray) -> np.ndarray:
        array = self.design.array
        return gather_columns(array, self.rows, self.root_weights, columns, self.means, self.scales)

    def toarray(self) -> np.ndarray:
        """All of the view, in the memory order of X."""
        if not self.design.by_rows:
            return self.gather(np.arange(self.shape[1])).T
        whole = np.empty(self.shape)
        gather_rows(self.design.array, self.rows, self.root_weights, self.means, whole)
        return np.divide(whole, self.scales, out=whole) if self.standardize else whole

    def predict(self, rows: np.ndarray, columns: np.ndarray, coefs: np.ndarray) -> np.ndarray:
        entries = gather_columns(
            self.design.array, rows, np.ones(len(rows)), columns, self.means, self.scales
        )
        return combine_rows(coefs, entries)

    def multiplier(
        self, rows: np.ndarray, factors: np.ndarray
    ) -> Callable[[np.ndarray], np.ndarray]:
        entries = gather_columns(
            self.design.array, rows, factors, np.arange(self.shape[1]), self.means, self.scales
        )
        return lambda coefs: coefs @ entries

    def correlate(self, residual: np.ndarray) -> np.ndarray:
        design, spread = self.design, self.spread(residual * self.root_weights)
        out, data = np.zeros(self.shape[1]), (design.array, self.means, spread, design.by_rows)
        threads.over_spans(
            lambda *span: centred_products(*data, *span, out), len(out), design.array.size
        )
        return out / self.scales

    def correlate_rows(self, residuals: np.ndarray) -> np.ndarray:
        if len(residuals) <= 2:
            return super().correlate_rows(residuals)
        return sum(residuals[:, band] @ block for band, block in self._bands()) / self.scales

    def multiply(self, coefs: np.ndarray) -> np.ndarray:
        """`coefs @ view.T`, in one pass."""
        design, coefs = self.design, coefs / self.scales
        if len(coefs) > 1:
            return np.hstack([coefs @ block.T for _, block in self._bands()])
        scores = centred_scores(design.array, self.means, coefs[0], self.rows, design.by_rows)
        return (scores * self.root_weights)[None]

    def cosines(self, residuals: np.ndarray) -> Cosines:
        panels = self.design.sketch(self.centre)[0]
        packed, lengths = sketch.pack_residuals(
            panels.shape[1], self.rows, self.root_weights, residuals
        )
        values = np.empty((len(packed) * packed.shape[2], len(panels) * sketch.PANEL), np.float32)
        work = panels.size * len(packed) // 2
        threads.over_spans(partial(sketch.cosines, panels, packed, values), len(panels), work)
        return Cosines(values[: len(lengths)], lengths, sketch.cosine_error(self.design.shape[0]))

    def gram(self) -> np.ndarray:
        gram = self._scatter + np.tril(self._scatter, -1).T
        gram /= self.scales
        gram /= self.scales[:, None]
        return gram

    @cached_property
    def _scatter(self) -> np.ndarray:
        """The lower triangle of the unscaled Gram matrix. A fold downdates its parent's."""
        parent, varies = self._parent, self.norms > 0
        if parent is None:
            return self._scatter_of(slice(None))
        held_out = ~np.isin(parent.rows, self.rows)
        kept = 1 - parent.weights[held_out].sum()
        share = kept * (self.norms * self.scales) ** 2, (parent.norms * parent.scales) ** 2
        offset = (np.abs(self.means) > 1e3 * self.norms * self.scales)[varies].any()
        if offset or (share[0] < share[1] / 4)[varies].any():  # subtracting would lose digits
            return self._scatter_of(slice(None))
        shift = self.means - parent.means
        scatter = (parent._scatter - parent._scatter_of(held_out)) / kept - np.outer(shift, shift)
        return np.tril(scatter * np.outer(varies, varies))

    def _scatter_of(self, selection: slice | np.ndarray) -> np.ndarray:
        scatter = np.zeros((self.shape[1],) * 2)
        for _, block in self._bands(selection, _GRAM_ROWS):
            is_turned = not block.flags.c_contiguous
            add_gram(scatter, 1.0, block.T if is_turned else block, is_turned)
        return scatter

    def _bands(
        self, selection: slice | np.ndarray = slice(None), height: int = 0
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """The rows, centred and weighted but not scaled, by default as many as the cache holds.

        Each block is overwritten by the next.
        """
        rows, roots, p = self.rows[selection], self.root_weights[selection], self.shape[1]
        array, by_rows = self.design.array, self.design.by_rows
        height = height or max(_CACHED // p, 4 if by_rows else 64)
        buffer = np.empty((min(len(rows), height) * by_rows, p))
        for start in range(0, len(rows), height):
            band = slice(start, start + height)
            if by_rows:
                block = buffer[: len(rows) - start]
                gather_rows(array, rows[band], roots[band], self.means, block)
            else:
                every = np.arange(p), self.means, np.ones(p)
                block = gather_columns(array, rows[band], roots[band], *every).T
            yield band, block

    def narrowed(self, shape: tuple[int, int], units: np.ndarray) -> np.ndarray:
        """All of the view in float32, with its columns in these units, and padded with zeros."""
        out, factors = np.zeros(shape, np.float32), np.zeros(len(units))
        np.divide(1, units * self.scales, out=factors, where=self.norms > 0)
        narrow_rows(self.design.array, self.rows, self.root_weights, self.means, factors, out)
        return out
