"""The lasso and the elastic net under their own names, scaled as in scikit-learn."""

from typing import Any

from wellposed.estimators.linear import Regressor
from wellposed.estimators.tuned import candidates
from wellposed.penalties import L1L2, Penalty
from wellposed.solvers.problem import MAX_ITER, TOL


class ElasticNet(Regressor):
    """Minimizes `mean(r^2) / 2 + alpha * (l1_ratio * |b|_1 + (1 - l1_ratio) * |b|^2 / 2)`.

    A list for `l1_ratio` is tuned along with alpha. `weights` scale each feature's L1 term, and
    `positive` is short for `bounds=(0, None)`. See `Regressor` for the rest.

    >>> import numpy as np, wellposed as wp
    >>> X = np.random.default_rng(0).normal(size=(60, 200))
    >>> model = wp.ElasticNet(l1_ratio=[0.1, 0.9]).fit(X, 3 * X[:, 7])
    >>> int(model.coef_.argmax()), model.l1_ratio_
    (7, 0.9)
    """

    loss = "squared"

    def __init__(
        self,
        alpha: float | str = "auto",
        *,
        l1_ratio: Any = 0.5,
        weights: Any = None,
        positive: bool = False,
        alphas: Any = None,
        cv: Any = 5,
        scoring: Any = None,
        noise_variance: float | None = None,
        fit_intercept: bool = True,
        standardize: bool = False,
        unpenalized: Any = None,
        bounds: Any = None,
        adaptive: float = 0.0,
        relax: Any = 1.0,
        warm_start: bool = False,
        tol: float = TOL,
        max_iter: int = MAX_ITER,
        random_state: Any = 0,
    ) -> None:
        self._keep_parameters(locals())

    def _penalties(self) -> list[Penalty]:
        return [L1L2(ratio, self.weights) for ratio in candidates(self.l1_ratio, "l1_ratio")]

    def _limits(self) -> Any:
        if self.positive and self.bounds is not None:
            raise ValueError("give positive or bounds, not both")
        return (0, None) if self.positive else self.bounds


class Lasso(ElasticNet):
    """Minimizes `mean(r^2) / 2 + alpha * |b|_1`. See `ElasticNet` and `Regressor`.

    >>> import numpy as np, wellposed as wp
    >>> X = np.random.default_rng(0).normal(size=(60, 200))
    >>> model = wp.Lasso(alpha=0.5, relax=0).fit(X, 3 * X[:, 7])
    >>> round(float(model.coef_[7]), 9), int(np.count_nonzero(model.coef_))
    (3.0, 1)
    """

    l1_ratio = 1.0

    def __init__(
        self,
        alpha: float | str = "auto",
        *,
        weights: Any = None,
        positive: bool = False,
        alphas: Any = None,
        cv: Any = 5,
        scoring: Any = None,
        noise_variance: float | None = None,
        fit_intercept: bool = True,
        standardize: bool = False,
        unpenalized: Any = None,
        bounds: Any = None,
        adaptive: float = 0.0,
        relax: Any = 1.0,
        warm_start: bool = False,
        tol: float = TOL,
        max_iter: int = MAX_ITER,
        random_state: Any = 0,
    ) -> None:
        self._keep_parameters(locals())
