"""Working sets for the squared loss, and the choice among its three solvers."""

from abc import abstractmethod

import numpy as np

from wellposed.designs.sparse import SparseView, kernel_columns
from wellposed.kernels.active_set import solve_on_gram, store_products
from wellposed.kernels.blas import combine_rows, inner_products
from wellposed.kernels.descent import solve_sparse
from wellposed.kernels.dual_newton import solve_dual
from wellposed.kernels.face import empty_face, enlarged
from wellposed.solvers.points import Point
from wellposed.solvers.problem import Problem, square_losses
from wellposed.solvers.working_set import Attempt, WorkingSet

_LARGEST_RETRY = 4000  # columns; a retry on more than this forms no Gram matrix
_LARGEST_SPARSE_GRAM = 2500  # columns; descent is faster on more


def is_crowded(coef: np.ndarray, length: int, l2s: np.ndarray) -> bool:
    """Whether the dual, on columns of this length, is the smaller problem."""
    support = np.count_nonzero(coef) or len(coef) // 2
    return bool(support > max(1.3 * length, 100) and l2s.min() > 0)


class LeastSquaresSet(WorkingSet):
    """Keeps the Gram matrix and its factor from one attempt to the next."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.target = problem.null.residual
        self._gram, self._face, self._known = np.empty((0, 0)), empty_face(0), np.empty(0, np.int64)

    def begin(self, start: Point) -> None:
        super().begin(start)
        self.intercepts = self.problem.null.intercepts
        self.residual = self.residuals(self.coef[None])[0]

    def attempt(self, l1s: np.ndarray, l2s: np.ndarray, retry: bool) -> Attempt:
        coefs = self._solve(l1s, l2s, retry)
        residuals = self.residuals(coefs)
        losses = square_losses(np.einsum("ij,ij->i", residuals, residuals))
        certificates = self.problem.certify(
            self.terms, coefs, self.correlate(residuals), losses, l1s, l2s
        )
        return Attempt(
            coefs, self.intercepts[None].repeat(len(l1s), 0), residuals, losses, certificates
        )

    def adopt(self, attempt: Attempt, row: int) -> None:
        # Rounding can wreck the dual method. An objective above the empty model's gives that away.
        if (
            attempt.certificates.objectives[row] <= 2 * self.problem.null.loss
            or attempt.certificates.gaps[row] < 0.1
        ):
            super().adopt(attempt, row)

    def _solve(self, l1s: np.ndarray, l2s: np.ndarray, retry: bool) -> np.ndarray:
        problem, m = self.problem, len(self.variables)
        without_gram = self._gram_is_slower(l2s) and not (retry and m <= _LARGEST_RETRY)
        if retry or without_gram:
            self._face.state[0] = 0  # forget the factor
        if without_gram:
            return self._solve_without_gram(l1s, l2s)
        if m > len(self._gram):
            old, self._gram = self._gram, np.empty((self._capacity(),) * 2)
            self._gram[: len(old), : len(old)] = old
            self._face = enlarged(self._face, len(self._gram))
        known = np.concatenate([self._known, np.full(m - len(self._known), -1)])
        places = (known != self.variables).nonzero()[0]
        products, self._known = self._products(places), self.variables.copy()
        store_products(self._gram, places, products[:-1])
        return solve_on_gram(
            self._gram, self._face, self.terms, self.coef, products[-1],
            l1s, l2s, np.sqrt(2 * problem.null.loss), problem.max_iter,
        )  # fmt: skip

    def _capacity(self) -> int:
        """Generous while that is cheap: untouched pages cost nothing, except under a memory cap."""
        m, (n, p) = len(self.variables), self.problem.view.shape
        return min(max(m + min(m // 2, 1000) + 200, min(n * 5 // 4, 8 * m, 2500)), p)

    @abstractmethod
    def residuals(self, coefs: np.ndarray) -> np.ndarray:
        """One residual for each row of coefficients."""

    @abstractmethod
    def correlate(self, residuals: np.ndarray) -> np.ndarray:
        """One row of correlations for each residual."""

    @abstractmethod
    def _products(self, places: np.ndarray) -> np.ndarray:
        """These rows of the Gram matrix, and then the correlations of the present residual."""

    @abstractmethod
    def _gram_is_slower(self, l2s: np.ndarray) -> bool: ...

    @abstractmethod
    def _solve_without_gram(self, l1s: np.ndarray, l2s: np.ndarray) -> np.ndarray: ...


class DenseSet(LeastSquaresSet):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._values = self._room = np.empty((0, problem.view.shape[0]))

    def _load(self, places: np.ndarray) -> None:
        if len(self.variables) > len(self._room):
            self._room = np.empty((self._capacity(), self._room.shape[1]))
            self._room[: len(self._values)] = self._values
        self._values = self._room[: len(self.variables)]
        self._values[places] = self.problem.view.gather(self.variables[places])

    def residuals(self, coefs: np.ndarray) -> np.ndarray:
        return self.target - combine_rows(coefs, self._values)

    def correlate(self, residuals: np.ndarray) -> np.ndarray:
        return inner_products(residuals, self._values)

    def _products(self, places: np.ndarray) -> np.ndarray:
        return self.correlate(np.concatenate([self._values[places], self.residual[None]]))

    def _gram_is_slower(self, l2s: np.ndarray) -> bool:
        return is_crowded(self.coef, len(self.residual), l2s)

    def _solve_without_gram(self, l1s: np.ndarray, l2s: np.ndarray) -> np.ndarray:
        target, iterations = self.target, min(self.problem.max_iter, 200)
        return solve_dual(self._values, target, self.terms, self.residual, l1s, l2s, iterations)


class SparseSet(LeastSquaresSet):
    def __init__(self, problem: Problem, view: SparseView) -> None:
        super().__init__(problem)
        self.view = view
        self._load(self.variables)

    def _load(self, places: np.ndarray) -> None:
        self._stored = self.view.stored[:, self.variables]
        self._offsets = self.view.offsets[self.variables]

    def residuals(self, coefs: np.ndarray) -> np.ndarray:
        centring = np.outer(coefs @ self._offsets, self.view.root_weights)
        return np.ascontiguousarray(self.target + centring - coefs @ self._stored.T)

    def correlate(self, residuals: np.ndarray) -> np.ndarray:
        centring = np.outer(residuals @ self.view.root_weights, self._offsets)
        return np.ascontiguousarray(residuals @ self._stored - centring)

    def _products(self, places: np.ndarray) -> np.ndarray:
        products = (self._stored[:, places].T @ self._stored).toarray(order="C")
        products -= np.outer(self._offsets[places], self._offsets)
        return np.concatenate([products, self.correlate(self.residual[None])])

    def _gram_is_slower(self, l2s: np.ndarray) -> bool:
        return len(self.variables) > _LARGEST_SPARSE_GRAM

    def _solve_without_gram(self, l1s: np.ndarray, l2s: np.ndarray) -> np.ndarray:
        problem, can_retry = self.problem, len(self.variables) <= _LARGEST_RETRY
        iterations = min(problem.max_iter, 100) if can_retry else problem.max_iter
        # In order of length, the branches of the short sparse loops become predictable.
        order = np.argsort(np.diff(self._stored.indptr), kind="stable")
        block = kernel_columns(self._stored[:, order], self._offsets[order])
        terms, coefs = problem.terms_of(self.variables[order]), np.empty((len(l1s), len(order)))
        coefs[:, order] = solve_sparse(
            block, self.target, terms, self.coef[order], l1s, l2s, problem.tol, iterations
        )
        return coefs
