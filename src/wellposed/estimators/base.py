"""What every estimator shares: reading X and y, and keeping feature names."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from wellposed import checks
from wellposed.designs.blocked import Blocked, as_blocked
from wellposed.designs.dictionary import Dictionary
from wellposed.devices import Device, fetch

_DTYPES = (np.float64, *checks.NARROW)


@dataclass(frozen=True)
class NamedMatrix:
    """A dense or sparse matrix with column names, which estimators treat as a frame."""

    values: Any
    columns: list[str]

    def __getitem__(self, key: Any) -> Any:
        return self.values[key]

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    @property
    def stored_values(self) -> np.ndarray:
        """Those that may be NaN, or be transformed. A stored matrix is loaded for this."""
        return self.values.data if sparse.issparse(self.values) else np.asarray(self.values)


def device_of(X: Any) -> Device | None:
    X = X.values if isinstance(X, NamedMatrix) else X
    return X.device if isinstance(X, Blocked) else Device.of(X)


class Estimator(BaseEstimator):
    """Frames are matched to the fitted features by name, and arrays by position.

    After a fit on a dictionary, `dictionary_` holds its atoms, and new samples are its inputs.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = getattr(self, "kernel", None) == "precomputed"
        return tags

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        """Store `__init__`'s arguments unchanged, as scikit-learn requires. Pass `locals()`."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _linear_scores(self, X: Any) -> np.ndarray:
        if hasattr(self, "dictionary_"):
            X, coef = self.dictionary_.matching(X), np.atleast_2d(self.coef_)
            used = np.flatnonzero(coef.any(axis=0))
            return X.combine(X.inputs, used, coef[:, used]).T + self.intercept_
        X, coef = self._read_columns(X), np.atleast_2d(self.coef_)
        if isinstance(X, Blocked):
            used = np.flatnonzero(coef.any(axis=0))
            scores = X.combine(used, coef[:, used], np.zeros(len(used))).T + self.intercept_
            checks.check_finite(scores, "the scores of X")
            return scores
        if sparse.issparse(X):
            scores = X @ coef.T + self.intercept_
            if not np.isfinite(scores).all():  # every stored entry reaches a score
                checks.check_finite(X, "X")
            return scores
        checks.check_finite(X, "X")
        used = np.flatnonzero(coef.any(axis=0))
        # A product would copy all of a narrower type.
        if len(used) < X.shape[1] / (20 if X.dtype == float else 1):
            X, coef = X[:, used], coef[:, used]
        return X @ coef.T + self.intercept_

    def _read_training(self, X: Any) -> Any:
        """The first step of every fit. It forgets the last one, but for a warm start."""
        kept = ("coef_", "intercept_") if getattr(self, "warm_start", False) else ()
        for name in list(vars(self)):
            if name.endswith("_") and name not in kept:
                delattr(self, name)
        names = checks.column_names(X)
        if isinstance(X, Dictionary):
            self.dictionary_ = X.bare()
            # Kernels and wrappers work on whole rows, and a small matrix suits every solver.
            needs_rows = getattr(self, "kernel", None) is not None or hasattr(self, "estimator")
            if needs_rows or X.is_worth_storing:
                X = np.asarray(X)
        else:
            X = self._whole_rows(as_matrix(X))
        self.n_features_in_ = X.shape[1]
        if names is not None:
            self.feature_names_in_ = np.array(names, dtype=object)
        return X

    def _read_columns(self, X: Any, columns: np.ndarray | None = None) -> Any:
        """These fitted features (by default all) of new samples. A frame needs no others."""
        check_is_fitted(self)
        if hasattr(self, "dictionary_"):
            X = self.dictionary_.matching(X)
            return np.asarray(X) if columns is None else X.toarray(columns)
        names, fitted = checks.column_names(X), getattr(self, "feature_names_in_", None)
        if names is not None and fitted is not None and names != list(fitted):
            places = locate(fitted if columns is None else fitted[columns], names, fitted)
            X = as_matrix(X.iloc[:, places] if hasattr(X, "iloc") else X[:, places], 0)
            return self._whole_rows(X) if columns is None else _loaded(X)
        X = as_matrix(X)
        if X.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        if columns is None:
            return self._whole_rows(X)
        return _loaded((sparse.csc_array(X) if sparse.issparse(X) else X)[:, columns])

    def _numbered(self, columns: Any, setting: str) -> Any:
        """A choice of training columns, with numbers in place of any names."""
        if columns is None or np.asarray(columns).dtype.kind not in "UO":
            return columns
        if not hasattr(self, "feature_names_in_"):
            raise ValueError(f"{setting} holds names, but X has no column names")
        names = list(self.feature_names_in_)
        return locate(np.atleast_1d(columns).astype(str), names, names)

    def _whole_rows(self, X: Any) -> Any:
        """A kernel or a graph needs X in memory."""
        needs_rows = getattr(self, "kernel", None) is not None or hasattr(self, "affinity")
        return _loaded(X) if needs_rows else X


def _loaded(X: Any) -> Any:
    return np.asarray(X, float) if isinstance(X, Blocked) or X.dtype == np.int8 else X


def locate(wanted: Any, names: list[str], fitted: Any) -> list[int]:
    """The place of each wanted feature among `names`."""
    places = {name: place for place, name in enumerate(names)}
    if missing := [name for name in wanted if name not in places]:
        raise ValueError(f"X lacks {len(missing)} of the model's features: {checks.some(missing)}")
    for listed in (names, fitted):
        distinct, counts = np.unique(np.array(listed, dtype=str), return_counts=True)
        if repeated := sorted(set(distinct[counts > 1]) & set(wanted)):
            raise ValueError(f"cannot match features by name: {checks.some(repeated)} is repeated")
    return [places[name] for name in wanted]


def as_matrix(X: Any, least_features: int = 1) -> Any:
    """A float array or sparse matrix. Designs check the values, in a pass that they need anyway."""
    X = X.values if isinstance(X, NamedMatrix) else X
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in _DTYPES:
        return X
    is_compressed = sparse.issparse(X) and X.format in ("csr", "csc") and X.ndim == 2
    if is_compressed and X.dtype == float and all(X.shape):
        return X
    if (blocked := as_blocked(X)) is not None:
        return blocked
    if np.ma.is_masked(X):
        X = checks.as_floats(X, "X")
    if not least_features and X.shape[1] == 0:
        return np.empty((X.shape[0], 0))
    dtypes = [np.float64, np.float32] if sparse.issparse(X) else list(_DTYPES)
    try:
        return check_array(
            X, accept_sparse=["csc", "csr"], dtype=dtypes, ensure_all_finite=False, input_name="X"
        )
    except ValueError:
        _refuse_text_columns(X)
        raise


def _refuse_text_columns(X: Any) -> None:
    names = checks.column_names(X) or []
    columns = (X.iloc[:, j] if hasattr(X, "iloc") else X[:, j] for j in range(len(names)))
    if text := [name for name, column in zip(names, columns) if holds_text(column)]:
        raise ValueError(
            f"X must hold numbers, but has text in these columns: {checks.some(text)}. "
            "Drop or encode them, or give them to TableModel as covariates"
        ) from None


def holds_text(values: Any) -> bool:
    """Whether some entry is a string that spells no number."""
    try:
        entries = np.asarray(fetch(values)).ravel()
        if entries.dtype.kind in "OUS":
            np.array([each for each in entries if isinstance(each, str | bytes)], float)
    except ValueError as error:
        return "could not convert" in str(error)
    return False


def _as_column(y: Any, n_samples: int) -> np.ndarray:
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    y = y if type(y) is np.ndarray and y.ndim == 1 else column_or_1d(fetch(y), warn=True)
    checks.check_length(y, "y", n_samples)
    return y


def refuse_labels(y: Any) -> None:
    if holds_text(y):
        raise ValueError(
            "y must hold real numbers, but has text. For class labels, use Classifier or "
            "another classifier, such as SignatureClassifier"
        )


def read_numbers(y: Any, n_samples: int) -> np.ndarray:
    y = _as_column(y, n_samples)
    refuse_labels(y)
    return checks.as_target(y, n_samples)


def read_classes(y: Any, n_samples: int) -> tuple[np.ndarray, np.ndarray]:
    """The sorted class labels, and each sample's place among them."""
    y = checks.as_labels(_as_column(y, n_samples), "y", n_samples)
    if y.dtype.kind in "fO":
        check_classification_targets(y)
    return checks.as_classes(y, n_samples)


def read_groups(groups: Any, n_samples: int) -> np.ndarray | None:
    if groups is None:
        return None
    labels = checks.as_labels(groups, "groups", n_samples).astype(str)
    return np.unique(labels, return_inverse=True)[1]


def random_generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    return np.random.default_rng(random_state)
