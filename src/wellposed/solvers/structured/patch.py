"""A smooth loss as a function of a few variables, for the solvers of structured penalties.

Scores and residuals are outputs by samples, and carry their view's root weights. Coefficients are
variables by outputs, with the unpenalized variables first.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from wellposed.kernels.blas import combine_rows, inner_products
from wellposed.kernels.groups import sum_by_row
from wellposed.kernels.losses import evaluate, new_state
from wellposed.kernels.optimality import EPSILON
from wellposed.losses import Loss, Multinomial, Squared


class Smooth:
    """The weighted mean of a loss, summed over separate targets, which are the rows of y."""

    def __init__(self, loss: Loss, y: np.ndarray, roots: np.ndarray, offsets: np.ndarray) -> None:
        self.is_squared, self.is_coupled = isinstance(loss, Squared), isinstance(loss, Multinomial)
        self.roots, self.offsets, self.outputs = roots, offsets, len(offsets)
        self.constant = 0.0  # the part of the loss that no coefficient can change
        self.length = 0.0  # of the empty model's residual, once that is known, like its loss
        self.null_loss = 0.0
        if self.is_squared:
            self.target = (y - offsets) * roots
        else:
            self._targets, self._weights = loss.targets(y.ravel()), np.tile(roots**2, len(y))

    @staticmethod
    def of_squares(target: np.ndarray, constant: float) -> "Smooth":
        smooth = Smooth(Squared(), target, np.ones(target.shape[1]), np.zeros(target.shape))
        smooth.constant = constant
        return smooth

    def at(self, scores: np.ndarray) -> tuple[float, np.ndarray, np.ndarray | None]:
        """The loss less `constant`, the residual, and curvatures unless they are all one."""
        if self.is_squared:
            residual = self.target - scores
            return np.vdot(residual, residual) / 2, residual, None
        plain = (scores / self.roots + self.offsets).reshape(-1, len(self._weights))
        evaluate(self._targets, found := new_state(plain))
        residual = found.residuals.reshape(scores.shape) * self.roots
        return found.values @ self._weights, residual, found.curvatures.reshape(scores.shape)

    def residual(self, scores: np.ndarray) -> np.ndarray:
        return self.target - scores if self.is_squared else self.at(scores)[1]


class State(NamedTuple):
    coef: np.ndarray
    loss: float
    residual: np.ndarray
    curvatures: np.ndarray | None


def uncancelled(sums: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Sums of columns, with zero for those that are rounding beside their terms' summed norms."""
    return sums * (np.vecdot(sums, sums) > (1e-13 * sizes) ** 2)[:, None]


def dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


class Patch:
    """Variable k is the column `block[rows[k]]`, or `block[k]` if `rows` is None."""

    def __init__(
        self, smooth: Smooth, block: Any, rows: np.ndarray | None, norms: np.ndarray, free: int
    ) -> None:
        self.smooth, self.block, self.rows, self.free = smooth, block, rows, free
        self.norms = norms  # by variable
        self.metric: Any = None  # kept for `splitting`
        self.is_dense = isinstance(block, np.ndarray)

    @cached_property
    def _transpose(self) -> Any:
        return self.block.T

    @cached_property
    def squares(self) -> Any:
        return self.block * self.block

    @cached_property
    def free_columns(self) -> Any:
        return self.block[: self.free]

    def forward(self, coef: np.ndarray) -> np.ndarray:
        if self.rows is None:
            sums = np.ascontiguousarray(coef.T)
        else:
            sums = sum_by_row(coef, self.rows, self.block.shape[0])
        if self.is_dense:
            return combine_rows(sums, self.block)
        return np.ascontiguousarray((self._transpose @ sums.T).T)

    def adjoint(self, residual: np.ndarray) -> np.ndarray:
        pulls = self.block @ residual.T
        return pulls if self.rows is None else pulls[self.rows]

    def at(self, coef: np.ndarray) -> State:
        return State(coef, *self.smooth.at(self.forward(coef)))

    def noise(self, state: State) -> float:
        """How far rounding alone moves the correlation of a unit column."""
        smooth = self.smooth
        size = smooth.length + (self.norms @ np.abs(state.coef)).max()
        if state.curvatures is not None:
            size += np.linalg.norm(state.curvatures * smooth.offsets * smooth.roots)
        # The cap keeps huge coefficients that cancel from excusing a real violation.
        return 16 * EPSILON * min(size, 1e5 * smooth.length)

    def columns(self, variables: np.ndarray) -> np.ndarray:
        return dense(self.block[variables if self.rows is None else self.rows[variables]])

    def curvature_roots(self, state: State, entries: np.ndarray, damping: float) -> np.ndarray:
        """Z, where `Z @ Z.T` is the loss's Hessian in these entries of the flat coefficients."""
        count, curvatures = self.smooth.outputs, state.curvatures
        if count == 1:
            columns = self.columns(entries)
            return columns if curvatures is None else columns * np.sqrt(curvatures + damping)
        variables, outputs = np.divmod(entries, count)
        factors = np.eye(count)[outputs, :, None]
        if curvatures is not None:
            if self.smooth.is_coupled:  # diag(p) - p p' sums p_c (e_c - p) (e_c - p)' over c
                factors = factors - curvatures[outputs, None]
            factors = factors * np.sqrt(curvatures + damping)
        return (self.columns(variables)[:, None] * factors).reshape(len(entries), -1)

    def newton_step(self, state: State, columns: Any) -> np.ndarray:
        """Newton's step for coefficients of these few columns, dense or sparse."""
        pulls, (outputs, n) = columns @ state.residual.T, state.residual.shape
        count, curvatures = len(pulls), state.curvatures

        def gram(weights: np.ndarray) -> np.ndarray:
            return dense((columns * weights) @ columns.T)

        plain = gram(np.ones(n))
        damping = np.diag(1e-13 * plain.diagonal() + 1e-300)
        if curvatures is None:
            return np.linalg.solve(plain + damping, pulls)
        if not self.smooth.is_coupled:
            hessians = np.array([gram(each) + damping for each in curvatures])
            return np.linalg.solve(hessians, pulls.T[..., None])[..., 0].T
        columns = dense(columns)
        mixed = (curvatures[:, None] * columns).reshape(-1, n)
        hessian = -inner_products(mixed, mixed)
        for t, each in enumerate(curvatures):
            own = slice(t * count, (t + 1) * count)
            hessian[own, own] += gram(each) + 10 * damping
        step = np.linalg.solve(hessian, pulls.T.ravel()).reshape(outputs, count).T
        return step - step.mean(axis=1, keepdims=True)  # a shift of all classes changes nothing
