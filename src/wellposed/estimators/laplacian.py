"""Semi-supervised learning: functions that are smooth along a graph of all the samples."""

from typing import Any

import numpy as np
from sklearn.utils.validation import column_or_1d

from wellposed import checks
from wellposed.estimators.graph_model import GraphModel
from wellposed.estimators.targets import Classes, Numbers, by_class

_CERTAIN = 1 - 1e-6


class LaplacianRegressor(Numbers, GraphModel):
    """Minimizes `mean((y - f)^2) / 2 + alpha * f @ L @ f / 2`, where NaN in y means unlabelled.

    The mean is over the labelled rows, and `f @ L @ f` sums `weight * (f[i] - f[j])^2` over the
    edges. A new point gets the weighted mean of its neighbours. With a kernel, f is a function in
    its space plus an intercept, and the penalty is `alpha * (|f|^2 + smoothness * f @ L @ f) / 2`.

    Parameters
    ----------
    alpha : 0 holds the labels fixed, which gives the harmonic solution; more lets them yield. It
        may be `"cv"`, `"cv-1se"` or `"loo"`. `"auto"` is 0, or with a kernel exact leave-one-out.
    affinity : `"neighbors"` ties each point to its `n_neighbors` nearest. With `"precomputed"`, X
        is a symmetric weight matrix, dense or sparse, and new points come as their weights to the
        training rows. With a kernel, give such a matrix here instead.
    kernel, gamma, degree, coef0, n_centres : as in `KernelTikhonov`.
    smoothness : the graph's weight beside the kernel's norm. A list is tuned along with alpha.
    cv : as in `Regressor`, but a splitter or a list of splits numbers the labelled rows alone.

    Attributes
    ----------
    transduction_ : the prediction for each training row.
    reached_ : which training rows a label reaches. The others get the labels' mean.
    gap_ : the relative duality gap.

    Examples
    --------
    >>> import numpy as np, wellposed as wp
    >>> chain = np.eye(5, k=1) + np.eye(5, k=-1)
    >>> y = [1, np.nan, np.nan, np.nan, 9]
    >>> wp.LaplacianRegressor(affinity="precomputed").fit(chain, y).transduction_
    array([1., 3., 5., 7., 9.])
    """

    def _labelled(self, y: Any, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None")
        y = np.atleast_1d(checks.as_floats(y, "y"))
        checks.check_length(y, "y", len(kept))
        checks.reject(np.isinf(y), y, "y", "finite, or NaN if unlabelled")
        unlabelled = np.isnan(y).all(axis=tuple(range(1, y.ndim)), keepdims=True)
        checks.reject(np.isnan(y) & ~unlabelled, y, "y", "known, like the rest of its row")
        if not (labelled := kept & ~unlabelled.ravel()).any():
            raise ValueError("y holds no label: every entry is NaN or has zero weight")
        return y[labelled], labelled

    def _conclude(self, values: np.ndarray, weights: np.ndarray) -> None:
        self.transduction_ = self._shaped(values.T).T

    def _scores(self, X: Any) -> np.ndarray:
        return self._at(X)[0]


class LaplacianClassifier(Classes, GraphModel):
    """`LaplacianRegressor` on each class against the rest, where -1 in y means unlabelled.

    So do None, NaN and an empty string. See `LaplacianRegressor` for the other parameters.

    Parameters
    ----------
    calibrate : with few labels the solution is nearly flat, at levels that owe more to chance than
        to the classes. True restores each class's mean and spread, which is a heuristic. False
        gives the plain solution.

    Attributes
    ----------
    transduction_, label_distributions_ : the class and the probabilities of each training row.
    reached_ : which training rows a label reaches. The others get the labels' class shares.

    Examples
    --------
    >>> import numpy as np, wellposed as wp
    >>> from sklearn.datasets import make_moons
    >>> X, truth = make_moons(300, noise=0.08, shuffle=False, random_state=0)
    >>> y = np.full(300, -1)
    >>> y[[0, -1]] = truth[[0, -1]]
    >>> bool((wp.LaplacianClassifier().fit(X, y).transduction_ == truth).all())
    True
    """

    def __init__(
        self,
        alpha: float | str = "auto",
        *,
        affinity: Any = "neighbors",
        n_neighbors: int = 10,
        calibrate: bool = True,
        kernel: Any = None,
        smoothness: Any = 1000.0,
        gamma: Any = None,
        degree: int = 3,
        coef0: float = 1.0,
        n_centres: Any = "auto",
        alphas: Any = None,
        cv: Any = 5,
        standardize: bool = False,
        random_state: Any = 0,
    ) -> None:
        self._keep_parameters(locals())

    def _labelled(self, y: Any, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        y = column_or_1d(np.array(y, object) if _is_mixed(y) else y, warn=True)
        checks.check_length(y, "y", len(kept))
        if y.dtype.kind == "f":
            checks.reject(np.isinf(y), y, "y", "a class, or -1 if unlabelled")
        marked = np.isin(y.astype(str), ["-1", "-1.0"]) if y.dtype.kind in "OUS" else y == -1
        labelled = kept & ~marked & ~checks.missing_labels(y)
        labels = np.array(y[labelled].tolist()) if _is_mixed(y) else y[labelled]
        if not len(labels) or (labels == labels[0]).all():
            raise ValueError(
                f"y has labels of {'one class only' if len(labels) else 'no class'}, but at least "
                "two are needed; -1 marks an unlabelled row and is not a class"
            )
        return labels, labelled

    def _conclude(self, values: np.ndarray, weights: np.ndarray) -> None:
        self.offsets_, self.stretches_ = np.zeros(len(self.classes_)), np.ones(len(self.classes_))
        if self.calibrate:
            self.offsets_, self.stretches_ = _calibration(
                _shares(values), weights * self.reached_, _shares(self.prior_)
            )
        self.label_distributions_ = self._probabilities(values, self.reached_)
        self.transduction_ = self.classes_[self.label_distributions_.argmax(axis=1)]

    def _probabilities(self, values: np.ndarray, reached: np.ndarray) -> np.ndarray:
        shares = _shares(values)
        settled = ~reached | (shares.max(axis=1) >= _CERTAIN)
        shares = np.where(settled[:, None], shares, self.offsets_ + self.stretches_ * shares)
        shares = np.maximum(shares, 0)
        return shares / shares.sum(axis=1, keepdims=True)

    def predict_proba(self, X: Any) -> np.ndarray:
        """A probability for each class."""
        return self._probabilities(*self._at(X))

    def _scores(self, X: Any) -> np.ndarray:
        scores = 2 * self.predict_proba(X) - 1
        return scores[:, 1:] if scores.shape[1] == 2 else scores


def _is_mixed(y: Any) -> bool:
    """Whether y holds objects, or is a list whose NaN would turn into a string among the others."""
    if isinstance(y, list | tuple):
        return any(isinstance(each, str) for each in y)
    return getattr(y, "dtype", None) == np.dtype(object)


def _shares(values: np.ndarray) -> np.ndarray:
    return (1 + by_class(values)) / 2


def _calibration(
    shares: np.ndarray, weights: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """An offset and a stretch for each class, which give its shares the moments of an indicator.

    The mean aimed at moves from the labels' own to the solution's as the solution gets sharper.
    So one that is already all zeros and ones is left alone, however unequal its classes.
    """
    means = np.average(shares, axis=0, weights=weights)
    variances = np.average((shares - means) ** 2, axis=0, weights=weights) + 1e-24
    inside = np.clip(means, 1e-12, 1 - 1e-12)
    sharpness = min(np.sqrt(variances.sum() / (inside @ (1 - inside))), 1.0)
    aims = sharpness * inside + (1 - sharpness) * prior
    stretches = np.sqrt(aims * (1 - aims) / variances)
    return aims - stretches * means, stretches
