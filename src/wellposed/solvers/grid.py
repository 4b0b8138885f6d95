"""Where a path starts: the smallest alpha at which no penalized coefficient has moved."""

import numpy as np

from wellposed.solvers.path import PathSolver
from wellposed.solvers.problem import Problem
from wellposed.solvers.tall import is_tall

_LEAST_L1_RATIO = 1e-3  # ridge never empties the model, so its grid starts as if with this ratio


def alpha_max(problem: Problem, l1_ratio: float, n_points: int = 1) -> float:
    """Zero if the model is empty at every alpha. `n_points` is the length of the coming path."""
    ratio = l1_ratio or _LEAST_L1_RATIO
    if (problem.terms.weights == 0).any() or len(problem.rest.columns):
        alpha = _beside_free_columns(problem, ratio, 1 - l1_ratio)
    else:
        alpha = _strongest_pull(problem, n_points) / ratio
    return alpha * (1 + 1e-12)  # rounding must not let a coefficient in


def _strongest_pull(problem: Problem, n_points: int) -> float:
    columns = np.arange(problem.view.shape[1])
    if is_tall(problem.view, n_points):
        correlations = problem.target_correlations
    else:
        (values,), _, error = problem.target_cosines
        (up, down), cosines = problem.gains, values[: len(columns)]
        estimates, margins = np.maximum(cosines * up, -cosines * down), error * np.maximum(up, down)
        columns = np.flatnonzero(estimates + margins >= (estimates - margins).max())
        correlations = problem.correlate(columns, problem.target[None])[0]
    return float((problem.outward(columns, correlations) / problem.terms.weights[columns]).max())


def _beside_free_columns(problem: Problem, l1_ratio: float, l2_ratio: float) -> float:
    """Columns free of the L1 term are fitted first, under the L2 term of the alpha in question."""
    from scipy.optimize import brentq

    view, (norms, weights, lower, upper) = problem.view, problem.terms
    held, rest = np.flatnonzero(weights > 0), np.clip(0.0, lower, upper)
    if len(held) == 0:
        return 0.0
    bounds = (np.where(weights > 0, rest, side) / view.scales for side in (lower, upper))
    restricted = Problem(view, problem.y, weights, (next(bounds), next(bounds)), problem.tol)
    solver = PathSolver(restricted)

    def needed(alpha: float) -> float:
        (point,) = solver.solve(np.zeros(1), np.array([alpha * l2_ratio]))
        fit = view.predict(view.rows, point.columns, point.values[None])[0] * view.root_weights
        pulls = view.correlate(problem.target - fit)[held]
        pulls[np.abs(pulls) <= 1e-13 * norms[held] * problem.target_norm] = 0.0
        resistance = l1_ratio * weights[held] + l2_ratio * np.abs(rest[held])
        return float((problem.outward(held, pulls) / resistance).max())

    if l2_ratio == 0:
        return needed(0.0)
    longest_residual = problem.target_norm + np.abs(rest) @ norms
    high = 2 * longest_residual * (norms[held] / weights[held]).max() / l1_ratio
    for _ in range(30 if high > 0 else 0):
        if needed(high / 2) > high / 2:
            return brentq(lambda alpha: needed(alpha) - alpha, high / 2, high, xtol=1e-13 * high)
        high /= 2
    return high


def geometric_grid(top: float, count: int, min_ratio: float) -> np.ndarray:
    """`count` values from `top` down to `top * min_ratio`. A top of zero counts as one."""
    return (top or 1.0) * min_ratio ** (np.arange(count) / max(count - 1, 1))
