"""What the estimators with a path of their own share."""

from typing import Any, Self

import numpy as np

from wellposed.designs import View, as_design
from wellposed.estimators.linear import Regressor
from wellposed.losses import Squared
from wellposed.penalties import L1L2
from wellposed.solvers.api import state
from wellposed.solvers.problem import Statement
from wellposed.solvers.results import Path
from wellposed.tuning.family import Task
from wellposed.tuning.selectors import Selector


class SelectorModel(Regressor):
    """A subclass turns the checked data into a path, and chooses a point of it."""

    loss = "squared"

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, offset: Any = None
    ) -> Self:
        """Samples that share a value of `groups` stay in one fold. `offset` is added to scores."""
        X = self._read_training(X)
        task = self._task(X, y, sample_weight, groups, Squared())
        view = as_design(X).view(task.weights, bool(self.fit_intercept), bool(self.standardize))
        penalty = self._penalty()
        options = Squared(), offset, self._unpenalized(), None, self.tol, self.max_iter
        statements = [state(X.shape[1], y, task.weights, penalty, *options) for y in task.targets]
        self.path_, index = self._select(task, view, statements)
        fit = self.path_[index]
        self.coef_ = self._shaped(np.atleast_2d(fit.coef.T))
        self.intercept_ = self._shaped(np.atleast_1d(fit.intercept))
        self.gap_, self.status_, self.has_offset_ = fit.gap, fit.status, offset is not None
        return self

    def _follow(self, family: Selector, rule: Any) -> tuple[Path, int]:
        """The family's path, and the place on it that the rule chooses."""
        _, alphas, index = self._tune([family], rule)
        return self._path(family, alphas), index

    def _path(self, family: Selector, alphas: np.ndarray) -> Path:
        fits = family.fit(alphas)
        self.n_iter_ = max(sum(problem.rounds for problem in fits.problems), 1)
        return fits.as_path()

    def _penalty(self) -> L1L2:
        """It carries the features' weights, and says whether there is an L2 term."""
        raise NotImplementedError

    def _select(self, task: Task, view: View, statements: list[Statement]) -> tuple[Path, int]:
        raise NotImplementedError
