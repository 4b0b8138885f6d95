"""Unpenalized columns that are nearly dependent, solved in an orthonormal basis of their span.

The solvers square the columns, and count a correlation within rounding as zero. Either would
hide what such columns can still fit between them, as the powers of a calendar year can.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from wellposed.designs import as_design
from wellposed.designs.dense import DenseView
from wellposed.designs.sparse import SparseView
from wellposed.solvers.points import Point
from wellposed.solvers.problem import Problem

_SOUND, _DEPENDENT = 1e-5, 1e-14  # singular values of unit columns
_LARGEST = 2**25  # entries of the unpenalized columns


class Rebased(NamedTuple):
    """`problem` has a copy of X, with the basis in place of these columns."""

    problem: Problem
    columns: np.ndarray
    recipes: np.ndarray  # of each new column from the old ones, in the units of their views

    def restore(self, point: Point, original: Problem) -> Point:
        coef = np.bincount(point.variables, point.values, len(original.terms.norms))
        by_output = coef.reshape(original.outputs, -1)
        by_output[:, self.columns] = by_output[:, self.columns] @ self.recipes
        restored = point._replace(variables=coef.nonzero()[0], values=coef[coef != 0])
        return original.charged(restored, original.loss_at(restored) - self.problem.loss_at(point))


def rebased(problem: Problem, has_l1: bool, has_l2: bool) -> Rebased | None:
    """None if the columns will do as they are."""
    view, (n, p) = problem.view, problem.view.shape
    if problem.statement.weights is None and (has_l1 or has_l2):
        return None
    norms, weights, lower, upper, ridges = (values[:p] for values in problem.terms)
    is_free = (has_l1 * weights + has_l2 * ridges == 0) & np.isinf(lower) & np.isinf(upper)
    columns = np.flatnonzero(is_free & (norms > 0))
    if not (isinstance(view, DenseView | SparseView) and n < n * len(columns) <= _LARGEST):
        return None
    block = view.gather(columns)
    units = block / norms[columns, None]
    if len(columns) < n and np.linalg.eigvalsh(units @ units.T)[0] > _SOUND**2:
        return None
    # An entry's rounding goes with its size before centring.
    lengths = np.hypot(norms, view.means / view.scales)[columns]
    left, values, basis = np.linalg.svd(block / lengths[:, None], full_matrices=False)
    rank = np.count_nonzero(values > _DEPENDENT * np.sqrt(len(columns)))
    recipes, new = np.zeros((len(columns),) * 2), np.zeros((view.design.shape[0], len(columns)))
    recipes[:rank] = (left[:, :rank] / values[:rank]).T / lengths
    if not rank or np.linalg.svd(units, compute_uv=False)[rank - 1] > _SOUND:
        return None
    new[view.rows, :rank] = (basis[:rank] / view.root_weights).T
    design = as_design(_with_columns(view, columns, new))
    changed = design.view(view.spread(view.weights), view.centre, view.standardize)
    recipes /= changed.scales[columns, None]
    return Rebased(Problem(changed, problem.statement), columns, recipes)


def _with_columns(view: DenseView | SparseView, columns: np.ndarray, new: np.ndarray) -> Any:
    if isinstance(view, DenseView):
        matrix = view.design.array.astype(float)
        matrix[:, columns] = new
        return matrix
    order = np.arange(view.shape[1])
    order[columns] = view.shape[1] + np.arange(len(columns))
    return sparse.hstack([view.design.matrix, sparse.csc_array(new)], "csc")[:, order]
