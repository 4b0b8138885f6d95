"""The group lasso and SLOPE under their own names."""

from typing import Any

from wellposed.estimators.linear import Regressor
from wellposed.estimators.tuned import candidates
from wellposed.penalties import GroupL2, LatentGroupL2, Penalty, RowL2, SortedL1
from wellposed.solvers.problem import MAX_ITER, TOL


class _Named(Regressor):
    loss, bounds, adaptive, relax, warm_start = "squared", None, 0.0, 1.0, False


class GroupLasso(_Named):
    """Minimizes `mean(r^2) / 2 + alpha * sum(weights[g] * |b[group g]|)`.

    `groups`, `weights`, `l2_ratio` and `ungrouped` are those of `penalties.GroupL2`, and a list
    for `l1_ratio` is tuned. Where groups overlap, `latent=True` selects a union of groups, and
    `False` removes one. See `Regressor` for the rest, and `Classifier` for classes.

    >>> import numpy as np, wellposed as wp
    >>> X = np.random.default_rng(0).normal(size=(60, 6))
    >>> model = wp.GroupLasso({"a": [0, 1], "b": [2, 3], "c": [4, 5]}, alpha=0.1)
    >>> model.fit(X, X[:, 2] - X[:, 3]).groups_
    ['b']
    """

    def __init__(
        self,
        groups: Any = None,
        alpha: float | str = "auto",
        *,
        weights: Any = None,
        l1_ratio: Any = 0.0,
        l2_ratio: float = 0.0,
        latent: bool = False,
        ungrouped: str = "own",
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
        kind = LatentGroupL2 if self.latent else GroupL2
        ratios = candidates(self.l1_ratio, "l1_ratio")
        if self.groups is None:
            return [RowL2(self.weights, l1_ratio=each, l2_ratio=self.l2_ratio) for each in ratios]
        options = {"l2_ratio": self.l2_ratio, "ungrouped": self.ungrouped}
        return [kind(self.groups, self.weights, l1_ratio=each, **options) for each in ratios]


class Slope(_Named):
    """Minimizes `mean(r^2) / 2 + alpha * sum(weights * |b| sorted from the largest down)`.

    `weights` and `q` are those of `penalties.SortedL1`, and a list for `q` is tuned. On orthogonal
    columns of unit variance, `alpha = noise deviation / sqrt(n)` keeps the false discovery rate
    below q. A rule for alpha aims at prediction, and promises no such rate.

    >>> import numpy as np, wellposed as wp
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 30))
    >>> model = wp.Slope(alpha=0.1, q=0.05).fit(X, X[:, 3] + rng.normal(size=100))
    >>> np.flatnonzero(model.coef_).tolist()
    [3]
    """

    def __init__(
        self,
        alpha: float | str = "auto",
        *,
        weights: Any = "bh",
        q: Any = 0.1,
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
        return [SortedL1(self.weights, q=each) for each in candidates(self.q, "q")]
