"""The two-stage method as scikit-learn estimators and feature selectors."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted

from wellposed import checks
from wellposed.designs import as_design
from wellposed.designs.adjusted import Adjusted
from wellposed.estimators.base import random_generator, read_classes, read_groups, read_numbers
from wellposed.estimators.covariates import describe, encode
from wellposed.estimators.preprocessing import preprocess
from wellposed.estimators.table_model import Completing
from wellposed.estimators.targets import by_class, class_targets
from wellposed.signature import calibration
from wellposed.signature.companions import companions
from wellposed.signature.stages import Selection, Settings, select
from wellposed.signature.training import Data
from wellposed.tuning.folds import Sampling

MUS = (0.0, 0.1, 0.3, 1.0, 3.0)
RIDGES = (0.01, 0.1, 1.0, 10.0)


@dataclass(frozen=True)
class FeatureList:
    """The features selected at one mu, and their ridge model in the units of preprocessed X."""

    mu: float
    columns: np.ndarray
    coef: np.ndarray  # outputs by columns
    covariate_coef: np.ndarray  # outputs by encoded covariates
    intercept: np.ndarray
    contained_in_next: float | None  # the share of these features that the next list has too
    gap: float


class Signature(SelectorMixin, Completing):
    """What the classifier and the regressor share."""

    _balanced = False

    def __init__(
        self,
        *,
        mus: Any = MUS,
        tau: Any = "auto",
        ridge: Any = RIDGES,
        default_mu: float | None = None,
        strict: bool = False,
        preprocess: str | None = None,
        standardize: bool = True,
        cv: Any = 5,
        random_state: Any = 0,
    ) -> None:
        self._keep_parameters(locals())

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "lists_")

    def settings(self) -> Settings:
        """The parameters of both stages, checked."""
        is_auto = checks.is_auto(self.tau, "tau")
        taus = None if is_auto else np.unique(checks.as_grid(self.tau, "tau"))[::-1]
        mus = np.unique(checks.as_grid(self.mus, "mus"))
        ridges = checks.as_grid(self.ridge, "ridge")
        checks.reject(ridges == 0, ridges, "ridge", "positive")
        _place_of(self.default_mu, mus)
        return Settings(taus, mus, np.unique(ridges), self.cv, bool(self.strict))

    def prepare(self, X: Any, y: Any, groups: Any = None, covariates: Any = None) -> Data:
        """Check the arguments of `fit`, and apply the transforms that cannot leak."""
        X = preprocess(self._read_training(X), self.preprocess)
        n = X.shape[0]
        targets, sampling = self._read_target(y, n)
        sampling = sampling._replace(groups=read_groups(groups, n))
        self.covariates_ = describe(covariates)
        encoded = encode(covariates, self.covariates_, n)
        design = as_design(X, impute=True)
        return Data(design, targets, sampling, encoded, bool(self.standardize), self._balanced)

    def _read_target(self, y: Any, n_samples: int) -> tuple[np.ndarray, Sampling]:
        return read_numbers(y, n_samples)[None], Sampling()

    def fit(self, X: Any, y: Any, *, groups: Any = None, covariates: Any = None) -> Self:
        """Run both stages. NaN in X is filled with the feature's mean in each training fold.

        Samples that share a value of `groups` stay in one fold. `covariates` (a frame, a dict of
        columns or an array) are in every model, unpenalized; columns of text are categories.
        """
        settings, rng = self.settings(), random_generator(self.random_state)
        data = self.prepare(X, y, groups, covariates)
        selection = select(data, np.arange(data.design.shape[0]), settings, rng)
        if settings.taus is not None and selection.tau >= selection.training.tau_max > 0:
            warnings.warn(
                f"tau={selection.tau:g} selects nothing: lists are empty from "
                f"tau={selection.training.tau_max:.3g} on",
                stacklevel=2,
            )
        self._calibrate(data, selection, settings, rng)
        self._keep(selection, settings)
        return self

    def _calibrate(
        self, data: Data, selection: Selection, settings: Settings, rng: np.random.Generator
    ) -> None:
        pass

    def _keep(self, selection: Selection, settings: Settings) -> None:
        training, columns, supports = selection.training, selection.columns, selection.supports
        view = training.view
        self.tau_, self.tau_max_, self.ridge_ = selection.tau, training.tau_max, selection.ridge
        self.curve_ = selection.curve
        self.means_ = view.means
        self.deviations_ = view.norms * view.scales
        self.covariate_means_ = view.covariate_means if isinstance(view, Adjusted) else np.empty(0)
        coefs = selection.coefs / view.scales[columns]
        effects = training.effects(columns, selection.coefs)
        intercepts = (
            training.target_means - coefs @ view.means[columns] - effects @ self.covariate_means_
        )
        shares = [
            float(after[used].mean()) if used.any() else 1.0 for used, after in pairwise(supports)
        ]
        self.lists_ = [
            FeatureList(
                float(mu), columns[used], coef[:, used], effect, intercept, share, float(gap)
            )
            for mu, used, coef, effect, intercept, share, gap in zip(
                settings.mus, supports, coefs, effects, intercepts, [*shares, None], selection.gaps
            )
        ]
        self.gap_ = float(selection.gaps.max())
        self.companions_ = companions(selection, settings.mus)

    def _place(self, mu: float | None) -> int:
        check_is_fitted(self)
        return _place_of(self.default_mu if mu is None else mu, [each.mu for each in self.lists_])

    def get_list(self, mu: float | None = None) -> FeatureList:
        """The list of one mu: by default that of `default_mu`, or else the smallest."""
        place = self._place(mu)
        return self.lists_[place]

    def features(self, mu: float | None = None) -> list[Any]:
        """The names of one list's features, or their column numbers if X had no names."""
        columns = self.get_list(mu).columns
        if hasattr(self, "dictionary_"):
            return self.dictionary_.names(columns)
        return getattr(self, "feature_names_in_", np.arange(self.n_features_in_))[columns].tolist()

    def _get_support_mask(self) -> np.ndarray:
        columns = self.get_list().columns
        return np.isin(np.arange(self.n_features_in_), columns)

    def transform(self, X: Any) -> Any:
        """The columns of the default list, as they are in X."""
        return self._read_columns(X, self.get_list().columns)

    def _scores(self, X: Any, mu: float | None, covariates: Any) -> np.ndarray:
        """The linear scores of one list's model, as samples by outputs."""
        chosen = self.get_list(mu)
        X, encoded = self._filled(self.transformed(X, chosen.columns), chosen.columns, covariates)
        return X @ chosen.coef.T + encoded @ chosen.covariate_coef.T + chosen.intercept

    def _dense_coef(self) -> np.ndarray:
        chosen = self.get_list()
        coef = np.zeros((len(chosen.coef), self.n_features_in_))
        coef[:, chosen.columns] = chosen.coef
        return coef


def _place_of(mu: float | None, mus: Any) -> int:
    if mu is not None and mu not in list(mus):
        raise ValueError(f"mu={mu} is not one of the mus: {', '.join(f'{each:g}' for each in mus)}")
    return 0 if mu is None else list(mus).index(mu)


class SignatureRegressor(RegressorMixin, Signature):
    """Nested lists of the features that predict a number. See `SignatureClassifier`.

    Each list is the support of the minimizer of `mean(r^2) + tau * |b|_1 + mu * |b|^2`.

    >>> import numpy as np, wellposed as wp
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(60, 500))
    >>> y = 2 * X[:, 3] - 2 * X[:, 40] + 0.1 * rng.normal(size=60)
    >>> wp.SignatureRegressor().fit(X, y).features()
    [3, 40]
    """

    @property
    def coef_(self) -> np.ndarray:
        return self._dense_coef()[0]

    @property
    def intercept_(self) -> float:
        return float(self.get_list().intercept[0])

    score = Signature.score  # scikit-learn's takes no covariates

    def predict(self, X: Any, mu: float | None = None, *, covariates: Any = None) -> np.ndarray:
        """The prediction of one list's model."""
        return self._scores(X, mu, covariates)[:, 0]


class SignatureClassifier(ClassifierMixin, Signature):
    """Nested lists of the features that tell classes apart, by two-stage elastic net.

    A list is the support of the minimizer of `mean(r^2) + tau * |b|_1 + mu * |b|^2`, for targets
    of -1 and 1 and weights that balance the classes. Its model is a ridge refit on those
    features. Stage I chooses tau and the ridge by cross-validation at the smallest mu; stage II
    gives one list for each mu. With many classes, each is set against the rest, and a list is the
    union of their supports.

    Parameters
    ----------
    mus : the L2 strengths. A larger one lets correlated features in together.
    tau : a number, candidates, or `"auto"` for 11 steps from 0.5 to 0.05 of the tau that empties
        the list, extended while the error is clearly falling at the last. Without `standardize`
        it goes on until features in small units can enter.
    ridge : the refit's L2 strength or candidates, relative to the list's harmonic mean variance.
    default_mu : whose list predicts and transforms. None means the smallest.
    strict : add each list to all later ones, which makes the nesting exact.
    preprocess : None, `"log"` for `log2(1 + max(x, 0))`, or `"counts"` for `log2(1 + CPM)`.
    standardize : scale features to unit variance in each training fold. They are always centred.
        Unlike in other estimators it is on by default, since the default mus assume that scale.
    cv : the number of shuffled, stratified folds, or a scikit-learn splitter.
    random_state : seed of the folds.

    Attributes
    ----------
    lists_ : one `FeatureList` for each mu.
    tau_, ridge_, curve_ : stage I's choices and errors. Those errors were minimized over, so they
        are optimistic: use `wellposed.assess` for an estimate.
    companions_ : for each feature that joins after the smallest list, the member of that list
        with which it is most correlated.
    class_shares_ : each class's share of the training samples.
    coef_, intercept_ : the default list's model.
    gap_ : the largest relative duality gap of the lists.

    Examples
    --------
    >>> import numpy as np, wellposed as wp
    >>> X, y = np.random.default_rng(0).normal(size=(60, 500)), np.repeat(["a", "b"], 30)
    >>> X[30:, :2] += 5
    >>> model = wp.SignatureClassifier().fit(X, y)
    >>> model.features(), model.score(X, y)
    ([0, 1], 1.0)
    """

    _balanced = True

    def settings(self) -> Settings:
        """The parameters of both stages, checked."""
        if isinstance(self.cv, Iterable) and not hasattr(self.cv, "split"):
            raise ValueError(
                "cv must be a number of folds or a splitter such as StratifiedKFold(5), not the "
                "splits themselves: calibration splits subsets of the samples too"
            )
        return super().settings()

    def _read_target(self, y: Any, n_samples: int) -> tuple[np.ndarray, Sampling]:
        self.classes_, classes = read_classes(y, n_samples)
        return class_targets(classes, len(self.classes_)), Sampling(classes, None, self.classes_)

    def _calibrate(
        self, data: Data, selection: Selection, settings: Settings, rng: np.random.Generator
    ) -> None:
        """Fit probabilities to scores from an outer loop around both stages."""
        sampling, rows = data.sampling, np.arange(data.design.shape[0])
        assert sampling.classes is not None
        self.class_shares_ = np.bincount(sampling.classes) / len(rows)
        folds = sampling.folds(rows, settings.cv, rng)
        settings = replace(settings, cv=max(len(folds), 2))
        if min(sampling.scarcest(fold.train)[0] for fold in folds) < 2:  # too few to tune again
            settings = replace(
                settings, taus=np.array([selection.tau]), ridges=np.array([selection.ridge])
            )
        scores = np.concatenate(
            [select(data, train, settings, rng).scores(test) for train, test in folds], axis=-1
        )
        classes = sampling.classes[np.concatenate([fold.test for fold in folds])]
        offsets = np.log(self.class_shares_)
        self.slopes_ = np.array(
            [calibration.fit_slope(each.T, classes, offsets) for each in scores]
        )

    @property
    def coef_(self) -> np.ndarray:
        return self._dense_coef()

    @property
    def intercept_(self) -> np.ndarray:
        return self.get_list().intercept

    score = Signature.score  # scikit-learn's takes no covariates

    def decision_function(
        self, X: Any, mu: float | None = None, *, covariates: Any = None
    ) -> np.ndarray:
        """One score for each class. Two classes have one, which is positive for `classes_[1]`."""
        scores = self._scores(X, mu, covariates)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any, mu: float | None = None, *, covariates: Any = None) -> np.ndarray:
        """The class of the highest score. Scores treat all classes as equally common."""
        places = by_class(self._scores(X, mu, covariates)).argmax(axis=1)
        return self.classes_[places]

    def predict_proba(
        self, X: Any, mu: float | None = None, *, covariates: Any = None
    ) -> np.ndarray:
        """Calibrated probabilities, for equally common classes, so the largest is `predict`'s.

        For a known prevalence, multiply by each class's share and rescale rows to sum to one.
        """
        scores, slope = self._scores(X, mu, covariates), self.slopes_[self._place(mu)]
        return np.exp(calibration.log_probabilities(scores, slope))
