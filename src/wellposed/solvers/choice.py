"""Which method solves a problem."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from wellposed.designs import as_design
from wellposed.designs.dense import Dense, DenseView
from wellposed.designs.dictionary_view import DictionaryView
from wellposed.designs.sparse import SparseView
from wellposed.losses import Hinge, Quantile
from wellposed.solvers.free_columns import Rebased, rebased
from wellposed.solvers.path import PathSolver
from wellposed.solvers.points import Point, leading, point_of
from wellposed.solvers.problem import Problem, Statement, warn_of_gaps, warn_of_points
from wellposed.solvers.quantile import QuantileSolver
from wellposed.solvers.quasi_newton import QuasiNewton, suits_quasi_newton
from wellposed.solvers.refinement import refined_ridge
from wellposed.solvers.row_space import solve_in_row_space, solve_wide_dictionary
from wellposed.solvers.spectral import Primal, Wide
from wellposed.solvers.support_vectors import solve_support_vectors, suits_dual

_FEW_SAMPLES = 600


def solve_points(
    problem: Problem, l1s: np.ndarray, l2s: np.ndarray, start: Point | None = None
) -> list[Point]:
    """One certified point for each pair of penalties, from the strongest down.

    - Dense least squares with no penalty is left to a decomposition (`spectral`).
    - Nearly dependent unpenalized columns first make way for a basis (`free_columns`).
    - The quantile loss is a linear program (`quantile`), or with an L2 term a pair of hinges.
    - One ridge fit of squares on a large dense X is factored in float32 (`refinement`).
    - Plain ridge with a smooth loss takes L-BFGS while that is cheap (`quasi_newton`).
    - Plain ridge with a hinge loss is, unless X is tall, solved in its dual (`support_vectors`).
    - Plain ridge on a wide dense X or dictionary is first reduced to n columns (`row_space`).
    - The rest is for `PathSolver`: a tall least-squares problem on its Gram matrix (`tall`), and
      any other on working sets (`least_squares`, or `smooth` for the other losses).
    """
    statement, view = problem.statement, problem.view
    is_plain = statement.weights is None and statement.bounds is None and not l1s.any()
    if is_plain and not l2s.any() and problem.is_least_squares and isinstance(view, DenseView):
        return [_least_squares(problem)] * len(l1s)
    if change := rebased(problem, bool(l1s.any()), bool(l2s.any())):
        return _solve_rebased(problem, change, l1s, l2s)
    if isinstance(statement.loss, Quantile):
        return _solve_quantile(problem, statement.loss, l1s, l2s)
    if is_plain and isinstance(view, DictionaryView) and view.is_wide:
        return solve_wide_dictionary(problem, l2s, lambda small: PathSolver(small).solve(l1s, l2s))
    if is_plain and l2s.all():
        return _solve_ridge(problem, l2s, start)
    return PathSolver(problem, start).solve(l1s, l2s)


def _solve_rebased(
    problem: Problem, change: Rebased, l1s: np.ndarray, l2s: np.ndarray
) -> list[Point]:
    found = solve_points(change.problem, l1s, l2s)
    problem.rounds += change.problem.rounds
    points = [change.restore(point, problem) for point in found]
    gaps = [point.gap for point, own in zip(points, found) if own.gap <= problem.tol]
    warn_of_gaps(gaps, problem.tol, "The unpenalized features are too nearly dependent.")
    return points


def _solve_ridge(problem: Problem, l2s: np.ndarray, start: Point | None) -> list[Point]:
    view, (n, p), points = problem.view, problem.view.shape, list[Point]()
    if problem.is_least_squares and len(l2s) == 1 and isinstance(view, DenseView):
        target, (l2,) = problem.null.residual, l2s
        if found := refined_ridge(view, target[None], l2):
            (coef,), gap = found
            problem.rounds += 1
            objective = (np.sum((target - view.multiply(found[0])) ** 2) + l2 * coef @ coef) / 2
            return [point_of(coef, problem.null.intercepts[0], objective, gap)]
    is_wide = isinstance(view, DenseView) and p > n
    # The sparse dual is quicker once a sample outweighs the ridge.
    has_dual = isinstance(view, SparseView) and p > n and suits_dual(problem)
    strong = l2s[: leading(l2s >= view.norms @ view.norms / n)] if has_dual else l2s
    is_short = is_wide and n <= _FEW_SAMPLES * len(l2s) ** 0.5
    if len(strong) and suits_quasi_newton(problem) and not is_short:
        solver = QuasiNewton(problem)
        for l2 in strong:
            if not (start := solver.solve(l2)).gap <= problem.tol:
                break
            points.append(start)
    if not len(l2s := l2s[len(points) :]):
        return points
    if suits_dual(problem):
        for l2, point in zip(l2s[:, None], solve_support_vectors(problem, l2s)):
            # The intercept is slow under a strong ridge, and a tiny one leaves only rounding noise.
            if not point.gap <= problem.tol:
                start = point if point.objective < problem.null.loss else None
                (point,) = PathSolver(problem, start).solve(0 * l2, l2)
            points.append(point)
        return points
    reduced = None
    if is_wide:
        reduced = solve_in_row_space(problem, lambda small: _solve_ridge(small, l2s, None))
    return points + (reduced or PathSolver(problem, start).solve(0 * l2s, l2s))


def _solve_quantile(
    problem: Problem, loss: Quantile, l1s: np.ndarray, l2s: np.ndarray
) -> list[Point]:
    ridged, points = np.count_nonzero(l2s), []
    if ridged:
        hinges, unit = as_hinges(problem, loss)
        for variables, values, shift, half, gap in solve_points(
            hinges, l1s[:ridged] / 2, l2s[:ridged] * unit / 2
        ):
            intercepts = problem.null.intercepts + shift * unit
            points.append(Point(variables, values * unit, intercepts, 2 * half * unit, gap))
        problem.rounds += hinges.rounds
    if ridged < len(l1s):
        points += map(QuantileSolver(problem).solve, l1s[ridged:])
        warn_of_points(points[ridged:], problem)
    return points


def as_hinges(problem: Problem, loss: Quantile) -> tuple[Problem, float]:
    """Half the quantile loss, as a hinge on each of two copies of a sample, and y's unit in it."""
    view, statement, design = problem.view, problem.statement, problem.view.design
    if isinstance(view, SparseView):
        twice = sparse.vstack([view.design.matrix[view.rows]] * 2)
    elif isinstance(design, Dense):
        twice = design.array[np.tile(view.rows, 2)]
    else:
        raise ValueError("the quantile loss with an L2 term needs X as a dense or sparse matrix")
    unit = 2.0 ** round(np.log2(problem.null.loss or 1.0))  # dividing by this does not round
    signs, errors = np.repeat([1.0, -1.0], view.shape[0]), problem.null.residual / view.root_weights
    weights = np.outer([loss.level, 1 - loss.level], view.weights).ravel()
    bounds = statement.bounds and (statement.bounds[0] / unit, statement.bounds[1] / unit)
    offset = (signs - np.tile(errors, 2) / unit)[None]
    posed = replace(statement, y=signs, loss=Hinge(), offset=offset, bounds=bounds)
    return Problem(as_design(twice).view(weights, view.centre, view.standardize), posed), unit


def least_squares(problem: Problem) -> Point:
    """A plain fit on all features that are not left out, whatever their scales."""
    statement, weights = problem.statement, problem.statement.weights
    weights = weights if weights is not None and np.isinf(weights).any() else None
    plain = Problem(problem.view, Statement(statement.y, offset=statement.offset, weights=weights))
    if isinstance(plain.view, DenseView):
        return _least_squares(plain, is_shortest=False)
    return solve_points(plain, np.zeros(1), np.zeros(1))[0]


def _least_squares(problem: Problem, is_shortest: bool = True) -> Point:
    """The shortest solution, or any. Unlike a Gram matrix, this copes with any conditioning."""
    view, target, (n, p) = problem.view, problem.null.residual, problem.view.shape
    columns, rows = view.gather(np.arange(p)), np.arange(n)
    columns[~problem.usable] = 0
    units = np.where(view.norms > 0, view.norms, 1.0) if p < n or not is_shortest else np.ones(p)
    data = rows, np.ones(n), target[None], view.root_weights[:, None][:, : view.centre]

    def features(rows: np.ndarray) -> np.ndarray:
        return columns.T[rows] / units

    spectrum = Primal(features, p, *data) if p < n else Wide(features, *data)
    (coef,) = spectrum.coefs(np.zeros(1))
    gap, coef = spectrum.gap(coef, 0.0), coef[0] / units * problem.usable
    warn_of_gaps([gap], problem.tol, "X is too ill-conditioned for least squares.")
    residual, used = target - coef @ columns, coef.nonzero()[0]
    problem.rounds += 1
    return Point(used, coef[used], problem.null.intercepts, residual @ residual / 2, gap)
