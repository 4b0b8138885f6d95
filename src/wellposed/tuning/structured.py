"""A smooth loss with any other penalty than the elastic net, as a family that can be tuned."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from wellposed.designs import View
from wellposed.losses import Squared
from wellposed.penalties import Norm
from wellposed.solvers.grid import geometric_grid
from wellposed.solvers.results import Path
from wellposed.solvers.structured.problem import Structured, Terms
from wellposed.solvers.structured.results import as_structured_path
from wellposed.tuning.family import Family, Fits, Task
from wellposed.tuning.grids import lengthened

Poser = Callable[[View, Terms], Structured]
_PROBES = 8


class StructuredFits(Fits):
    def __init__(self, problem: Structured, alphas: np.ndarray, pose: Poser, names: Any) -> None:
        self.problem, self.alphas, self.pose, self.names = problem, alphas, pose, names
        self.points, self.solved = problem.solve(alphas)
        self.problems = [problem.driver]  # which counts its rounds

    def clusters(self, index: int) -> np.ndarray | None:
        """Each task's cluster, if they were learned."""
        return getattr(self.solved[index], "clusters", None)

    def as_path(self) -> Path:
        return as_structured_path(self.problem, self.alphas, self.points, self.solved, self.names)

    def scores(self, rows: np.ndarray) -> np.ndarray:
        return self.problem.scores(self.points, rows)

    def sizes(self) -> np.ndarray | None:
        if not self.problem.terms.structure.has_working_sets:
            return None
        p = self.problem.view.shape[1]
        return np.array([len(np.unique(point.variables % p)) for point in self.points])

    def degrees_of_freedom(self) -> np.ndarray:
        problem = self.problem
        found: list[Any] = [
            problem.driver.degrees_of_freedom(*each)
            for each in zip(filter(None, self.solved), self.alphas)
        ]
        if None in found:
            return self._probed_degrees_of_freedom()
        intercepts = len(problem.base) * problem.view.centre
        unpenalized = [len(point.values) + intercepts for point in self.points[len(found) :]]
        return np.append(np.add(found, intercepts * (not problem.has_intercepts)), unpenalized)

    def _probed_degrees_of_freedom(self) -> np.ndarray:
        """An estimate: how much of a small random offset the fit takes back."""
        view, terms, rng = self.problem.view, self.problem.terms, np.random.default_rng(0)
        rows, scores, total = view.rows, self.scores(view.rows), np.zeros(len(self.alphas))
        offset = terms.offsets(np.arange(terms.y.shape[1]))
        size = 1e-3 * (
            (terms.y[:, rows].std(axis=1).min() or 1.0) if isinstance(terms.loss, Squared) else 1.0
        )
        for _ in range(_PROBES):
            signs = rng.choice([-1.0, 1.0], offset.shape)
            moved = self.pose(view, replace(terms, offset=offset + size * signs))
            change = moved.scores(moved.solve(self.alphas)[0], rows) - scores
            total += np.sum(1 - change * signs[:, rows] / size, axis=(1, 2))
        return total / _PROBES


class StructuredFamily(Family):
    def __init__(self, task: Task, view: View, terms: Terms, pose: Poser, names: Any) -> None:
        self.task, self.view, self.terms, self.pose, self.names = task, view, terms, pose, names
        self.n_features = len(np.union1d(terms.structure.columns, terms.free))

    @cached_property
    def _whole(self) -> Structured:
        return self.pose(self.view, self.terms)

    def release(self) -> None:
        self.__dict__.pop("_whole", None)

    def grid(self) -> tuple[np.ndarray, float]:
        structure, top = self.terms.structure, self._whole.driver.alpha_max()
        n, p = self.view.shape
        norms = self.view.norms[np.unique(structure.columns % p)]  # each task has p variables
        if structure.has_working_sets or isinstance(structure.penalty, Norm):
            grid = geometric_grid(top, 100 if structure.has_working_sets else 30, 0.01)
            grid = lengthened(grid, norms, n, self.size_at if structure.has_working_sets else None)
            return grid, 1e-3 * grid[-1]
        grid = lengthened(geometric_grid(top, 21, 1e-5), norms, n, power=2)
        return grid, 1e-5 * grid[-1]

    def fit(self, alphas: np.ndarray, train: np.ndarray | None = None) -> StructuredFits:
        problem = self._whole if train is None else self.pose(self.view.only(train), self.terms)
        return StructuredFits(problem, alphas, self.pose, self.names)
