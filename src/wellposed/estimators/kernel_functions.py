"""Kernels between the training samples, and between new samples and stored centres."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import pairwise_kernels

from wellposed import checks, devices
from wellposed.designs import as_design
from wellposed.solvers.spectral import bands

KERNELS = ("rbf", "laplacian", "polynomial", "linear", "precomputed")
_FEW_FEATURES = 100


@dataclass(frozen=True)
class KernelFunction:
    """A kernel applied to `(X - origin) / scales`."""

    name: Any  # one of KERNELS, or a function of two matrices
    gamma: float
    degree: int
    coef0: float
    origin: np.ndarray | None
    scales: np.ndarray | None

    def prepare(self, X: Any) -> Any:
        if sparse.issparse(X):
            X = sparse.csr_array(X, dtype=float, copy=True)
            X.sum_duplicates()
            if self.origin is not None:  # nonzero only in columns that are full anyway
                ones = sparse.csr_array(np.ones((X.shape[0], 1)))
                X = X - ones @ sparse.csr_array(self.origin[None])
            return X if self.scales is None else X @ sparse.diags_array(1 / self.scales)
        X = X.astype(float, copy=False) if self.origin is None else X - self.origin
        return X if self.scales is None else X / self.scales

    def __call__(self, A: Any, B: Any) -> np.ndarray:
        """Between the rows of two prepared matrices."""
        if callable(self.name):
            values = self.name(A, B)
            values = np.array(values.toarray() if sparse.issparse(values) else values, dtype=float)
            checks.check_finite(values, "the kernel")
            return values
        if self.name == "rbf" and isinstance(A, np.ndarray) and isinstance(B, np.ndarray):
            return self._gaussian(A, B)
        settings = {"gamma": self.gamma, "degree": self.degree, "coef0": self.coef0}
        return pairwise_kernels(A, B, self.name, filter_params=True, **settings)

    def _gaussian(self, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        a, b = (-self.gamma * np.einsum("ij,ij->i", each, each) for each in (A, B))
        device = devices.active()
        if A.shape[1] > _FEW_FEATURES and device is None:
            exponents = A @ B.T
            exponents *= 2 * self.gamma
            exponents += a[:, None]
            exponents += b
            return np.exp(exponents, out=exponents)
        # One product gives the whole exponent, several times faster than separate passes.
        left = np.column_stack([2 * self.gamma * A, a, np.ones(len(A))])
        right = np.column_stack([B, np.ones(len(B)), b]).T
        if device:
            return devices.fetch(device.xp.exp(device.put(left) @ device.put(right)))
        return np.exp(exponents := left @ right, out=exponents)

    def between_rows(self, X: Any) -> "Between":
        """The kernel as a function of two lists of rows of the training matrix."""
        return Between(self, X, X if self.name == "precomputed" else self.prepare(X))

    def expand(self, X: Any, centres: Any, coef: np.ndarray) -> np.ndarray:
        """`kernel(X, centres) @ coef.T`, without the whole matrix."""
        checks.check_finite(X, "X")
        if self.name == "precomputed":
            return X[:, centres] @ coef.T
        prepared = self.prepare(X)
        return np.vstack(
            [self(prepared[band], centres) @ coef.T for band in bands(X.shape[0], coef.shape[1])]
        )


@dataclass(frozen=True)
class Between:
    kernel: KernelFunction
    X: Any
    prepared: Any

    def __call__(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        if self.kernel.name == "precomputed":
            return self.X[np.ix_(rows, columns)].astype(float, copy=False)
        centres = self._rows(columns)
        # The product of a matrix with itself costs half.
        return self.kernel(centres if np.array_equal(rows, columns) else self._rows(rows), centres)

    def _rows(self, rows: np.ndarray) -> Any:
        is_all = np.array_equal(rows, np.arange(self.X.shape[0]))
        return self.prepared if is_all else self.prepared[rows]

    def centres(self, rows: np.ndarray) -> Any:
        """What `expand` needs to know of these rows. It shares no memory with X."""
        if self.kernel.name == "precomputed":
            return rows
        return self.X[rows] if self.prepared is self.X else self._rows(rows)


def kernel_function(
    X: Any,
    weights: np.ndarray,
    name: Any,
    gamma: Any,
    degree: Any,
    coef0: Any,
    standardize: bool,
    fit_intercept: bool,
) -> KernelFunction:
    """Check the settings. The default gamma makes a typical distance between samples about one."""
    if not callable(name) and name not in KERNELS:
        raise ValueError(
            f"kernel is {name!r}, but must be a function or one of {', '.join(KERNELS)}"
        )
    view = as_design(X).view(weights, True, standardize)
    if name == "precomputed":
        if sparse.issparse(X) or X.shape[0] != X.shape[1]:
            raise ValueError(
                f"a precomputed kernel must be dense and square, but has shape {X.shape}"
            )
        if any(
            np.abs(X[band] - X[:, band].T).max() > 1e-5 * X.diagonal().max()
            for band in bands(*X.shape)
        ):
            raise ValueError("a precomputed kernel must be symmetric")
        return KernelFunction(name, 1.0, 1, 0.0, None, None)
    if gamma is None:
        gamma = 1 / ((view.norms.sum() if name == "laplacian" else view.norms @ view.norms) or 1.0)
    # Centring changes none of these kernels' fits, and keeps a large offset from eating digits.
    origin = None
    ignores_shifts = name in ("rbf", "laplacian") or (name == "linear" and fit_intercept)
    if ignores_shifts or (standardize and not sparse.issparse(X)):
        origin = view.means
        if sparse.issparse(X):
            origin = origin * (np.abs(origin) > 100 * view.norms * view.scales)
    settings = (
        checks.as_number(gamma, "gamma", 1e-300),
        checks.as_count(degree, "degree", 1),
        checks.as_number(coef0, "coef0"),
    )
    return KernelFunction(name, *settings, origin, view.scales if standardize else None)
