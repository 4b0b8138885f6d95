"""A dictionary as the solvers see it."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from scipy import linalg

from wellposed.designs.base import Cosines, View
from wellposed.designs.dictionary import BLOCK, Dictionary, LinearDictionary, flat, runs

_LARGEST_ROW_SPACE = 15_000  # the side of a square matrix that is decomposed


class DictionaryView(View):
    """Holds three numbers for each atom, and the inputs of its rows."""

    design: Dictionary

    def __init__(
        self, design: Dictionary, weights: np.ndarray, centre: bool, standardize: bool
    ) -> None:
        super().__init__(design, weights, centre, standardize)
        self.inputs = design.inputs if self.shape == design.shape else design.inputs[self.rows]
        means, variances, delicate = design.moments(self.inputs, self.weights)
        self._set_moments(means, variances)
        self.delicate = np.flatnonzero(delicate)

    def _standard(
        self, inputs: np.ndarray, columns: np.ndarray
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Runs of these columns, centred and scaled, one to a row."""
        for run, block in self.design.blocks(inputs, columns):
            atoms = columns[run, None]
            gains = (self.norms[atoms] > 0) / self.scales[atoms]
            yield run, (block.T - self.means[atoms]) * gains

    @cached_property
    def _held(self) -> np.ndarray | None:
        """All columns, if they are no more than the one block that any pass would hold."""
        n, p = self.shape
        return self.gather(np.arange(p)) if n * p <= BLOCK else None

    def gather(self, columns: np.ndarray) -> np.ndarray:
        values = np.empty((len(columns), self.shape[0]))
        for run, block in self._standard(self.inputs, columns):
            np.multiply(block, self.root_weights, out=values[run])
        return values

    def predict(self, rows: np.ndarray, columns: np.ndarray, coefs: np.ndarray) -> np.ndarray:
        inputs, delicate = self.design.inputs[rows], np.isin(columns, self.delicate)
        plain = coefs * (~delicate * (self.norms[columns] > 0) / self.scales[columns])
        scores = self.design.combine(inputs, columns, plain)
        scores -= (plain @ self.means[columns])[:, None]
        for run, block in self._standard(inputs, columns[delicate]):
            scores += coefs[:, delicate][:, run] @ block
        return scores

    def multiplier(
        self, rows: np.ndarray, factors: np.ndarray
    ) -> Callable[[np.ndarray], np.ndarray]:
        if len(rows) * self.shape[1] > BLOCK:
            return super().multiplier(rows, factors)
        blocks = self._standard(self.design.inputs[rows], np.arange(self.shape[1]))
        entries = np.vstack([block for _, block in blocks]) * factors
        return lambda coefs: coefs @ entries

    def _products(self, inputs: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """`vectors @ ((matrix - means) / scales)`, for the matrix on these inputs."""
        products = self.design.correlate(inputs, vectors)
        products -= vectors.sum(axis=1)[:, None] * self.means
        products *= (self.norms > 0) / self.scales
        for run, block in self._standard(inputs, self.delicate):
            products[:, self.delicate[run]] = vectors @ block.T
        return products

    def _correlations(self, residuals: np.ndarray) -> np.ndarray:
        if self._held is not None:
            return residuals @ self._held.T
        return self._products(self.inputs, residuals * self.root_weights)

    def correlate(self, residual: np.ndarray) -> np.ndarray:
        return self._correlations(residual[None])[0]

    def cosines(self, residuals: np.ndarray) -> Cosines:
        lengths = np.linalg.norm(residuals, axis=1)
        units = residuals / np.where(lengths > 0, lengths, 1)[:, None]
        values = np.empty((len(units), self.shape[1]), np.float32)
        norms = np.where(self.norms > 0, self.norms, 1)
        for run in runs(len(units), self.shape[1] // 2):
            np.divide(self._correlations(units[run]), norms, out=values[run], casting="same_kind")
        return Cosines(values, lengths, 1e-6)

    @property
    def is_wide(self) -> bool:
        """Whether `row_space` is smaller than the matrix, and the matrix too large to hold."""
        (n, p), is_linear = self.design.shape, isinstance(self.design, LinearDictionary)
        return n * p > BLOCK and p > (min(n, self.inputs[0].size) if is_linear else n)

    def row_space(self) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        """All rows of the design, centred and scaled, in an orthonormal basis of their span.

        Ridge is the same problem on these few columns. Also returns the map from rows of
        coefficients on them to coefficients on the atoms.
        """
        design, (n, p) = self.design, self.design.shape
        inputs, outer, blocks = flat(design.inputs), None, None
        is_precise = not (self.standardize and self.delicate.size)
        if isinstance(design, LinearDictionary) and inputs.shape[1] < n and is_precise:
            outer = inputs - self.weights @ flat(self.inputs) * self.centre
            gains = ((self.norms > 0) / self.scales)[:, None]
            blocks = (
                design.filters(np.arange(run.start, run.stop)) * gains[run]
                for run in runs(p, inputs.shape[1])
            )
        elif n > _LARGEST_ROW_SPACE:
            raise ValueError(
                f"ridge on a wide dictionary takes at most {_LARGEST_ROW_SPACE} samples"
            )
        triangle = np.zeros((n if outer is None else outer.shape[1],) * 2, order="F")
        for block in blocks or (each for _, each in self._standard(design.inputs, np.arange(p))):
            triangle = linalg.lapack.dtpqrt(0, min(len(triangle), 32), triangle, block, True)[0]
        factor = triangle.T if outer is None else outer @ triangle.T
        left, values, _ = linalg.svd(factor, full_matrices=False)
        rank = max(np.count_nonzero(values > 1e-13 * values[0]), 1)
        left, values = left[:, :rank], values[:rank]
        inverse = (left / np.where(values > 0, values, np.inf)).T
        return left * values, lambda coefs: self._products(design.inputs, coefs @ inverse)
