"""Tall dense problems, solved on the Gram matrix of all columns with no further pass over X."""

import numpy as np

from wellposed.designs.base import View
from wellposed.designs.dense import DenseView
from wellposed.kernels.active_set import empty_face, solve_on_gram
from wellposed.kernels.blas import combine_rows
from wellposed.kernels.optimality import EPSILON
from wellposed.solvers.problem import Point, Problem, leading, points_of


def is_tall(view: View, n_points: int) -> bool:
    """Whether one Gram matrix costs less than the passes of a screened path."""
    n, p = view.shape
    return isinstance(view, DenseView) and n >= 2 * p and p <= 150 + 15 * n_points


def solve_tall(problem: Problem, start: Point, l1s: np.ndarray, l2s: np.ndarray) -> list[Point]:
    """The leading points that the Gram matrix is precise enough to certify."""
    view, terms = problem.view, problem.terms
    assert isinstance(view, DenseView)
    gram, at_zero = view.gram(), problem.target_correlations
    coef = np.zeros(len(gram))
    coef[start.columns] = start.values
    coefs = solve_on_gram(
        gram, empty_face(len(gram)), terms, coef, at_zero - combine_rows(coef[None], gram)[0],
        l1s, l2s, problem.target_norm, problem.max_iter,
    )  # fmt: skip
    correlations = at_zero - combine_rows(coefs, gram)
    null = problem.target_norm**2
    squares = np.maximum(null - np.einsum("ij,ij->i", coefs, at_zero + correlations), 0.0)
    objectives, gaps, polished, _ = problem.certify(terms, coefs, correlations, squares, l1s, l2s)
    # Errors in the Gram matrix reach the gap through coefficients that cancel each other.
    gaps += (
        16
        * EPSILON
        * (np.abs(coefs) @ terms.norms) ** 2
        / np.maximum(null, 2 * objectives + 1e-300)
    )
    return points_of(
        np.arange(len(gram)), coefs[: leading(polished & (gaps <= problem.tol))], objectives, gaps
    )
