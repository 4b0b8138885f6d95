"""The few columns that a path is solved on, and the choice of solver for them."""

from abc import ABC, abstractmethod

import numpy as np

from wellposed.designs.sparse import SparseView
from wellposed.kernels.active_set import empty_face, solve_on_gram, store_products
from wellposed.kernels.blas import combine_rows, inner_products
from wellposed.kernels.descent import solve_sparse
from wellposed.kernels.dual_newton import solve_dual
from wellposed.solvers.problem import Problem

_LARGEST_RETRY = 4000  # columns; a retry on more than this forms no Gram matrix
_LARGEST_SPARSE_GRAM = 1500  # columns; descent is faster on more


class WorkingSet(ABC):
    """Some columns of a problem, with the coefficients and residual of its latest solution.

    New columns take the places of spare ones, so the others keep their Gram entries and factor.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.residual = problem, problem.target
        self.columns, self.coef = np.empty(0, np.int64), np.empty(0)
        self.terms = problem.terms_of(self.columns)
        self.inside = np.zeros(problem.view.shape[1], bool)
        self._gram, self._face, self._new = np.empty((0, 0)), empty_face(0), np.empty(0, bool)

    def admit(self, new: np.ndarray, spare: np.ndarray) -> None:
        """Bring in new columns. `spare` lists the places of those that may make room."""
        m, places = len(self.columns), spare[: len(new)]
        self.inside[self.columns[places]], self.inside[new] = False, True
        if extra := len(new) - len(places):
            places = np.concatenate([places, np.arange(m, m + extra)])
            self.columns = np.concatenate([self.columns, new[-extra:]])
            self.coef = np.concatenate([self.coef, np.zeros(extra)])
            self._new = np.concatenate([self._new, np.ones(extra, bool)])
        self.columns[places], self._new[places] = new, True
        self.terms = self.problem.terms_of(self.columns)
        self._load(places)

    def solve(self, l1s: np.ndarray, l2s: np.ndarray, retry: bool) -> np.ndarray:
        """Coefficients for each pair of penalties. A retry takes the most robust solver."""
        problem, m = self.problem, len(self.columns)
        without_gram = self._gram_is_slower(l2s) and not (retry and m <= _LARGEST_RETRY)
        if retry or without_gram:
            self._face.state[0] = 0  # forget the factor
        if without_gram:
            return self._solve_without_gram(l1s, l2s)
        if m > len(self._gram):
            old, self._gram = self._gram, np.empty((self._capacity(),) * 2)
            self._gram[: len(old), : len(old)] = old
            self._face = empty_face(len(self._gram), self._face)
        if len(places := self._new.nonzero()[0]):
            store_products(self._gram, places, self._products(places))
            self._new[:] = False
        return solve_on_gram(
            self._gram, self._face, self.terms, self.coef, self.correlate(self.residual[None])[0],
            l1s, l2s, problem.target_norm, problem.max_iter,
        )  # fmt: skip

    def objective(self, l1: float, l2: float) -> float:
        """The objective at the current coefficients."""
        squares = self.residual @ self.residual + l2 * self.coef @ self.coef
        return float(squares / 2 + l1 * self.terms.weights @ np.abs(self.coef))

    def _capacity(self) -> int:
        """Generous, since pages that are never touched cost nothing and copying does."""
        m, (n, p) = len(self.columns), self.problem.view.shape
        return min(max(m * 3 // 2 + 200, min(n * 5 // 4, 8 * m)), p)

    @abstractmethod
    def residuals(self, coefs: np.ndarray) -> np.ndarray:
        """One residual for each row of coefficients."""

    @abstractmethod
    def correlate(self, residuals: np.ndarray) -> np.ndarray:
        """One row of correlations for each residual."""

    @abstractmethod
    def _load(self, places: np.ndarray) -> None:
        """Fetch the columns that are new in these places."""

    @abstractmethod
    def _products(self, places: np.ndarray) -> np.ndarray:
        """These rows of the Gram matrix."""

    @abstractmethod
    def _gram_is_slower(self, l2s: np.ndarray) -> bool: ...

    @abstractmethod
    def _solve_without_gram(self, l1s: np.ndarray, l2s: np.ndarray) -> np.ndarray: ...


class DenseSet(WorkingSet):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._values = self._room = np.empty((0, problem.view.shape[0]))

    def _load(self, places: np.ndarray) -> None:
        if len(self.columns) > len(self._room):
            self._room = np.empty((self._capacity(), self._room.shape[1]))
            self._room[: len(self._values)] = self._values
        self._values = self._room[: len(self.columns)]
        self._values[places] = self.problem.view.gather(self.columns[places])

    def residuals(self, coefs: np.ndarray) -> np.ndarray:
        return self.problem.target - combine_rows(coefs, self._values)

    def correlate(self, residuals: np.ndarray) -> np.ndarray:
        return inner_products(residuals, self._values)

    def _products(self, places: np.ndarray) -> np.ndarray:
        return self.correlate(self._values[places])

    def _gram_is_slower(self, l2s: np.ndarray) -> bool:
        crowded = np.count_nonzero(self.coef) > max(1.3 * len(self.residual), 100)
        return bool(crowded and l2s.min() > 0)

    def _solve_without_gram(self, l1s: np.ndarray, l2s: np.ndarray) -> np.ndarray:
        target, iterations = self.problem.target, min(self.problem.max_iter, 200)
        return solve_dual(self._values, target, self.terms, self.residual, l1s, l2s, iterations)


class SparseSet(WorkingSet):
    def __init__(self, problem: Problem, view: SparseView) -> None:
        super().__init__(problem)
        self.view = view
        self._load(self.columns)

    def _load(self, places: np.ndarray) -> None:
        self._stored, self._offsets = (
            self.view.stored[:, self.columns],
            self.view.offsets[self.columns],
        )

    def residuals(self, coefs: np.ndarray) -> np.ndarray:
        centring = np.outer(coefs @ self._offsets, self.view.root_weights)
        return np.ascontiguousarray(self.problem.target + centring - coefs @ self._stored.T)

    def correlate(self, residuals: np.ndarray) -> np.ndarray:
        centring = np.outer(residuals @ self.view.root_weights, self._offsets)
        return np.ascontiguousarray(residuals @ self._stored - centring)

    def _products(self, places: np.ndarray) -> np.ndarray:
        products = (self._stored[:, places].T @ self._stored).toarray(order="C")
        return products - np.outer(self._offsets[places], self._offsets)

    def _gram_is_slower(self, l2s: np.ndarray) -> bool:
        return len(self.columns) > _LARGEST_SPARSE_GRAM

    def _solve_without_gram(self, l1s: np.ndarray, l2s: np.ndarray) -> np.ndarray:
        problem, can_retry = self.problem, len(self.columns) <= _LARGEST_RETRY
        iterations = min(problem.max_iter, 100) if can_retry else problem.max_iter
        # In order of length, the branches of the short sparse loops become predictable.
        order = np.argsort(np.diff(self._stored.indptr), kind="stable")
        columns, coefs = self.columns[order], np.empty((len(l1s), len(order)))
        coefs[:, order] = solve_sparse(
            self.view.gather_sparse(columns), problem.target, problem.terms_of(columns),
            self.coef[order], l1s, l2s, problem.tol, iterations,
        )  # fmt: skip
        return coefs


def working_set(problem: Problem) -> WorkingSet:
    view = problem.view
    return SparseSet(problem, view) if isinstance(view, SparseView) else DenseSet(problem)
