"""Several related tasks at once, on shared samples or each on its own, linear or with a kernel."""

from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.metrics import r2_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from wellposed import checks
from wellposed.estimators.base import random_generator, read_classes
from wellposed.estimators.kernel import count_centres
from wellposed.estimators.kernel_functions import kernel_function
from wellposed.estimators.linear import Classifier, LinearModel, Regressor
from wellposed.estimators.tuned import candidates
from wellposed.losses import Logistic, Multinomial
from wellposed.penalties import Nuclear, Penalty, as_penalty
from wellposed.penalties.task_laplacian import TaskLaplacian
from wellposed.solvers.problem import MAX_ITER, TOL
from wellposed.solvers.spectral import bands, whiten
from wellposed.solvers.structured.tasks import OwnRows
from wellposed.tuning.folds import Sampling
from wellposed.tuning.structured import Poser


class MultiTask(LinearModel):
    """What the two multitask estimators share."""

    bounds, adaptive, relax, warm_start = None, 0.0, 1.0, False
    _owners: np.ndarray | None = None  # the task of each training row, while fitting

    def _penalties(self) -> list[Penalty]:
        given = candidates("row_l2" if self.penalty is None else self.penalty, "penalty")
        penalties = list(map(as_penalty, given))
        if self.kernel is not None and not all(
            isinstance(each, TaskLaplacian | Nuclear) for each in penalties
        ):
            raise ValueError(
                "a kernel needs MeanConstrained, Clustered, TaskGraph or Nuclear as the penalty"
            )
        return penalties

    def _poser(self) -> tuple[Poser, int]:
        if self._owners is None:
            return super()._poser()
        return partial(OwnRows, tasks=self._owners, count=len(self.tasks_)), len(self.tasks_)

    def _standardizes(self) -> bool:
        return bool(self.standardize) and self.kernel is None  # else the kernel has done so

    def _shaped(self, by_output: np.ndarray) -> Any:
        return by_output if self._owners is not None else super()._shaped(by_output)

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, tasks: Any = None
    ) -> Self:
        """y is samples by tasks, or else a vector, and `tasks` labels the task of each sample."""
        X = self._read_training(X)
        owners = None
        if tasks is not None:
            if np.ndim(y) != 1:
                raise ValueError(f"with tasks, y must be a vector, but has shape {np.shape(y)}")
            labels = checks.as_labels(tasks, "tasks", X.shape[0])
            self.tasks_, owners = np.unique(labels, return_inverse=True)
        task = self._task(X, y, sample_weight, groups, self._loss())
        if owners is not None and len(task.targets) > 1:
            raise ValueError("tasks with their own samples take two classes")
        features, whitening = (
            (X, None) if self.kernel is None else self._kernel_features(X, task.weights)
        )
        self._owners = owners
        try:
            self._fit(features, task, None)
        finally:
            del self._owners
        if whitening is not None:
            self.dual_coef_ = np.atleast_2d(self.__dict__.pop("coef_")) @ whitening.T
            del self.path_
        return self

    def _kernel_features(self, X: Any, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Features whose inner products are the kernel, in the span of the centres."""
        if self.unpenalized is not None:
            raise ValueError("unpenalized needs a linear model, not a kernel")
        settings = self.kernel, self.gamma, self.degree, self.coef0
        self.kernel_ = kernel_function(
            X, weights, *settings, bool(self.standardize), bool(self.fit_intercept)
        )
        self.gamma_, rows = self.kernel_.gamma, np.flatnonzero(weights)
        count = count_centres(self.n_centres, len(rows)) or len(rows)
        self.is_exact_ = count >= len(rows)
        if not self.is_exact_:
            rows = np.sort(random_generator(self.random_state).choice(rows, count, replace=False))
        kernel = self.kernel_.between_rows(X)
        between = kernel(np.arange(X.shape[0]), rows)
        self.centres_, whitening = kernel.centres(rows), whiten(between[rows])
        return between @ whitening, whitening

    def _scores(self, X: Any, tasks: Any = None) -> np.ndarray:
        """By sample and task, or with `tasks` in each sample's own task alone."""
        check_is_fitted(self)
        if (tasks is None) == hasattr(self, "tasks_"):
            need = "needs tasks" if tasks is None else "takes no tasks"
            raise ValueError(f"the model {need} to predict, as it did to fit")
        is_linear = not hasattr(self, "kernel_")
        if tasks is None and is_linear:
            return self._linear_scores(X)
        X, coef = self._read_columns(X), self.coef_ if is_linear else self.dual_coef_
        if tasks is None:
            return self.kernel_.expand(X, self.centres_, coef) + self.intercept_
        checks.check_finite(X, "X")
        X = sparse.csr_array(X) if sparse.issparse(X) else X
        owners = self._locate(tasks, X.shape[0])
        scores = self.intercept_[owners]
        for band in bands(len(owners), coef.shape[1]):
            rows = X[band]
            if not is_linear:
                rows = self.kernel_.expand(rows, self.centres_, sparse.eye_array(coef.shape[1]))
            scores[band] += (rows * coef[owners[band]]).sum(axis=1)
        return scores[:, None]

    def _locate(self, tasks: Any, n_samples: int) -> np.ndarray:
        labels, owners = np.unique(checks.as_labels(tasks, "tasks", n_samples), return_inverse=True)
        places = {label: place for place, label in enumerate(self.tasks_.tolist())}
        if unknown := [label for label in labels.tolist() if label not in places]:
            raise ValueError(f"the model was not fitted on task {checks.some(unknown)}")
        return np.array([places[label] for label in labels.tolist()])[owners]


class MultiTaskRegressor(MultiTask, Regressor):
    """Minimizes `mean over samples of the loss, summed over tasks, + alpha * penalty(B)`.

    B is features by tasks, and `coef_` its transpose. Each task has an unpenalized intercept.
    Tasks share X if y is a matrix. With `fit(X, y, tasks=labels)` each has its own samples.

    Parameters
    ----------
    penalty : `RowL2()` (the default), `Nuclear()`, `MeanConstrained()`, `Clustered(...)`,
        `TaskGraph(...)` or any other of `wellposed.penalties`, its name, or a list to tune.
    kernel, gamma, degree, coef0 : as in `KernelTikhonov`; None is a linear model.
    n_centres : with more samples than this, a kernel model is sought in the span of this many
        random ones (Nyström's approximation), and `is_exact_` is False. None and `"auto"` are
        as in `KernelTikhonov`. The default is lower than there: each centre is a feature here.

    Attributes
    ----------
    tasks_ : the sorted task labels. Rows of `coef_`, clusters and similarities follow their order.
    clusters_ : each task's cluster, if `Clustered` learned them.
    dual_coef_, centres_ : in place of `coef_` and `path_`, with a kernel.

    See `Regressor` for the rest.

    >>> import numpy as np, wellposed as wp
    >>> X = np.random.default_rng(0).normal(size=(50, 20))
    >>> model = wp.MultiTaskRegressor(alpha=0.1).fit(X, np.outer(X[:, 4], [1, 2, 3]))
    >>> model.coef_.shape, np.flatnonzero(model.coef_.any(axis=0)).tolist()
    ((3, 20), [4])
    """

    def __init__(
        self,
        penalty: Any = None,
        loss: Any = "squared",
        *,
        alpha: float | str = "auto",
        kernel: Any = None,
        gamma: Any = None,
        degree: int = 3,
        coef0: float = 1.0,
        n_centres: Any = 1000,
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

    def predict(self, X: Any, tasks: Any = None) -> np.ndarray:
        """Samples by tasks, or with `tasks` one prediction for each sample."""
        return super().predict(X, tasks)

    def score(self, X: Any, y: Any, sample_weight: Any = None, tasks: Any = None) -> float:
        """R2, averaged over the columns of y."""
        return r2_score(y, self.predict(X, tasks), sample_weight=sample_weight)


class MultiTaskClassifier(MultiTask, Classifier):
    """`MultiTaskRegressor` for tasks of two classes, with the losses of `Classifier`.

    y is samples by tasks, or a vector with `tasks`. A plain vector of many classes is one
    multinomial model, whose classes are the tasks.

    >>> import numpy as np, wellposed as wp
    >>> X = np.random.default_rng(0).normal(size=(80, 20))
    >>> y = np.column_stack([X[:, 4] > 0, X[:, 4] < 0.5])
    >>> model = wp.MultiTaskClassifier(alpha=0.1).fit(X, y)
    >>> np.flatnonzero(model.coef_.any(axis=0)).tolist(), model.predict(X).shape
    ([4], (80, 2))
    """

    def __init__(
        self,
        penalty: Any = None,
        loss: Any = "logistic",
        *,
        alpha: float | str = "auto",
        kernel: Any = None,
        gamma: Any = None,
        degree: int = 3,
        coef0: float = 1.0,
        n_centres: Any = 1000,
        alphas: Any = None,
        cv: Any = 5,
        scoring: Any = None,
        noise_variance: float | None = None,
        class_weight: Any = None,
        fit_intercept: bool = True,
        standardize: bool = False,
        unpenalized: Any = None,
        tol: float = TOL,
        max_iter: int = MAX_ITER,
        random_state: Any = 0,
    ) -> None:
        self._keep_parameters(locals())

    def _read_target(self, y: Any, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, Sampling]:
        self.multi_output_ = y is not None and np.asarray(y).ndim == 2 and np.shape(y)[1] > 1
        if not self.multi_output_:
            return super()._read_target(y, weights)
        if self.class_weight is not None:
            raise ValueError("class_weight needs one label for each sample")
        checks.check_length(y := np.asarray(y), "y", len(weights))
        self.classes_, classes = read_classes(y.ravel(), y.size)
        if len(self.classes_) > 2:
            raise ValueError(
                f"several tasks take two classes, but y has {checks.some(self.classes_)}"
            )
        signs = 2.0 * classes.reshape(y.shape).T - 1
        if (constant := np.ptp(signs[:, weights > 0], axis=1) == 0).any():
            raise ValueError(f"column {constant.argmax()} of y holds one class only")
        return signs, weights, Sampling()

    def decision_function(self, X: Any, tasks: Any = None) -> np.ndarray:
        """Scores, which are positive for `classes_[1]` in a task of two classes."""
        check_is_fitted(self)
        return self._scores(X, tasks) if self.multi_output_ else super().decision_function(X, tasks)

    def predict(self, X: Any, tasks: Any = None) -> np.ndarray:
        """Classes, in the shape of y."""
        check_is_fitted(self)
        if self.multi_output_:
            return self.classes_[(self._scores(X, tasks) > 0).astype(int)]
        return super().predict(X, tasks)

    @available_if(lambda self: isinstance(self._loss(), Logistic | Multinomial))
    def predict_proba(self, X: Any, tasks: Any = None) -> np.ndarray:
        """By sample and class, or for a matrix y the probability of `classes_[1]` in each task."""
        check_is_fitted(self)
        if self.multi_output_:
            return expit(self._scores(X, tasks))
        return super().predict_proba(X, tasks)

    def score(self, X: Any, y: Any, sample_weight: Any = None, tasks: Any = None) -> float:
        """The share of labels that are predicted right."""
        right = self.predict(X, tasks) == np.asarray(y)
        return float(np.average(right.reshape(len(right), -1).mean(axis=1), weights=sample_weight))
