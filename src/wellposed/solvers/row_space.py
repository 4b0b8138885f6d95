"""Ridge on a wide matrix or dictionary, solved in the span of its rows."""

from collections.abc import Callable

import numpy as np

from wellposed.designs.dense import Dense, DenseView
from wellposed.designs.dictionary_view import DictionaryView
from wellposed.solvers.points import Point
from wellposed.solvers.problem import Problem, warn_of_gaps


def solve_in_row_space(
    problem: Problem, solve: Callable[[Problem], list[Point]]
) -> list[Point] | None:
    """Ridge coefficients are a combination of the rows of X. None if that loses precision."""
    view = problem.view
    assert isinstance(view, DenseView)
    columns = view.toarray().T
    values, vectors = np.linalg.eigh(columns.T @ columns)
    kept = values > 1e-14 * values[-1]
    if not kept.any() or np.count_nonzero(values > 1e-7 * values[-1]) < kept.sum():
        return None
    values, vectors = np.sqrt(values[kept]), vectors[:, kept]
    reduced = np.zeros((view.design.shape[0], len(values)))
    reduced[view.rows] = vectors * values / view.root_weights[:, None]
    small = Dense(reduced).view(view.spread(view.weights), view.centre, False)
    points = solve(inner := Problem(small, problem.statement))
    problem.rounds += inner.rounds
    coefs = np.zeros((len(points), problem.outputs * len(values)))
    for coef, point in zip(coefs, points):
        coef[point.variables] = point.values
    coefs = coefs.reshape(-1, len(values)) / values @ vectors.T @ columns.T
    return [
        point._replace(variables=coef.nonzero()[0], values=coef[coef != 0])
        for point, coef in zip(points, coefs.reshape(len(points), -1))
    ]


def solve_wide_dictionary(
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
        lost = problem.loss_at(full) - small.loss_at(point) + l2 * (coef @ coef - short @ short) / 2
        lifted.append(problem.charged(full, lost))
    if all(point.gap <= problem.tol for point in points):  # or else it has warned already
        remedy = "The atoms are too ill-conditioned for so small a penalty."
        warn_of_gaps([point.gap for point in lifted], problem.tol, remedy)
    return lifted
