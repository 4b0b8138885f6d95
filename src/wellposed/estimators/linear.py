"""The lasso and the elastic net, with alpha given or cross-validated."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from wellposed import checks
from wellposed.estimators.base import Estimator, random_generator, read_groups, read_numbers
from wellposed.penalties import L1L2
from wellposed.solvers.api import alpha_grid, pose, solve_path, strengths
from wellposed.solvers.path import PathSolver
from wellposed.solvers.problem import Problem, stack
from wellposed.tuning.cross_validation import Curve, cross_validate
from wellposed.tuning.folds import Fold, Sampling


class ElasticNet(RegressorMixin, Estimator):
    """Minimizes `mean(r^2) / 2 + alpha * (l1_ratio * |b|_1 + (1 - l1_ratio) * |b|^2 / 2)`.

    >>> import numpy as np, wellposed as wp
    >>> X = np.random.default_rng(0).normal(size=(60, 200))
    >>> model = wp.ElasticNet(l1_ratio=0.9).fit(X, 3 * X[:, 7])
    >>> int(model.coef_.argmax()), model.gap_ <= 1e-9
    (7, True)
    """

    def __init__(
        self,
        alpha: float | str = "cv",
        *,
        l1_ratio: float = 0.5,
        alphas: Any = None,
        cv: Any = 5,
        fit_intercept: bool = True,
        standardize: bool = False,
        bounds: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.alpha, self.l1_ratio, self.alphas, self.cv = alpha, l1_ratio, alphas, cv
        self.fit_intercept, self.standardize, self.bounds = fit_intercept, standardize, bounds
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        X = self._read_training(X)
        n, penalty = X.shape[0], L1L2(self.l1_ratio)
        problem = pose(
            X,
            read_numbers(y, n),
            penalty,
            "squared",
            sample_weight,
            self.fit_intercept,
            self.standardize,
            self.bounds,
        )
        if isinstance(self.alpha, str):
            folds = Sampling(groups=read_groups(groups, n)).folds(
                np.arange(n), self.cv, random_generator(self.random_state)
            )
            self.curve_ = self._curve(
                problem, penalty, folds, checks.as_sample_weights(sample_weight, n)
            )
            alphas, (chosen,) = self.curve_.grid, self.curve_.best
        else:
            alphas, chosen = np.array([checks.as_number(self.alpha, "alpha")]), 0
        self.path_ = solve_path(problem, penalty, alphas)
        fit = self.path_[chosen]
        self.alpha_, self.coef_, self.intercept_, self.gap_ = (
            float(alphas[chosen]),
            fit.coef,
            fit.intercept,
            fit.gap,
        )
        return self

    def _curve(
        self, problem: Problem, penalty: L1L2, folds: list[Fold], weights: np.ndarray
    ) -> Curve:
        def held_out_errors(fold: Fold, alphas: np.ndarray) -> np.ndarray:
            training = problem.on(
                problem.view.without(
                    np.setdiff1d(problem.view.rows, fold.train, assume_unique=True)
                )
            )
            columns, coefs = stack(PathSolver(training).solve(*strengths(penalty, alphas)))
            predictions = training.view.predict(fold.test, columns, coefs) + training.target_mean
            return (
                (predictions - problem.y[fold.test]) ** 2
                @ weights[fold.test]
                / weights[fold.test].sum()
            )

        grid = np.sort(alpha_grid(problem, penalty, self.alphas))[::-1]
        return cross_validate(
            held_out_errors,
            folds,
            weights,
            grid,
            1e-6 * grid[0] if self.alphas is None else np.inf,
        )

    def predict(self, X: Any) -> np.ndarray:
        X = self._read_columns(X)
        checks.check_finite(X, "X")
        return X @ self.coef_ + self.intercept_
