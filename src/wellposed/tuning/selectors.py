"""The Dantzig selector, basis pursuit and best subsets, as families that can be tuned."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from math import comb
from typing import Any

import numpy as np

from wellposed.designs import View
from wellposed.penalties import L1
from wellposed.solvers.basis_pursuit import PursuitSolver
from wellposed.solvers.dantzig import DantzigSolver
from wellposed.solvers.grid import alpha_max, geometric_grid
from wellposed.solvers.points import Point
from wellposed.solvers.problem import Problem, Statement, warn_of_points
from wellposed.solvers.subsets import SubsetSearch
from wellposed.tuning import criteria
from wellposed.tuning.family import Family, Task
from wellposed.tuning.penalized import Penalized, PenalizedFits, refit

METHODS = ("auto", "exact", "swap", "forward", "omp")
_PROVEN, _MOST_PROVEN = 45, 100  # features, for "auto" and for "exact"
_QUICK_PROOF = 20  # features, up to which a proof is quicker than finding a good start for it
_POINTS = 50  # on a default grid
_FEW_SUBSETS = 100_000
_BEYOND = 2  # larger sizes that are searched, because they seed the smaller ones


@dataclass
class Selector(Family):
    """A method for the squared loss with a path of its own. Each target has a statement."""

    task: Task
    view: View
    statements: list[Statement]

    def __post_init__(self) -> None:
        self.n_features = self.view.shape[1]
        self._last: PenalizedFits | None = None

    @cached_property
    def _solvers(self) -> list[Any]:
        """Those for all samples are kept, with what they have learned."""
        return self._solvers_on(self.view)

    @property
    def _lasso(self) -> Penalized:
        """Features enter it at about the same strengths, and it is quicker."""
        return Penalized(self.task, self.view, self.statements, L1())

    def _solvers_on(self, view: View) -> list[Any]:
        return [self._solver(Problem(view, statement)) for statement in self.statements]

    def fit(self, alphas: np.ndarray, train: np.ndarray | None = None) -> PenalizedFits:
        if train is None and self._last is not None and np.array_equal(alphas, self._last.alphas):
            return self._last  # a criterion has made this path already
        solvers = self._solvers if train is None else self._solvers_on(self.view.only(train))
        paths = [self._points(solver, alphas, train is None) for solver in solvers]
        l2s = np.full(len(alphas), getattr(self, "l2", 0.0))
        fits = PenalizedFits([each.problem for each in solvers], alphas, l2s, paths, selects=True)
        self._last = fits if train is None else self._last
        return fits

    def for_noise(self) -> Family:
        """The lasso is quicker, and unlike a best subset it does not fit much of the noise."""
        view = self.view.source.view(self.task.weights, self.view.centre, True)
        statements = [replace(each, unpenalized=None) for each in self.statements]
        return Penalized(self.task, view, statements, L1())

    @abstractmethod
    def _solver(self, problem: Problem) -> Any: ...

    @abstractmethod
    def _points(self, solver: Any, alphas: np.ndarray, is_whole: bool) -> list[Point]:
        """One for each alpha, on all samples or on a fold's."""


@dataclass
class Dantzig(Selector):
    refit: bool

    def _solver(self, problem: Problem) -> DantzigSolver:
        return DantzigSolver(problem)

    def grid(self) -> tuple[np.ndarray, float]:
        top = max(alpha_max(each.problem, 1.0) for each in self._solvers)
        grid = self._lasso.lengthened(geometric_grid(top, _POINTS, 0.01))
        return grid, 1e-4 * grid[-1]

    def _points(self, solver: DantzigSolver, alphas: np.ndarray, is_whole: bool) -> list[Point]:
        points = list(map(solver.solve, alphas))
        warn_of_points(points, solver.problem)
        return [refit(solver.problem, each, 0.0, 0.0) for each in points] if self.refit else points


@dataclass
class Pursuit(Selector):
    """alpha bounds the root mean square of the residuals."""

    eps: float  # of `|b|^2`

    def _solver(self, problem: Problem) -> PursuitSolver:
        return PursuitSolver(problem, self.eps)

    def grid(self) -> tuple[np.ndarray, float]:
        """The residuals along the lasso's path, so that every bound can be met."""
        grids = []
        for solver in self._solvers:
            l1s = geometric_grid(alpha_max(solver.problem, 1.0) or solver.top, _POINTS, 0.001)
            grids.append(self._lasso.lengthened(l1s))
        count = max(map(len, grids))
        lengths = [
            np.pad([solver.length_at(l1**2) for l1 in l1s], (0, count - len(l1s)), "edge")
            for solver, l1s in zip(self._solvers, grids)
        ]
        return np.unique(np.max(lengths, axis=0))[::-1], np.inf

    def _points(self, solver: PursuitSolver, alphas: np.ndarray, is_whole: bool) -> list[Point]:
        points = []
        for alpha in alphas:
            point = solver.solve(alpha)
            if point is None and is_whole:
                raise ValueError(
                    f"the problem is infeasible: alpha is {alpha:g}, but even least squares leaves "
                    f"residuals with a root mean square of {solver.floor:.6g}. "
                    "Give a larger alpha, or a rule such as 'cv'"
                )
            points.append(point or solver.least_squares)  # the nearest that a fold can come
        warn_of_points(points, solver.problem)
        return points


def alphas_of(sizes: Any) -> Any:
    """Tuning expects a strength that falls as the model grows."""
    return 1 / (1 + sizes)


@dataclass
class Subsets(Selector):
    """Folds use the heuristic search alone."""

    l2: float
    method: str
    max_nodes: int
    largest: int = 0  # size on the grid

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.method not in METHODS:
            raise ValueError(f"method is {self.method!r}, but must be one of {', '.join(METHODS)}")
        if self.method == "exact" and self.n_candidates > _MOST_PROVEN:
            raise ValueError(
                f"method='exact' takes at most {_MOST_PROVEN} features, but X has "
                f"{self.n_candidates}; use method='swap'"
            )

    def _solver(self, problem: Problem) -> SubsetSearch:
        return SubsetSearch(problem, self.l2)

    @property
    def n_candidates(self) -> int:
        return max(len(search.candidates) for search in self._solvers)

    @property
    def n_nodes(self) -> int:
        return sum(search.nodes for search in self._solvers)

    def proves(self, size: int) -> bool:
        """Whether to branch and bound. With p near n no branch is cut, and all are tried."""
        p = self.n_candidates
        if self.method != "auto" or p > _PROVEN:
            return self.method == "exact"
        return p < len(self.task.rows) - 1 or comb(p, min(size, p // 2)) <= _FEW_SUBSETS

    def grid(self) -> tuple[np.ndarray, float]:
        return alphas_of(np.arange(self.largest + 1)), np.inf

    def revised_noise(self, variance: float) -> float:
        """The lasso's estimate is low just when columns fit the noise, and so lets them in."""
        if self.l2:  # residuals then hold shrinkage too
            return variance
        fit, p = criteria.statistics(self, self.grid()[0]), self.n_features
        size = int(criteria.penalized_likelihood("mdl", fit, p, variance).argmin())
        if self.is_near_end(size):  # the residuals may still hold signal
            return variance
        return max(variance, criteria.firm_variance(fit, p, size))

    def is_near_end(self, size: int) -> bool:
        return size >= 0.75 * self.largest

    def count(self, alphas: np.ndarray) -> int:
        """The most features that any target's last fit holds, besides the unpenalized."""
        return max(
            int(np.isin(path[-1].variables[path[-1].values != 0], search.candidates).sum())
            for path, search in zip(self.fit(alphas).paths, self._solvers)
        )

    def _points(self, solver: SubsetSearch, alphas: np.ndarray, is_whole: bool) -> list[Point]:
        most = min(len(solver.candidates), np.inf if self.l2 else solver.view.shape[0])
        sizes = np.minimum(np.rint(1 / alphas - 1), most).astype(int)
        proves = is_whole and self.proves(sizes[-1])
        if self.method == "omp":
            supports = solver.by_matching_pursuit(sizes[-1])
        elif self.method == "forward" or (proves and len(solver.candidates) <= _QUICK_PROOF):
            supports = solver.by_steps(sizes[-1])
        else:
            supports = solver.by_swaps(sizes[-1] + _BEYOND)[: sizes[-1] + 1]
        bounds = np.zeros(len(supports))
        if proves:
            supports, bounds = solver.prove(supports, sizes[0], self.max_nodes)
        supports, bounds = [supports[size] for size in sizes], bounds[sizes]
        if is_whole:
            bounds = np.maximum(bounds, solver.quick_bounds(supports, sizes))
        return solver.points(supports, bounds)
