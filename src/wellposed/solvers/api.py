"""`solve` and `path`: input checks at the front, results in the user's units at the back."""

from typing import Any

import numpy as np

from wellposed import checks
from wellposed.designs import as_design
from wellposed.devices import fetch
from wellposed.losses import as_loss
from wellposed.penalties import L1L2, Penalty, as_penalty
from wellposed.solvers.choice import solve_points
from wellposed.solvers.grid import alpha_max, geometric_grid
from wellposed.solvers.problem import MAX_ITER, TOL, Problem, Statement
from wellposed.solvers.results import Path, Solution, as_path
from wellposed.solvers.structured.problem import Shared, state_structured
from wellposed.solvers.structured.results import as_structured_path


def solve(
    X: Any,
    y: Any,
    penalty: Penalty | str,
    alpha: float,
    *,
    loss: Any = "squared",
    sample_weight: Any = None,
    offset: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    unpenalized: Any = None,
    bounds: Any = None,
    tol: float = TOL,
    max_iter: int = MAX_ITER,
    solver: str = "auto",
) -> Solution:
    """Minimize `weighted mean of loss(y, X @ coef + intercept) + alpha * penalty(coef)`.

    Parameters
    ----------
    X : array, data frame or SciPy sparse matrix, samples by features. It is never modified.
    y : one number or class for each sample, or samples by outputs, for a multitask penalty.
    penalty : one of `wellposed.penalties`, or its name, such as `"l1"`.
    alpha : the penalty's strength; zero leaves the loss alone.
    loss : `"squared"` (half the squared error), `"huber"`, `"absolute"`, `"poisson"`,
        `"logistic"`, `"multinomial"`, `"hinge"`, `"squared_hinge"`, or one of `wellposed.losses`.
    sample_weight : relative weights. An integer weight acts as that many copies of the row.
    offset : added to each sample's score, such as the log of a Poisson exposure.
    fit_intercept : whether to fit an unpenalized intercept.
    standardize : penalize `coef * (weighted standard deviation of the column)`. Coefficients and
        bounds stay in the units of X.
    unpenalized : the numbers of columns that are free of the whole penalty.
    bounds : `(lower, upper)`, each None, a number or one number for each feature.
        `(0, None)` makes the coefficients non-negative.
    tol : the largest duality gap accepted, relative to the objective of the empty model.
    max_iter : cap on the iterations of one attempt. A fit that it stops warns and says so.
    solver : `"auto"` picks the fastest method. `"ista"` is plain iterative thresholding, and
        `"fista"` its accelerated, restarted form.

    Examples
    --------
    >>> import wellposed as wp
    >>> X, y = [[1, 0], [-1, 0], [0, 1], [0, -1]], [5, 1, 3.2, 2.8]
    >>> fit = wp.solve(X, y, wp.penalties.L1(), alpha=0.25)
    >>> fit.coef.round(9), round(fit.intercept, 9), fit.status
    (array([1.5, 0. ]), 3.0, 'optimal')
    """
    return path(
        X, y, penalty, [checks.as_number(alpha, "alpha")], loss=loss, sample_weight=sample_weight,
        offset=offset, fit_intercept=fit_intercept, standardize=standardize,
        unpenalized=unpenalized, bounds=bounds, tol=tol, max_iter=max_iter, solver=solver,
    )[0]  # fmt: skip


def path(
    X: Any,
    y: Any,
    penalty: Penalty | str,
    alphas: Any = None,
    *,
    n_alphas: int = 100,
    alpha_min_ratio: float = 0.01,
    loss: Any = "squared",
    sample_weight: Any = None,
    offset: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    unpenalized: Any = None,
    bounds: Any = None,
    tol: float = TOL,
    max_iter: int = MAX_ITER,
    solver: str = "auto",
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
    design, penalty = as_design(X), as_penalty(penalty)
    weights = checks.as_sample_weights(sample_weight, design.shape[0])
    view = design.view(weights, bool(fit_intercept), bool(standardize))
    options = as_loss(loss), offset, unpenalized, bounds, tol, max_iter
    if alphas is None:
        count = checks.as_count(n_alphas, "n_alphas", 1)
        min_ratio = checks.as_number(alpha_min_ratio, "alpha_min_ratio", 1e-16, 1)
    else:
        count = len(alphas := checks.as_grid(alphas, "alphas"))

    if isinstance(penalty, L1L2) and solver == "auto":
        problem = Problem(view, state(view.shape[1], y, weights, penalty, *options))
        if alphas is None:
            alphas = geometric_grid(alpha_max(problem, penalty.l1_ratio, count), count, min_ratio)
        order = np.argsort(-alphas, kind="stable")
        points = solve_points(problem, *penalty.strengths(alphas[order]))
        return as_path([problem], alphas, [[points[place] for place in order.argsort().tolist()]])

    names, y = checks.column_names(X), fetch(y)
    targets = list(np.asarray(y).T) if np.ndim(y) == 2 else [y]
    terms = state_structured(design.shape, names, targets, weights, penalty, *options, solver)
    posed = Shared(view, terms, count)
    if alphas is None:
        alphas = geometric_grid(posed.driver.alpha_max(), count, min_ratio)
    order = np.argsort(-alphas, kind="stable")
    points, solved = posed.solve(alphas[order])
    places = order.argsort().tolist()
    return as_structured_path(
        posed,
        alphas,
        [points[place] for place in places],
        [solved[place] for place in places],
        names,
    )


def state(
    n_features: int,
    y: Any,
    sample_weights: np.ndarray,
    penalty: L1L2,
    loss: Any,
    offset: Any,
    unpenalized: Any,
    bounds: Any,
    tol: float,
    max_iter: int,
) -> Statement:
    """Check the arguments of `solve` besides X, for the elastic net."""
    tol, max_iter = checks.as_number(tol, "tol", 1e-15, 1), checks.as_count(max_iter, "max_iter", 1)
    loss = as_loss(loss)
    y = loss.encode(y, sample_weights)
    if offset is not None:
        offset = checks.as_offset(offset, len(y), loss.n_outputs(y))
    weights = None if penalty.weights is None else penalty.feature_weights(n_features)
    if unpenalized is not None:
        unpenalized = checks.as_column_mask(unpenalized, "unpenalized", n_features)
        weights = np.where(unpenalized, 0.0, penalty.feature_weights(n_features))
        unpenalized = unpenalized if penalty.l1_ratio < 1 and unpenalized.any() else None
    if bounds is not None:
        bounds = checks.as_bounds(bounds, n_features)
        if weights is not None:
            forced = np.isinf(weights) & ((bounds[0] > 0) | (bounds[1] < 0))
            checks.reject(forced, weights, "weights", "finite where the bounds exclude zero")
    return Statement(
        y, loss.settled(y, sample_weights), offset, weights, unpenalized, bounds, tol, max_iter
    )
