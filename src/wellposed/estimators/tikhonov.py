"""Linear Tikhonov regularization: ridge regression with a general penalty."""

from typing import Any, Self

import numpy as np
from scipy import sparse

from wellposed import checks
from wellposed.designs import View, as_design
from wellposed.estimators.targets import Numbers
from wellposed.estimators.tuned import Tuned
from wellposed.losses import Squared
from wellposed.penalties import L2
from wellposed.solvers.problem import TOL, Statement, warn_of_gaps
from wellposed.solvers.refinement import refined_ridge
from wellposed.tuning.family import Task
from wellposed.tuning.penalized import Penalized
from wellposed.tuning.quadratic import Linear, QuadraticFits

_WIDEST_MATRIX = 10_000  # columns of a penalty matrix, which is decomposed densely


class Tikhonov(Numbers, Tuned):
    """Minimizes `mean(r^2) / 2 + alpha * |matrix @ (b - prior)|^2 / 2`.

    A dense X is decomposed once, on its shorter side, for all alphas and all targets. A sparse X
    is solved iteratively. scikit-learn's `Ridge` calls `n_samples * alpha` its alpha.

    Parameters
    ----------
    alpha : a number or any rule of `Regressor`. `"auto"` is `"loo"` where that has a closed form
        (a dense X and no groups), and `"cv"` otherwise.
    matrix : any matrix with a column for each feature; by default the identity. Its null space is
        unpenalized. With `standardize`, it acts on standardized coefficients.
    prior : the coefficients to shrink toward; by default zero.

    See `Regressor` for the other parameters, and for `coef_`, `intercept_`, `alpha_`, `gap_`,
    `curve_` and `held_out_`.

    Examples
    --------
    >>> import numpy as np, wellposed as wp
    >>> X = np.random.default_rng(0).normal(size=(5, 8))
    >>> differences = np.diff(np.eye(8), axis=0)
    >>> wp.Tikhonov(1.0, matrix=differences).fit(X, 2 * X.sum(axis=1)).coef_.round(9)
    array([2., 2., 2., 2., 2., 2., 2., 2.])
    """

    def __init__(
        self,
        alpha: float | str = "auto",
        *,
        matrix: Any = None,
        prior: Any = None,
        alphas: Any = None,
        cv: Any = 5,
        scoring: Any = None,
        noise_variance: float | None = None,
        fit_intercept: bool = True,
        standardize: bool = False,
        random_state: Any = 0,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """y may have a column for each of several targets, which share one alpha."""
        X = self._read_training(X)
        task = self._task(X, y, sample_weight, groups, Squared())
        view = as_design(X).view(task.weights, bool(self.fit_intercept), bool(self.standardize))
        matrix, prior = self._matrix(X.shape[1]), self._prior((len(task.targets), X.shape[1]))
        if sparse.issparse(X) and matrix is None:
            statements = [
                Statement(target, offset=None if prior is None else (X @ prior[place])[None])
                for place, target in enumerate(task.targets)
            ]
            iterative = Penalized(task, view, statements, L2())
            _, alphas, index = self._tune([iterative], self.alpha)
            fit = iterative.fit(alphas[index : index + 1]).as_path()[0]
            coef = np.atleast_2d(fit.coef.T) + (0 if prior is None else prior)
            intercept = np.atleast_1d(fit.intercept)
            self.gap_ = fit.gap
        elif matrix is None and prior is None and (quick := self._refined(task, view)):
            coef, intercept, self.gap_ = quick
        else:
            family = Linear(
                task, sparse.csr_array(X) if sparse.issparse(X) else X, view, matrix, prior
            )
            _, alphas, index = self._tune([family], closed_form_rule(self.alpha, groups))
            fits = family.fit(alphas[index : index + 1])
            (coef,), (intercept,) = family.in_user_units(fits)
            self.gap_ = certified(fits)
        self.coef_, self.intercept_ = self._shaped(coef), self._shaped(intercept)
        return self

    def _refined(self, task: Task, view: View) -> tuple[np.ndarray, np.ndarray, float] | None:
        """Coefficients, intercepts and gap at a given alpha, if `refined_ridge` takes the job."""
        if isinstance(self.alpha, str):
            return None
        (alpha,) = self._tune([], self.alpha)[1]
        targets, means = map(np.array, zip(*map(view.transform_target, task.targets)))
        if not (found := refined_ridge(view, targets, alpha)):
            return None
        coef = found[0] / view.scales
        return coef, means - coef @ view.means, found[1]

    def _matrix(self, n_features: int) -> np.ndarray | None:
        if self.matrix is None:
            return None
        if n_features > _WIDEST_MATRIX:
            raise ValueError(f"a penalty matrix takes at most {_WIDEST_MATRIX} features")
        matrix = checks.as_floats(
            self.matrix.toarray() if sparse.issparse(self.matrix) else self.matrix, "matrix"
        )
        if matrix.ndim != 2 or matrix.shape[1] != n_features or not matrix.size:
            raise ValueError(f"matrix has shape {matrix.shape}, but X has {n_features} features")
        checks.check_finite(matrix, "matrix")
        return matrix

    def _prior(self, shape: tuple[int, int]) -> np.ndarray | None:
        if self.prior is None:
            return None
        prior = checks.as_floats(self.prior, "prior")
        if prior.shape not in ((), shape[1:], shape):
            raise ValueError(f"prior has shape {prior.shape}, but X has {shape[1]} features")
        checks.check_finite(prior, "prior")
        return np.broadcast_to(prior, shape)

    def _scores(self, X: Any) -> np.ndarray:
        return self._linear_scores(X)


def closed_form_rule(alpha: Any, groups: Any) -> Any:
    if isinstance(alpha, str) and alpha == "auto":
        return "loo" if groups is None else "cv"
    return alpha


def certified(fits: QuadraticFits) -> float:
    """The gap of a single fit, with a warning if it is too wide."""
    gap = float(fits.spectrum.gap(fits.coefs[0], fits.alphas[0]))
    warn_of_gaps([gap], TOL, "The data are too ill-conditioned for so small an alpha.")
    return gap
