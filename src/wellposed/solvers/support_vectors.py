"""The hinge losses with plain ridge on sparse data, solved in their dual.

With `b = sum(v_i * sign_i * x_i)`, the hinge's dual is to minimize `|b|^2 / 2 - sum(v)` over
`0 <= v_i <= weight_i / l2`. The squared hinge has an L2 term in place of the upper bound. That is
sparse least squares with samples for columns and a negative L1 term, which descent solves.
"""

import numpy as np
from scipy import sparse

from wellposed.designs.sparse import SparseView, kernel_columns
from wellposed.kernels.descent import solve_sparse
from wellposed.kernels.optimality import Terms
from wellposed.losses import SquaredHinge
from wellposed.solvers.points import Point
from wellposed.solvers.problem import Problem

_ROUNDS = 25


def solve_support_vectors(problem: Problem, view: SparseView, l2s: np.ndarray) -> list[Point]:
    statement, (n, p) = problem.statement, view.shape
    order = np.random.default_rng(0).permutation(n)  # descent crawls on rows sorted by class
    # Each sample is scaled by its root weight, and its dual variable by the inverse.
    roots = view.root_weights[order]
    signs, margins = statement.y[view.rows][order] * roots, roots
    if statement.offset is not None:
        margins = roots - signs * statement.offset[0, view.rows][order]
    signed = sparse.diags_array(np.sign(signs)) @ view.stored.tocsr()[order]
    squares, is_squared = signed.power(2).sum(axis=1), isinstance(statement.loss, SquaredHinge)
    # The intercept is one more feature, penalized toward its last value until that stops moving.
    reach = np.sqrt(np.median(squares / roots**2) or 1.0) * view.centre
    samples = sparse.hstack([signed, sparse.csr_array(reach * signs[:, None])], "csr").T
    columns, norms = kernel_columns(samples), np.sqrt(squares + (reach * roots) ** 2)
    duals, intercept, target, points = np.zeros(n), 0.0, np.zeros(p + 1), []
    for l2 in l2s:
        upper, ridge = (np.full(n, np.inf), l2 / 2) if is_squared else (roots / l2, 0.0)
        alone = np.maximum(margins, 0) / ridge if is_squared else upper * (margins > 0)
        duals, accuracy = np.where(norms > 0, np.minimum(duals, upper), alone), 1e-2
        terms = Terms(norms, margins, np.zeros(n), upper, np.ones(n))
        strengths = (-np.ones(1), np.full(1, ridge))
        for _ in range(min(_ROUNDS, problem.max_iter)):
            target[-1] = -intercept / reach if reach else 0.0
            (duals,) = solve_sparse(
                columns, target, terms, duals, *strengths, accuracy, min(problem.max_iter, 300)
            )
            coef, intercept = duals @ signed, intercept + reach**2 * duals @ signs
            short = np.maximum(margins - signed @ coef - signs * intercept, 0)
            objective = short @ (short if is_squared else roots) + l2 * coef @ coef / 2
            feasible = _balanced(duals, signs) if view.centre else duals
            bound = l2 * (
                feasible @ (margins - ridge * feasible / 2) - np.sum((feasible @ signed) ** 2) / 2
            )
            gap = max(objective - bound, 0.0) / max(problem.null.loss, objective, 1e-300)
            problem.rounds += 1
            if gap <= problem.tol:
                break
            accuracy = max(accuracy / (30 if view.centre else 1e3), 1e-13)
        intercepts = np.array([intercept + view.offsets @ coef])
        points.append(Point(coef.nonzero()[0], coef[coef != 0], intercepts, objective, gap))
    return points


def _balanced(duals: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Scale down the heavier class, since an intercept needs `duals @ signs == 0`."""
    totals = np.array([duals @ np.maximum(-signs, 0), duals @ np.maximum(signs, 0)])
    return duals * (totals.min() / np.maximum(totals, 1e-300))[(signs > 0).astype(int)]
