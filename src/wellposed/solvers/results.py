"""What `solve` and `path` return, in the user's units."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from wellposed.designs import View
from wellposed.losses import Loss, Multinomial
from wellposed.solvers.points import Point
from wellposed.solvers.problem import Problem


@dataclass(frozen=True)
class Solution:
    """One fit. `gap` bounds its distance from the optimal objective, over the empty model's.

    `status` is `"optimal"` if the gap is within the tolerance, and `"max_iter"` otherwise.
    With several outputs, `coef` is features by outputs and `intercept` has one entry for each.
    """

    coef: np.ndarray
    intercept: Any
    objective: float
    gap: float
    status: str


@dataclass(frozen=True)
class Path:
    """One fit for each alpha, so `path[i]` is a `Solution`.

    Row i of `coefs`, a SciPy sparse array, is `path[i].coef`, flattened column by column.
    """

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
        return _solution(
            coef,
            self.intercepts[index],
            self.objectives[index],
            self.gaps[index],
            self.statuses[index],
        )


def _solution(
    coef: np.ndarray, intercept: Any, objective: float, gap: float, status: str
) -> Solution:
    if np.ndim(intercept):
        return Solution(
            coef.reshape(len(intercept), -1).T, intercept, float(objective), float(gap), status
        )
    return Solution(coef, float(intercept), float(objective), float(gap), status)


def as_path(problems: list[Problem], alphas: np.ndarray, paths: list[list[Point]]) -> Path:
    """The points of one problem, or of several on one view, with their outputs side by side."""
    parts = [
        in_user_units(each.view, each.statement.loss, points, each.statement.bounds)
        for each, points in zip(problems, paths)
    ]
    coefs = parts[0][0] if len(parts) == 1 else sparse.hstack([part[0] for part in parts], "csr")
    intercepts = np.concatenate([part[1] for part in parts], axis=1)
    objectives = np.array([sum(point.objective for point in each) for each in zip(*paths)])
    gaps = [max(point.gap for point in each) for each in zip(*paths)]
    statuses = tuple("optimal" if gap <= problems[0].tol else "max_iter" for gap in gaps)
    intercepts = intercepts[:, 0] if intercepts.shape[1] == 1 else intercepts
    return Path(alphas, coefs, intercepts, objectives, np.array(gaps), statuses)


def in_user_units(
    view: View, loss: Loss, points: list[Point], bounds: tuple[np.ndarray, ...] | None = None
) -> tuple[sparse.csr_array, np.ndarray]:
    """Coefficients and intercepts, with a row for each point."""
    count, width = len(points), len(points[0].intercepts)
    variables = np.concatenate([point.variables for point in points])
    scaled = np.concatenate([point.values for point in points])
    sizes = [len(point.values) for point in points]
    outputs, columns = np.divmod(variables, view.shape[1]) if width > 1 else (0, variables)
    values = scaled / view.scales[columns]
    for side in bounds or ():  # a coefficient at its bound stays exactly on it
        np.copyto(values, side[columns], where=scaled == side[columns] * view.scales[columns])
    cells = np.arange(count).repeat(sizes) * width + outputs
    shifts = np.bincount(cells, values * view.means[columns], count * width).reshape(count, width)
    intercepts = np.array([point.intercepts for point in points]) - shifts
    if isinstance(loss, Multinomial):
        intercepts -= intercepts.mean(axis=1, keepdims=True)
    return sparse.csr_array(
        (values, variables, np.cumsum([0, *sizes])), (count, width * view.shape[1])
    ), intercepts


def as_start(problem: Problem, coef: np.ndarray, intercepts: np.ndarray) -> Point:
    """A feasible point from coefficients given as outputs by features."""
    view, terms = problem.view, problem.terms
    scaled = np.clip((coef * view.scales).ravel() * (terms.norms > 0), terms.lower, terms.upper)
    return Point(
        scaled.nonzero()[0], scaled[scaled != 0], (intercepts + coef @ view.means) * view.centre
    )
