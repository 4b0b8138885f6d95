"""Regularization by stopping gradient descent early."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from wellposed import checks
from wellposed.designs import as_design
from wellposed.estimators.base import Estimator, random_generator, read_groups
from wellposed.estimators.kernel_functions import kernel_function
from wellposed.estimators.targets import Numbers
from wellposed.solvers.landweber import Map, iterates, safe_step
from wellposed.solvers.problem import ConvergenceWarning
from wellposed.tuning.cross_validation import Curve
from wellposed.tuning.folds import Fold, Sampling

_LARGEST_KERNEL = 40_000  # samples


class EarlyStopping(Numbers, Estimator):
    """Gradient descent on `mean(r^2) / 2` from zero, stopped where the validation error is least.

    Step t of the plain (Landweber) form is the Neumann series
    `step * sum((I - step * X.T @ X / n)^i for i < t) @ X.T @ y / n`. The stopping rule is a
    heuristic and the model minimizes no objective, so there is no duality gap.

    Parameters
    ----------
    kernel, gamma, degree, coef0 : None for a linear model, or as in `KernelTikhonov`.
    accelerated : use Nesterov's momentum.
    step : by default one over the largest eigenvalue.
    cv : a number of folds, a splitter or a list of splits. The first fold is the validation set.
        None takes exactly `max_iter` steps on all samples.
    patience : stop when the error has not fallen for this many steps, nor in the last third.

    Attributes
    ----------
    n_iter_, step_ : the best iterate's number, and the step size.
    curve_ : the validation loss (`errors`) at each number of steps (`grid`).
    coef_ or dual_coef_, intercept_ : the best iterate.

    Examples
    --------
    >>> import numpy as np, wellposed as wp
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 60))
    >>> model = wp.EarlyStopping().fit(X, X[:, :20].sum(axis=1) + 4 * rng.normal(size=100))
    >>> bool(model.n_iter_ == model.curve_.errors.argmin() > 0)
    True
    """

    def __init__(
        self,
        *,
        kernel: Any = None,
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        accelerated: bool = True,
        step: float | None = None,
        cv: Any = 5,
        patience: int = 50,
        max_iter: int = 10_000,
        fit_intercept: bool = True,
        standardize: bool = False,
        random_state: Any = 0,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Samples that share a value of `groups` are held out together."""
        X = self._read_training(X)
        targets, weights, _ = self._read_target(
            y, checks.as_sample_weights(sample_weight, X.shape[0])
        )
        train, test = self._split(weights, groups)
        training = np.bincount(train, weights[train], len(weights))
        rows, shares = np.flatnonzero(training), training[training > 0] / training.sum()
        origin = targets[:, rows[:1]]
        means = (origin + (targets[:, rows] - origin) @ shares[:, None]) * bool(self.fit_intercept)
        build = self._linear if self.kernel is None else self._kernelized
        forward, backward, held_out, keep = build(X, training, test)
        self.step_ = safe_step(forward, backward, len(rows))
        if self.step is not None:
            longest = self.step_ * (1.33 if self.accelerated else 2)
            self.step_ = checks.as_number(self.step, "step", 1e-300, longest)
        centred = (targets[:, rows] - means) * np.sqrt(shares)
        steps = iterates(forward, backward, centred, self.step_, bool(self.accelerated))

        def error(coef: np.ndarray) -> float:
            squares = np.sum((held_out(coef) + means - targets[:, test]) ** 2, axis=0)
            return np.average(squares, weights=weights[test]) / 2 if len(test) else np.nan

        self.intercept_ = self._shaped(means[:, 0] - keep(self._best(steps, error)))
        return self

    def _split(self, weights: np.ndarray, groups: Any) -> Fold:
        rows, cv = np.arange(len(weights)), self.cv
        if cv is None:
            return Fold(rows, rows[:0])
        sampling = Sampling(groups=read_groups(groups, len(rows)))
        return sampling.folds(rows, cv, random_generator(self.random_state), weights)[0]

    def _best(
        self, steps: Iterator[np.ndarray], error: Callable[[np.ndarray], float]
    ) -> np.ndarray:
        patience = checks.as_count(self.patience, "patience", 1)
        most = checks.as_count(self.max_iter, "max_iter", 1)
        errors: list[float] = []
        self.n_iter_ = gained = 0
        for count, coef in zip(range(most + 1), steps):
            errors.append(error(coef))
            if not errors[-1] >= errors[self.n_iter_] or count == 0:
                best, self.n_iter_ = coef, count
            if not errors[-1] >= errors[gained] * (1 - 1e-4) - 1e-12 * errors[0]:
                gained = count
            if count - gained >= max(patience, gained // 2):
                break
        else:
            if self.cv is not None:
                warnings.warn(
                    f"the validation error may still be falling at max_iter={most}",
                    ConvergenceWarning,
                    stacklevel=3,
                )
        self.curve_ = Curve(np.arange(len(errors)), np.array(errors), np.zeros(len(errors)))
        return best

    def _linear(self, X: Any, training: np.ndarray, test: np.ndarray) -> tuple[Map, Map, Map, Map]:
        """The maps to training and to held-out scores, the gradient, and what stores an iterate."""
        view = as_design(X).view(training, bool(self.fit_intercept), bool(self.standardize))

        def keep(coef: np.ndarray) -> np.ndarray:
            self.coef_ = self._shaped(coef / view.scales)
            return coef / view.scales @ view.means

        return (
            view.multiplier(view.rows, view.root_weights),
            lambda residuals: np.array([view.correlate(each) for each in residuals]),
            view.multiplier(test, np.ones(len(test))),
            keep,
        )

    def _kernelized(
        self, X: Any, training: np.ndarray, test: np.ndarray
    ) -> tuple[Map, Map, Map, Map]:
        rows, centre = np.flatnonzero(training), bool(self.fit_intercept)
        if len(rows) > _LARGEST_KERNEL:
            raise ValueError(
                f"a kernel matrix takes at most {_LARGEST_KERNEL} samples; use KernelTikhonov"
            )
        settings = self.kernel, self.gamma, self.degree, self.coef0
        self.kernel_ = kernel_function(X, training, *settings, bool(self.standardize), centre)
        self.gamma_ = self.kernel_.gamma
        between = self.kernel_.between_rows(X)
        self.centres_ = between.centres(rows)
        inside = between(rows, rows)
        outside = between(test, rows) if len(test) else np.empty((0, len(rows)))
        roots = np.sqrt(training[rows] / training.sum())
        means = roots**2 @ inside * centre
        inside -= means
        outside -= means

        def keep(coef: np.ndarray) -> np.ndarray:
            self.dual_coef_ = coef
            return coef @ means

        return (
            lambda coef: coef @ inside.T * roots,
            lambda residuals: (residuals - centre * np.outer(residuals @ roots, roots)) * roots,
            lambda coef: coef @ outside.T,
            keep,
        )

    def _scores(self, X: Any) -> np.ndarray:
        if not hasattr(self, "dual_coef_"):
            return self._linear_scores(X)
        X = self._read_columns(X)
        return self.kernel_.expand(X, self.centres_, self.dual_coef_) + self.intercept_
