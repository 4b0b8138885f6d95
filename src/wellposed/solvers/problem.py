"""A least-squares elastic-net problem in a view's units, and its solutions."""

import warnings
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from wellposed.designs import View
from wellposed.designs.base import Cosines
from wellposed.kernels.blas import inner_products
from wellposed.kernels.optimality import Certificates, Terms, certify
from wellposed.kernels.screening import Gains

TOL = 1e-9
MAX_ITER = 10_000
_LARGEST_GATHER = 2**20  # entries
_LEAST_WEIGHT = 1e-100  # stands for zero where a weight divides


class ConvergenceWarning(UserWarning):
    """A fit stopped with its duality gap above the tolerance."""


class Point(NamedTuple):
    """The nonzero coefficients of one solution, in order of column, and its certificate."""

    columns: np.ndarray
    values: np.ndarray
    objective: float
    gap: float


class Problem:
    """`|target - view @ b|^2 / 2 + l1 * sum(weights * |b|) + l2 * |b|^2 / 2`, within bounds.

    `y` and `bounds` come in the user's units.
    """

    def __init__(
        self,
        view: View,
        y: np.ndarray,
        weights: np.ndarray | None = None,
        bounds: tuple[np.ndarray, np.ndarray] | None = None,
        tol: float = TOL,
        max_iter: int = MAX_ITER,
    ) -> None:
        self.view, self.y, self.bounds, self.tol, self.max_iter = view, y, bounds, tol, max_iter
        self.target, self.target_mean = view.transform_target(y)
        self.target_norm = float(np.linalg.norm(self.target))
        p = view.shape[1]
        self.weights = weights
        if bounds is None:
            lower, upper = _constant(p, -np.inf), _constant(p, np.inf)
        else:
            lower, upper = bounds[0] * view.scales, bounds[1] * view.scales
        if weights is None:
            weights = _constant(p, 1.0)
        elif (excluded := np.isinf(weights)).any():
            lower, upper = np.where(excluded, 0.0, lower), np.where(excluded, 0.0, upper)
            weights = np.where(excluded, 1.0, weights)
        self.terms = Terms(view.norms, weights, lower, upper)

    def on(self, view: View) -> "Problem":
        """The same problem on other rows."""
        return Problem(view, self.y, self.weights, self.bounds, self.tol, self.max_iter)

    def terms_of(self, columns: np.ndarray) -> Terms:
        return Terms(*(values[columns] for values in self.terms))

    @cached_property
    def rest(self) -> Point:
        """The feasible coefficients nearest to zero."""
        lower, upper = self.terms.lower, self.terms.upper
        columns = np.flatnonzero((lower > 0) | (upper < 0) if self.bounds else [])
        return Point(columns, np.clip(0.0, lower[columns], upper[columns]), np.nan, np.nan)

    @cached_property
    def gains(self) -> Gains:
        """Each column's reach over its weight: see `kernels.screening`."""
        norms, weights, lower, upper = self.terms
        gain = np.where(norms > 0, self.view.reach, 0.0)
        if self.weights is None and self.bounds is None:
            return gain, gain
        gain /= np.maximum(weights, _LEAST_WEIGHT)
        return gain * (upper > 0), gain * (lower < 0)

    @cached_property
    def target_cosines(self) -> Cosines:
        return self.view.cosines(self.target[None])

    @cached_property
    def target_correlations(self) -> np.ndarray:
        return self.view.correlate(self.target)

    def correlate(self, columns: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """The exact correlations of these columns, one row for each residual."""
        view = self.view
        if len(columns) * view.shape[0] > _LARGEST_GATHER:
            return np.array([view.correlate(residual)[columns] for residual in residuals])
        return inner_products(residuals, view.gather(columns))

    def outward(self, columns: np.ndarray, pulls: np.ndarray) -> np.ndarray:
        """The size of each pull on a resting coefficient, or zero where a bound blocks it."""
        norms, _, lower, upper = self.terms_of(columns)
        rest = np.clip(0.0, lower, upper)
        up, down = (rest >= 0) & (rest < upper), (rest <= 0) & (rest > lower)
        return np.maximum(pulls * up, -pulls * down) * (norms > 0)

    def certify(
        self,
        terms: Terms,
        coefs: np.ndarray,
        correlations: np.ndarray,
        squares: np.ndarray,
        l1s: np.ndarray,
        l2s: np.ndarray,
    ) -> Certificates:
        """Certificates that hold if no column outside `terms` is a violator."""
        return certify(coefs, correlations, squares, terms, l1s, l2s, self.target_norm, self.tol)

    def warn_if_unconverged(self, points: list[Point]) -> None:
        gaps = [point.gap for point in points if not point.gap <= self.tol]
        if gaps:
            warnings.warn(
                f"{len(gaps)} of {len(points)} fits stopped with a relative duality gap of up to "
                f"{max(gaps):.2g}, above tol={self.tol:.2g}. Raise max_iter (now {self.max_iter}); "
                "if that changes nothing, X is too ill-conditioned for so small a penalty.",
                ConvergenceWarning,
                stacklevel=4,
            )


@lru_cache(maxsize=3)
def _constant(size: int, value: float) -> np.ndarray:
    """Shared by all the folds of a study, and never written to."""
    return np.full(size, value)


def leading(flags: np.ndarray) -> int:
    """How many flags are true before the first false one."""
    return [*flags.tolist(), False].index(False)


def points_of(
    columns: np.ndarray, coefs: np.ndarray, objectives: np.ndarray, gaps: np.ndarray
) -> list[Point]:
    """One point for each row of `coefs`, a matrix over these columns."""
    order = columns.argsort()
    coefs = coefs[:, order]
    rows, places = coefs.nonzero()
    used, values = columns[order[places]], coefs[rows, places]
    ends = rows.searchsorted(np.arange(len(coefs) + 1)).tolist()
    return [
        Point(used[start:end], values[start:end], objective, gap)
        for start, end, objective, gap in zip(ends, ends[1:], objectives.tolist(), gaps.tolist())
    ]


def stack(points: list[Point]) -> tuple[np.ndarray, np.ndarray]:
    """The columns that any point uses, and a matrix over them with a row for each point."""
    columns, places = np.unique(
        np.concatenate([point.columns for point in points]), return_inverse=True
    )
    coefs = np.zeros((len(points), len(columns)))
    rows = np.repeat(np.arange(len(points)), [len(point.columns) for point in points])
    coefs[rows, places] = np.concatenate([point.values for point in points])
    return columns, coefs
