"""A penalized problem in a view's units, and its solutions."""

import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from wellposed.designs import View
from wellposed.designs.base import Cosines
from wellposed.designs.stacked import Stacked
from wellposed.kernels.blas import inner_products
from wellposed.kernels.optimality import Certificates, Losses, Terms, certify
from wellposed.kernels.screening import Gains
from wellposed.losses import Loss, Quantile, Squared
from wellposed.solvers.points import Point, stack

TOL = 1e-9
MAX_ITER = 10_000
_LARGEST_GATHER = 2**20  # entries
_LEAST_WEIGHT = 1e-100  # stands for zero where a weight divides


class ConvergenceWarning(UserWarning):
    """A fit stopped before it had reached its goal."""


@dataclass(frozen=True)
class Statement:
    """A problem apart from X, in the user's units and with an entry for every row of the design."""

    y: np.ndarray
    loss: Loss = field(default_factory=Squared)
    offset: np.ndarray | None = None  # outputs by samples
    weights: np.ndarray | None = None  # of the L1 term
    unpenalized: np.ndarray | None = None  # a mask of the features that have no L2 term either
    bounds: tuple[np.ndarray, np.ndarray] | None = None
    tol: float = TOL
    max_iter: int = MAX_ITER

    def of_columns(self, columns: np.ndarray) -> "Statement":
        weights, unpenalized = (
            None if each is None else each[columns] for each in (self.weights, self.unpenalized)
        )
        bounds = self.bounds and (self.bounds[0][columns], self.bounds[1][columns])
        return replace(self, weights=weights, unpenalized=unpenalized, bounds=bounds)


class Null(NamedTuple):
    """The empty model."""

    residual: np.ndarray
    loss: float
    intercepts: np.ndarray


class Problem:
    """`loss + l1 * sum(weights * |b|) + l2 * |b|^2 / 2` on a view, within bounds.

    A *variable* is one column acting on one output, numbered as in `Stacked`.
    """

    def __init__(self, view: View, statement: Statement) -> None:
        self.view, self.statement = view, statement
        self.tol, self.max_iter = statement.tol, statement.max_iter
        self.rounds = 0  # of solving on a working set, so far
        self.outputs = statement.loss.n_outputs(statement.y)
        self.matrix = view if self.outputs == 1 else Stacked(view, self.outputs)
        self.is_least_squares = (
            isinstance(statement.loss, Squared) and statement.unpenalized is None
        )

        p, weights, bounds = view.shape[1], statement.weights, statement.bounds
        lower, upper, ridges = _constant(p, -np.inf), _constant(p, np.inf), _constant(p, 1.0)
        if bounds is not None:
            lower, upper = bounds[0] * view.scales, bounds[1] * view.scales
        if weights is None:
            weights = ridges
        elif (excluded := np.isinf(weights)).any():
            lower, upper = np.where(excluded, 0.0, lower), np.where(excluded, 0.0, upper)
            weights = np.where(excluded, 1.0, weights)
        if statement.unpenalized is not None:
            ridges = 1.0 - statement.unpenalized
        self.terms = Terms(view.norms, weights, lower, upper, ridges)
        if self.outputs > 1:
            self.terms = Terms(*(np.tile(values, self.outputs) for values in self.terms))

    @cached_property
    def null(self) -> Null:
        y, offset, loss = self.statement.y, self.statement.offset, self.statement.loss
        if isinstance(loss, Quantile):
            return self.quantile_null(y if offset is None else y - offset[0])
        if not self.is_least_squares:
            from wellposed.solvers.smooth import fit_null  # which imports this module

            return fit_null(self)
        target, mean = self.view.transform_target(y if offset is None else y - offset[0])
        return Null(target, float(target @ target) / 2, np.array([mean]))

    def quantile_null(self, y: np.ndarray) -> Null:
        """The best constant for these targets under the quantile loss."""
        view, loss, y = self.view, self.statement.loss, y[self.view.rows]
        assert isinstance(loss, Quantile)
        intercepts = loss.first_intercepts(y, view.weights, np.zeros((1, 1))) * view.centre
        residual = (y - intercepts) * view.root_weights
        return Null(residual, float(loss.of_residuals(residual) @ view.root_weights), intercepts)

    @cached_property
    def usable(self) -> np.ndarray:
        """Which variables are neither constant nor left out."""
        return (self.terms.norms > 0) & (self.terms.lower < self.terms.upper)

    @cached_property
    def cheapest(self) -> float:
        """The least L1 cost of a unit length of fit. It is one if nothing is penalized."""
        held = self.usable & (self.terms.weights > 0)
        return float((self.terms.weights[held] / self.terms.norms[held]).min()) if held.any() else 1

    def terms_of(self, variables: np.ndarray) -> Terms:
        return Terms(*(values[variables] for values in self.terms))

    @cached_property
    def rest(self) -> Point:
        """The feasible coefficients nearest to zero."""
        lower, upper = self.terms.lower, self.terms.upper
        moved = np.flatnonzero((lower > 0) | (upper < 0) if self.statement.bounds else [])
        return Point(moved, np.clip(0.0, lower[moved], upper[moved]), self.null.intercepts)

    @cached_property
    def gains(self) -> Gains:
        """Each variable's reach over its weight: see `kernels.screening`."""
        norms, weights, lower, upper, _ = self.terms
        gain = np.where(norms > 0, self.matrix.reach, 0.0)
        if self.statement.weights is None and self.statement.bounds is None:
            return gain, gain
        gain /= np.maximum(weights, _LEAST_WEIGHT)
        return gain * (upper > 0), gain * (lower < 0)

    @cached_property
    def norm_over_reach(self) -> float:
        """At most."""
        norms = self.view.norms
        return float((norms / np.where(norms > 0, self.view.reach, 1.0)).max())

    @cached_property
    def most_in_doubt(self) -> float:
        """The columns whose exact correlations cost less than more cosines of all."""
        return min(20 + len(self.terms.norms) / 30, _LARGEST_GATHER / self.view.shape[0])

    @cached_property
    def null_cosines(self) -> Cosines:
        return self.matrix.cosines(self.null.residual[None])

    @cached_property
    def null_correlations(self) -> np.ndarray:
        return self.matrix.correlate(self.null.residual)

    def correlate(self, variables: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """The exact correlations of these variables, one row for each residual."""
        (n, p), count = self.view.shape, len(variables)
        if count * n > _LARGEST_GATHER:
            return np.array([self.matrix.correlate(residual)[variables] for residual in residuals])
        products = inner_products(residuals.reshape(-1, n), self.view.gather(variables % p))
        if self.outputs == 1:
            return products
        own = variables // p * count + np.arange(count)
        return products.reshape(-1, self.outputs * count).take(own, axis=1)

    def certify(
        self,
        terms: Terms,
        coefs: np.ndarray,
        correlations: np.ndarray,
        losses: Losses,
        l1s: np.ndarray,
        l2s: np.ndarray,
    ) -> Certificates:
        """Certificates that hold if no variable outside `terms` is a violator."""
        fields = certify(coefs, correlations, losses, terms, l1s, l2s, self.null.loss, self.tol)
        return Certificates(*fields)

    def scores(self, points: list[Point], rows: np.ndarray) -> np.ndarray:
        """By point, output and row of the design."""
        columns, coefs = stack(points, self.view.shape[1])
        scores = self.view.predict(rows, columns, coefs.reshape(len(points) * self.outputs, -1))
        scores = scores.reshape(len(points), self.outputs, -1)
        scores += np.array([point.intercepts for point in points])[:, :, None]
        return scores if self.statement.offset is None else scores + self.statement.offset[:, rows]

    def loss_at(self, point: Point) -> float:
        view, statement = self.view, self.statement
        scores = self.scores([point], view.rows)[0]
        return view.weights @ statement.loss.evaluate(statement.y[view.rows], scores)[0]

    def charged(self, point: Point, lost: float) -> Point:
        """A point that was found in other variables, with what it lost on the way in its gap."""
        gap = point.gap + max(lost, 0.0) / max(self.null.loss, 1e-300)
        return point._replace(objective=point.objective + lost, gap=gap)


def square_losses(squares: np.ndarray) -> Losses:
    """From the squared lengths of residuals."""
    zeros = np.zeros(len(squares))
    return Losses(squares / 2, zeros, zeros, 2)


def warn_of_gaps(gaps: Any, tol: float, remedy: str) -> None:
    if wide := [gap for gap in gaps if not gap <= tol]:
        warnings.warn(
            f"{len(wide)} of {len(gaps)} fits stopped with a relative duality gap of up to "
            f"{max(wide):.2g}, above tol={tol:.2g}. {remedy}",
            ConvergenceWarning,
            stacklevel=4,
        )


def warn_of_points(points: list[Point], problem: Problem) -> None:
    """`warn_of_gaps`, with the usual remedy."""
    remedy = f"Raise max_iter (now {problem.max_iter}); if that changes nothing, "
    remedy += "X is too ill-conditioned for so small an alpha."
    warn_of_gaps([point.gap for point in points], problem.tol, remedy)


@lru_cache(maxsize=3)
def _constant(size: int, value: float) -> np.ndarray:
    """Shared by all the folds of a study, and never written to."""
    return np.full(size, value)
