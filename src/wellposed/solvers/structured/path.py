"""The path driver for structured penalties: solve a batch on a patch, then clear the rest."""

from copy import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from wellposed.designs import View
from wellposed.designs.sparse import SparseView
from wellposed.solvers.problem import warn_of_gaps
from wellposed.solvers.structured.outlook import Outlook
from wellposed.solvers.structured.patch import Patch, Smooth, State
from wellposed.solvers.structured.structure import Fit, Structure

_BATCH, _BATCH_SPAN = 8, 0.6  # points at most, and the factor by which alpha falls within them
_LEAP, _STRIDE, _MOST_STRIDES = 0.05, 0.2, 8  # factors of alpha: too far at once, and near enough
_FEW = 64  # variables, which are quicker to solve on than to screen
_LARGE = 12  # a patch is large from this fraction of all variables on


class Solved(NamedTuple):
    variables: np.ndarray  # those that are not zero
    coef: np.ndarray  # by variable and output
    effects: np.ndarray  # the coefficients of the free columns
    objective: float
    gap: float
    clusters: np.ndarray | None


class StructuredPath:
    """`smooth(view @ coef + free.T @ effects) + alpha * structure(coef)`, for any alphas.

    A sparse view's columns stay uncentred, so `free` must then hold the intercept.
    """

    def __init__(
        self, view: View, smooth: Smooth, free: Any, structure: Structure, tol: float, max_iter: int
    ) -> None:
        self.view, self.smooth, self.structure = view, smooth, copy(structure)
        self.tol, self.max_iter, self.rounds = tol, max_iter, 0
        self.norms = (
            np.hypot(view.norms, view.offsets) if isinstance(view, SparseView) else view.norms
        )
        # Proximal gradient takes one step size for all, so free columns get the others' length.
        lengths = np.sqrt((free * free).sum(axis=1))
        typical = np.sqrt(np.mean(self.norms**2)) or 1.0
        self.factors = typical / np.where(lengths > 0, lengths, np.inf)
        self.free, self.free_norms = free * self.factors[:, None], typical * (lengths > 0)
        self.size = len(structure.columns)
        self.repeats = np.bincount(structure.columns, minlength=1).max() > 1

    def patch(self, variables: np.ndarray) -> Patch:
        view, count, columns = self.view, len(self.factors), self.structure.columns[variables]
        norms, rows = np.concatenate([self.free_norms, self.norms[columns]]), None
        if self.repeats:
            columns, rows = np.unique(columns, return_inverse=True)
            rows = np.concatenate([np.arange(count), count + rows])
        if isinstance(view, SparseView):
            block = sparse.vstack([sparse.csr_array(self.free), view.stored[:, columns].T], "csr")
        else:
            block = view.gather(columns)
            block = np.concatenate([self.free, block]) if count else block
        return Patch(self.smooth, block, rows, norms, count)

    @cached_property
    def _everything(self) -> Patch:
        return self.patch(np.arange(self.size))

    @cached_property
    def null(self) -> tuple[np.ndarray, State]:
        """The model that an infinite alpha leaves, and the variables that it is stated on."""
        variables = np.arange(0 if self.structure.directions is None else self.size)
        patch, smooth = self._everything if len(variables) else self.patch(variables), self.smooth
        state = patch.at(np.zeros((len(patch.norms), smooth.outputs)))
        smooth.length = float(np.linalg.norm(state.residual))
        state = self.structure.settle(patch, state)[0]
        smooth.null_loss = state.loss + smooth.constant
        # If the free columns explain everything, what is left is rounding.
        smooth.length = max(float(np.linalg.norm(state.residual)), 1e-3 * smooth.length)
        smooth.null_loss = max(smooth.null_loss, smooth.is_squared * smooth.length**2 / 2)
        return variables, state

    @cached_property
    def _null_pulls(self) -> np.ndarray:
        return self.view.correlate_rows(self.null[1].residual).T.copy()

    def alpha_max(self) -> float:
        """The least alpha that empties the model, or for other penalties a strong one."""
        pulls, columns = self._null_pulls, self.structure.columns
        pulls = pulls * (np.abs(pulls) > 1e-12 * self.smooth.length * self.norms[:, None])
        curvature = self.norms @ self.norms / self.structure.tasks or 1.0
        return float(self.structure.alpha_max(pulls[columns], curvature)) * (1 + 1e-10)

    def solve(self, alphas: np.ndarray) -> list[Solved]:
        """For positive, decreasing alphas."""
        stops = self._with_strides(alphas) if self.structure.takes_strides else alphas
        solved = self._solve(stops)
        if len(stops) > len(alphas):
            solved = [each for each, is_asked in zip(solved, np.isin(stops, alphas)) if is_asked]
        remedy = f"Raise max_iter (now {self.max_iter}), or standardize the columns."
        warn_of_gaps([each.gap for each in solved], self.tol, remedy)
        return solved

    def _with_strides(self, alphas: np.ndarray) -> np.ndarray:
        stops = [self.alpha_max()]
        for alpha in alphas.tolist():
            last = min(stops[-1], stops[0])
            if alpha < _LEAP * last:
                count = min(int(np.log(alpha / last) / np.log(_STRIDE)), _MOST_STRIDES)
                stops += np.geomspace(last, alpha, count + 2)[1:-1].tolist()
            stops.append(alpha)
        return np.array(stops[1:])

    def _solve(self, alphas: np.ndarray) -> list[Solved]:
        structure, count, (known, null) = self.structure, len(self.factors), self.null
        screens = structure.has_working_sets and self.size > _FEW
        outlook = Outlook(self.view, structure, self._null_pulls) if screens else None
        # The last two solutions, and a failed attempt at the next, in rows of all variables.
        trail = [(np.arange(count + len(known)), null.coef)] * 2
        whole, solved = np.zeros((count + self.size, self.smooth.outputs)), list[Solved]()
        while (done := len(solved)) < len(alphas):
            batch, variables = alphas, np.arange(self.size)
            if outlook:
                batch = alphas[done : done + _BATCH]
                batch = batch[batch >= _BATCH_SPAN * batch[0]]
                rows, coef = trail[-1]
                variables = outlook.admit(rows[count:][coef[count:].any(axis=1)] - count, batch[-1])
            patch = self.patch(variables) if outlook else self._everything
            small = structure.restricted(variables)
            rows, coefs = np.append(np.arange(count), count + variables), []
            for places, coef in trail:
                whole[places] = coef
                coefs.append(whole[rows])
                whole[places] = 0.0
            retry, fits, good = coefs[2:], list[Fit](), 0
            del coefs[2:]
            for place, alpha in enumerate(batch.tolist(), done):
                guess = retry.pop() if retry else small.onward(alphas[: place + 1], coefs, count)
                fits.append(small.solve(patch, guess, alpha, self.tol, self.max_iter))
                coefs.append(fits[-1].state.coef)
                # On a large patch a wasted solve costs more than a look at all columns.
                is_large = len(variables) * self.smooth.outputs * _LARGE > self.size
                if len(fits) == len(batch) or is_large:
                    good = good + outlook.clear(fits[good:], batch[good:]) if outlook else len(fits)
                    if good < len(fits):
                        break
            small.hand_back(structure)
            self.rounds += 1
            solved += [self._solved(fit, variables) for fit in fits[:good]]
            trail = [(rows, coef) for coef in coefs[good : good + 3]]
        return solved

    def _solved(self, fit: Fit, variables: np.ndarray) -> Solved:
        count, coef = len(self.factors), fit.state.coef
        used = coef[count:].any(axis=1)
        effects = coef[:count] * self.factors[:, None]
        return Solved(
            variables[used], coef[count:][used], effects, fit.objective, fit.gap, fit.clusters
        )

    def degrees_of_freedom(self, solved: Solved, alpha: float) -> float | None:
        if not self.structure.has_working_sets:
            return None
        patch = self.patch(solved.variables)
        effects = solved.effects / np.where(self.factors > 0, self.factors, 1.0)[:, None]
        state = patch.at(np.concatenate([effects, solved.coef]))
        return self.structure.restricted(solved.variables).degrees_of_freedom(patch, state, alpha)
