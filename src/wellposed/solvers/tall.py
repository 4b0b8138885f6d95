"""Tall dense problems, solved on the Gram matrix of all columns with no further pass over X."""

import numpy as np

from wellposed.kernels.active_set import solve_on_gram
from wellposed.kernels.blas import combine_rows
from wellposed.kernels.face import empty_face
from wellposed.kernels.optimality import EPSILON
from wellposed.solvers.points import Point, leading, points_of
from wellposed.solvers.problem import Problem, square_losses


def is_tall(problem: Problem, n_points: int) -> bool:
    """Whether one Gram matrix costs less than the passes of a screened path."""
    n, p = problem.view.shape
    suits = problem.is_least_squares and problem.view.has_gram
    return suits and n >= 2 * p and p <= 150 + 15 * (200 if problem.view.is_remote else n_points)


def solve_tall(problem: Problem, start: Point, l1s: np.ndarray, l2s: np.ndarray) -> list[Point]:
    """The leading points that the Gram matrix is precise enough to certify."""
    view, terms, null = problem.view, problem.terms, problem.null
    gram, at_zero = view.gram(), problem.null_correlations
    coef = np.zeros(len(gram))
    coef[start.variables] = start.values
    coefs = solve_on_gram(
        gram, empty_face(len(gram)), terms, coef, at_zero - combine_rows(coef[None], gram)[0],
        l1s, l2s, np.sqrt(2 * null.loss), problem.max_iter,
    )  # fmt: skip
    correlations = at_zero - combine_rows(coefs, gram)
    squares = np.maximum(2 * null.loss - np.einsum("ij,ij->i", coefs, at_zero + correlations), 0.0)
    certificates = problem.certify(terms, coefs, correlations, square_losses(squares), l1s, l2s)
    objectives, gaps, polished, _ = certificates
    # Errors in the Gram matrix reach the gap through coefficients that cancel each other.
    gaps += (
        8
        * EPSILON
        * (np.abs(coefs) @ terms.norms) ** 2
        / np.maximum(null.loss, objectives + 1e-300)
    )
    good = leading(polished & (gaps <= problem.tol))
    return points_of(
        np.arange(len(gram)), coefs[:good], null.intercepts[None].repeat(good, 0), certificates
    )
