"""The Dantzig selector, basis pursuit and best subsets, as families that can be tuned."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wellposed.designs import View
from wellposed.solvers.basis_pursuit import PursuitSolver
from wellposed.solvers.choice import least_squares
from wellposed.solvers.dantzig import DantzigSolver
from wellposed.solvers.grid import alpha_max, geometric_grid
from wellposed.solvers.points import Point
from wellposed.solvers.problem import Problem, Statement, warn_of_points
from wellposed.solvers.subsets import SubsetSearch
from wellposed.tuning.family import Family, Task
from wellposed.tuning.penalized import PenalizedFits, refit

METHODS = ("auto", "exact", "swap", "forward", "omp")
_PROVEN, _MOST_PROVEN = 50, 100  # features, for "auto" and for "exact"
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

    def problems(self, train: np.ndarray | None = None) -> list[Problem]:
        view = self.view if train is None else self.view.only(train)
        return [Problem(view, statement) for statement in self.statements]

    def fit(self, alphas: np.ndarray, train: np.ndarray | None = None) -> PenalizedFits:
        if train is None and self._last is not None and np.array_equal(alphas, self._last.alphas):
            return self._last  # a criterion has made this path already
        problems = self.problems(train)
        paths = [self._points(problem, alphas, train is None) for problem in problems]
        l2s = np.full(len(alphas), getattr(self, "l2", 0.0))
        fits = PenalizedFits(problems, alphas, l2s, paths, selects=True)
        self._last = fits if train is None else self._last
        return fits

    def weakest(self) -> PenalizedFits:
        problems, zero = self.problems(), np.zeros(1)
        return PenalizedFits(problems, zero, zero, [[least_squares(each)] for each in problems])

    @abstractmethod
    def _points(self, problem: Problem, alphas: np.ndarray, is_whole: bool) -> list[Point]:
        """One for each alpha, on all samples or on a fold's."""


@dataclass
class Dantzig(Selector):
    refit: bool

    def grid(self) -> tuple[np.ndarray, float]:
        grid = geometric_grid(max(alpha_max(each, 1.0) for each in self.problems()), 50, 0.01)
        return grid, 1e-6 * grid[0]

    def _points(self, problem: Problem, alphas: np.ndarray, is_whole: bool) -> list[Point]:
        points = list(map(DantzigSolver(problem).solve, alphas))
        warn_of_points(points, problem)
        return [refit(problem, point, 0.0, 0.0) for point in points] if self.refit else points


@dataclass
class Pursuit(Selector):
    """alpha bounds the root mean square of the residuals."""

    eps: float

    def grid(self) -> tuple[np.ndarray, float]:
        """The room above least squares falls geometrically, as it does along the lasso path."""
        solvers = [PursuitSolver(problem, self.eps) for problem in self.problems()]
        top, floor = max(each.length for each in solvers), max(each.floor for each in solvers)
        spare = geometric_grid(np.sqrt(max(top**2 - floor**2, 0.0)), 50, 0.001 if floor else 0.01)
        return np.hypot(floor, spare) * (1 + 1e-12), np.inf

    def _points(self, problem: Problem, alphas: np.ndarray, is_whole: bool) -> list[Point]:
        solver, points = PursuitSolver(problem, self.eps), []
        for alpha in alphas:
            point = solver.solve(alpha)
            if point is None and is_whole:
                raise ValueError(
                    f"the problem is infeasible: alpha is {alpha:g}, but even least squares leaves "
                    f"residuals with a root mean square of {solver.floor:.6g}. "
                    "Give a larger alpha, or a rule such as 'cv'"
                )
            points.append(point or solver.least_squares)  # the nearest that a fold can come
        warn_of_points(points, problem)
        return points


def alphas_of(sizes: np.ndarray) -> np.ndarray:
    """Tuning expects a strength that falls as the model grows."""
    return 1 / (1 + sizes)


@dataclass
class Subsets(Selector):
    """The model of size k has an alpha of `1 / (1 + k)`."""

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

    @cached_property
    def _searches(self) -> list[SubsetSearch]:
        """Those on all samples remember what they have tried."""
        return [SubsetSearch(problem, self.l2) for problem in super().problems()]

    def problems(self, train: np.ndarray | None = None) -> list[Problem]:
        return (
            [each.problem for each in self._searches] if train is None else super().problems(train)
        )

    @property
    def n_candidates(self) -> int:
        return max(len(search.candidates) for search in self._searches)

    @property
    def n_nodes(self) -> int:
        return sum(search.nodes for search in self._searches)

    @property
    def proves(self) -> bool:
        return self.method == "exact" or (self.method == "auto" and self.n_candidates <= _PROVEN)

    def grid(self) -> tuple[np.ndarray, float]:
        return alphas_of(np.arange(self.largest + 1)), np.inf

    def _points(self, problem: Problem, alphas: np.ndarray, is_whole: bool) -> list[Point]:
        if is_whole:
            search = next(each for each in self._searches if each.problem is problem)
        else:
            search = SubsetSearch(problem, self.l2)
        sizes = np.minimum(np.rint(1 / alphas - 1).astype(int), len(search.candidates))
        if self.method == "omp":
            supports = search.by_matching_pursuit(sizes[-1])
        elif self.method == "forward":
            supports = search.by_steps(sizes[-1])
        else:
            supports = search.by_swaps(sizes[-1] + _BEYOND)[: sizes[-1] + 1]
        bounds = np.zeros(len(supports))
        if is_whole and self.proves:
            supports, bounds = search.prove(supports, sizes[0], self.max_nodes)
        supports, bounds = [supports[size] for size in sizes], bounds[sizes]
        if is_whole:
            bounds = np.maximum(bounds, search.quick_bounds(supports, sizes))
        return search.points(supports, bounds)
