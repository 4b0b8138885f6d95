"""Least squares on the best few features."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np

from wellposed import checks
from wellposed.designs import View
from wellposed.estimators.selector import SelectorModel
from wellposed.penalties import L1, L2
from wellposed.penalties.base import Penalty
from wellposed.solvers.problem import MAX_ITER, TOL, ConvergenceWarning, Statement
from wellposed.solvers.results import Path
from wellposed.tuning.family import Family, Task
from wellposed.tuning.rules import RULES
from wellposed.tuning.selectors import Subsets, alphas_of

_FIRST_SIZES, _MOST_SIZES = 12, 200  # that a rule tries, at first and in the end


class BestSubset(SelectorModel):
    """Minimizes `mean(r^2) / 2 + l2 * |b|^2 / 2` with at most `size` features.

    Parameters
    ----------
    size : a number, or a rule such as `"aic"`, `"bic"`, `"ebic"`, `"mdl"` or `"cv"`.
    method : `"exact"` is branch and bound, for up to 100 features. The others are heuristics:
        `"swap"` ends where no exchange of one feature helps, `"forward"` is forward selection, and
        `"omp"` orthogonal matching pursuit. `"auto"` is `"exact"` up to 45 features, else `"swap"`.
    max_size : the largest size that a rule tries. By default the range grows as needed, to 200.
    max_nodes : the budget of branch and bound. A search that spends it warns.
    unpenalized : the numbers or names of columns that are always in, and count toward no size.

    See `Regressor` for the rest. `standardize` matters only with an L2 term.

    Attributes
    ----------
    size_ : the number of features selected. It is below a given `size` that X cannot supply.
    status_ : `"optimal"` if no subset of that size is better, else `"heuristic"` or `"max_nodes"`.
    gap_ : how much better the best subset can still be, relative to the empty model's objective.
    path_ : after a rule, `path_[k]` is the model of size k, with its own status and gap.
    alpha_ : `1 / (1 + k)` for the given or chosen size k. It is the axis of `path_` and `curve_`.
    n_nodes_ : the nodes of branch and bound.

    Examples
    --------
    >>> import numpy as np, wellposed as wp
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 30))
    >>> model = wp.BestSubset().fit(X, X[:, 7] - X[:, 20] + 0.5 * rng.normal(size=100))
    >>> np.flatnonzero(model.coef_).tolist(), model.status_
    ([7, 20], 'optimal')
    """

    alpha, alphas, tol, max_iter = None, None, TOL, MAX_ITER

    def __init__(
        self,
        size: int | str = "mdl",
        *,
        l2: float = 0.0,
        method: str = "auto",
        max_size: int | None = None,
        max_nodes: int = 2_000_000,
        cv: Any = 5,
        scoring: Any = None,
        noise_variance: float | None = None,
        fit_intercept: bool = True,
        standardize: bool = False,
        unpenalized: Any = None,
        random_state: Any = 0,
    ) -> None:
        self._keep_parameters(locals())

    def _penalties(self) -> list[Penalty]:
        return [L2() if checks.as_number(self.l2, "l2") else L1()]

    def _selector(self, task: Task, view: View, statements: list[Statement]) -> Family:
        max_nodes = min(checks.as_count(self.max_nodes, "max_nodes", 1), 2**62)
        return Subsets(task, view, statements, float(self.l2), self.method, max_nodes)

    def _tune(self, families: list[Family], rule: Any) -> tuple[int, np.ndarray, int]:
        (family,) = families
        assert isinstance(family, Subsets)
        if isinstance(self.size, str):
            _, alphas, index = self._choose_size(family)
            self.size_ = index
        else:
            size = checks.as_count(self.size, "size", 0)
            _, alphas, index = super()._tune(families, alphas_of(size))
            self.size_ = family.count(alphas)
        family.fit(alphas)  # which it keeps
        self.n_nodes_ = family.n_nodes
        return 0, alphas, index

    def _fit(self, X: Any, task: Task, offset: Any) -> Self:
        super()._fit(X, task, offset)
        gaps, unproven = self.path_.gaps, "max_nodes" if self.n_nodes_ else "heuristic"
        if self.n_nodes_ and (count := np.count_nonzero(gaps > TOL)):
            warnings.warn(
                f"{count} of {len(gaps)} sizes are unproven after max_nodes={self.max_nodes}, with "
                f"a relative gap of up to {gaps.max():.2g}. Raise it, or use method='swap'.",
                ConvergenceWarning,
                stacklevel=3,
            )
        statuses = tuple("optimal" if gap <= TOL else unproven for gap in gaps)
        self.path_: Path = replace(self.path_, statuses=statuses)
        self.status_ = "optimal" if self.gap_ <= TOL else unproven
        return self

    def _choose_size(self, family: Subsets) -> tuple[int, np.ndarray, int]:
        """Double the range of sizes while the choice is near its end."""
        if self.size not in RULES:
            raise ValueError(
                f"size is {self.size!r}, but must be a whole number or one of {', '.join(RULES)}"
            )
        n, p = len(family.task.rows), family.n_candidates
        room = p if p < n - 2 else n // 2  # near n, every subset fits perfectly
        if self.max_size is None:
            most = min(room, _MOST_SIZES)
            family.largest = most if family.proves(most) else min(most, _FIRST_SIZES)
        else:
            family.largest = most = min(checks.as_count(self.max_size, "max_size", 0), p)
        while True:
            _, alphas, index = super()._tune([family], self.size)
            if family.largest == most or not family.is_near_end(index):
                break
            family.largest = min(2 * family.largest, most)
        if self.max_size is None and index == most < p and most:
            warnings.warn(
                f"size={self.size!r} chose {most} features, the most that it tried. "
                "Set max_size, or use a stricter rule: 'mdl' is the strictest criterion.",
                ConvergenceWarning,
                stacklevel=5,
            )
        return 0, alphas, index
