"""Tasks that each have their own rows: one output on a block-diagonal design, as large as X."""

from copy import copy

import numpy as np
from scipy import sparse

from wellposed.designs import View
from wellposed.designs.sparse import SparseView
from wellposed.losses import Squared
from wellposed.solvers.points import Point, stack
from wellposed.solvers.structured.coupled import Coupled
from wellposed.solvers.structured.patch import Smooth
from wellposed.solvers.structured.path import Solved, StructuredPath
from wellposed.solvers.structured.problem import Structured, Terms, plain_fit, plain_view


def rows_by_task(tasks: np.ndarray, count: int) -> list[np.ndarray]:
    order = np.argsort(tasks, kind="stable")
    return np.split(order, np.bincount(tasks, minlength=count).cumsum()[:-1])


def _side_by_side(rows: sparse.csr_array, tasks: np.ndarray, count: int) -> sparse.csr_array:
    """Each row moves to its own task's copy of the columns."""
    n, p = rows.shape
    columns = rows.indices + p * tasks.repeat(np.diff(rows.indptr))
    return sparse.csr_array((rows.data, columns, rows.indptr), (n, p * count))


class OwnRows(Structured):
    """Row i of the design belongs to task `tasks[i]`. Each task has an intercept of its own."""

    def __init__(self, view: View, terms: Terms, tasks: np.ndarray, count: int) -> None:
        self.view, self.terms, self.tasks, self.count = view, terms, tasks, count
        (n, p), loss, own = view.shape, terms.loss, tasks[view.rows]
        y, offsets = terms.y[:, view.rows], terms.offsets(view.rows)
        structure = copy(terms.structure)
        shares, roots = np.bincount(own, view.weights, count), view.root_weights
        self.is_present = shares > 0
        # Projects rows that carry root weights onto their tasks' means.
        averages = sparse.csr_array(
            (roots / shares[own] * view.centre, (own, np.arange(n))), (count, n)
        )
        pooled = loss.first_intercepts(y[0], view.weights, offsets) * view.centre
        self.base, offsets = np.repeat(pooled, count), offsets + pooled
        smooth = Smooth(loss, y, roots, offsets)
        free = sparse.csr_array((roots, (own, np.arange(n))), (count, n))[: count * view.centre]

        if isinstance(view, SparseView):
            self.means = np.broadcast_to(-view.offsets, (count, p))
            matrix = _side_by_side(view.stored.tocsr(), own, count)
        else:
            rows = view.gather(np.arange(p)).T
            self.means = averages @ rows
            rows = rows - roots[:, None] * self.means[own]
            # A column that is constant in a task leaves rounding errors, which must not be fitted.
            spreads = (averages != 0) @ rows**2
            rows *= (spreads > 1e-26 * shares[:, None] * self.means**2)[own] | (not view.centre)
            if isinstance(loss, Squared):
                self.base += (shifts := averages @ smooth.target[0])
                target = smooth.target[0] - roots * shifts[own]
                short, owners, left = _orthogonal_rows(rows, own, count, target)
                smooth = Smooth.of_squares(left[None], max(target @ target - left @ left, 0.0) / 2)
                matrix = orthogonal = _side_by_side(sparse.csr_array(short), owners, count)
                free = sparse.csr_array((0, len(left)))
            else:
                matrix = _side_by_side(sparse.csr_array(rows), own, count)
                if isinstance(structure, Coupled):
                    short, owners, _ = _orthogonal_rows(rows, own, count, roots)
                    orthogonal = _side_by_side(sparse.csr_array(short), owners, count)
            if isinstance(structure, Coupled) or (
                smooth.is_squared and not structure.has_working_sets
            ):
                structure.roots = orthogonal.T
        self.has_intercepts = free.shape[0] > 0
        free = sparse.vstack([free, matrix[:, terms.free].T], "csr")
        self.driver = StructuredPath(
            plain_view(matrix), smooth, free, structure, terms.tol, terms.max_iter
        )

    def point(self, solved: Solved) -> Point:
        coef = self._summed(solved, self.count * self.view.shape[1])[0]
        intercepts = self.base + (solved.effects[: self.count, 0] if self.has_intercepts else 0.0)
        intercepts -= np.einsum("tp,tp->t", self.means, coef.reshape(self.count, -1))
        variables = np.flatnonzero(coef)
        return Point(variables, coef[variables], intercepts, solved.objective, solved.gap)

    def unpenalized_point(self) -> Point:
        view, p, whole = self.view, self.view.shape[1], self.terms
        coef, intercepts, objective, gap = np.zeros((self.count, p)), self.base.copy(), 0.0, 0.0
        weights, columns = view.spread(view.weights), whole.usable
        for task, rows in enumerate(rows_by_task(self.tasks, self.count)):
            if self.is_present[task]:
                own = view.only(rows)
                point = plain_fit(own, whole, columns[columns < p])
                coef[task, point.variables] = point.values / own.scales[point.variables]
                intercepts[task] = point.intercepts[0] + coef[task] @ (view.means - own.means)
                objective += weights[rows].sum() * point.objective
                gap = max(gap, point.gap)
        flat = (coef * view.scales).ravel()
        return Point(flat.nonzero()[0], flat[flat != 0], intercepts, objective, gap)

    def scores(self, points: list[Point], rows: np.ndarray) -> np.ndarray:
        columns, coefs = stack(points, self.view.shape[1])
        tasks = self.tasks[rows]
        scores = np.array([point.intercepts[tasks] for point in points])
        for task, places in enumerate(rows_by_task(tasks, self.count)):
            if len(places):
                own = np.ascontiguousarray(coefs[:, task])
                scores[:, places] += self.view.predict(rows[places], columns, own)
        return scores[:, None] + self.terms.offsets(rows)


def _orthogonal_rows(
    rows: np.ndarray, tasks: np.ndarray, count: int, target: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rotate each task's rows and targets so that at most p orthogonal rows are not zero."""
    # A zero row, so that the stack is never empty.
    parts = [(np.zeros((1, rows.shape[1])), np.zeros(1, np.int64), np.zeros(1))]
    for task, own in enumerate(rows_by_task(tasks, count)):
        if len(own):
            left, values, right = np.linalg.svd(rows[own], full_matrices=False)
            rank = np.count_nonzero(values > 1e-14 * values[0])
            right = right[:rank] * values[:rank, None] * rows[own].any(axis=0)
            parts.append((right, np.full(rank, task), target[own] @ left[:, :rank]))
    short, owners, left = map(np.concatenate, zip(*parts))
    return short, owners, left
