"""Any loss with an elastic-net penalty, as a family that can be tuned."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from wellposed.designs import View
from wellposed.designs.adjusted import project_out
from wellposed.designs.dense import DenseView
from wellposed.losses import Quantile
from wellposed.penalties import L1L2
from wellposed.solvers.choice import solve_points
from wellposed.solvers.grid import alpha_max, geometric_grid
from wellposed.solvers.points import Point
from wellposed.solvers.problem import Problem, Statement
from wellposed.solvers.results import Path, as_path, as_start
from wellposed.solvers.tall import is_tall
from wellposed.tuning.family import Family, Fits, Task
from wellposed.tuning.grids import lengthened

_LARGEST_TRACE = 5000  # the smaller side of a matrix whose eigenvalues give degrees of freedom
_MOST_KEPT, _WIDEST_KEPT = 10, 500  # folds and features


class PenalizedFits(Fits):
    def __init__(
        self,
        problems: list[Problem],
        alphas: np.ndarray,
        l2s: np.ndarray,
        paths: list[list[Point]],
        selects: bool = False,
    ) -> None:
        self.selects = selects or not np.array_equal(alphas, l2s)
        self.problems, self.alphas, self.l2s, self.paths = problems, alphas, l2s, paths

    def as_path(self) -> Path:
        return as_path(self.problems, self.alphas, self.paths)

    def scores(self, rows: np.ndarray) -> np.ndarray:
        return np.concatenate(
            [problem.scores(path, rows) for problem, path in zip(self.problems, self.paths)], axis=1
        )

    def degrees_of_freedom(self) -> np.ndarray:
        pairs = zip(self.problems, self.paths)
        return np.sum(
            [[_dof(problem, *each) for each in zip(path, self.l2s)] for problem, path in pairs],
            axis=0,
        )

    def sizes(self) -> np.ndarray | None:
        if not self.selects:
            return None
        p = self.problems[0].view.shape[1]
        return np.array(
            [
                len(np.unique(np.concatenate([point.variables for point in each]) % p))
                for each in zip(*self.paths)
            ]
        )


def _dof(problem: Problem, point: Point, l2: float) -> float:
    """The trace of the fit's derivative in y: `tr(H @ inv(H + l2))` over the free variables."""
    view, terms = problem.view, problem.terms_of(point.variables)
    is_free = (terms.lower < point.values) & (point.values < terms.upper)
    outputs, columns = np.divmod(point.variables[is_free], view.shape[1])
    intercepts = np.arange(problem.outputs > 1, problem.outputs * view.centre)
    loss = problem.statement.loss
    if l2 > 0 and isinstance(loss, Quantile):  # the samples that it passes through
        errors = problem.statement.y[view.rows] - problem.scores([point], view.rows)[0, 0]
        return min(np.sum(np.abs(errors) <= 1e-6 * problem.null.loss), len(columns) + view.centre)
    if l2 == 0:  # a lasso's free columns are independent
        return len(columns) + len(intercepts)
    if len(columns) * view.shape[0] * problem.outputs > _LARGEST_TRACE**2:
        raise ValueError("the model is too large for exact degrees of freedom; use alpha='cv'")
    ridged = np.concatenate([np.zeros(len(intercepts), bool), terms.ridges[is_free] > 0])
    values = np.vstack([np.tile(view.root_weights, (len(intercepts), 1)), view.gather(columns)])
    outputs = np.concatenate([intercepts, outputs])
    curvatures = np.ones((1, view.shape[0]))
    if loss.is_likelihood:
        scores = problem.scores([point], view.rows)[0]
        curvatures = loss.evaluate(problem.statement.y[view.rows], scores)[1]
    if problem.outputs == 1:
        roots = values * np.sqrt(curvatures)
    else:  # diag(p) - p p' is the sum over classes c of p_c (e_c - p) (e_c - p)'
        roots = np.hstack(
            [
                values * np.sqrt(p) * ((outputs == c)[:, None] - curvatures[outputs])
                for c, p in enumerate(curvatures)
            ]
        )
    basis = np.linalg.qr(roots[~ridged].T)[0]
    rest = project_out(basis, roots[ridged])
    gram = rest @ rest.T if len(rest) < rest.shape[1] else rest.T @ rest
    squares = np.maximum(np.linalg.eigvalsh(gram), 0)
    return basis.shape[1] + np.sum(squares / (squares + l2))


class Penalized(Family):
    """One statement for each separate target. Adaptive weights and refits are made in each fold."""

    def __init__(
        self,
        task: Task,
        view: View,
        statements: list[Statement],
        penalty: L1L2,
        adaptive: float = 0.0,
        relax: float = 1.0,
    ) -> None:
        self.task, self.view, self.statements, self.penalty = task, view, statements, penalty
        self.is_light = not view.is_remote
        self.adaptive, self.relax, self.n_features = adaptive, relax, view.shape[1]
        self.start: tuple[np.ndarray, np.ndarray] | None = None  # coefficients and intercepts
        self._tall_folds: dict[bytes, list[Problem]] = {}

    @cached_property
    def _problems(self) -> list[Problem]:
        return self._problems_on(self.view)

    def _problems_on(self, view: View) -> list[Problem]:
        return [
            Problem(view, self._adapted(view, each) if self.adaptive else each)
            for each in self.statements
        ]

    def _fold_problems(self, train: np.ndarray, n_points: int) -> list[Problem]:
        """A tall fold's Gram matrix is most of its cost, so it is kept for a longer grid."""
        problems = self._tall_folds.get(key := train.tobytes())
        problems = problems or self._problems_on(self.view.only(train))
        is_small = isinstance(self.view, DenseView) and self.n_features <= _WIDEST_KEPT
        if is_small and is_tall(problems[0], n_points) and len(self._tall_folds) < _MOST_KEPT:
            self._tall_folds[key] = problems
        return problems

    def _adapted(self, view: View, statement: Statement) -> Statement:
        """Divide each weight by a power of the feature's size in a lightly penalized ridge fit."""
        n, p = view.shape
        standard = view.source.view(view.spread(view.weights), view.centre, True)
        weights = np.ones(p) if statement.weights is None else statement.weights
        pilot = Problem(
            standard,
            replace(statement, weights=weights if np.isinf(weights).any() else None, bounds=None),
        )
        ridge = 0.01 * (1 + p / n) * _curvature(pilot)
        (point,) = solve_points(pilot, np.zeros(1), np.array([ridge]))
        squares = np.bincount(point.variables % p, point.values**2, p)
        sizes = np.sqrt(squares) * view.scales / standard.scales
        adapted = np.divide(weights, sizes**self.adaptive, out=np.full(p, np.inf), where=sizes > 0)
        return replace(statement, weights=np.where(weights == 0, 0.0, adapted))

    def grid(self) -> tuple[np.ndarray, float]:
        if self.penalty.l1_ratio == 0:
            if self.task.loss.name == "poisson":
                curvature = np.average(self.task.targets[0], weights=self.task.weights)
            else:
                curvature = _curvature(self._problems[0])
            grid = geometric_grid(100 * curvature * self.view.norms @ self.view.norms, 21, 1e-5)
            grid = lengthened(grid, self._norms(), self.view.shape[0], power=2)
            return grid, 1e-5 * grid[-1]
        top = max(alpha_max(problem, self.penalty.l1_ratio, 100) for problem in self._problems)
        grid = geometric_grid(top, 50 if isinstance(self.task.loss, Quantile) else 100, 0.01)
        grid = self.lengthened(grid)
        return grid, 1e-4 * grid[-1]

    def lengthened(self, grid: np.ndarray) -> np.ndarray:
        """A grid of L1 strengths, continued until columns in small units can enter."""
        power = abs(1 - self.adaptive)  # adaptive weights undo the units
        return lengthened(grid, self._norms(), self.view.shape[0], self.size_at, power)

    def _norms(self) -> np.ndarray:
        """Those of the penalized columns."""
        weights = self._problems[0].terms.weights[: self.view.shape[1]]
        return self.view.norms[(weights > 0) & (weights < np.inf)]

    def fit(self, alphas: np.ndarray, train: np.ndarray | None = None) -> PenalizedFits:
        problems = self._problems if train is None else self._fold_problems(train, len(alphas))
        l1s, l2s = self.penalty.strengths(alphas)
        paths = []
        for place, problem in enumerate(problems):
            own = slice(place * problem.outputs, (place + 1) * problem.outputs)
            start = self.start and as_start(problem, self.start[0][own], self.start[1][own])
            paths.append(solve_points(problem, l1s, l2s, start))
            if self.relax < 1:
                paths[-1] = [
                    refit(problem, *each) for each in zip(paths[-1], self.relax * l1s, l2s)
                ]
        return PenalizedFits(problems, alphas, l2s, paths)


def _curvature(problem: Problem) -> float:
    """The scale of an L2 term. It is one, except that the quantile loss has the units of y."""
    return 1 / (problem.null.loss or 1) if isinstance(problem.statement.loss, Quantile) else 1.0


def refit(problem: Problem, point: Point, l1: float, l2: float) -> Point:
    """Solve again on the point's features alone."""
    view, p = problem.view, problem.view.shape[1]
    columns = np.unique(point.variables % p)
    if len(columns) == 0:
        return point
    small = Problem(view.subset(columns), problem.statement.of_columns(columns))
    (again,) = solve_points(small, np.array([l1]), np.array([l2]), point.within(columns, p))
    return again.beyond(columns, p)._replace(gap=max(point.gap, again.gap))
