"""Problems whose penalty is not the elastic net: from the user's terms to a path and back."""

from abc import ABC, abstractmethod
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse

from wellposed import checks
from wellposed.designs import View, as_design
from wellposed.designs.dense import DenseView
from wellposed.designs.sparse import SparseView
from wellposed.kernels.groups import Groups, sum_by_row
from wellposed.losses import Loss, Multinomial, Squared
from wellposed.penalties import L1L2, Nuclear, Penalty, SortedL1, TotalVariation
from wellposed.penalties.groups import GroupPenalty, Layout
from wellposed.penalties.task_laplacian import TaskLaplacian
from wellposed.solvers.choice import solve_points
from wellposed.solvers.points import Point, stack
from wellposed.solvers.problem import Problem, Statement
from wellposed.solvers.structured.coupled import Coupled
from wellposed.solvers.structured.disjoint import Disjoint
from wellposed.solvers.structured.fused import Fused
from wellposed.solvers.structured.overlapping import Overlapping
from wellposed.solvers.structured.patch import Smooth
from wellposed.solvers.structured.path import Solved, StructuredPath
from wellposed.solvers.structured.sorted_l1 import Sorted
from wellposed.solvers.structured.structure import Structure

SOLVERS = ("auto", "fista", "ista")
_FEW_SAMPLES = 100  # below which compressing them saves nothing
_SMOOTH_LOSSES = ("squared", "huber", "poisson", "logistic", "multinomial", "squared_hinge")


def as_structure(
    penalty: Penalty, shape: tuple[int, int], outputs: int, names: Any, tasks: int = 1
) -> Structure:
    """The method for this penalty, on a design of this shape or `tasks` copies of its columns."""
    n, p = shape
    if isinstance(penalty, GroupPenalty | L1L2):
        layout = _singletons(penalty, p) if isinstance(penalty, L1L2) else penalty.layout(p, names)
        layout = _across_tasks(layout, p, tasks) if tasks > 1 else layout
        return (Overlapping if layout.overlaps else Disjoint)(penalty, layout)
    if isinstance(penalty, SortedL1):
        return Sorted(penalty.sequence(p * tasks * outputs, n), p * tasks)
    if isinstance(penalty, TaskLaplacian):
        return Coupled(penalty, p, tasks, outputs)
    if isinstance(penalty, TotalVariation) and tasks == 1:
        return Fused(penalty, p)
    structure = Structure(penalty, p, tasks)
    structure.is_rotation_invariant = isinstance(penalty, Nuclear)
    return structure


def _singletons(penalty: L1L2, p: int) -> Layout:
    weights, ratio = penalty.feature_weights(p), penalty.l1_ratio
    is_free = (weights == 0) & (ratio == 1)
    columns = np.flatnonzero(np.isfinite(weights) & ~is_free)
    rows = np.arange(len(columns) + 1)
    groups = Groups(rows, rows[:-1], np.zeros(len(columns)), ratio * weights[columns])
    return Layout(groups, columns, np.flatnonzero(is_free), -1 - columns, False, 1 - ratio)


def _across_tasks(layout: Layout, p: int, tasks: int) -> Layout:
    """Each variable becomes one for each task, in the same groups."""
    (starts, members, weights, l1s), each = layout.groups, np.arange(tasks)
    groups = Groups(
        starts * tasks, (members[:, None] * tasks + each).ravel(), weights, l1s.repeat(tasks)
    )
    columns, free = ((part[:, None] + p * each).ravel() for part in (layout.columns, layout.free))
    return layout._replace(groups=groups, columns=columns, free=free)


@dataclass(frozen=True)
class Terms:
    """A structured problem apart from X, with an entry for every row of the design."""

    y: np.ndarray  # a row for each separate target
    loss: Loss
    offset: np.ndarray | None  # outputs by samples
    structure: Structure
    unpenalized: np.ndarray  # columns
    tol: float
    max_iter: int

    @property
    def outputs(self) -> int:
        return len(self.y) * self.loss.n_outputs(self.y[0])

    @cached_property
    def free(self) -> np.ndarray:
        return np.union1d(self.unpenalized, self.structure.free)

    @property
    def usable(self) -> np.ndarray:
        """The columns that are not left out."""
        return np.union1d(self.structure.columns, self.free)

    def offsets(self, rows: np.ndarray) -> np.ndarray:
        return np.zeros((self.outputs, len(rows))) if self.offset is None else self.offset[:, rows]


def state_structured(
    shape: tuple[int, int],
    names: Any,
    targets: list[Any],
    weights: np.ndarray,
    penalty: Penalty,
    loss: Loss,
    offset: Any,
    unpenalized: Any,
    bounds: Any,
    tol: float,
    max_iter: int,
    solver: str = "auto",
    tasks: int = 1,
) -> Terms:
    """Check the arguments of `solve` besides X. There is one target for each separate output."""
    if not isinstance(penalty, Penalty):
        raise TypeError(f"penalty is {penalty!r}, but must be an instance such as penalties.L1()")
    if bounds is not None:
        raise ValueError("bounds need an L1, L2 or L1L2 penalty, and solver='auto'")
    if loss.name not in _SMOOTH_LOSSES:
        raise ValueError(
            f"the {loss.name} loss has a corner, but {type(penalty).__name__} is solved by "
            "proximal steps, which need a smooth loss such as 'squared_hinge' or 'huber'"
        )
    if solver not in SOLVERS:
        raise ValueError(f"solver is {solver!r}, but must be one of {', '.join(SOLVERS)}")
    (n, p), y = shape, np.array([loss.encode(each, weights) for each in targets])
    if len(y) > 1 and isinstance(loss, Multinomial):
        raise ValueError("the multinomial loss takes one class for each sample")
    outputs = len(y) * loss.n_outputs(y[0])
    structure = as_structure(penalty, shape, outputs, names, tasks)
    structure.solver = solver
    mask = checks.as_column_mask([] if unpenalized is None else unpenalized, "unpenalized", p)
    return Terms(
        y, loss.settled(y.ravel(), np.tile(weights, len(y))),
        None if offset is None else checks.as_offset(offset, n, outputs),
        structure, np.flatnonzero(np.tile(mask, tasks)),
        checks.as_number(tol, "tol", 1e-15, 1), checks.as_count(max_iter, "max_iter", 1),
    )  # fmt: skip


def plain_view(matrix: Any) -> View:
    """A view that is this matrix, dense or sparse, as it stands."""
    n = matrix.shape[0]
    return as_design(matrix * np.sqrt(n)).view(np.ones(n), False, False)


def plain_fit(view: View, terms: Terms, columns: np.ndarray) -> Point:
    """The fit on these columns with no penalty."""
    p, zero = view.shape[1], np.zeros(1)
    weights = None
    if len(columns) < p:
        weights = np.full(p, np.inf)
        weights[columns] = 0.0
    offsets = terms.offsets(np.arange(terms.y.shape[1])).reshape(len(terms.y), -1, terms.y.shape[1])
    points = [
        solve_points(
            Problem(view, Statement(y, terms.loss, offset, weights, tol=terms.tol)), zero, zero
        )[0]
        for y, offset in zip(terms.y, offsets)
    ]
    return Point(
        np.concatenate([point.variables + t * p for t, point in enumerate(points)]),
        np.concatenate([point.values for point in points]),
        np.concatenate([point.intercepts for point in points]),
        sum(point.objective for point in points),
        max(point.gap for point in points),
    )


class Structured(ABC):
    """A problem, posed for the driver. Its points are in the units of `view`."""

    view: View
    terms: Terms
    driver: StructuredPath
    # Intercepts, which the driver's first free columns correct if `has_intercepts`.
    base: np.ndarray
    has_intercepts: bool

    @abstractmethod
    def point(self, solved: Solved) -> Point:
        """Variable `t * p + j` is feature j in output or task t."""

    @abstractmethod
    def unpenalized_point(self) -> Point:
        """The solution at alpha 0."""

    @abstractmethod
    def scores(self, points: list[Point], rows: np.ndarray) -> np.ndarray:
        """By point, output and row of the design."""

    def solve(self, alphas: np.ndarray) -> tuple[list[Point], list[Solved | None]]:
        """For decreasing alphas: the points, and the driver's results, or None at alpha 0."""
        solved = self.driver.solve(alphas[alphas > 0])
        points = [self.point(each) for each in solved]
        if zeros := len(alphas) - len(solved):
            points += [self.unpenalized_point()] * zeros
        return points, [*solved, *[None] * zeros]

    def _summed(self, solved: Solved, count: int) -> np.ndarray:
        """Outputs by the design's columns, with latent parts and unpenalized effects added up."""
        sums = sum_by_row(solved.coef, self.driver.structure.columns[solved.variables], count)
        free = self.terms.free
        sums[:, free] += solved.effects[len(solved.effects) - len(free) :].T
        return sums


class Shared(Structured):
    """All outputs have the same samples. `n_points` is the length of the coming path."""

    def __init__(self, view: View, terms: Terms, n_points: int) -> None:
        self.view, self.terms, loss, structure = view, terms, terms.loss, terms.structure
        (n, p), rows, self.basis = view.shape, view.rows, None
        y, offsets = terms.y[:, rows], terms.offsets(rows)
        if isinstance(loss, Squared):
            parts = [
                view.transform_target(each)
                for each in terms.y - (0 if terms.offset is None else terms.offset)
            ]
            self.base = np.array([mean for _, mean in parts])
            smooth = Smooth.of_squares(np.array([target for target, _ in parts]), 0.0)
        else:
            pairs = zip(y, offsets.reshape(len(y), -1, n))
            self.base = view.centre * np.concatenate(
                [loss.first_intercepts(a, view.weights, b) for a, b in pairs]
            )
            smooth = Smooth(loss, y, view.root_weights, offsets + self.base[:, None])
            if loss.is_likelihood and len(terms.free):
                # Raises if these columns alone separate the classes.
                plain_fit(view, terms, terms.free)
        self._idle = np.flatnonzero((view.norms == 0) & structure.has_working_sets)
        self.has_intercepts = view.centre and (
            isinstance(view, SparseView) or not smooth.is_squared
        )
        free = np.vstack([view.root_weights[None][: self.has_intercepts], view.gather(terms.free)])

        if isinstance(view, DenseView):
            structure = copy(structure)
            is_worth = p <= 50 + 20 * n_points or not structure.has_working_sets
            if smooth.is_squared and n >= max(2 * p, _FEW_SAMPLES) and len(free) == 0 and is_worth:
                view, smooth, free = *_compressed(view, smooth), np.empty((0, p))
            is_turned = structure.is_rotation_invariant and (p > n or n_points > 1)
            if isinstance(structure, Coupled) or is_turned:
                left, values, right = linalg.svd(view.gather(np.arange(p)), full_matrices=False)
                self.basis, view = left, plain_view(right.T * values)
                structure.columns = np.arange(len(values))
                structure.roots = sparse.diags_array(values, format="csr")
        self.driver = StructuredPath(view, smooth, free, structure, terms.tol, terms.max_iter)

    def point(self, solved: Solved) -> Point:
        view, intercepts = self.view, self.base
        if self.basis is not None:
            short = sum_by_row(solved.coef, solved.variables, self.basis.shape[1])
            sums = short @ self.basis.T * (view.norms > 0)
            sums[:, self.terms.free] += solved.effects[self.has_intercepts :].T
        else:
            sums = self._summed(solved, view.shape[1])
            sums[:, self._idle] = 0.0  # constant columns, where splitting leaves rounding errors
        if self.has_intercepts:
            intercepts = intercepts + solved.effects[0]
        if isinstance(view, SparseView):
            columns = self.driver.structure.columns[solved.variables]
            intercepts = intercepts + view.offsets[columns] @ solved.coef
        variables = np.flatnonzero(sums != 0)
        return Point(variables, sums.ravel()[variables], intercepts, solved.objective, solved.gap)

    def unpenalized_point(self) -> Point:
        return plain_fit(self.view, self.terms, self.terms.usable)

    def scores(self, points: list[Point], rows: np.ndarray) -> np.ndarray:
        columns, coefs = stack(points, self.view.shape[1])
        scores = self.view.predict(
            rows, columns, coefs.reshape(coefs.shape[0] * coefs.shape[1], -1)
        )
        scores = scores.reshape(len(points), -1, len(rows)) + self.terms.offsets(rows)
        return scores + np.array([point.intercepts for point in points])[:, :, None]


def _compressed(view: DenseView, smooth: Smooth) -> tuple[View, Smooth]:
    """A square problem with the same loss, up to a constant."""
    gram, p, target = view.gram(), view.shape[1], smooth.target
    gram.flat[:: p + 1] += view.norms == 0
    factor, failure = linalg.lapack.dpotrf(gram, clean=True)
    has_lost_digits = failure or (factor.diagonal() < 1e-3 * view.norms).any()
    if has_lost_digits:  # by squaring
        augmented = np.vstack([view.gather(np.arange(p)), target]).T
        whole = linalg.qr(augmented, mode="r", overwrite_a=True)[0]
        factor, short = whole[:p, :p], whole[:p, p:].T
    else:
        pulls = view.correlate_rows(target).T
        short = linalg.solve_triangular(factor, pulls, trans="T").T
    constant = max(np.vdot(target, target) - np.vdot(short, short), 0.0) / 2
    square = plain_view(factor * (view.norms > 0))
    return square, Smooth.of_squares(np.ascontiguousarray(short), constant)
