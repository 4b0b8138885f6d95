"""The few columns that a path is solved on, and the choice of solver for them."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from wellposed.designs.sparse import SparseView
from wellposed.kernels.active_set import solve_on_gram
from wellposed.kernels.blas import combine_rows, inner_products
from wellposed.kernels.descent import solve_sparse
from wellposed.kernels.dual_newton import solve_dual
from wellposed.solvers.problem import Problem

_LARGEST_RESCUE = 4000  # columns; a retry on more than this forms no Gram matrix


class WorkingSet(ABC):
    """Some columns of a problem, with the coefficients and residual of its latest solution."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.residual = problem, problem.target
        self.columns, self.coef = np.empty(0, np.int64), np.empty(0)
        self.terms = problem.terms_of(self.columns)
        self.inside = np.zeros(problem.view.shape[1], bool)
        self._factor = np.empty((0, 0))

    def admit(self, new: np.ndarray, spare: np.ndarray) -> None:
        """Bring in new columns. `spare` lists the places of those that may make room."""
        self.inside[new] = True
        self._place(new, spare)
        self.terms = self.problem.terms_of(self.columns)

    def solve(self, l1s: np.ndarray, l2s: np.ndarray, retry: bool) -> np.ndarray:
        """Coefficients for each pair of penalties. A retry takes the most robust solver."""
        m = len(self.columns)
        if not (retry and m <= _LARGEST_RESCUE):
            coefs = self._solve_without_gram(l1s, l2s)
            if coefs is not None:
                return coefs
        gram, problem = self._gram(), self.problem
        if len(self._factor) < m:
            self._factor = np.empty(gram.shape)
        correlations = self.correlate(self.residual[None])[0]
        return solve_on_gram(
            gram, self._factor, self.terms, self.coef, correlations,
            l1s, l2s, problem.target_norm, problem.max_iter,
        )  # fmt: skip

    def objective(self, l1: float, l2: float) -> float:
        """The objective at the current coefficients."""
        squares = self.residual @ self.residual + l2 * self.coef @ self.coef
        return float(squares / 2 + l1 * self.terms.weights @ np.abs(self.coef))

    @abstractmethod
    def residuals(self, coefs: np.ndarray) -> np.ndarray:
        """One residual for each row of coefficients."""

    @abstractmethod
    def correlate(self, residuals: np.ndarray) -> np.ndarray:
        """One row of correlations for each residual."""

    @abstractmethod
    def _place(self, new: np.ndarray, spare: np.ndarray) -> None: ...

    @abstractmethod
    def _gram(self) -> np.ndarray: ...

    @abstractmethod
    def _solve_without_gram(self, l1s: np.ndarray, l2s: np.ndarray) -> np.ndarray | None: ...


class DenseSet(WorkingSet):
    """New columns take the places of spare ones, so the others keep their Gram entries."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._values, self._products = np.empty((0, problem.view.shape[0])), np.empty((0, 0))
        self._known = np.empty(0, bool)

    def _place(self, new: np.ndarray, spare: np.ndarray) -> None:
        m, spare = len(self.columns), spare[: len(new)]
        size = m + len(new) - len(spare)
        self.inside[self.columns[spare]] = False
        if size > m:
            self.columns, self.coef, self._known = (
                _enlarged(old, (size,), np.zeros) for old in (self.columns, self.coef, self._known)
            )
        if size > len(self._values):
            shape = (self._capacity(size), self._values.shape[1])
            self._values = _enlarged(self._values[:m], shape, np.empty)
        places = np.concatenate([spare, np.arange(m, size)])
        self.columns[places], self._known[places] = new, False
        self._values[places] = self.problem.view.gather(new)

    def _capacity(self, size: int) -> int:
        return min(size + size // 2 + 100, len(self.inside))

    def residuals(self, coefs: np.ndarray) -> np.ndarray:
        return self.problem.target - combine_rows(coefs, self._values[: len(self.columns)])

    def correlate(self, residuals: np.ndarray) -> np.ndarray:
        return inner_products(residuals, self._values[: len(self.columns)])

    def _gram(self) -> np.ndarray:
        m, places = len(self.columns), np.flatnonzero(~self._known)
        if m > len(self._products):
            self._products = _enlarged(self._products, (self._capacity(m),) * 2, np.empty)
        rows = self.correlate(self._values[places])
        self._products[places, :m], self._products[:m, places] = rows, rows.T
        self._known[:] = True
        return self._products

    def _solve_without_gram(self, l1s: np.ndarray, l2s: np.ndarray) -> np.ndarray | None:
        problem, m, n = self.problem, len(self.columns), self._values.shape[1]
        if l2s.min() == 0 or np.count_nonzero(self.coef) <= max(1.5 * n, 100):
            return None
        iterations = min(problem.max_iter, 200)
        return solve_dual(
            self._values[:m], problem.target, self.terms, self.residual, l1s, l2s, iterations
        )


class SparseSet(WorkingSet):
    """Kept in order of length, which makes the branches of short sparse loops predictable."""

    def __init__(self, problem: Problem, view: SparseView) -> None:
        super().__init__(problem)
        self.view = view
        self._stored, self._block = view.gather_sparse(self.columns)

    def _place(self, new: np.ndarray, spare: np.ndarray) -> None:
        self.inside[self.columns[spare]] = False
        columns = np.concatenate([np.delete(self.columns, spare), new])
        coef = np.concatenate([np.delete(self.coef, spare), np.zeros(len(new))])
        order = np.argsort(self.view.counts[columns], kind="stable")
        self.columns, self.coef = columns[order], coef[order]
        self._stored, self._block = self.view.gather_sparse(self.columns)

    def residuals(self, coefs: np.ndarray) -> np.ndarray:
        centring = np.outer(coefs @ self._block.offsets, self.view.root_weights)
        return np.ascontiguousarray(self.problem.target + centring - coefs @ self._stored.T)

    def correlate(self, residuals: np.ndarray) -> np.ndarray:
        centring = np.outer(residuals @ self.view.root_weights, self._block.offsets)
        return np.ascontiguousarray(residuals @ self._stored - centring)

    def _gram(self) -> np.ndarray:
        offsets = self._block.offsets
        return (self._stored.T @ self._stored).toarray(order="C") - np.outer(offsets, offsets)

    def _solve_without_gram(self, l1s: np.ndarray, l2s: np.ndarray) -> np.ndarray:
        problem = self.problem
        can_retry = len(self.columns) <= _LARGEST_RESCUE
        iterations = min(problem.max_iter, 100) if can_retry else problem.max_iter
        return solve_sparse(
            self._block, problem.target, self.terms, self.coef, l1s, l2s, problem.tol, iterations
        )


def working_set(problem: Problem) -> WorkingSet:
    view = problem.view
    return SparseSet(problem, view) if isinstance(view, SparseView) else DenseSet(problem)


def _enlarged(old: np.ndarray, shape: tuple[int, ...], make: Any) -> np.ndarray:
    new = make(shape, old.dtype)
    new[tuple(map(slice, old.shape))] = old
    return new
