"""Tikhonov regularization for every alpha from one decomposition.

The objective is `sum(weights * (y - features @ b - free @ c)^2) / 2 + alpha * |b|^2 / 2`, with
weights that sum to one. Rows are scaled by root weights and the free columns projected out; if
what is left of the features is `U @ diag(sqrt(values)) @ V.T`, the fit is a filter on `U.T @ y`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg

from wellposed import devices
from wellposed.designs.adjusted import orthonormalize, project_out
from wellposed.kernels.optimality import EPSILON
from wellposed.solvers.resolvent import Resolvent

Features = Callable[[np.ndarray], np.ndarray]  # from row numbers to a new matrix, a row for each
_BLOCK, _CACHED = 2**21, 2**16  # entries of wide and of narrow features that are held at once
_LARGEST_KEPT = 2000  # rows of a kernel whose copy spares making it twice
_LINEAR_FLOOR, _KERNEL_FLOOR = 1e-7, 1e-12  # of a `Resolvent`, as shares of the trace
_LEAST_SQUARED = 1e-8  # share of the trace, below which squaring costs an eigenvalue its digits
_ZERO = 100 * EPSILON  # a singular value, as a share of the matrix's length


def whiten(kernel: np.ndarray) -> np.ndarray:
    """W such that the rows of `kernel @ W` have the kernel as their inner products."""
    values, vectors = devices.eigh(kernel)
    if values[0] < -1e-5 * np.abs(values).sum():
        raise ValueError("the kernel is not positive semidefinite")
    kept = values >= 1e-12 * values[-1]
    return vectors[:, kept] / np.sqrt(np.maximum(values[kept], 1e-300))


def bands(count: int, width: int, entries: int = _BLOCK) -> Iterator[slice]:
    height = max(entries // max(width, 1), 256)
    return (slice(start, start + height) for start in range(0, count, height))


def _graded_svd(matrix: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, ...]:
    """U, the nonzero singular values and V, for columns whose rounding goes with these lengths.

    The rank is that of the unit columns. Sorting, pivoting and the QR iteration then keep the
    digits of the small singular values, which divide and conquer would lose (Drmač's method).
    """
    is_graded = lengths[lengths > 0].min(initial=np.inf) < 1e-4 * lengths.max()
    units = np.where(lengths > 0, lengths, 1.0) if is_graded else np.ones(len(lengths))
    left, values, right = np.linalg.svd(matrix / units, full_matrices=False)
    kept = values > _ZERO * np.linalg.norm(lengths / units)
    if not (is_graded and kept.any()):
        return left[:, kept], values[kept], right[kept].T
    left, order = left[:, kept], np.argsort(-lengths)
    Q, R, pivots = linalg.qr(matrix.T[order] @ left, mode="economic", pivoting=True)
    inner, values, outer = linalg.svd(R, lapack_driver="gesvd")
    return left[:, pivots] @ outer.T, values, (Q @ inner)[order.argsort()]


class Spectrum(ABC):
    """`targets` are outputs by rows, and `free` is rows by columns, both for these rows alone."""

    _absorbed: np.ndarray  # the free columns' coefficients for each feature

    def __init__(
        self,
        features: Features,
        rows: np.ndarray,
        weights: np.ndarray,
        targets: np.ndarray,
        free: np.ndarray,
    ) -> None:
        self.features, self.rows, self.roots = features, rows, np.sqrt(weights / weights.sum())
        self.basis, self._inverse = orthonormalize(free * self.roots[:, None])
        weighted = targets * self.roots
        self._baseline = weighted @ self._inverse
        self.target = project_out(self.basis, project_out(self.basis, weighted))
        self.target[
            np.linalg.norm(self.target, axis=1) <= 8 * EPSILON * np.linalg.norm(weighted, axis=1)
        ] = 0

    @property
    @abstractmethod
    def values(self) -> np.ndarray:
        """The eigenvalues."""

    @property
    @abstractmethod
    def projections(self) -> np.ndarray:
        """Outputs by eigenvalues."""

    @property
    def is_complete(self) -> bool:
        """Whether U and the free columns span all rows."""
        return len(self.values) + self.basis.shape[1] == len(self.rows)

    def _blocks(self, width: int) -> Iterator[tuple[slice, np.ndarray]]:
        for band in bands(len(self.rows), width, _CACHED if width <= 256 else _BLOCK):
            block = self.features(self.rows[band])
            block *= self.roots[band, None]
            yield band, block

    def _filtered(self, alphas: np.ndarray, least: float = 0.0) -> np.ndarray:
        """`projections / (values + alpha)` by alpha, output and eigenvalue.

        It is zero where the divisor is `least` or less.
        """
        sums = self.values + alphas[:, None]
        return self.projections / np.where(sums > least, sums, np.inf)[:, None]

    @abstractmethod
    def _left_vectors(self) -> Iterator[tuple[slice, np.ndarray]]:
        """U, a band of rows at a time."""

    @abstractmethod
    def coefs(self, alphas: np.ndarray) -> np.ndarray:
        """By alpha, output and feature."""

    @abstractmethod
    def _excess(self, coef: np.ndarray, alpha: float) -> float:
        """A bound on the objective's distance from its minimum, from the true residual."""

    def effects(self, coefs: np.ndarray) -> np.ndarray:
        """The coefficients of the free columns that go with these."""
        return self._baseline - coefs @ self._absorbed

    def degrees_of_freedom(self, alphas: np.ndarray) -> np.ndarray:
        shares = self.values / np.maximum(self.values + alphas[:, None], 1e-300)
        return len(self.target) * (shares.sum(axis=1) + self.basis.shape[1])

    def gap(self, coef: np.ndarray, alpha: float) -> float:
        """The relative duality gap of one solution."""
        return self._excess(coef, alpha) / max(np.sum(self.target**2) / 2, 1e-300)

    def leave_one_out(self, alphas: np.ndarray) -> np.ndarray:
        """Each row's error when it is left out, by alpha, output and row.

        Without row i the weights are scaled up by `1 / (1 - w_i)`, which is the same as scaling
        alpha down. Residual and leverage are built from what the fit misses, so nothing cancels.
        """
        errors, alphas = np.empty((len(alphas), *self.target.shape)), np.maximum(alphas, 1e-100)
        for band, U in self._left_vectors():
            squares, remaining = U**2, 1 - self.roots[band] ** 2
            if np.ptp(remaining) == 0:
                missed = 1 / (1 + self.values / (alphas[:, None] * remaining[0]))
                flat = (missed[:, None] * self.projections).reshape(
                    len(alphas) * len(self.target), -1
                )
                residuals = (flat @ U.T).reshape(len(alphas), len(self.target), -1)
                rooms = missed @ squares.T
            else:
                residuals = np.empty_like(errors[:, :, band])
                rooms = np.empty((len(alphas), len(U)))
                for place, alpha in enumerate(alphas):
                    missed = np.add.outer(alpha * remaining, self.values)
                    np.divide(alpha * remaining[:, None], missed, out=missed)
                    rooms[place] = np.einsum("ij,ij->i", missed, squares)
                    residuals[place] = self.projections @ np.multiply(missed, U, out=missed).T
            if not self.is_complete:
                outside = 1 - squares.sum(axis=1) - np.sum(self.basis[band] ** 2, axis=1)
                residuals += (self.target[:, band] - self.projections @ U.T) * (outside > 1e-10)
                rooms += outside * (outside > 1e-10)
            errors[:, :, band] = residuals / np.maximum(rooms, 1e-300)[:, None] / self.roots[band]
        return errors


class Primal(Spectrum):
    """For fewer features than rows. The features are streamed, and never held whole.

    `mixed` features are sums of the same columns, so a short one may be nothing but rounding.
    """

    def __init__(
        self,
        features: Features,
        width: int,
        *data: np.ndarray,
        precise: bool = True,
        mixed: bool = False,
    ) -> None:
        super().__init__(features, *data)
        gram, moments = np.zeros((width, width)), np.zeros((len(self.target), width))
        self._along = np.zeros((self.basis.shape[1], width))
        self._absorbed = np.zeros((width, self._inverse.shape[1]))
        for band, block in self._blocks(width):
            gram += devices.product(block.T, block)
            moments += self.target[:, band] @ block
            self._along += self.basis[band].T @ block
            self._absorbed += block.T @ self._inverse[band]
        self._top, self._moments, self._is_precise = np.trace(gram), moments, precise
        self._lengths = np.sqrt(np.full(width, self._top / width) if mixed else gram.diagonal())
        gram -= self._along.T @ self._along
        self._resolvent = Resolvent(gram, _LINEAR_FLOOR * self._top)

    @cached_property
    def _decomposed(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Eigenvalues, V and projections."""
        values, vectors = self._resolvent.eigen
        if self._is_precise and values[0] < _LEAST_SQUARED * self._top:
            return self._decomposed_by_qr(len(values))
        kept = values > 100 * EPSILON * self._top
        values, vectors = values[kept], vectors[:, kept]
        return values, vectors, self._moments @ vectors / np.sqrt(values)

    def _decomposed_by_qr(self, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        R = np.empty((0, width + len(self.target)))
        for band, block in self._blocks(width):
            block -= self.basis[band] @ self._along
            stacked = np.vstack([R, np.hstack([block, self.target[:, band].T])])
            R = linalg.qr(stacked, mode="r", overwrite_a=True)[0][: R.shape[1]]
        left, singular, right = _graded_svd(R[:, :width], self._lengths)
        return singular**2, right, R[:, width:].T @ left

    @property
    def values(self) -> np.ndarray:
        return self._decomposed[0]

    @property
    def _vectors(self) -> np.ndarray:
        return self._decomposed[1]

    @property
    def projections(self) -> np.ndarray:
        return self._decomposed[2]

    def _left_vectors(self) -> Iterator[tuple[slice, np.ndarray]]:
        directions = self._vectors / np.sqrt(self.values)
        for band, block in self._blocks(len(directions)):
            block -= self.basis[band] @ self._along
            yield band, devices.product(block, directions)

    def coefs(self, alphas: np.ndarray) -> np.ndarray:
        if (solved := self._resolvent.solve(self._moments, alphas)) is not None:
            return solved
        return _times(self._filtered(alphas) * np.sqrt(self.values), self._vectors.T)

    def _excess(self, coef: np.ndarray, alpha: float) -> float:
        slopes, absorbed = -alpha * coef, coef @ self._along.T
        for band, block in self._blocks(coef.shape[1]):
            slopes += (
                self.target[:, band] - coef @ block.T + absorbed @ self.basis[band].T
            ) @ block
        if alpha > _LINEAR_FLOOR * self._top:  # alpha alone is curvature enough
            return float(np.sum(slopes**2) / alpha / 2)
        return _decrement(slopes, self._vectors, self.values + alpha)


class Dual(Spectrum):
    """For a kernel, whose "features" of a row are its kernel values with the training rows."""

    _floor = _KERNEL_FLOOR
    _matrix: Any = None  # all the weighted features, if they are kept

    def __init__(
        self,
        features: Features,
        *data: np.ndarray,
        kernel: np.ndarray | None = None,
        is_semidefinite: bool = False,
    ) -> None:
        """A kernel that is not known to be semidefinite is checked, which takes its eigenvalues."""
        super().__init__(features, *data)
        n, q = self.basis.shape
        if kernel is None and n <= _LARGEST_KEPT:
            self._matrix = features(self.rows)
            self._matrix *= self.roots[:, None]
            kernel = self._matrix.copy()
        elif kernel is None:
            kernel = np.empty((n, n))
            for band, block in self._blocks(n):
                kernel[band] = block
        self._absorbed = kernel.T @ self._inverse
        kernel *= self.roots
        # The free columns get an eigenvalue above all others, which sets them apart.
        self._top = top = np.abs(np.diag(kernel)).sum() or 1.0
        along = kernel @ self.basis
        along -= self.basis @ (self.basis.T @ along + 2 * top * np.eye(q)) / 2
        if q:
            left, right = np.hstack([along, self.basis]), np.hstack([self.basis, along])
            kernel = linalg.blas.dgemm(-1.0, left, right.T, 1.0, kernel.T, overwrite_c=True).T
        self._resolvent, self._rank = Resolvent(kernel, self._floor * top), n - q
        if not is_semidefinite and self._resolvent.values[0] < -1e-5 * top:
            raise ValueError("the kernel is not positive semidefinite")

    @cached_property
    def values(self) -> np.ndarray:
        values = self._resolvent.values[: self._rank]
        noise = (20 + 4 * len(values) ** 0.5) * EPSILON * self._top
        return np.where(values > noise, values, 0.0)

    @property
    def _vectors(self) -> np.ndarray:
        return self._resolvent.eigen[1][:, : self._rank]

    @cached_property
    def projections(self) -> np.ndarray:
        return self.target @ self._vectors

    def leave_one_out(self, alphas: np.ndarray) -> np.ndarray:
        shifts, leverages = alphas * (1 - self.roots[0] ** 2), np.sum(self.basis**2, axis=1)
        is_even = np.ptp(self.roots) == 0 and leverages.max() < 0.9
        if not (is_even and self._resolvent.is_reduced_for(shifts)):
            return super().leave_one_out(alphas)
        rooms = self._resolvent.diagonals(shifts) - leverages / (2 * self._top + shifts[:, None])
        return self._duals(shifts) / rooms[:, None] / self.roots

    def _duals(self, alphas: np.ndarray) -> np.ndarray:
        """The residuals over alpha."""
        if (solved := self._resolvent.solve(self.target, alphas)) is not None:
            return solved
        # Dividing by less than the kernel's rounding error would only magnify that error.
        filtered = self._filtered(alphas, EPSILON * self._top)
        return _times(filtered * self._kept(), self._vectors.T)

    def _kept(self) -> np.ndarray | bool:
        """The eigenvalues that a solution uses."""
        return True

    def _left_vectors(self) -> Iterator[tuple[slice, np.ndarray]]:
        return ((band, self._vectors[band]) for band in bands(*self._vectors.shape))

    def coefs(self, alphas: np.ndarray) -> np.ndarray:
        return self._duals(alphas) * self.roots

    def _blocks(self, width: int) -> Iterator[tuple[slice, np.ndarray]]:
        if self._matrix is None:
            yield from super()._blocks(width)
        else:
            yield slice(None), self._matrix

    def _residual(self, coef: np.ndarray) -> np.ndarray:
        fit = np.hstack([coef @ block.T for _, block in self._blocks(coef.shape[1])])
        return self.target - project_out(self.basis, fit)

    def _excess(self, coef: np.ndarray, alpha: float) -> float:
        errors = self._residual(coef) - alpha * coef / self.roots
        if alpha == 0:  # what no function can fit is no fault
            errors = errors @ self._vectors * (self.values > 0)
        return float(np.sum(errors**2) / 2)


class Wide(Dual):
    """For more features than rows: the dual of the linear kernel, with coefficients by feature."""

    _floor = _LINEAR_FLOOR

    def __init__(self, features: Features, *data: np.ndarray) -> None:
        self._matrix = features(data[0])
        roots = np.sqrt(data[1] / data[1].sum())
        self._matrix *= roots[:, None]
        kernel = self._matrix @ self._matrix.T
        kernel /= roots
        super().__init__(features, *data, kernel=kernel, is_semidefinite=True)
        self._absorbed = self._matrix.T @ self._inverse

    @cached_property
    def _svd(self) -> tuple[np.ndarray, ...] | None:
        """Of the features themselves, if their kernel has lost too many digits."""
        values = self._resolvent.values[: self._rank]
        if not (is_small := values < _LEAST_SQUARED * self._top).any():
            return None
        lengths = np.sqrt(np.einsum("ij,ij->j", self._matrix, self._matrix))
        nulls = self._resolvent.eigen[1][:, : np.count_nonzero(is_small)]
        if (np.abs(nulls.T @ self._matrix) <= 10 * _ZERO * lengths).all():  # dependent rows
            return None
        return _graded_svd(project_out(self.basis, self._matrix.T).T, lengths)

    @cached_property
    def values(self) -> np.ndarray:
        return self._svd[1] ** 2 if self._svd else super().values

    @property
    def _vectors(self) -> np.ndarray:
        return self._svd[0] if self._svd else super()._vectors

    def _kept(self) -> np.ndarray:
        return self.values > 0

    def coefs(self, alphas: np.ndarray) -> np.ndarray:
        if alphas.min() <= self._floor * self._top and (svd := self._svd):
            return _times(self._filtered(alphas) * svd[1], svd[2].T)
        return _times(self._duals(alphas), self._matrix)

    def _excess(self, coef: np.ndarray, alpha: float) -> float:
        slopes, curvature = self._residual(coef) @ self._matrix - alpha * coef, alpha
        if alpha <= self._floor * self._top:
            if svd := self._svd:
                return _decrement(slopes, svd[2], self.values + alpha)
            curvature += self.values[self.values > 0].min(initial=np.inf)
        return float(np.sum(slopes**2) / curvature / 2)


def _decrement(slopes: np.ndarray, vectors: np.ndarray, curvatures: np.ndarray) -> float:
    """What Newton's step would gain."""
    return float(np.sum((slopes @ vectors) ** 2 / curvatures) / 2)


def _times(stack: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """`stack @ matrix` as one product, not one for each alpha."""
    count, outputs, depth = stack.shape
    return (stack.reshape(count * outputs, depth) @ matrix).reshape(count, outputs, -1)
