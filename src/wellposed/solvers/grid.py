"""Where a path starts: the smallest alpha at which no penalized coefficient has moved."""

from dataclasses import replace

import numpy as np

from wellposed.kernels.screening import outward
from wellposed.losses import Quantile
from wellposed.solvers.free_columns import rebased
from wellposed.solvers.path import PathSolver
from wellposed.solvers.problem import Problem
from wellposed.solvers.quantile import quantile_alpha_max
from wellposed.solvers.tall import is_tall

_LEAST_L1_RATIO = 1e-3  # ridge never empties the model, so its grid starts as if with this ratio


def alpha_max(problem: Problem, l1_ratio: float, n_points: int = 1) -> float:
    """Zero if the model is empty at every alpha. `n_points` is the length of the coming path."""
    ratio = l1_ratio or _LEAST_L1_RATIO
    if change := rebased(problem, True, l1_ratio < 1):
        problem = change.problem
    if isinstance(problem.statement.loss, Quantile):
        alpha = quantile_alpha_max(problem) / ratio
    elif (problem.terms.weights == 0).any() or len(problem.rest.variables):
        alpha = _beside_free_columns(problem, ratio, 1 - l1_ratio)
    else:
        alpha = _strongest_pull(problem, n_points) / ratio
    # Rounding must not let a coefficient in.
    return alpha * (1 + (1e-12 if problem.is_least_squares else 1e-9))


def _strongest_pull(problem: Problem, n_points: int) -> float:
    variables = np.arange(len(problem.terms.norms))
    if is_tall(problem, n_points):
        correlations = problem.null_correlations
    else:
        (values,), _, error = problem.null_cosines
        (up, down), cosines = problem.gains, values[: len(variables)]
        estimates, margins = np.maximum(cosines * up, -cosines * down), error * np.maximum(up, down)
        variables = np.flatnonzero(estimates + margins >= (estimates - margins).max())
        correlations = problem.correlate(variables, problem.null.residual[None])[0]
    return float(
        (outward(problem.terms, variables, correlations) / problem.terms.weights[variables]).max()
    )


def _beside_free_columns(problem: Problem, l1_ratio: float, l2_ratio: float) -> float:
    """Columns free of the L1 term are fitted first, under the L2 term of the alpha in question."""
    from scipy.optimize import brentq

    view, (norms, weights, lower, upper, ridges) = problem.view, problem.terms
    held, rest, p = np.flatnonzero(weights > 0), np.clip(0.0, lower, upper), view.shape[1]
    if len(held) == 0:
        return 0.0
    low, high = (np.where(weights > 0, rest, side)[:p] / view.scales for side in (lower, upper))
    solver = PathSolver(Problem(view, replace(problem.statement, bounds=(low, high))))
    null_length = np.linalg.norm(problem.null.residual)

    def needed(alpha: float) -> float:
        pulls = problem.matrix.correlate(solver.residual_at(0.0, alpha * l2_ratio))[held]
        pulls[np.abs(pulls) <= 1e-12 * norms[held] * null_length] = 0.0
        resistance = l1_ratio * weights[held] + l2_ratio * np.abs(rest[held])
        return float((outward(problem.terms, held, pulls) / resistance).max())

    if l2_ratio == 0 or not ridges[weights == 0].any():
        return needed(0.0)
    top = 2 * (null_length + np.abs(rest) @ norms) * (norms[held] / weights[held]).max() / l1_ratio
    while needed(top) > top:
        top *= 2
    for _ in range(30 if top > 0 else 0):
        if needed(top / 2) > top / 2:
            return brentq(lambda alpha: needed(alpha) - alpha, top / 2, top, xtol=1e-13 * top)
        top /= 2
    return top


def geometric_grid(top: float, count: int, min_ratio: float) -> np.ndarray:
    """`count` values from `top` down to `top * min_ratio`. A top of zero counts as one."""
    return (top or 1.0) * min_ratio ** (np.arange(count) / max(count - 1, 1))
