"""The equation `operator @ u = data`, known through products alone."""

from copy import copy
from functools import cached_property
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from wellposed import checks
from wellposed.designs.adjusted import orthonormalize, project_out
from wellposed.inverse.signals import find_channel_axis

_FEW_UNKNOWNS, _FEW_ENTRIES = 1024, 2**24  # up to which the matrix is formed, for exact methods


class Fit(NamedTuple):
    """`gap` is in the objective's units. `state` is whatever else a next solve can start from."""

    u: np.ndarray
    misfit: float  # the sum of squared residuals
    size: float  # the penalty
    gap: float
    iterations: int = 0
    freedom: float | None = None  # the degrees of freedom, where a formula gives them
    state: Any = None


class Equation:
    """Unknowns are flat vectors in the operator's order; `on_grid` puts their channels first."""

    def __init__(self, operator: Any, data: Any, shape: Any, channel_axis: Any) -> None:
        given = checks.as_floats(data, "data")
        checks.check_finite(given, "data")
        self.stored = None
        if not hasattr(operator, "matvec"):
            self.stored = operator = _as_matrix(operator)
        self.operator, self.data = operator, given.ravel()
        rows, self.size = map(int, operator.shape)
        if rows != given.size or not rows:
            raise ValueError(f"data has {given.size} entries, but the operator has {rows} rows")
        checks.check_magnitudes(np.abs(given), "data")
        if shape is None:
            dims = getattr(operator, "dims", ())
            shape = dims if len(dims) > 1 else given.shape if rows == self.size else self.size
        self.shape = tuple(checks.as_count(each, "shape", 1) for each in np.ravel(shape).tolist())
        if prod(self.shape) != self.size:
            raise ValueError(f"shape is {self.shape}, but the operator has {self.size} columns")
        self.channel_axis = find_channel_axis(channel_axis, self.shape)
        self._laid_out = self._channels_first(np.empty(self.size)).shape
        self.channels = self._laid_out[0]
        self.grid = tuple(size for size in self._laid_out[1:] if size > 1) or (1,)
        self.directions, self.basis = np.empty((0, self.size)), np.empty((rows, 0))
        self._inverse = self.basis
        self._check_adjoint()

    def _check_adjoint(self) -> None:
        rng = np.random.default_rng(0)
        u = rng.normal(size=self.size)
        image = checks.as_floats(self.apply(u), "the operator's output")
        checks.check_finite(image, "the operator's output")
        checks.check_magnitudes(np.abs(image), "the operator")
        if not (scale := np.linalg.norm(image)):
            raise ValueError("the operator is zero")
        r = image / scale + rng.normal(size=len(image)) / np.sqrt(len(image))
        try:
            left, right = image @ r, u @ self.adjoint(r)
        except NotImplementedError:
            raise ValueError("the operator needs an rmatvec, which applies its adjoint") from None
        if not abs(left - right) <= 1e-5 * scale:
            raise ValueError(
                f"the operator's rmatvec is not the adjoint of its matvec: for a random u and r, "
                f"(A u) . r is {left:.6g}, but u . (A' r) is {right:.6g}"
            )

    def apply(self, u: np.ndarray) -> np.ndarray:
        image = self.operator.matvec(u) if self.stored is None else self.stored @ u
        return checks.as_floats(image, "the operator's output").ravel()

    def forward(self, u: np.ndarray) -> np.ndarray:
        """The product, less what the free directions can explain."""
        return self.unexplained(self.apply(u))

    def adjoint(self, r: np.ndarray) -> np.ndarray:
        """Of a residual from which the free directions are gone."""
        pulls = self.operator.rmatvec(r) if self.stored is None else r @ self.stored
        return checks.as_floats(pulls, "the adjoint's output").ravel()

    def unexplained(self, values: np.ndarray) -> np.ndarray:
        return project_out(self.basis, values) if self.basis.size else values

    def freeing(self, directions: np.ndarray) -> Self:
        """The equation in which these rows, which no penalty sees, are fitted by least squares."""
        directions = directions.reshape(-1, self.size)
        images = np.reshape([self.apply(row).copy() for row in directions], (-1, len(self.data)))
        lengths = np.linalg.norm(directions, axis=1) * np.sqrt(self.curvature)
        images[np.linalg.norm(images, axis=1) < 1e-12 * lengths] = 0  # rounding of a true zero
        freed = copy(self)
        freed.directions, (freed.basis, freed._inverse) = directions, orthonormalize(images.T)
        return freed

    @property
    def n_free(self) -> int:
        return self.basis.shape[1]

    def completed(self, u: np.ndarray) -> np.ndarray:
        """With the best amount of each free direction, in the user's shape."""
        shift = (self.data - self.apply(u)) @ self._inverse @ self.directions if self.n_free else 0
        return (u + shift).reshape(self.shape)

    @property
    def constants(self) -> np.ndarray:
        """A row for each channel, which is one on that channel."""
        ones = np.ones(self.grid)
        return np.array([self.flat(np.multiply.outer(row, ones)) for row in np.eye(self.channels)])

    def _channels_first(self, u: np.ndarray) -> np.ndarray:
        u = u.reshape(self.shape)
        return u[None] if self.channel_axis is None else np.moveaxis(u, self.channel_axis, 0)

    def on_grid(self, u: np.ndarray) -> np.ndarray:
        return self._channels_first(u).reshape(self.channels, *self.grid)

    def flat(self, u: np.ndarray) -> np.ndarray:
        return np.moveaxis(u.reshape(self._laid_out), 0, self.channel_axis or 0).ravel()

    @cached_property
    def curvature(self) -> float:
        """About the operator's squared norm, from below, by the power method."""
        u = np.random.default_rng(0).normal(size=self.size)
        for _ in range(20):
            u = self.adjoint(self.apply(u / np.linalg.norm(u)))
        return float(np.linalg.norm(u))

    @property
    def is_small(self) -> bool:
        return self.size <= _FEW_UNKNOWNS and self.size * len(self.data) <= _FEW_ENTRIES

    def matrix(self) -> np.ndarray:
        if isinstance(self.stored, np.ndarray):
            return self.stored
        return np.array([self.apply(unit).copy() for unit in np.eye(self.size)]).T


def _as_matrix(operator: Any) -> Any:
    if callable(operator):
        raise ValueError(
            "operator is a function; wrap it and its adjoint in a SciPy LinearOperator"
        )
    if sparse.issparse(operator):
        matrix = sparse.csr_array(operator)
    else:
        matrix = checks.as_floats(operator, "operator")
    if matrix.ndim != 2:
        raise ValueError(
            f"operator must be a matrix or linear operator, but has shape {matrix.shape}"
        )
    checks.check_finite(matrix, "operator")
    return matrix
