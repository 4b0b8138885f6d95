"""Estimators for tables as they come: raw counts or intensities, missing values and covariates."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from wellposed import checks
from wellposed.designs import as_design
from wellposed.designs.blocked import Blocked
from wellposed.estimators.base import Estimator
from wellposed.estimators.covariates import describe, encode
from wellposed.estimators.preprocessing import preprocess


class Completing(Estimator):
    """Treats new samples as the training samples were: same transform, and their means in gaps."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, covariates: Any = None) -> float:
        """Accuracy for classes, and R2 for numbers."""
        metric = accuracy_score if hasattr(self, "classes_") else r2_score
        return metric(y, self.predict(X, covariates=covariates), sample_weight=sample_weight)

    def transformed(self, X: Any, columns: np.ndarray) -> Any:
        """These features of new samples, after the log or count transform."""
        if self.preprocess == "counts":  # a sample's total needs all its features
            return preprocess(self._read_columns(X), "counts")[:, columns]
        return preprocess(self._read_columns(X, columns), self.preprocess)

    def _filled(self, X: Any, columns: np.ndarray, covariates: Any) -> tuple[Any, np.ndarray]:
        """The transformed features, which are these columns, and the encoded covariates."""
        if sparse.issparse(X):
            X = sparse.csr_array(X, copy=True)
            np.copyto(
                X.data, self.means_[columns][X.indices], where=np.isnan(X.data), casting="same_kind"
            )
        elif np.isnan(X).any():
            X = np.where(np.isnan(X), self.means_[columns], X)
        checks.check_finite(X, "the used part of X")
        encoded = encode(covariates, self.covariates_, X.shape[0])
        return X, np.where(np.isnan(encoded), self.covariate_means_, encoded)


class TableModel(Completing):
    """Any estimator behind the preprocessing of `wellposed fit`, which stores one of these.

    It applies `preprocess` (see `SignatureClassifier`), fills NaN with the training means, and
    appends covariates as columns without penalty or bounds. The fitted estimator is `estimator_`.

    >>> import numpy as np, wellposed as wp
    >>> model = wp.TableModel(wp.Lasso(0), preprocess="log").fit([[1], [3], [7]], [10, 20, 30])
    >>> model.predict([[15], [np.nan]]).round(9)
    array([40., 20.])
    """

    def __init__(self, estimator: Any, *, preprocess: str | None = None) -> None:
        self._keep_parameters(locals())

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        for name in ("estimator_type", "target_tags", "classifier_tags", "regressor_tags"):
            setattr(tags, name, getattr(inner, name))
        tags.input_tags.pairwise = inner.input_tags.pairwise
        return tags

    def fit(self, X: Any, y: Any, *, groups: Any = None, covariates: Any = None) -> Self:
        X = preprocess(self._read_training(X), self.preprocess)
        n, p = X.shape
        view = as_design(X, impute=True).view(np.ones(n), True, False)
        self.means_ = view.means
        self.deviations_ = view.norms
        self.covariates_ = describe(covariates)
        encoded = encode(covariates, self.covariates_, n)
        n_known = np.count_nonzero(~np.isnan(encoded), axis=0)
        self.covariate_means_ = np.nansum(encoded, axis=0) / np.maximum(n_known, 1)
        self.estimator_ = clone(self.estimator).set_params(**self._freeing(encoded.shape[1]))
        self.estimator_.fit(self._joined(X, np.arange(p), covariates), y, groups=groups)
        return self

    def _freeing(self, count: int) -> dict[str, Any]:
        """Settings that free so many appended columns, and keep those of the features."""
        given, p = self.estimator.get_params(), self.n_features_in_
        free = self._numbered(given.get("unpenalized"), "unpenalized")
        if not count:
            return {} if free is None else {"unpenalized": free}
        if "unpenalized" not in given:
            raise ValueError(f"{type(self.estimator).__name__} takes no covariates")
        is_free = checks.as_column_mask([] if free is None else free, "unpenalized", p)
        settings: dict[str, Any] = {"unpenalized": np.r_[np.flatnonzero(is_free), p : p + count]}
        bounds = given.get("bounds")
        if given.get("positive") and bounds is None:
            bounds, settings["positive"] = (0, None), False
        if bounds is not None:
            (lower, upper), endless = checks.as_bounds(bounds, p), np.full(count, np.inf)
            settings["bounds"] = np.r_[lower, -endless], np.r_[upper, endless]
        return settings

    def _joined(self, X: Any, columns: np.ndarray, covariates: Any) -> Any:
        if isinstance(X, Blocked) and not self.covariates_:  # which has no gaps
            return X
        X, encoded = self._filled(X.toarray() if isinstance(X, Blocked) else X, columns, covariates)
        if len(columns) < self.n_features_in_:  # the others have no coefficient
            spread = sparse.eye_array(self.n_features_in_, format="csr")[columns]
            X = sparse.csr_array(X) @ spread
        if not encoded.size:
            return X
        if sparse.issparse(X):
            return sparse.hstack([X, sparse.csr_array(encoded)], "csr")
        return np.hstack([X, encoded])

    def used_columns(self) -> np.ndarray:
        """The features that predictions depend on."""
        if not hasattr(self, "coef_"):
            return np.arange(self.n_features_in_)
        return np.flatnonzero(np.atleast_2d(self.coef_).any(axis=0))

    def _apply(self, method: str, X: Any, covariates: Any) -> np.ndarray:
        check_is_fitted(self)
        columns = self.used_columns()
        joined = self._joined(self.transformed(X, columns), columns, covariates)
        return getattr(self.estimator_, method)(joined)

    @property
    def coef_(self) -> np.ndarray:
        return self.estimator_.coef_[..., : self.n_features_in_]

    @property
    def classes_(self) -> np.ndarray:
        return self.estimator_.classes_

    def predict(self, X: Any, *, covariates: Any = None) -> np.ndarray:
        return self._apply("predict", X, covariates)

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: Any, *, covariates: Any = None) -> np.ndarray:
        return self._apply("decision_function", X, covariates)

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Any, *, covariates: Any = None) -> np.ndarray:
        return self._apply("predict_proba", X, covariates)
