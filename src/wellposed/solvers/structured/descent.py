"""First-order progress on one patch at one alpha, for any penalty with a prox.

Proximal gradient goes first. Splitting takes over once its decomposition has become worth the cost.
"""

from collections.abc import Iterator
from itertools import islice
from operator import itemgetter
from typing import TYPE_CHECKING

import numpy as np

from wellposed.solvers.proximal import Iterate, proximal_gradient
from wellposed.solvers.structured.patch import Patch, State, dense
from wellposed.solvers.structured.splitting import Metric, douglas_rachford

if TYPE_CHECKING:
    from wellposed.solvers.structured.structure import Fit, Structure

_LARGEST_METRIC = 3000


class Descent:
    def __init__(self, structure: "Structure", patch: Patch, alpha: float, start: State) -> None:
        self.structure, self.patch, self.alpha = structure, patch, alpha
        self._gradient: Iterator[Iterate] | None = None
        self._splitting: tuple[float, Iterator[np.ndarray]] | None = None  # with its ridge
        self._least_gap, self._stalls, self._lowest = np.inf, 0, (np.inf, start)
        self._has_stalled = False  # perhaps on the rounding of the metric
        is_known = structure.roots is not None and not patch.free
        self._roots = structure.roots if is_known else None

    def forget(self) -> None:
        """Drop the runs under way, when something else has moved the coefficients."""
        self._gradient = self._splitting = None

    def improve(self, fit: "Fit", spent: int, left: int) -> tuple[State, int]:
        """A better state, and the iterations that it took."""
        count, structure = min(10 + spent // 8, 50, left), self.structure
        may_split = structure.solver == "auto" and structure.is_certified
        if not may_split or self._splitting_cost() > 30 + spent:
            return self.gradient_steps(fit.state, count), count
        if fit.gap < self._least_gap:
            self._least_gap, self._stalls = fit.gap, 0
        if self._stalls > 5 + spent // 200:  # only gradient steps are sure to descend
            self._stalls, self._least_gap, self._has_stalled = 0, np.inf, True
            self.forget()
            return self.gradient_steps(self._lowest[1], count), count
        self._stalls += 1
        self._lowest = min(self._lowest, (fit.objective, fit.state), key=itemgetter(0))
        return self._splitting_steps(fit, count), count

    def gradient_steps(self, state: State, count: int) -> State:
        """Go on with proximal gradient, from `state` if no run is under way."""
        structure, patch = self.structure, self.patch
        if self._gradient is None:
            maps = patch.forward, patch.adjoint, patch.smooth.residual, self._prox
            self._gradient = proximal_gradient(
                *maps, state.coef, structure.next_step(patch), accelerate=structure.solver != "ista"
            )
        coef, structure.step = next(islice(self._gradient, count - 1, None))
        if not np.isfinite(coef).all():
            name = type(structure.penalty).__name__
            raise ValueError(f"the prox of {name} returned NaN or infinity")
        return patch.at(coef)

    def _prox(self, coef: np.ndarray, step: float) -> np.ndarray:
        """The prox of all variables. It may overwrite its argument."""
        if not (free := self.patch.free):
            return self.structure.prox(coef, step * self.alpha)
        coef[free:] = self.structure.prox(coef[free:], step * self.alpha)
        return coef

    def _pull(self, coef: np.ndarray) -> np.ndarray:
        return self.patch.adjoint(self.patch.smooth.residual(self.patch.forward(coef)))

    def _splitting_cost(self) -> float:
        """Of its decomposition, in iterations."""
        patch = self.patch
        (m, n), is_kept = patch.block.shape, patch.smooth.is_squared
        if is_kept and (patch.metric or self._roots is not None):
            return 0.0
        if min(m, n) > _LARGEST_METRIC or (not patch.is_dense and m * n > 2**22):
            return np.inf
        work = min(m, n) * (0.08 * m * n + 0.3 * min(m, n) ** 2) / (8 if is_kept else 1)
        return work / (0.5 * patch.block.size * patch.smooth.outputs**0.5 + 5e4)

    def _metric(self, curvatures: np.ndarray | None) -> Metric:
        patch = self.patch
        if curvatures is not None:
            if patch.smooth.is_coupled:  # they are probabilities
                curvatures = 2 * curvatures * (1 - curvatures)
            bends = curvatures.max(axis=0)
            return Metric.of_block(dense(patch.block) * np.sqrt(bends + 0.05 * bends.mean()))
        if patch.metric:
            return patch.metric
        if self._roots is not None:
            return Metric.of_roots(self._roots)
        return Metric.of_block(dense(patch.block))

    def _splitting_steps(self, fit: "Fit", count: int) -> State:
        patch, coef = self.patch, fit.state.coef
        # The ridge that works best is the penalty's slope over the size of the coefficients.
        size, slope = (np.linalg.norm(each[patch.free :]) for each in (coef, fit.pulls))
        ridge = slope / size if size and slope else np.mean(patch.norms**2) or 1.0
        ridge = max(float(ridge), 1e-12 * patch.norms @ patch.norms)
        if self._splitting is None or not 0.2 < ridge / self._splitting[0] < 5:
            patch.metric = self._metric(fit.state.curvatures)
            is_exact = patch.smooth.is_squared and not self._has_stalled
            run = douglas_rachford(self._pull, self._prox, patch.metric, coef, ridge, is_exact)
            self._splitting = ridge, run
        with np.errstate(all="ignore"):  # away from where it was made, the metric can fail
            state = patch.at(next(islice(self._splitting[1], count - 1, None)))
        if not state.loss <= 10 * max(patch.smooth.null_loss, self._lowest[0]):
            self._stalls = 10**9
            return self._lowest[1]
        return state
