"""Linear models with any loss and penalty."""

from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.utils.metaestimators import available_if

from wellposed import checks
from wellposed.designs import View, as_design
from wellposed.estimators.targets import Classes, Numbers, by_class
from wellposed.estimators.tuned import Tuned, candidates
from wellposed.losses import Loss, Multinomial, as_loss
from wellposed.losses.classification import ClassLoss, Logistic
from wellposed.penalties import L1L2, Penalty, as_penalty
from wellposed.solvers.api import state
from wellposed.solvers.problem import MAX_ITER, TOL
from wellposed.solvers.structured.problem import Shared, state_structured
from wellposed.tuning.family import Family, Task
from wellposed.tuning.penalized import Penalized
from wellposed.tuning.structured import Poser, StructuredFamily, StructuredFits


class LinearModel(Tuned):
    """What `Regressor` and `Classifier` share."""

    coef_: np.ndarray
    intercept_: Any

    def __init__(
        self,
        penalty: Any = None,
        loss: Any = "squared",
        *,
        alpha: float | str = "auto",
        alphas: Any = None,
        cv: Any = 5,
        scoring: Any = None,
        noise_variance: float | None = None,
        fit_intercept: bool = True,
        standardize: bool = False,
        unpenalized: Any = None,
        bounds: Any = None,
        adaptive: float = 0.0,
        relax: Any = 1.0,
        warm_start: bool = False,
        tol: float = TOL,
        max_iter: int = MAX_ITER,
        random_state: Any = 0,
    ) -> None:
        self._keep_parameters(locals())

    def _penalties(self) -> list[Penalty]:
        given = candidates("l1" if self.penalty is None else self.penalty, "penalty")
        return list(map(as_penalty, given))

    def _loss(self) -> Loss:
        return as_loss(self.loss)

    def _standardizes(self) -> bool:
        return bool(self.standardize)

    def _limits(self) -> Any:
        return self.bounds

    def _posed(self, task: Task) -> Task:
        """The task with the targets and the loss that the solver is to see."""
        if isinstance(task.loss, ClassLoss):
            raise ValueError(f"the {task.loss.name} loss is for a Classifier")
        return replace(
            task,
            loss=task.loss.settled(task.targets.ravel(), np.tile(task.weights, len(task.targets))),
        )

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, offset: Any = None
    ) -> Self:
        """Samples that share a value of `groups` stay in one fold. `offset` is added to scores."""
        X = self._read_training(X)
        return self._fit(X, self._task(X, y, sample_weight, groups, self._loss()), offset)

    def _fit(self, X: Any, task: Task, offset: Any) -> Self:
        task = self._posed(task)
        view = as_design(X).view(task.weights, bool(self.fit_intercept), self._standardizes())
        settings = list(product(self._penalties(), candidates(self.relax, "relax")))
        families = [self._family(task, view, offset, *setting) for setting in settings]
        best, alphas, index = self._tune(families, self.alpha)
        family, (self.penalty_, relax) = families[best], settings[best]
        if isinstance(family, Penalized) and len(alphas) == 1:
            family.start = self._start(task, view)
        fits: Any = family.fit(alphas)
        self.path_, self.n_iter_ = fits.as_path(), sum(each.rounds for each in fits.problems)
        fit = self.path_[index]
        self.coef_ = self._shaped(np.atleast_2d(fit.coef.T))
        self.intercept_ = self._shaped(np.atleast_1d(fit.intercept))
        self.relax_, self.gap_, self.status_ = float(relax), fit.gap, fit.status
        self.has_offset_ = offset is not None
        found = {
            "l1_ratio_": getattr(self.penalty_, "l1_ratio", None),
            "q_": getattr(self.penalty_, "q", None),
            "groups_": getattr(fit, "groups", None),
            "parts_": getattr(fit, "parts", None),
            "clusters_": fits.clusters(index) if isinstance(fits, StructuredFits) else None,
        }
        self.__dict__.update({name: value for name, value in found.items() if value is not None})
        return self

    def _start(self, task: Task, view: View) -> tuple[np.ndarray, np.ndarray] | None:
        if not (self.warm_start and hasattr(self, "coef_")):
            return None
        shape = len(task.targets) * task.loss.n_outputs(task.targets[0]), view.shape[1]
        coef = np.atleast_2d(self.coef_)
        return (coef, np.atleast_1d(self.intercept_)) if coef.shape == shape else None

    def _family(self, task: Task, view: View, offset: Any, penalty: Any, relax: Any) -> Family:
        adaptive = checks.as_number(self.adaptive, "adaptive")
        relax = checks.as_number(relax, "relax", 0, 1)
        unpenalized = self._numbered(self.unpenalized, "unpenalized")
        options = task.loss, offset, unpenalized, self._limits(), self.tol, self.max_iter
        pose, tasks = self._poser()
        if isinstance(penalty, L1L2) and not tasks:
            p, weights = view.shape[1], task.weights
            statements = [state(p, y, weights, penalty, *options) for y in task.targets]
            return Penalized(task, view, statements, penalty, adaptive, relax)
        if adaptive or relax < 1:
            raise ValueError("adaptive and relax need an L1, L2 or L1L2 penalty")
        names = getattr(self, "feature_names_in_", None)
        data = view.design.shape, names, list(task.targets), task.weights
        terms = state_structured(*data, penalty, *options, tasks=tasks or 1)
        return StructuredFamily(task, view, terms, pose, names)

    def _poser(self) -> tuple[Poser, int]:
        """How a structured problem is posed, and the number of tasks that have their own rows."""
        return partial(Shared, n_points=100 if isinstance(self.alpha, str) else 1), 0

    def _scores(self, X: Any, offset: Any = None) -> np.ndarray:
        scores = self._linear_scores(X)
        if offset is None and self.has_offset_:
            raise ValueError("the model was fitted with an offset, so it needs one to predict")
        return scores if offset is None else scores + checks.as_offset(offset, *scores.shape).T


class Regressor(Numbers, LinearModel):
    """Minimizes `weighted mean of loss(y, X @ coef + intercept) + alpha * penalty(coef)`.

    Parameters
    ----------
    penalty : one of `wellposed.penalties` or its name (by default `"l1"`), or a list to tune.
    loss : `"squared"`, `"huber"`, `"absolute"` or `"poisson"`, or one of `wellposed.losses`.
    alpha : a number, or a rule: `"cv"`, `"cv-1se"`, `"loo"`, `"gcv"`, `"aic"`, `"aicc"`, `"bic"`,
        `"ebic"`, `"mdl"`, `"discrepancy"` or `"balancing"`. `"auto"` is `"cv"`.
    alphas : the rule's candidates. The default grid is extended while its last point is the best.
    cv, scoring : a number of shuffled folds or a splitter, and a scorer in place of the loss.
    noise_variance : for the rules that need one. By default it is estimated.
    fit_intercept, standardize, bounds, tol, max_iter : as in `wellposed.solve`.
    unpenalized : the numbers or names of columns that are free of the penalty.
    adaptive : a power g. Each L1 weight is divided by `|b|^g`, for b from a light ridge fit.
    relax : refit on the selected features with this share of the L1 term; a list is tuned.
    warm_start : with a numeric alpha, start from the last fit.

    `bounds`, `adaptive`, `relax` and `warm_start` are for the elastic net and its special cases.
    Those fit several targets separately; any other penalty takes them together.

    Attributes
    ----------
    coef_, intercept_, gap_, status_ : the model, its relative duality gap and its status.
    alpha_, penalty_, relax_ : the chosen settings; also the penalty's `l1_ratio_` or `q_`.
    groups_, parts_ : under a group penalty, the chosen groups, as in `GroupSolution`.
    path_ : the `Path` over all candidates for alpha.
    n_iter_ : the rounds of solving on a working set that this path took.
    curve_, curves_ : the rule's value at each alpha, for the chosen setting and for each one.
    held_out_ : after cross-validation, each sample's score from the fold that left it out.

    Examples
    --------
    >>> import numpy as np, wellposed as wp
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(300, 40))
    >>> counts = rng.poisson(np.exp(X[:, 5]))
    >>> model = wp.Regressor(wp.penalties.L1(), "poisson", alpha="mdl").fit(X, counts)
    >>> np.flatnonzero(model.coef_).tolist()
    [5]
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = getattr(self.loss, "name", self.loss) == "poisson"
        tags.target_tags.multi_output = not tags.target_tags.positive_only
        return tags

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """The predicted targets: for the Poisson loss, expected counts."""
        return self._shaped(self._loss().mean(self._scores(X, offset)).T).T


class Classifier(Classes, LinearModel):
    """A `Regressor` for classes: the same objective, parameters and attributes.

    `loss` is `"logistic"`, `"hinge"`, `"squared_hinge"`, or a loss for numbers applied to -1 and 1.
    With many classes the logistic loss becomes the multinomial, and the others set each class
    against the rest. `class_weight` is None, `"balanced"` or a dict.

    >>> import numpy as np, wellposed as wp
    >>> X = np.random.default_rng(0).normal(size=(80, 300))
    >>> model = wp.Classifier(wp.penalties.L1L2(0.9)).fit(X, X[:, 7] > 0)
    >>> int(model.coef_.argmax()), model.predict_proba(X).shape
    (7, (80, 2))
    """

    def __init__(
        self,
        penalty: Any = None,
        loss: Any = "logistic",
        *,
        alpha: float | str = "auto",
        alphas: Any = None,
        cv: Any = 5,
        scoring: Any = None,
        noise_variance: float | None = None,
        class_weight: Any = None,
        fit_intercept: bool = True,
        standardize: bool = False,
        unpenalized: Any = None,
        bounds: Any = None,
        adaptive: float = 0.0,
        relax: Any = 1.0,
        warm_start: bool = False,
        tol: float = TOL,
        max_iter: int = MAX_ITER,
        random_state: Any = 0,
    ) -> None:
        self._keep_parameters(locals())

    def _posed(self, task: Task) -> Task:
        loss, classes = task.loss, task.sampling.classes
        if loss.name == "poisson":
            raise ValueError("the poisson loss is for a Regressor")
        is_many = isinstance(loss, Logistic) and len(self.classes_) > 2
        if classes is not None and (is_many or isinstance(loss, Multinomial)):
            return replace(task, targets=1.0 * classes[None], loss=Multinomial())
        return replace(task, loss=loss.settled(task.targets[0], task.weights))

    def decision_function(self, X: Any, offset: Any = None) -> np.ndarray:
        """One score for each class. Two classes have one, which is positive for `classes_[1]`."""
        scores = self._scores(X, offset)
        if scores.shape[1] > 2:
            return scores
        return scores[:, 0] if scores.shape[1] == 1 else scores[:, 1] - scores[:, 0]

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """The class of the highest score."""
        places = by_class(self._scores(X, offset)).argmax(axis=1)
        return self.classes_[places]

    @available_if(lambda self: isinstance(self._loss(), Logistic | Multinomial))
    def predict_proba(self, X: Any, offset: Any = None) -> np.ndarray:
        """The probability of each class."""
        scores = self._scores(X, offset)
        return softmax(by_class(scores / 2) if scores.shape[1] == 1 else scores, axis=1)
