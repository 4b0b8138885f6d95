"""A whole learning procedure, which can be rerun on any rows under any relabelling."""

from abc import ABC, abstractmethod
from copy import copy
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np

from wellposed.designs.blocked import Blocked
from wellposed.estimators.base import NamedMatrix
from wellposed.signature.stages import Settings, select
from wellposed.signature.training import Data, Training, supports_of
from wellposed.solvers.grid import geometric_grid
from wellposed.tuning.folds import Fold, Sampling


class Outcome(NamedTuple):
    """What one outer fold gives. A procedure has one model for each mu, or else just one."""

    scores: np.ndarray  # models by outputs by test samples
    supports: list[np.ndarray]  # empty if the estimator does not select


class Procedure(ABC):
    sampling: Sampling
    y: np.ndarray  # numbers, or the numbers of classes
    n_features: int
    mus: np.ndarray | None = None
    X: Any

    @property
    def is_portable(self) -> bool:
        """Whether another process can take a copy."""
        X = self.X.values if isinstance(self.X, NamedMatrix) else self.X
        return not isinstance(X, Blocked) or X.store.is_portable

    @abstractmethod
    def relabelled(self, sources: np.ndarray) -> Self:
        """Sample i takes the target of sample `sources[i]`."""

    @abstractmethod
    def run(self, fold: Fold, rng: np.random.Generator) -> Outcome:
        """Learn from the training rows alone, and score the test rows."""

    @abstractmethod
    def shortlist(self, rows: np.ndarray, limit: int, rng: np.random.Generator) -> np.ndarray:
        """The features chosen on a half sample; at most `limit`, if the procedure can be told."""


class SignatureProcedure(Procedure):
    """All runs share one design, and none copies X."""

    def __init__(self, data: Data, settings: Settings) -> None:
        self.data, self.X = data, data.design
        self.settings = settings
        self.sampling = data.sampling
        self.mus = settings.mus
        self.y = data.targets[0] if data.sampling.classes is None else data.sampling.classes
        self.n_features = data.design.shape[1]

    def relabelled(self, sources: np.ndarray) -> Self:
        return type(self)(self.data.relabelled(sources), self.settings)

    def run(self, fold: Fold, rng: np.random.Generator) -> Outcome:
        selection = select(self.data, fold.train, self.settings, rng)
        return Outcome(
            selection.scores(fold.test), [selection.columns[used] for used in selection.supports]
        )

    def shortlist(self, rows: np.ndarray, limit: int, rng: np.random.Generator) -> np.ndarray:
        """The first features to enter the path of stage I."""
        training, mu = Training(self.data, rows), self.settings.mus[0]
        taus = training.lengthened(geometric_grid(training.tau_max, 40, 0.05)[1:], mu)
        columns, supports = supports_of(training.solve(taus, np.full(len(taus), mu)))
        entered = np.logical_or.accumulate(supports)
        return columns[entered[entered.sum(axis=1) <= limit].any(axis=0)]


def _keep_groups_whole(
    model: Any, y: np.ndarray, groups: np.ndarray, has_classes: bool
) -> dict[str, np.ndarray]:
    """The options that take groups to a model's inner folds. If it has none, set its folds."""
    from sklearn.model_selection import GroupKFold, StratifiedGroupKFold
    from sklearn.utils.validation import has_fit_parameter

    if has_fit_parameter(model, "groups"):
        return {"groups": groups}
    if hasattr(model, "steps"):
        return {
            f"{name}__{option}": groups
            for name, step in model.steps
            if hasattr(step, "fit")
            for option in _keep_groups_whole(step, y, groups, has_classes)
        }
    cv = model.get_params(deep=False).get("cv", ())
    if cv is None or isinstance(cv, Integral):
        count = min(5 if cv is None else int(cv), len(np.unique(groups)))
        cv = (StratifiedGroupKFold if has_classes else GroupKFold)(count)
    if hasattr(cv, "get_metadata_routing") and cv.get_metadata_routing().consumes(
        "split", ["groups"]
    ):
        model.set_params(cv=list(cv.split(y, y, groups)))
    return {}


class EstimatorProcedure(Procedure):
    """Any scikit-learn estimator, cloned and fitted afresh in each fold."""

    def __init__(
        self,
        estimator: Any,
        X: Any,
        y: np.ndarray,
        sampling: Sampling,
        covariates: dict[str, np.ndarray],
    ) -> None:
        self.estimator, self.X, self.y, self.sampling = estimator, X, y, sampling
        self.covariates, self.n_features = covariates, X.shape[1]

    def relabelled(self, sources: np.ndarray) -> Self:
        other = copy(self)
        other.y = self.y[sources]
        other.covariates = {name: values[sources] for name, values in self.covariates.items()}
        if self.sampling.classes is not None:
            other.sampling = self.sampling._replace(classes=other.y)
        return other

    def _inputs(self, rows: np.ndarray, train: np.ndarray) -> tuple[Any, dict[str, Any]]:
        from sklearn.utils import get_tags

        X = self.X.iloc[rows] if hasattr(self.X, "iloc") else self.X[rows]
        if get_tags(self.estimator).input_tags.pairwise:
            X = np.asarray(X)[:, train]
        covariates = {name: values[rows] for name, values in self.covariates.items()}
        options = {"covariates": covariates} if covariates else {}
        return X, options

    def _fit(self, rows: np.ndarray, rng: np.random.Generator) -> Any:
        from sklearn.base import clone

        model = clone(self.estimator)
        seeds = [name for name in model.get_params() if name.rpartition("__")[2] == "random_state"]
        model.set_params(**dict.fromkeys(seeds, int(rng.integers(2**31))))
        _, groups, names = self.sampling
        X, options = self._inputs(rows, rows)
        y = self.y[rows] if names is None else names[self.y[rows]]
        if groups is not None:
            options |= _keep_groups_whole(model, y, groups[rows], names is not None)
        return model.fit(X, y, **options)

    def run(self, fold: Fold, rng: np.random.Generator) -> Outcome:
        model, (X, options) = self._fit(fold.train, rng), self._inputs(fold.test, fold.train)
        if self.sampling.classes is None:
            scores = model.predict(X, **options)
        elif hasattr(model, "decision_function"):
            scores = model.decision_function(X, **options)
        else:
            scores = model.predict_proba(X, **options)
            scores = scores[:, 1] - 0.5 if scores.shape[1] == 2 else scores
        return Outcome(scores.reshape(len(fold.test), -1).T[None], self._supports(model))

    def shortlist(self, rows: np.ndarray, limit: int, rng: np.random.Generator) -> np.ndarray:
        return np.concatenate([np.empty(0, int), *self._supports(self._fit(rows, rng))])

    def _supports(self, model: Any) -> list[np.ndarray]:
        coef = np.atleast_2d(getattr(model, "coef_", []))
        return [np.flatnonzero(coef.any(axis=0))] if coef.shape[1] == self.n_features else []
