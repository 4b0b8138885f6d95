"""The lasso with the absolute or a quantile loss."""

from typing import Any

from wellposed.estimators.named import Lasso
from wellposed.losses import Loss, Quantile
from wellposed.solvers.problem import MAX_ITER, TOL


class LADLasso(Lasso):
    """Minimizes `mean|r| + alpha * |b|_1`, which outliers in y cannot pull far.

    For a `quantile` q other than the median, `|r|` becomes `|r| + (2 q - 1) r`. scikit-learn's
    `QuantileRegressor` has half that loss, and so gives the same fit at half the alpha.

    `alpha` is a number, `"cv"`, `"cv-1se"`, `"loo"`, `"aic"`, `"aicc"`, `"bic"`, `"ebic"` or
    `"mdl"`. `"auto"` is `"cv"`. See `Lasso` for the rest.

    >>> import numpy as np, wellposed as wp
    >>> X = np.random.default_rng(0).normal(size=(60, 200))
    >>> y = 3 * X[:, 7]
    >>> y[:5] = 1000
    >>> model = wp.LADLasso(0.3).fit(X, y)
    >>> round(float(model.coef_[7]), 9), int(np.count_nonzero(model.coef_))
    (3.0, 1)
    """

    loss, noise_variance, warm_start = "absolute", None, False

    def __init__(
        self,
        alpha: float | str = "auto",
        *,
        quantile: float = 0.5,
        weights: Any = None,
        positive: bool = False,
        alphas: Any = None,
        cv: Any = 5,
        scoring: Any = None,
        fit_intercept: bool = True,
        standardize: bool = False,
        unpenalized: Any = None,
        bounds: Any = None,
        adaptive: float = 0.0,
        relax: Any = 1.0,
        tol: float = TOL,
        max_iter: int = MAX_ITER,
        random_state: Any = 0,
    ) -> None:
        self._keep_parameters(locals())

    def _loss(self) -> Loss:
        return Quantile(self.quantile)
