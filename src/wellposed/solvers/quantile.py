"""The quantile loss with an L1 penalty, as a linear program on few features and few samples.

The program is the dual: maximize `u @ y` with each u within the loss's slopes, and `|x_j @ u|` at
most feature j's penalty. The multipliers of those constraints are the coefficients. A new alpha or
a new feature only changes or adds constraints, which suits the dual simplex method.

Of many samples, only those near the fit get a variable of their own. The others share one for each
side of it, which loses nothing if they stay on their sides (Portnoy and Koenker's preprocessing).
A fit to a quarter of the samples tells the sides.
"""

import numpy as np
from scipy import sparse

from wellposed.losses import Quantile
from wellposed.solvers.highs import Ranges
from wellposed.solvers.points import Point, point_of
from wellposed.solvers.problem import Problem
from wellposed.solvers.programs import NOISE, ProgramPath, shrinkage, without_dust
from wellposed.solvers.simplex import joined

_MANY_SAMPLES = 2000
_BAND = 5  # times sqrt(samples * coefficients): how many samples may be on the wrong side


class QuantileSolver(ProgramPath):
    """The coefficients are found as steps away from `problem.rest`."""

    def __init__(self, problem: Problem) -> None:
        view, terms, loss = problem.view, problem.terms, problem.statement.loss
        assert isinstance(loss, Quantile)
        super().__init__(problem)
        self.loss, self.roots = loss, view.root_weights
        self.rest = np.clip(0.0, terms.lower, terms.upper)
        self.rooms = np.array([terms.upper - self.rest, self.rest - terms.lower])
        self.rooms[:, ~problem.usable] = 0
        self.is_boxed = (self.rooms > 0) & (self.rooms < np.inf)

        null = problem.null
        if len(problem.rest.variables):
            errors = self._errors(problem.rest._replace(intercepts=np.zeros(1)), problem)
            null = problem.quantile_null(view.spread(errors))
        (self.intercept,), errors = null.intercepts, null.residual / self.roots
        self.unit = float(np.median(np.abs(errors[errors != 0]))) if errors.any() else 1.0
        self.target = self.residual = null.residual
        self.dual = self._dual_at_rest(np.sign(errors))
        self.pulls = view.correlate(self.dual)
        self.alpha = self.strongest_pull()

        self.pilot, self.pilot_errors, self.shared_names = None, errors, view.shape[0]
        if (n := view.shape[0]) >= _MANY_SAMPLES:
            rows = np.random.default_rng(0).choice(view.rows, n // 4, replace=False)
            self.pilot = QuantileSolver(Problem(view.only(rows), problem.statement))

    def _errors(self, point: Point, owner: Problem) -> np.ndarray:
        """The plain residuals of all samples, under a solution of this problem or the pilot's."""
        return owner.statement.y[self.view.rows] - owner.scores([point], self.view.rows)[0, 0]

    def _dual_at_rest(self, signs: np.ndarray) -> np.ndarray:
        """The slopes of the loss. Samples at its kink share what balances the intercept."""
        slopes, weights = signs + self.loss.tilt, self.view.weights
        if self.view.centre and (ties := signs == 0).any():
            slopes[ties] -= np.clip(slopes @ weights / weights[ties].sum(), -1, 1)
        return slopes * self.roots

    def outward_pulls(self) -> np.ndarray:
        """The size of each feature's correlation with the dual, unless a bound blocks it."""
        return np.maximum(self.pulls * (self.rooms[0] > 0), -self.pulls * (self.rooms[1] > 0))

    def noises(self) -> np.ndarray:
        return NOISE * np.linalg.norm(self.dual) * self.view.norms + 1e-300

    def strongest_pull(self) -> float:
        """The least alpha at which the dual is feasible for the penalized features."""
        pulls, weights = self.outward_pulls(), self.problem.terms.weights
        held = (weights > 0) & (pulls > self.noises())
        return float((pulls[held] / weights[held]).max(initial=0.0))

    def _pressures(self, alpha: float) -> np.ndarray:
        return self.outward_pulls() / (alpha * self.problem.terms.weights + self.noises())

    def _is_crowded(self, alpha: float) -> bool:
        return self.pilot is None and super()._is_crowded(alpha)

    def _begin(self, alpha: float) -> None:
        super()._begin(alpha)
        self.guess, self.near = self._band(alpha)

    def _improve(self) -> bool:
        """Samples that have left their side get variables of their own, the likeliest first."""
        self.problem.rounds += 1
        self.steps, self.shift = self._solve_working_set(self.near, np.sign(self.guess))
        self.used = self.columns.features[self.steps != 0]
        self.residual = self.target - self.columns.combine(self.steps) - self.shift * self.roots
        self.pulls = self.view.correlate(self.dual)
        if self.near.all():
            return False
        regrets = self._losses(self.residual) - self.dual * self.residual
        strays = (~self.near & (regrets > 1e-12 * self.unit * self.view.weights)).nonzero()[0]
        self.near[strays[np.abs(self.guess[strays]).argsort()[: self.near.sum()]]] = True
        return bool(len(strays))

    def _losses(self, residual: np.ndarray) -> np.ndarray:
        return self.roots * self.loss.of_residuals(residual)

    def _band(self, alpha: float) -> tuple[np.ndarray, np.ndarray]:
        """A guess at the next residuals, and which samples it leaves in doubt."""
        n, guess = len(self.roots), self.residual / self.roots
        if self.pilot is not None:
            # On fewer samples the same alpha can let in far more features, and then tells nothing.
            point = self.pilot.solve(alpha, n / (2 * _BAND) ** 2)
            errors = self._errors(point, self.pilot.problem)
            guess, self.pilot_errors = guess + errors - self.pilot_errors, errors
            if (count := int(_BAND * np.sqrt(n * (len(point.values) + 1)))) < n / 2:
                new = np.setdiff1d(self.pilot.used, self.columns.features)
                self.columns.add(new[self.problem.usable[new]])
                near = np.abs(self.residual) <= 1e-9 * self.unit * self.roots  # the last basis
                near &= near.sum() < count
                near[np.abs(guess).argpartition(count)[:count]] = True
                return guess, near
            self.pilot = None
        return guess, np.ones(n, bool)

    def _solve_working_set(self, near: np.ndarray, sides: np.ndarray) -> tuple[np.ndarray, float]:
        """The steps of the unit columns and of the intercept. It also sets the dual."""
        columns, roots, centre = self.columns, self.roots, int(self.view.centre)
        features, samples = columns.features, near.nonzero()[0]
        if not len(features):
            self.dual = self._dual_at_rest(np.sign(self.target))
            return np.empty(0), 0.0
        norms, rooms = self.view.norms[features], self.rooms[:, features]
        matrix, widths, gains, names = columns.block, roots, self.target, samples
        if len(samples) < len(roots):
            shares = np.array([roots * (~near & (sides == side)) for side in (-1, 0, 1)])
            lengths = np.linalg.norm(shares, axis=1)
            shares /= np.maximum(lengths, 1e-300)[:, None]
            matrix = joined([matrix[:, samples], matrix @ shares.T], 1)
            widths, gains = np.r_[roots[samples], lengths], np.r_[gains[samples], shares @ gains]
            self.shared_names += 3  # their entries change in every round
            names = np.r_[samples, self.shared_names + np.arange(3)]
        if centre:
            matrix = joined([matrix, widths[None]], 0)

        # A program's tolerances are absolute, so small penalties and residuals are magnified.
        reaches = self.alpha * self.problem.terms.weights[features] / norms
        root_n = np.sqrt(len(roots))
        zoom, unit = root_n / max(reaches[reaches > 0].min(initial=1.0), 1e-4), self.unit / root_n
        upper, lower = np.where(rooms > 0, reaches * zoom, np.inf)
        rows = Ranges(
            np.append(features, [-1][:centre]).astype(int),
            np.append(-lower, [0][:centre]),
            np.append(upper, [0][:centre]),
        )
        variables = Ranges(names, *np.outer(self.loss.slopes, widths * zoom))
        side, place = self.is_boxed[:, features].nonzero()
        if count := len(place):  # a bound on a coefficient lets its constraint be broken at a price
            slacks = sparse.csr_array(
                (2.0 * side - 1, (place, np.arange(count))), (matrix.shape[0], count)
            )
            matrix = joined([matrix, slacks], 1)
            gains = np.r_[gains, -rooms[side, place] * norms[place]]
            extra = -1 - 2 * features[place] - side, np.zeros(count), np.full(count, np.inf)
            variables = Ranges(*map(np.concatenate, zip(variables, extra)))
        values, multipliers = self.program.solve(matrix, -gains / unit, rows, variables)

        values, steps = values / zoom, without_dust(-multipliers[: len(features)] * unit, self.unit)
        self.dual = np.zeros(len(roots))
        if len(samples) < len(roots):
            self.dual = values[len(samples) : len(names)] @ shares
        self.dual[samples] = values[: len(samples)]
        return steps, (steps @ columns.offsets - multipliers[-1] * unit) * centre

    def _certified(self) -> Point:
        if not self.steps.any():  # of a range of medians, keep the middle
            self.residual, self.shift = self.target, 0.0
        limits = self.alpha * self.problem.terms.weights
        problem, features, coef = self.problem, self.columns.features, self.rest.copy()
        coef[features] += self.steps / self.view.norms[features]
        for side, bounds in zip((1, -1), (problem.terms.upper, problem.terms.lower)):
            distances = side * (bounds[features] - coef[features])
            hit = features[distances <= NOISE * abs(coef[features])]
            coef[hit] = bounds[hit]
        objective = self._losses(self.residual).sum() + limits @ np.abs(coef)

        pulls, rooms = np.abs(self.pulls), np.where(self.pulls > 0, *self.rooms)
        is_open = np.isinf(rooms)
        factor = shrinkage(pulls * is_open, limits, self.noises())
        if self.view.centre and abs(self.dual @ self.roots) > NOISE * np.linalg.norm(self.dual):
            factor = 0.0
        excesses = np.maximum(factor * pulls - limits - self.noises(), 0)
        prices = excesses @ np.where(is_open, 0, rooms)
        bound = factor * self.dual @ self.target - prices + limits @ np.abs(self.rest)
        gap = abs(objective - bound) / max(problem.null.loss, objective, 1e-300)
        return point_of(coef, self.intercept + self.shift, objective, gap)


def quantile_alpha_max(problem: Problem) -> float:
    """The smallest alpha at which no penalized coefficient has moved."""
    solver, weights, norms = QuantileSolver(problem), problem.terms.weights, problem.view.norms
    held = (weights > 0) & problem.usable
    if not held.any():
        return 0.0

    def parts(alpha: float) -> tuple[float, float, float]:
        """A solution's loss, its penalty above that at rest, and the strongest pull."""
        point = solver.solve(alpha)
        moved = weights[point.variables] @ np.abs(point.values - solver.rest[point.variables])
        loss = solver.loss.of_residuals(solver.residual) @ solver.roots
        return loss, moved, solver.strongest_pull()

    base, _, top = parts(4 * (norms[held] / weights[held]).max())  # no pull can be that strong
    ties = np.abs(solver.residual) <= 1e-9 * solver.unit * solver.roots
    if ties.sum() <= problem.view.centre and not len(solver.used):
        return top
    if base <= 1e-12 * problem.null.loss:
        return 0.0
    # With ties the dual is not unique, so `top` is only a bound. Go below the answer, then climb
    # by Newton's method, which ends exactly since the objective is piecewise linear in alpha.
    alpha, least, moved = top, 1e-9 * top, 0.0
    while not moved:
        if (alpha := 0.7 * min(alpha, top)) <= least:
            return 0.0
        loss, moved, top = parts(alpha)
    while moved and (base - loss) / moved > alpha * (1 + 1e-10):
        alpha = (base - loss) / moved
        loss, moved, _ = parts(alpha)
    return alpha
