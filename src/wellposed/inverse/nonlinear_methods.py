"""Inversion with a penalty that is not quadratic: L1, total variation, Potts or a user's own."""

import warnings
from collections.abc import Callable
from itertools import islice
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, lsqr

from wellposed.inverse.equation import Equation, Fit
from wellposed.inverse.linear_methods import Method, is_within
from wellposed.penalties import L1, L1L2, Norm, Penalty, differences, potts_grid, variation_grid
from wellposed.penalties.base import has_duality_gap, norm_gap
from wellposed.penalties.groups import GroupPenalty
from wellposed.penalties.task_laplacian import Clustered, TaskLaplacian
from wellposed.penalties.total_variation import TotalVariation
from wellposed.solvers.api import solve
from wellposed.solvers.problem import MAX_ITER, ConvergenceWarning
from wellposed.solvers.proximal import proximal_gradient

_MOST_FREE_ENTRIES = 10**8


class Proximal(Method):
    """Accelerated proximal gradient. The penalty sees the unknown in `shape`."""

    tol, rough_tol = 1e-6, 1e-3

    def __init__(
        self, equation: Equation, penalty: Penalty, shape: tuple[int, ...] = (-1,)
    ) -> None:
        directions = np.asarray(penalty.free_directions(equation.size), float)
        super().__init__(equation.freeing(directions))
        self.penalty, self.shape = penalty, shape
        if not has_duality_gap(penalty):
            self.label = "heuristic"

    def size(self, u: np.ndarray) -> float:
        return float(self.penalty.value(u.reshape(self.shape)))

    def prox(self, u: np.ndarray, step: float, state: Any, count: int) -> np.ndarray:
        return np.ravel(self.penalty.prox(u.reshape(self.shape), step))

    def dual_norm(self, pulls: np.ndarray, alpha: float, state: Any) -> float | None:
        """An upper bound on it, or None if the penalty is no norm."""
        penalty = self.penalty
        return penalty.dual_norm(pulls.reshape(self.shape)) if isinstance(penalty, Norm) else None

    def conjugate(self, pulls: np.ndarray) -> float | None:
        return self.penalty.conjugate(pulls.reshape(self.shape))

    def freedom(self, u: np.ndarray) -> float | None:
        """For an L1 norm, of the values or of the steps, it is the number of nonzero ones."""
        if isinstance(self.penalty, TotalVariation):
            runs = u[np.append(True, np.diff(u) != 0)]
            return int(np.count_nonzero(runs)) if self.penalty.l1_ratio else len(runs) - 1
        is_lasso = isinstance(self.penalty, L1L2) and self.penalty.l1_ratio == 1
        return int(np.count_nonzero(u)) if is_lasso else None

    def certify(self, data: np.ndarray, alpha: float, u: np.ndarray, count: int, state: Any) -> Fit:
        residual = data - self.equation.forward(u)
        pulls, misfit, size = self.equation.adjoint(residual), residual @ residual, self.size(u)
        if (level := self.dual_norm(pulls, alpha, state)) is not None:
            gap = norm_gap(misfit / 2, size, pulls @ u, alpha, max(level, alpha))
        elif (conjugate := self.conjugate(pulls / alpha)) is not None:
            gap = alpha * (size + conjugate) - pulls @ u
        else:  # no gap, but a measure of the next step in its units
            step = 1 / self.equation.curvature
            move = self.prox(u + step * pulls, step * alpha, state, count) - u
            gap = np.sqrt(move @ move / step * misfit)
        return Fit(u, misfit, size, max(gap, 0.0), count, self.freedom(u), state)

    def first_state(self, start: Fit | None) -> Any:
        return None

    def solve(
        self, data: np.ndarray, alpha: float, start: Fit | None, tol: float, max_iter: int
    ) -> Fit:
        equation, state, count = self.equation, self.first_state(start), 0
        run = proximal_gradient(
            equation.forward,
            equation.adjoint,
            lambda scores: data - scores,
            lambda u, step: self.prox(u, step * alpha, state, count),
            np.zeros(equation.size) if start is None else start.u,
            1 / equation.curvature,
        )
        while True:
            batch = min(10 + count // 8, max_iter - count)
            u = next(islice(run, batch - 1, None)).coef
            count += batch
            fit = self.certify(data, alpha, u, count, state)
            if count == max_iter or is_within(fit, alpha, tol, data):
                return fit


class NormAndRidge(Proximal):
    """The elastic net and the group penalties: a norm, a share of ridge, and free unknowns."""

    def __init__(self, equation: Equation, penalty: L1L2 | GroupPenalty) -> None:
        if isinstance(penalty, L1L2):
            self.ridge, weights = 1 - penalty.l1_ratio, penalty.feature_weights(equation.size)
            free = np.flatnonzero((weights == 0) & (self.ridge == 0))
        else:
            layout = penalty.layout(equation.size)
            self.ridge, free = layout.l2_ratio, layout.free
        if len(free) * max(equation.size, len(equation.data)) > _MOST_FREE_ENTRIES:
            raise ValueError(
                f"{len(free):,} unknowns are unpenalized, too many for an operator of this size; "
                "make their weights small and positive"
            )
        Method.__init__(self, equation.freeing(1.0 * (free[:, None] == np.arange(equation.size))))
        self.penalty, self.shape = penalty, (-1,)

    def dual_norm(self, pulls: np.ndarray, alpha: float, state: Any) -> float | None:
        if self.ridge:
            return None
        if isinstance(self.penalty, L1L2):
            weights = self.penalty.feature_weights(len(pulls))
            return np.max(np.abs(pulls) / np.where(weights > 0, weights, np.inf))
        return Norm.dual_norm(self.penalty, pulls)  # type: ignore[arg-type]  # from value and prox

    def conjugate(self, pulls: np.ndarray) -> float:
        best = self.penalty.prox(pulls, 1.0) * (1 + self.ridge)  # the norm's prox alone
        return best @ best / (2 * self.ridge)


class CoupledTasks(Proximal):
    """A task Laplacian, whose prox and conjugate are diagonal among its Hessian's eigenvectors."""

    def __init__(self, equation: Equation, penalty: TaskLaplacian) -> None:
        if len(equation.shape) != 2:
            raise ValueError(
                f"{type(penalty).__name__} couples the columns of a matrix, but the unknown has "
                f"shape {equation.shape}; give shape=(features, tasks)"
            )
        if isinstance(penalty, Clustered) and penalty.is_learned:
            raise ValueError("invert does not learn clusters; give a label for each task")
        Method.__init__(self, equation)
        self.penalty, self.shape, n_tasks = penalty, equation.shape, equation.shape[1]
        self.stiffness, self.modes = np.linalg.eigh(
            penalty.coupling(n_tasks).times(np.eye(n_tasks))
        )
        self.stiffness = np.maximum(self.stiffness, penalty.l2_ratio)  # lower only by rounding

    def _amounts(self, u: np.ndarray) -> np.ndarray:
        return u.reshape(self.shape) @ self.modes

    def prox(self, u: np.ndarray, step: float, state: Any, count: int) -> np.ndarray:
        return np.ravel(self._amounts(u) / (1 + step * self.stiffness) @ self.modes.T)

    def size(self, u: np.ndarray) -> float:
        return float(np.sum(self._amounts(u) ** 2 * self.stiffness) / 2)

    def conjugate(self, pulls: np.ndarray) -> float:
        return float(np.sum(self._amounts(pulls) ** 2 / self.stiffness) / 2)


class GridVariation(Proximal):
    """Total variation on an image or volume. Each prox goes on from the dual of the last."""

    tol, rough_tol = 1e-3, 2e-2

    def __init__(self, equation: Equation, isotropic: bool) -> None:
        Method.__init__(self, equation.freeing(equation.constants))
        self.isotropic, values = isotropic, differences.eigenvalues(equation.grid)
        self.inverse_values = 1 / np.where(values > 0, values, np.inf)

    def size(self, u: np.ndarray) -> float:
        jumps = differences.gradient(self.equation.on_grid(u))
        return float(differences.lengths(jumps, self.isotropic).sum())

    def freedom(self, u: np.ndarray) -> None:
        return None

    def first_state(self, start: Fit | None) -> np.ndarray:
        grid = self.equation.grid
        return start.state.copy() if start else np.zeros((len(grid), self.equation.channels, *grid))

    def prox(self, u: np.ndarray, step: float, state: Any, count: int) -> np.ndarray:
        sweeps = min(30 + count // 8, 300)
        flat = variation_grid.refine(self.equation.on_grid(u), step, self.isotropic, state, sweeps)
        return self.equation.flat(flat)

    def dual_norm(self, pulls: np.ndarray, alpha: float, state: Any) -> float:
        """The longest vector of a field whose divergence is minus the pulls.

        A Poisson solve gives the prox's dual that divergence. It is then clipped and solved again.
        """
        target, field, least = self.equation.on_grid(pulls) / alpha, state, np.inf
        for _ in range(5):
            error = differences.cosines(target + differences.divergence(field))
            potential = differences.cosines(error * self.inverse_values, inverse=True)
            field = field + differences.gradient(potential)
            lengths = differences.lengths(field, self.isotropic)
            least = min(least, lengths.max())
            field *= 1.8 / np.maximum(lengths, 1) - 0.8  # overshooting speeds the projections
        return alpha * least


class Direct(Proximal):
    """Hands the matrix to `solve`. Total variation on a line is a lasso on the steps."""

    tol, is_direct = 1e-9, True

    def __init__(self, equation: Equation, penalty: Penalty, of_steps: bool) -> None:
        super().__init__(equation, penalty)
        self.of_steps, self.inner, self.label = of_steps, penalty, None
        self.X = equation.stored if sparse.issparse(equation.stored) else equation.matrix()
        if of_steps:
            self.X = np.cumsum(equation.matrix()[:, ::-1], axis=1)[:, ::-1]
            self.X[:, 0] *= self.equation.n_free
            self.inner = L1(np.arange(equation.size) > 0)

    def solve(
        self, data: np.ndarray, alpha: float, start: Fit | None, tol: float, max_iter: int
    ) -> Fit:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # the caller judges the gap
            fit = solve(
                self.X,
                data,
                self.inner,
                alpha / len(data),
                fit_intercept=False,
                tol=1e-14,
                max_iter=max(max_iter, MAX_ITER),
            )
        u = np.cumsum(fit.coef) if self.of_steps else fit.coef
        gap = fit.gap * (data @ data) / 2
        return Fit(u, self.misfit(data, u), self.size(u), gap, freedom=self.freedom(u))


class PottsSplitting(Method):
    """The splitting of `segment`, then least squares for the level of each region."""

    label = "heuristic"

    def __init__(self, equation: Equation) -> None:
        super().__init__(equation.freeing(equation.constants))

    def size(self, u: np.ndarray) -> float:
        return potts_grid.count_jumps(self.equation.on_grid(u))

    def _least_squares(
        self, expand: Callable, gather: Callable, size: int, residual: np.ndarray, **options: Any
    ) -> np.ndarray:
        equation = self.equation
        operator = LinearOperator(
            (len(residual), size),
            lambda coef: equation.forward(expand(coef)),
            lambda r: gather(equation.adjoint(r)),
            dtype=float,
        )
        return lsqr(operator, residual, **options)[0]

    def solve(
        self, data: np.ndarray, alpha: float, start: Fit | None, tol: float, max_iter: int
    ) -> Fit:
        equation, same = self.equation, np.asarray
        u = np.zeros(equation.size)

        def fit(target: np.ndarray, coupling: float) -> np.ndarray:
            nonlocal u
            u = equation.flat(target)
            options = {"damp": np.sqrt(coupling), "atol": 1e-6, "btol": 0, "iter_lim": 30}
            u = u + self._least_squares(same, same, len(u), data - equation.forward(u), **options)
            return equation.on_grid(u)

        # The first coupling must be weak enough that a jump costs more than the unknown's variance.
        variance = data @ data / equation.curvature / equation.size or 1.0
        weakest = np.clip(alpha / (30 * variance * equation.curvature), 1e-12, 1e-3)
        couplings = np.geomspace(weakest, 200, round(8 * np.log(200 / weakest)))
        couplings *= equation.curvature / len(equation.grid)
        first = fit(equation.on_grid(u), couplings[0])
        labels = potts_grid.split(fit, first, alpha, couplings)
        firsts = (labels.max() + 1) * np.arange(equation.channels)
        pieces = equation.flat(np.add.outer(firsts, labels))
        roots = np.sqrt(np.bincount(pieces))
        u = (np.bincount(pieces, u) / roots**2)[pieces]
        corrections = self._least_squares(
            lambda levels: (levels / roots)[pieces],
            lambda pulls: np.bincount(pieces, pulls) / roots,
            len(roots),
            data - equation.forward(u),
            atol=1e-10,
            btol=1e-10,
            iter_lim=200,
        )
        u += (corrections / roots)[pieces]
        n_levels = len(roots)
        if self.misfit(data, u) / 2 + alpha * self.size(u) > data @ data / 2:
            u, n_levels = 0 * u, equation.channels
        freedom = 3.0 * (n_levels - equation.channels)  # a level and a place, found by search
        return Fit(u, self.misfit(data, u), self.size(u), np.nan, len(couplings), freedom)
