"""Telling face patches from others by a few rectangle features."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_consistent_length, check_scalar, column_or_1d
from sklearn.utils.multiclass import unique_labels
from sklearn.utils.validation import check_is_fitted

import wellposed as wp
from wellposed.detection.pictures import as_patches, distorted, equalized
from wellposed.detection.selection import shortlist, weakly_correlated

_RIDGE = 1e-3


class PatchClassifier(ClassifierMixin, BaseEstimator):
    """Selects rectangle features of normalized patches in two stages, and fits a score to them.

    Stage one is an elastic net over all features. Stage two, a heuristic, keeps a few of them
    that are weakly correlated. The score is `f @ coef_[0] + |f - centres_| @ coef_[1] +
    intercept_` for their values f, fitted by ridge logistic regression with balanced classes.

    Parameters
    ----------
    n_features : the most features to keep.
    max_correlation : the largest correlation between two of them, on the training patches.
    scheme : `"all"` solves over all features at once. `"subsets"` first sifts them by many
        problems on random tenths, as the original method does.
    copies : distorted copies of each patch to train on, besides itself and its mirror image.
        None leaves out the mirror image too.
    equalize : equalize each patch's histogram. Either way it is scaled to unit variance.

    Attributes
    ----------
    shortlist_, atoms_ : the numbers of the features that each stage kept.
    dictionary_ : the `RectangleFeatures`, whose `names` and `masks` take those numbers.
    centres_ : each feature's median on the faces, which are `classes_[1]`.
    gap_ : the largest relative duality gap of the convex fits.

    Examples
    --------
    >>> import numpy as np
    >>> patches, y = np.random.default_rng(0).normal(size=(200, 6, 6)), np.arange(200) % 2
    >>> patches[y == 1, :3] += 3
    >>> model = PatchClassifier(1, copies=0).fit(patches, y)
    >>> model.dictionary_.names(model.atoms_), model.score(patches, y)
    (['top-bottom edge [0:6, 0:6]'], 1.0)
    """

    def __init__(
        self,
        n_features: int = 42,
        *,
        max_correlation: float = 0.6,
        scheme: str = "all",
        copies: int | None = 2,
        equalize: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.n_features, self.max_correlation, self.scheme = n_features, max_correlation, scheme
        self.copies, self.equalize, self.random_state = copies, equalize, random_state

    def fit(self, X: Any, y: Any) -> Self:
        """X holds grey patches, as samples by rows by columns. y has two classes."""
        check_scalar(self.n_features, "n_features", Integral, min_val=1)
        check_scalar(self.max_correlation, "max_correlation", Real, min_val=0, max_val=1)
        if self.scheme not in ("all", "subsets"):
            raise ValueError(f"scheme is {self.scheme!r}, but must be 'all' or 'subsets'")
        patches, y = as_patches(X, "X"), column_or_1d(y)
        check_consistent_length(patches, y)
        if len(classes := unique_labels(y)) != 2:
            raise ValueError(f"y must hold two classes, not {len(classes)}")
        rng, versions = np.random.default_rng(self.random_state), [patches]
        if self.copies is not None:
            check_scalar(self.copies, "copies", Integral, min_val=0)
            versions += [patches[:, :, ::-1]]
            versions += [distorted(patches, 1.0, rng) for _ in range(self.copies)]
        features = wp.designs.RectangleFeatures(
            self._levels(np.concatenate(versions)), normalize=True
        )
        is_face = np.tile(y == classes[1], len(versions))
        targets = np.where(is_face, 1.0, -1.0)
        weights = 1 / np.where(is_face, is_face.sum(), (~is_face).sum())

        self.shortlist_, gap = shortlist(features, targets, weights, self.scheme, rng)
        if not len(self.shortlist_):
            raise ValueError("no rectangle feature tells the two classes apart")
        values = features.toarray(self.shortlist_)
        centres = np.median(values[is_face], axis=0)
        kept = weakly_correlated(
            _terms(values, centres), targets, weights, self.n_features, self.max_correlation
        )
        self.atoms_, self.centres_ = self.shortlist_[kept], centres[kept]
        fit = wp.solve(
            _terms(values[:, kept], self.centres_), is_face, wp.penalties.L2(), _RIDGE,
            loss="logistic", sample_weight=weights, standardize=True,
        )  # fmt: skip
        self.coef_, self.intercept_ = fit.coef.reshape(2, -1), fit.intercept
        self.classes_, self.dictionary_, self.gap_ = classes, features.bare(), max(gap, fit.gap)
        return self

    def _levels(self, patches: np.ndarray) -> np.ndarray:
        return equalized(patches) if self.equalize else patches

    def decision_function(self, X: Any) -> np.ndarray:
        """The log odds of a face, if faces were as common as other patches."""
        check_is_fitted(self)
        values = self.dictionary_.on(self._levels(as_patches(X, "X"))).toarray(self.atoms_)
        return _terms(values, self.centres_) @ self.coef_.ravel() + self.intercept_

    def predict(self, X: Any) -> np.ndarray:
        places = (self.decision_function(X) > 0).astype(int)
        return self.classes_[places]


def _terms(values: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return np.hstack([values, np.abs(values - centres)])
