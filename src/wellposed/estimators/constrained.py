"""The least L1 norm under a constraint on the residuals r."""

from typing import Any

from wellposed import checks
from wellposed.designs import View
from wellposed.estimators.selector import SelectorModel
from wellposed.penalties import L1, L1L2
from wellposed.penalties.base import Penalty
from wellposed.solvers.problem import MAX_ITER, TOL, Statement
from wellposed.tuning.family import Family, Task
from wellposed.tuning.selectors import Dantzig, Pursuit


class DantzigSelector(SelectorModel):
    """Minimizes `|b|_1` subject to `max|X'r| / n <= alpha`.

    `weights` scale both a feature's cost and its bound, so the lasso with the same alpha and
    weights meets the constraints. `refit` replaces the coefficients by least squares on the
    selected features, in each fold too. See `Regressor` for the rest.

    >>> import numpy as np, wellposed as wp
    >>> X = np.random.default_rng(0).normal(size=(60, 200))
    >>> model = wp.DantzigSelector(0.5, refit=True).fit(X, 3 * X[:, 7])
    >>> round(float(model.coef_[7]), 9), int(np.count_nonzero(model.coef_))
    (3.0, 1)
    """

    def __init__(
        self,
        alpha: float | str = "auto",
        *,
        refit: bool = False,
        weights: Any = None,
        alphas: Any = None,
        cv: Any = 5,
        scoring: Any = None,
        noise_variance: float | None = None,
        fit_intercept: bool = True,
        standardize: bool = False,
        unpenalized: Any = None,
        tol: float = TOL,
        max_iter: int = MAX_ITER,
        random_state: Any = 0,
    ) -> None:
        self._keep_parameters(locals())

    def _penalties(self) -> list[Penalty]:
        return [L1(self.weights)]

    def _selector(self, task: Task, view: View, statements: list[Statement]) -> Family:
        return Dantzig(task, view, statements, bool(self.refit))


class BasisPursuit(SelectorModel):
    """Minimizes `sum(weights * |b|) + l2 * |b|^2 / 2` subject to `sqrt(mean(r^2)) <= alpha`.

    The default alpha is zero, since basis pursuit means an exact fit. A positive one, such as the
    noise's standard deviation, gives basis pursuit denoising; `"auto"` or another rule chooses one.
    If no coefficients meet the bound, `fit` raises a `ValueError` with the least that can be met.

    For the plain system `X @ b = y`, pass `fit_intercept=False`. See `Regressor` for the rest.

    >>> import numpy as np, wellposed as wp
    >>> X = np.random.default_rng(0).normal(size=(30, 200))
    >>> model = wp.BasisPursuit(fit_intercept=False).fit(X, X[:, [7, 50]] @ [3, -0.001])
    >>> np.flatnonzero(model.coef_).tolist(), model.coef_[[7, 50]].round(9).tolist()
    ([7, 50], [3.0, -0.001])
    """

    def __init__(
        self,
        alpha: float | str = 0.0,
        *,
        l2: float = 0.0,
        weights: Any = None,
        alphas: Any = None,
        cv: Any = 5,
        scoring: Any = None,
        noise_variance: float | None = None,
        fit_intercept: bool = True,
        standardize: bool = False,
        unpenalized: Any = None,
        tol: float = TOL,
        max_iter: int = MAX_ITER,
        random_state: Any = 0,
    ) -> None:
        self._keep_parameters(locals())

    def _penalties(self) -> list[Penalty]:
        return [L1L2(1 / (1 + checks.as_number(self.l2, "l2")), self.weights)]

    def _selector(self, task: Task, view: View, statements: list[Statement]) -> Family:
        return Pursuit(task, view, statements, float(self.l2) / 2)
