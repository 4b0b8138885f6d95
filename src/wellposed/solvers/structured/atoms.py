"""Newton's step for a norm that is linear on positive sums of some atoms."""

import numpy as np

from wellposed.kernels.active_set import solve_on_gram
from wellposed.kernels.face import empty_face
from wellposed.kernels.optimality import Terms
from wellposed.solvers.structured.patch import Patch, State
from wellposed.solvers.structured.structure import Structure

MOST_ATOMS, LARGEST_ROOT = 2000, 2**25  # atoms; entries of the Hessian's root


def best_heights(
    patch: Patch,
    roots: np.ndarray,
    pulls: np.ndarray,
    costs: np.ndarray,
    start: np.ndarray,
    alpha: float,
) -> np.ndarray:
    """A non-negative lasso, with the Hessian `roots @ roots.T`. Atoms of no cost take any sign."""
    gram, count = roots @ roots.T, len(roots)
    lower, upper = np.where(costs > 0, 0.0, -np.inf), np.full(count, np.inf)
    terms = Terms(np.sqrt(gram.diagonal()), costs, lower, upper, np.ones(count))
    strengths, length = (np.array([alpha]), np.zeros(1)), patch.smooth.length
    return solve_on_gram(gram, empty_face(count), terms, start, pulls, *strengths, length, 200)[0]


def moved_to(
    structure: Structure, patch: Patch, state: State, goal: np.ndarray, alpha: float
) -> State:
    """The goal itself unless it does harm, so that its ties stay exact."""
    trial, limit = patch.at(goal), structure.objective(patch, state, alpha) * (1 + 1e-13)
    if structure.objective(patch, trial, alpha) <= limit:
        return trial
    return structure.search(patch, state, (goal - state.coef) / 2, alpha)[0]
