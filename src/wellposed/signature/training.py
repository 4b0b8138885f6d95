"""A labelled data set, and the selections and refits on one set of its rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from wellposed.designs import Design, View
from wellposed.designs.adjusted import Adjusted
from wellposed.kernels.ridge import refit
from wellposed.solvers.grid import alpha_max
from wellposed.solvers.path import PathSolver
from wellposed.solvers.points import Point
from wellposed.solvers.problem import Problem, Statement
from wellposed.tuning.folds import Sampling
from wellposed.tuning.grids import lengthened

_GRAM_SPREAD = 1e3  # past this ratio of column norms, a Gram matrix loses the small columns' digits


@dataclass(frozen=True)
class Data:
    """Every fold and permutation of a study is a view of this one design."""

    design: Design
    targets: np.ndarray  # outputs by samples: y, or -1 and 1 for each class against the rest
    sampling: Sampling
    covariates: np.ndarray
    standardize: bool
    balanced: bool

    def weights(self, rows: np.ndarray) -> np.ndarray:
        """Zero outside these rows. If balanced, each class has the same total."""
        weights, classes = np.zeros(self.design.shape[0]), self.sampling.classes
        if self.balanced and classes is not None:
            weights[rows] = 1 / np.bincount(classes[rows])[classes[rows]]
        else:
            weights[rows] = 1.0
        return weights

    def relabelled(self, sources: np.ndarray) -> "Data":
        """Sample i takes the target and covariates of sample `sources[i]`."""
        classes = self.sampling.classes
        sampling = self.sampling._replace(classes=None if classes is None else classes[sources])
        return replace(
            self,
            targets=self.targets[:, sources],
            sampling=sampling,
            covariates=self.covariates[sources],
        )


class Training:
    """Imputation, centring, scaling and class weights all come from `rows` alone.

    tau and mu are those of `mean(r^2) + tau * |b|_1 + mu * |b|^2`, twice the solvers' objective.
    """

    def __init__(self, data: Data, rows: np.ndarray) -> None:
        self.data = data
        self.plain = data.design.view(data.weights(rows), True, data.standardize)
        self.view: View = (
            Adjusted(self.plain, data.covariates) if data.covariates.size else self.plain
        )
        self.problems = [Problem(self.view, Statement(y)) for y in data.targets]
        self.target_means = np.array([problem.null.intercepts[0] for problem in self.problems])
        self._solvers = [PathSolver(problem) for problem in self.problems]

    @cached_property
    def tau_max(self) -> float:
        """The smallest tau that selects nothing."""
        return 2 * max(alpha_max(problem, 1.0) for problem in self.problems)

    def lengthened(self, taus: np.ndarray, mu: float) -> np.ndarray:
        """A default grid, continued until columns in small units can enter."""
        if self.data.standardize:
            return taus

        def size_at(tau: float) -> int:
            return len(supports_of(self.solve(np.array([tau]), np.array([mu])))[0])

        return lengthened(taus, self.view.norms, self.view.shape[0], size_at)

    def solve(self, taus: np.ndarray, mus: np.ndarray) -> list[list[Point]]:
        """For each output, one point for each pair of tau and mu."""
        return [solver.solve(taus / 2, mus) for solver in self._solvers]

    def refit(self, columns: np.ndarray, supports: np.ndarray, ridges: np.ndarray) -> np.ndarray:
        """Coefficients by support, ridge, output and column.

        A ridge is relative to the harmonic mean of its support's variances, which standardizing
        makes one. A plain mean would let one column in large units shrink the others to nothing.
        """
        norms, sizes = self.view.norms[columns], supports.sum(axis=1)
        variances = sizes / np.where(sizes, supports @ norms**-2.0, 1.0)
        targets = np.array([problem.null.residual for problem in self.problems])
        is_uneven = norms.max(initial=0.0) > _GRAM_SPREAD * norms.min(initial=np.inf)
        solve = _refit_by_svd if is_uneven else refit
        return solve(self.view.gather(columns), targets, supports, np.outer(variances, ridges))

    def effects(self, columns: np.ndarray, coefs: np.ndarray) -> np.ndarray:
        """The covariates' coefficients that go with these coefficients of `refit`."""
        if not isinstance(self.view, Adjusted):
            return np.zeros((*coefs.shape[:-1], 0))
        targets = np.array([self.plain.transform_target(y)[0] for y in self.data.targets])
        return self.view.effects(targets - coefs @ self.plain.gather(columns))

    def scores(self, rows: np.ndarray, columns: np.ndarray, coefs: np.ndarray) -> np.ndarray:
        """Predictions of `refit`'s coefficients, with samples in place of columns."""
        flat = coefs.reshape(np.prod(coefs.shape[:-1]), -1 if coefs.size else 0)
        scores = self.plain.predict(rows, columns, flat).reshape(*coefs.shape[:-1], len(rows))
        if isinstance(self.view, Adjusted):
            scores += self.effects(columns, coefs) @ self.view.covariates[rows].T
        return scores + self.target_means[:, None]


def _refit_by_svd(
    columns: np.ndarray, targets: np.ndarray, supports: np.ndarray, ridges: np.ndarray
) -> np.ndarray:
    """What the kernel `refit` gives, without squaring the columns."""
    coefs = np.zeros((*ridges.shape, len(targets), len(columns)))
    for coef, support, strengths in zip(coefs, supports, ridges):
        left, values, right = np.linalg.svd(columns[support].T, full_matrices=False)
        gains = values / (values**2 + strengths[:, None, None])
        coef[..., support] = targets @ left * gains @ right
    return coefs


def supports_of(paths: list[list[Point]]) -> tuple[np.ndarray, np.ndarray]:
    """The columns that any point uses, and for each step a mask of those used by any output."""
    columns = np.unique(np.concatenate([point.variables for path in paths for point in path]))
    supports = np.zeros((len(paths[0]), len(columns)), bool)
    for path in paths:
        for support, point in zip(supports, path):
            support[columns.searchsorted(point.variables)] = True
    return columns, supports
