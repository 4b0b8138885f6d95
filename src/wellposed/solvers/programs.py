"""A path of linear programs, each solved on a small working set of columns."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from wellposed.designs import View
from wellposed.designs.sparse import SparseView
from wellposed.solvers.points import Point
from wellposed.solvers.problem import Problem
from wellposed.solvers.simplex import Program, joined

NOISE = 1e-11  # a cosine that counts as zero
_LEAST_INTAKE = 16  # columns admitted at once; more as the support grows
_LIKELY, _IDLE = 0.95, 0.8  # the pressures above which a column enters, and below which it leaves
_STRIDE, _MOST_STRIDES = 0.75, 20  # toward a distant alpha


class WorkingColumns:
    """Some columns of a view, at unit length: the rows of `block - outer(offsets, root_weights)`.

    `block` is sparse if X is.
    """

    def __init__(self, view: View) -> None:
        self.view, self.features = view, np.empty(0, np.int64)
        self.block, self.offsets = self._fetch(self.features)

    def _fetch(self, features: np.ndarray) -> tuple[Any, np.ndarray]:
        view, norms = self.view, self.view.norms[features]
        if isinstance(view, SparseView):
            block = view.stored[:, features].T
            block.data /= norms.repeat(np.diff(block.indptr))
            return block, view.offsets[features] / norms
        block = view.gather(features)
        block /= norms[:, None]
        return block, np.zeros(len(features))

    def combine(self, factors: np.ndarray) -> np.ndarray:
        """The sum of the columns, each times its factor."""
        return factors @ self.block - factors @ self.offsets * self.view.root_weights

    def add(self, features: np.ndarray) -> None:
        """These must be new."""
        if len(features):
            block, offsets = self._fetch(features)
            self.block = joined([self.block, block], 0)
            self.features = np.concatenate([self.features, features])
            self.offsets = np.concatenate([self.offsets, offsets])

    def keep(self, places: np.ndarray) -> None:
        self.features, self.offsets = self.features[places], self.offsets[places]
        self.block = self.block[places]


class ProgramPath(ABC):
    """Solves for one alpha after another, on the columns that are under pressure to enter."""

    alpha: float  # of the last solution, or at first one that empties the model

    def __init__(self, problem: Problem) -> None:
        self.problem, self.view = problem, problem.view
        self.program, self.columns = Program(problem.max_iter), WorkingColumns(problem.view)
        self.used = np.empty(0, np.int64)  # the features of the last solution and of its dual

    def solve(self, alpha: float, most: float = np.inf) -> Point:
        """The solution, with its gap over all of X, or one on the way with over `most` features."""
        # Strides keep the set small, and take fewer pivots than a leap.
        for _ in range(_MOST_STRIDES):
            if alpha >= _STRIDE * self.alpha or not self._is_crowded(alpha):
                break
            self._begin(_STRIDE * self.alpha)
            self._improve()
            if len(self.used) > most:
                return self._certified()
        self._begin(alpha)
        while self._improve() | self._admit():
            pass
        return self._certified()

    def _is_crowded(self, alpha: float) -> bool:
        entering = np.count_nonzero(self._pressures(alpha) > 1) - len(self.columns.features)
        return bool(entering > 4 * _LEAST_INTAKE)

    def _begin(self, alpha: float) -> None:
        """Let the idle columns go, once they are many, and bring in those that this alpha needs."""
        features = self.columns.features
        if (idle := self._pressures(self.alpha)[features] < _IDLE).sum() > _LEAST_INTAKE:
            self.columns.keep((~idle | np.isin(features, self.used)).nonzero()[0])
        self.alpha = alpha
        self._admit()

    def _admit(self) -> bool:
        """If an outside column's pressure exceeds one, bring in those under most pressure."""
        pressures = self._pressures(self.alpha)
        pressures[self.columns.features] = 0
        if not pressures.max() > 1:
            return False
        likely, intake = (pressures > _LIKELY).nonzero()[0], _LEAST_INTAKE + len(self.used) // 4
        if len(likely) > intake:
            likely = np.sort(likely[pressures[likely].argpartition(-intake)[-intake:]])
        self.columns.add(likely)
        return True

    @abstractmethod
    def _pressures(self, alpha: float) -> np.ndarray:
        """Above one for each feature that makes the last solution wrong at this alpha."""

    @abstractmethod
    def _improve(self) -> bool:
        """Solve on the working set. Returns whether it must be done again, new columns or not."""

    @abstractmethod
    def _certified(self) -> Point:
        """The last solution."""


def shrinkage(pulls: np.ndarray, limits: np.ndarray, noises: Any) -> float:
    """The factor that makes a dual point feasible: no pull above its limit, rounding apart."""
    over = pulls > limits + noises
    return float((limits[over] / (pulls - noises)[over]).min(initial=1.0))


def without_dust(values: np.ndarray, unit: float) -> np.ndarray:
    """A degenerate vertex has coefficients that are zero but for rounding."""
    sizes = np.abs(values)
    return np.where(sizes > 1e-12 * unit + 1e-14 * sizes.max(initial=0.0), values, 0.0)
