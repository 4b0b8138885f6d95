"""The few variables that a path is solved on."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from wellposed.kernels.optimality import Certificates, Losses
from wellposed.solvers.points import Point
from wellposed.solvers.problem import Problem


class Attempt(NamedTuple):
    """Solutions on a working set, one row for each pair of penalties."""

    coefs: np.ndarray
    intercepts: np.ndarray
    residuals: np.ndarray
    losses: Losses
    certificates: Certificates  # which hold if no variable outside the set is a violator


class WorkingSet(ABC):
    """Some variables of a problem, with the solution that the next attempt starts from.

    New variables take the places of spare ones, so what is known of the others stays valid.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.residual = problem.null.residual
        self.intercepts = problem.null.intercepts
        self.variables, self.coef = np.empty(0, np.int64), np.empty(0)
        self.terms = problem.terms_of(self.variables)
        self.inside = np.zeros(len(problem.terms.norms), bool)

    def begin(self, start: Point) -> None:
        self.admit(start.variables, np.empty(0, np.int64))
        self.coef[:], self.intercepts = start.values, start.intercepts

    def admit(self, new: np.ndarray, spare: np.ndarray) -> None:
        """Bring in new variables. `spare` lists the places of those that may make room."""
        m, places = len(self.variables), spare[: len(new)]
        self.inside[self.variables[places]], self.inside[new] = False, True
        if extra := len(new) - len(places):
            places = np.concatenate([places, np.arange(m, m + extra)])
            self.variables = np.concatenate([self.variables, new[-extra:]])
            self.coef = np.concatenate([self.coef, np.zeros(extra)])
        self.variables[places] = new
        self.terms = self.problem.terms_of(self.variables)
        self._load(places)

    def adopt(self, attempt: Attempt, row: int) -> None:
        """Start from this solution next."""
        self.coef, self.intercepts = attempt.coefs[row].copy(), attempt.intercepts[row]
        self.residual = attempt.residuals[row]

    @abstractmethod
    def attempt(self, l1s: np.ndarray, l2s: np.ndarray, retry: bool) -> Attempt:
        """Solve for each pair of penalties. A retry takes the most robust method."""

    def sketch(self, l1s: np.ndarray, l2s: np.ndarray) -> Attempt:
        """An attempt that may stop early, where that saves time."""
        return self.attempt(l1s, l2s, False)

    @abstractmethod
    def _load(self, places: np.ndarray) -> None:
        """Fetch the columns that are new in these places."""
