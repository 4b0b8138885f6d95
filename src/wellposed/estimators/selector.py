"""What the estimators with a path of their own share."""

from typing import Any, Self

from wellposed.designs import View
from wellposed.estimators.linear import Regressor
from wellposed.solvers.problem import Statement
from wellposed.tuning.family import Family, Task
from wellposed.tuning.penalized import Penalized


class SelectorModel(Regressor):
    """Its penalty only carries the features' weights, and says whether there is an L2 term."""

    loss, bounds, adaptive, relax = "squared", None, 0.0, 1.0

    def _family(self, task: Task, view: View, offset: Any, penalty: Any, relax: Any) -> Family:
        penalized = super()._family(task, view, offset, penalty, relax)
        assert isinstance(penalized, Penalized)
        return self._selector(task, view, penalized.statements)

    def _selector(self, task: Task, view: View, statements: list[Statement]) -> Family:
        raise NotImplementedError

    def _fit(self, X: Any, task: Task, offset: Any) -> Self:
        super()._fit(X, task, offset)
        for name in ("penalty_", "l1_ratio_", "relax_"):
            delattr(self, name)
        self.n_iter_ = max(self.n_iter_, 1)
        return self
