"""Tikhonov regularization in a reproducing kernel Hilbert space."""

from typing import Any, Self

import numpy as np

from wellposed import checks
from wellposed.devices import working_on
from wellposed.estimators.base import device_of, random_generator
from wellposed.estimators.kernel_functions import kernel_function
from wellposed.estimators.targets import Classes, Numbers
from wellposed.estimators.tikhonov import certified, closed_form_rule
from wellposed.estimators.tuned import Tuned, candidates
from wellposed.losses import Squared
from wellposed.tuning.quadratic import Kernelized

_LARGEST_AUTO_EXACT, _AUTO_CENTRES, _LARGEST_EXACT = 10_000, 1000, 40_000


def count_centres(n_centres: Any, n: int) -> int | None:
    """How many of n rows span the solution, or None for all."""
    if n_centres == "auto":
        return None if n <= _LARGEST_AUTO_EXACT else _AUTO_CENTRES
    count = n if n_centres is None else checks.as_count(n_centres, "n_centres", 1)
    if min(count, n) > _LARGEST_EXACT:
        raise ValueError(f"at most {_LARGEST_EXACT} centres are supported; lower n_centres")
    return count


class KernelModel(Tuned):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """With `kernel="precomputed"`, X is the kernel between the training samples."""
        with working_on(device_of(X)):
            return self._fit(self._read_training(X), y, sample_weight, groups)

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Self:
        task = self._task(X, y, sample_weight, groups, Squared())
        intercept = bool(self.fit_intercept)
        count = count_centres(self.n_centres, len(task.rows))
        seed = int(random_generator(self.random_state).integers(2**32))
        kernels = [
            kernel_function(
                X,
                task.weights,
                self.kernel,
                gamma,
                self.degree,
                self.coef0,
                bool(self.standardize),
                intercept,
            )
            for gamma in candidates(self.gamma, "gamma")
        ]
        is_named = not callable(self.kernel) and self.kernel != "precomputed"
        betweens = [kernel.between_rows(X) for kernel in kernels]
        families = [Kernelized(task, intercept, each, count, seed, is_named) for each in betweens]
        best, alphas, index = self._tune(list(families), closed_form_rule(self.alpha, groups))
        fits = families[best].fit(alphas[index : index + 1])
        rows, (self.dual_coef_,) = families[best].expansion(fits)
        self.kernel_ = kernels[best]
        self.gamma_ = kernels[best].gamma
        self.centres_ = betweens[best].centres(rows)
        self.intercept_, self.gap_ = self._shaped(fits.effects[0].sum(axis=1)), certified(fits)
        self.is_exact_ = len(rows) == len(task.rows)
        return self

    def _scores(self, X: Any) -> np.ndarray:
        with working_on(device_of(X)):
            X = self._read_columns(X)
            return self.kernel_.expand(X, self.centres_, self.dual_coef_) + self.intercept_


class KernelTikhonov(Numbers, KernelModel):
    """Minimizes `mean((y - f(x) - intercept)^2) / 2 + alpha * |f|^2 / 2` over a kernel's space.

    Parameters
    ----------
    alpha : as in `Tikhonov`. By default, exact leave-one-out.
    kernel : `"rbf"`, `"laplacian"`, `"polynomial"`, `"linear"`, `"precomputed"`, or a function of
        two matrices. `gamma`, `degree` and `coef0` mean what they do in scikit-learn.
    gamma : by default one over the total variance of X. A list is tuned along with alpha.
    n_centres : None for the exact solution, or a number of random samples whose span is searched
        (Nyström's approximation). `"auto"` is exact up to 10,000 samples, and 1,000 beyond.

    Attributes
    ----------
    dual_coef_, centres_ : f is `dual_coef_ @ kernel_(centres_, x)`.
    is_exact_ : False under Nyström's approximation, where `gap_` refers to the centres' span.

    Examples
    --------
    >>> import numpy as np, wellposed as wp
    >>> x = np.linspace(0, 6, 50)[:, None]
    >>> wp.KernelTikhonov().fit(x, np.sin(x[:, 0])).predict([[np.pi / 2]]).round(2)
    array([1.])
    """

    def __init__(
        self,
        alpha: float | str = "auto",
        *,
        kernel: Any = "rbf",
        gamma: Any = None,
        degree: int = 3,
        coef0: float = 1.0,
        n_centres: Any = "auto",
        alphas: Any = None,
        cv: Any = 5,
        scoring: Any = None,
        noise_variance: float | None = None,
        fit_intercept: bool = True,
        standardize: bool = False,
        random_state: Any = 0,
    ) -> None:
        self._keep_parameters(locals())


class KernelTikhonovClassifier(Classes, KernelModel):
    """`KernelTikhonov` on targets of -1 and 1, each class against the rest.

    >>> import numpy as np, wellposed as wp
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> model = wp.KernelTikhonovClassifier().fit(X, np.where(X[:, 0] * X[:, 1] > 0, "same", "not"))
    >>> model.predict([[1, 1], [1, -1]]).tolist()
    ['same', 'not']
    """

    def __init__(
        self,
        alpha: float | str = "auto",
        *,
        kernel: Any = "rbf",
        gamma: Any = None,
        degree: int = 3,
        coef0: float = 1.0,
        n_centres: Any = "auto",
        alphas: Any = None,
        cv: Any = 5,
        scoring: Any = None,
        noise_variance: float | None = None,
        class_weight: Any = None,
        fit_intercept: bool = True,
        standardize: bool = False,
        random_state: Any = 0,
    ) -> None:
        self._keep_parameters(locals())
