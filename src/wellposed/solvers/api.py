"""`solve` and `path`: input checks at the front, results in the user's units at the back."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from wellposed import checks
from wellposed.designs import as_design
from wellposed.penalties import L1L2
from wellposed.solvers.grid import alpha_max, geometric_grid
from wellposed.solvers.path import PathSolver
from wellposed.solvers.problem import MAX_ITER, TOL, Point, Problem


@dataclass(frozen=True)
class Solution:
    """One fit. `gap` bounds its distance from the optimal objective, over the empty model's.

    `status` is `"optimal"` if the gap is within the tolerance, and `"max_iter"` otherwise.
    """

    coef: np.ndarray
    intercept: float
    objective: float
    gap: float
    status: str


@dataclass(frozen=True)
class Path:
    """One fit for each alpha. `coefs` is a SciPy sparse array, and `path[i]` a `Solution`."""

    alphas: np.ndarray
    coefs: sparse.csr_array
    intercepts: np.ndarray
    objectives: np.ndarray
    gaps: np.ndarray
    statuses: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.alphas)

    def __getitem__(self, index: int) -> Solution:
        index = range(len(self))[index]
        entries, coef = slice(*self.coefs.indptr[index : index + 2]), np.zeros(self.coefs.shape[1])
        coef[self.coefs.indices[entries]] = self.coefs.data[entries]
        numbers = (float(values[index]) for values in (self.intercepts, self.objectives, self.gaps))
        intercept, objective, gap = numbers
        return Solution(coef, intercept, objective, gap, self.statuses[index])


def solve(
    X: Any,
    y: Any,
    penalty: L1L2,
    alpha: float,
    *,
    loss: str = "squared",
    sample_weight: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    bounds: Any = None,
    tol: float = TOL,
    max_iter: int = MAX_ITER,
) -> Solution:
    """Minimize `weighted mean of (y - X @ coef - intercept)^2 / 2 + alpha * penalty(coef)`.

    Parameters
    ----------
    X : array, data frame or SciPy sparse matrix, samples by features. It is never modified.
    y : one number for each sample.
    penalty : one of `wellposed.penalties`.
    alpha : the penalty's strength; zero gives least squares.
    loss : `"squared"`.
    sample_weight : relative weights. An integer weight acts as that many copies of the row.
    fit_intercept : whether to fit an unpenalized intercept.
    standardize : penalize `coef * (weighted standard deviation of the column)`. Coefficients and
        bounds stay in the units of X.
    bounds : `(lower, upper)`, each None, a number or one number for each feature.
        `(0, None)` makes the coefficients non-negative.
    tol : the largest duality gap accepted, relative to the objective of the empty model.
    max_iter : cap on the iterations of one attempt. A fit that it stops warns and says so.

    Examples
    --------
    >>> import wellposed as wp
    >>> X, y = [[1, 0], [-1, 0], [0, 1], [0, -1]], [5, 1, 3.2, 2.8]
    >>> fit = wp.solve(X, y, wp.penalties.L1(), alpha=0.25)
    >>> fit.coef.round(9), round(fit.intercept, 9), fit.status
    (array([1.5, 0. ]), 3.0, 'optimal')
    """
    alphas = np.array([checks.as_number(alpha, "alpha")])
    problem = pose(
        X, y, penalty, loss, sample_weight, fit_intercept, standardize, bounds, tol, max_iter
    )
    return solve_path(problem, penalty, alphas)[0]


def path(
    X: Any,
    y: Any,
    penalty: L1L2,
    alphas: Any = None,
    *,
    n_alphas: int = 100,
    alpha_min_ratio: float = 0.01,
    loss: str = "squared",
    sample_weight: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    bounds: Any = None,
    tol: float = TOL,
    max_iter: int = MAX_ITER,
) -> Path:
    """Solve the problem of `solve`, with the same options, for many alphas.

    Results follow the order of `alphas`. By default these are `n_alphas` geometric steps from the
    smallest alpha that empties the model down to `alpha_min_ratio` times that.

    >>> import wellposed as wp
    >>> X, y = [[1, 0], [-1, 0], [0, 1], [0, -1]], [5, 1, 3.2, 2.8]
    >>> fits = wp.path(X, y, wp.penalties.L1(), n_alphas=3)
    >>> fits.alphas.round(9)
    array([1.  , 0.1 , 0.01])
    >>> fits[-1].coef.round(9), bool(fits.gaps.max() <= 1e-9)
    (array([1.98, 0.18]), True)
    """
    problem = pose(
        X, y, penalty, loss, sample_weight, fit_intercept, standardize, bounds, tol, max_iter
    )
    return solve_path(
        problem, penalty, alpha_grid(problem, penalty, alphas, n_alphas, alpha_min_ratio)
    )


def pose(
    X: Any,
    y: Any,
    penalty: L1L2,
    loss: str = "squared",
    sample_weight: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    bounds: Any = None,
    tol: float = TOL,
    max_iter: int = MAX_ITER,
) -> Problem:
    """Check the arguments of `solve`, and state its problem."""
    if loss != "squared":
        raise ValueError(f"loss is {loss!r}, but must be 'squared'")
    if not isinstance(penalty, L1L2):
        raise TypeError(f"penalty is {penalty!r}, but must be an instance such as penalties.L1()")
    tol, max_iter = checks.as_number(tol, "tol", 1e-15, 1), checks.as_count(max_iter, "max_iter", 1)
    design = as_design(X)
    n, p = design.shape
    y, sample_weight = checks.as_target(y, n), checks.as_sample_weights(sample_weight, n)
    weights = None if penalty.weights is None else penalty.feature_weights(p)
    if bounds is not None:
        bounds = checks.as_bounds(bounds, p)
        if weights is not None:
            forced = np.isinf(weights) & ((bounds[0] > 0) | (bounds[1] < 0))
            checks.reject(forced, weights, "weights", "finite where the bounds exclude zero")
    view = design.view(sample_weight, bool(fit_intercept), bool(standardize))
    return Problem(view, y, weights, bounds, tol, max_iter)


def alpha_grid(
    problem: Problem, penalty: L1L2, alphas: Any = None, count: int = 100, min_ratio: float = 0.01
) -> np.ndarray:
    """The user's alphas, checked, or else the default grid."""
    if alphas is None:
        count = checks.as_count(count, "n_alphas", 1)
        min_ratio = checks.as_number(min_ratio, "alpha_min_ratio", 1e-16, 1)
        return geometric_grid(alpha_max(problem, penalty.l1_ratio, count), count, min_ratio)
    return checks.as_grid(alphas, "alphas")


def strengths(penalty: L1L2, alphas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The factors of the L1 and the L2 term."""
    return alphas * penalty.l1_ratio, alphas * (1 - penalty.l1_ratio)


def solve_path(problem: Problem, penalty: L1L2, alphas: np.ndarray) -> Path:
    order = np.argsort(-alphas, kind="stable")
    points = PathSolver(problem).solve(*strengths(penalty, alphas[order]))
    return _in_user_units(problem, alphas, [points[place] for place in np.argsort(order).tolist()])


def _in_user_units(problem: Problem, alphas: np.ndarray, points: list[Point]) -> Path:
    view = problem.view
    columns, values, objectives, gaps = zip(*points)
    indices = np.concatenate(columns)
    data = np.concatenate(values) / view.scales[indices]
    if problem.bounds is not None:  # a coefficient on its bound lands on it exactly
        scaled = np.concatenate(values)
        for side, scaled_side in zip(problem.bounds, problem.terms[2:]):
            np.copyto(data, side[indices], where=scaled == scaled_side[indices])
    starts = np.cumsum([0, *map(len, columns)])
    coefs = sparse.csr_array((data, indices, starts), shape=(len(points), view.shape[1]))
    statuses = tuple("optimal" if gap <= problem.tol else "max_iter" for gap in gaps)
    intercepts = problem.target_mean - coefs @ view.means
    return Path(alphas, coefs, intercepts, np.array(objectives), np.array(gaps), statuses)
