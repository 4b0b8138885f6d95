"""Which method solves a problem."""

import numpy as np

from wellposed.designs.dense import Dense, DenseView
from wellposed.designs.sparse import SparseView
from wellposed.losses import Hinge, SquaredHinge
from wellposed.solvers.path import PathSolver, warn_if_unconverged
from wellposed.solvers.points import Point
from wellposed.solvers.problem import Problem
from wellposed.solvers.support_vectors import solve_support_vectors


def solve_points(
    problem: Problem, l1s: np.ndarray, l2s: np.ndarray, start: Point | None = None
) -> list[Point]:
    """One certified point for each pair of penalties, from the strongest down.

    - Plain ridge with a hinge loss on a sparse X is solved in its dual (`support_vectors`).
    - Plain ridge on a wide dense X is first reduced to n columns.
    - The rest is for `PathSolver`: a tall least-squares problem on its Gram matrix (`tall`), and
      any other on working sets (`least_squares`, or `smooth` for the other losses).
    """
    statement, view, points = problem.statement, problem.view, None
    if statement.weights is None and statement.bounds is None and not l1s.any() and l2s.all():
        if isinstance(view, SparseView) and isinstance(statement.loss, Hinge | SquaredHinge):
            points = solve_support_vectors(problem, view, l2s)
            warn_if_unconverged(problem, points)
        elif isinstance(view, DenseView) and view.shape[1] > view.shape[0]:
            points = _solve_in_row_space(problem, l2s)
    return points or PathSolver(problem, start).solve(l1s, l2s)


def _solve_in_row_space(problem: Problem, l2s: np.ndarray) -> list[Point] | None:
    """Ridge coefficients are a combination of the rows of X. None if that loses precision."""
    view, p = problem.view, problem.view.shape[1]
    columns = view.gather(np.arange(p))
    values, vectors = np.linalg.eigh(columns.T @ columns)
    kept = values > 1e-14 * values[-1]
    if not kept.any() or np.count_nonzero(values > 1e-7 * values[-1]) < kept.sum():
        return None
    values, vectors = np.sqrt(values[kept]), vectors[:, kept]
    reduced = np.zeros((view.design.shape[0], len(values)))
    reduced[view.rows] = vectors * values / view.root_weights[:, None]
    small = Dense(reduced).view(view.spread(view.weights), view.centre, False)
    solver = PathSolver(Problem(small, problem.statement))
    points = solver.solve(0 * l2s, l2s)
    problem.rounds += solver.problem.rounds
    coefs = np.zeros((len(points), problem.outputs * len(values)))
    for coef, point in zip(coefs, points):
        coef[point.variables] = point.values
    coefs = (coefs.reshape(-1, len(values)) / values @ vectors.T @ columns.T).reshape(
        len(points), -1
    )
    return [
        point._replace(variables=coef.nonzero()[0], values=coef[coef != 0])
        for point, coef in zip(points, coefs)
    ]
