"""Paths of structured penalties in the user's units, with what they chose."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from wellposed.penalties.groups import GroupL2, LatentGroupL2
from wellposed.solvers.points import Point
from wellposed.solvers.results import Path, Solution, in_user_units
from wellposed.solvers.structured.path import Solved
from wellposed.solvers.structured.problem import Structured


@dataclass(frozen=True)
class GroupSolution(Solution):
    """A fit with a group penalty. `groups` lists the labels of the groups that are not zero.

    `parts` maps each of those labels to the group's columns and its coefficients in them. For
    `LatentGroupL2` these are the latent parts, which add up to `coef` in the groups' features.
    """

    groups: list[Any]
    parts: dict[Any, tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class GroupPath(Path):
    """A `Path` of `GroupSolution`s. Its `parts` have a row for each alpha and output.

    Entry k of a row belongs to feature `part_columns[k]` in group `labels[part_groups[k]]`.
    """

    labels: list[Any]
    part_groups: np.ndarray
    part_columns: np.ndarray
    parts: sparse.csr_array

    def __getitem__(self, index: int) -> GroupSolution:
        fit, index = super().__getitem__(index), range(len(self))[index]
        outputs = self.parts.shape[0] // len(self)
        values = self.parts[index * outputs : (index + 1) * outputs].toarray().T
        values = values if fit.coef.ndim > 1 else values[:, 0]
        parts = {}
        for group in np.unique(self.part_groups[values.nonzero()[0]]):
            own = slice(*self.part_groups.searchsorted([group, group + 1]))
            parts[self.labels[group]] = self.part_columns[own], values[own]
        return GroupSolution(**vars(fit), groups=list(parts), parts=parts)


def as_structured_path(
    problem: Structured,
    alphas: np.ndarray,
    points: list[Point],
    solved: list[Solved | None],
    names: Any,
) -> Path:
    view, terms, count, width = problem.view, problem.terms, len(points), len(points[0].intercepts)
    p, (coefs, intercepts) = view.shape[1], in_user_units(view, terms.loss, points)
    gaps = np.array([point.gap for point in points])
    is_heuristic = not terms.structure.is_certified or any(
        each and each.clusters is not None for each in solved
    )
    statuses = tuple(
        "max_iter" if not gap <= terms.tol else "heuristic" if is_heuristic else "optimal"
        for gap in gaps
    )
    path = Path(
        alphas, coefs, intercepts[:, 0] if width == 1 else intercepts,
        np.array([point.objective for point in points]),
        gaps if terms.structure.is_certified else gaps * np.nan, statuses,
    )  # fmt: skip
    penalty = terms.structure.penalty
    if not isinstance(penalty, GroupL2 | LatentGroupL2):
        return path
    membership = penalty.membership(p, names)
    groups = np.arange(len(penalty.labels)).repeat(membership.sizes)
    parts = sparse.csr_array(coefs.reshape(count * width, p))[:, membership.members]
    if penalty.is_latent:
        parts = _latent_parts(problem, solved, groups * p + membership.members, parts)
    return GroupPath(
        **vars(path),
        labels=penalty.labels,
        part_groups=groups,
        part_columns=membership.members,
        parts=parts,
    )


def _latent_parts(
    problem: Structured, solved: list[Solved | None], keys: np.ndarray, whole: sparse.csr_array
) -> sparse.csr_array:
    """`keys` are `group * p + column`, and `whole` has each group's columns of the coefficients."""
    structure: Any = problem.terms.structure
    p, width = problem.view.shape[1], len(problem.base)
    tasks, columns = np.divmod(structure.columns, p)
    groups = structure.places.repeat(np.diff(structure.groups.starts))
    places = keys.searchsorted(groups * p + columns)
    entries = []
    for index, each in enumerate(solved):
        if each is None:
            continue
        variables, outputs = (each.coef * (groups[each.variables, None] >= 0)).nonzero()
        values, variables = each.coef[variables, outputs], each.variables[variables]
        values = values / problem.view.scales[columns[variables]]
        entries.append((values, index * width + outputs + tasks[variables], places[variables]))
    # Unpenalized features, and all features at alpha 0, go to the first group that holds them.
    firsts = np.unique(keys % p, return_index=True)[1]
    rest = whole[:, firsts].tocoo()
    is_free = np.isin(keys[firsts] % p, structure.free)[rest.col]
    is_free |= np.array([each is None for each in solved])[rest.row // width]
    entries.append((rest.data[is_free], rest.row[is_free], firsts[rest.col[is_free]]))
    values, rows, places = map(np.concatenate, zip(*entries))
    return sparse.csr_array((values, (rows, places)), whole.shape)
