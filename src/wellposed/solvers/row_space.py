"""Ridge on a wide dictionary, solved in the span of its rows so that no atom is stored."""

from collections.abc import Callable

import numpy as np

from wellposed.designs.dense import Dense
from wellposed.designs.dictionary_view import DictionaryView
from wellposed.solvers.points import Point
from wellposed.solvers.problem import Problem, warn_of_gaps


def is_wide_ridge(problem: Problem, l1s: np.ndarray) -> bool:
    view, statement = problem.view, problem.statement
    is_plain = statement.weights is None and statement.bounds is None and not l1s.any()
    return is_plain and isinstance(view, DictionaryView) and view.is_wide


def solve_wide_ridge(
    problem: Problem, l2s: np.ndarray, solve: Callable[[Problem], list[Point]]
) -> list[Point]:
    """Each gap includes whatever the objective loses on the way back to the atoms."""
    view, statement = problem.view, problem.statement
    assert isinstance(view, DictionaryView)
    rows, lift = view.row_space()
    small = Problem(Dense(rows).view(view.spread(view.weights), view.centre, False), statement)
    points, lifted = solve(small), []
    problem.rounds += small.rounds
    for point, l2 in zip(points, l2s):
        short = np.bincount(point.variables, point.values, problem.outputs * rows.shape[1])
        coef = lift(short.reshape(problem.outputs, -1)).ravel()
        full = point._replace(variables=coef.nonzero()[0], values=coef[coef != 0])
        objectives = [
            view.weights
            @ statement.loss.evaluate(statement.y[view.rows], each.scores([fit], view.rows)[0])[0]
            + l2 * fit.values @ fit.values / 2
            for each, fit in ((small, point), (problem, full))
        ]
        lost = max(objectives[1] - objectives[0], 0.0) / max(problem.null.loss, 1e-300)
        lifted.append(full._replace(gap=point.gap + lost))
    if all(point.gap <= problem.tol for point in points):  # or else it has warned already
        remedy = "The atoms are too ill-conditioned for so small a penalty."
        warn_of_gaps([point.gap for point in lifted], problem.tol, remedy)
    return lifted
