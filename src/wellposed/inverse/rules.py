"""Choosing alpha for an equation: the discrepancy principle, GCV and the L-curve."""

from functools import cached_property

import numpy as np
from scipy.optimize import brentq

from wellposed.inverse.equation import Equation, Fit
from wellposed.inverse.ladder import lowest_rung
from wellposed.inverse.linear_methods import EarlyStopping, Method, SmallTikhonov, Tikhonov
from wellposed.inverse.noise_floor import WeakDirections

RULES = ("discrepancy", "gcv", "lcurve")
_ROUGH_STEPS = 400  # of one solve during the search


def tikhonov(equation: Equation, order: int) -> Tikhonov:
    return (SmallTikhonov if equation.is_small else Tikhonov)(equation, order)


class Search:
    """Rough fits on a ladder of alphas, each started from the nearest one so far."""

    def __init__(self, method: Method, pilot_order: int) -> None:
        self.method, self.pilot_order = method, pilot_order
        self.data = method.equation.unexplained(method.equation.data)
        self.room = len(self.data) - method.equation.n_free
        self.fits: dict[float, Fit] = {}
        self._shaken: dict[float, Fit] = {}
        self.ratio, self.rungs = (10**0.5, 24) if isinstance(method, Tikhonov) else (2.0, 16)
        if isinstance(method, EarlyStopping):
            self.rungs = 7

    @cached_property
    def pilot(self) -> tuple[Fit, float]:
        """Tikhonov's fit at its default alpha, and the noise that it leaves."""
        equation = self.method.equation.freeing(np.empty(0))
        search = Search(tikhonov(equation, self.pilot_order), 0)
        alpha = search.generalized_cross_validation(cautious=True)
        return search.fit(alpha), search.noise(alpha)

    @cached_property
    def start(self) -> float:
        method, equation = self.method, self.method.equation
        if isinstance(method, EarlyStopping):
            return 1 / 32
        if isinstance(method, Tikhonov):
            return equation.curvature / 100
        # The alpha of a prior that would draw the pilot, held below that of the empty model.
        (fit, noise), pulls = self.pilot, equation.adjoint(self.data)
        step = pulls / equation.curvature
        top = 0.1 * (pulls @ step) / (method.size(step) or 1.0)
        guess = noise**2 * equation.size / (method.size(fit.u) or 1e-300)
        return float(np.clip(guess, 1e-3 * top, top)) or 1.0

    def possible(self, alpha: float) -> float:
        is_stopping = isinstance(self.method, EarlyStopping)
        return 1 / max(round(1 / alpha), 1) if is_stopping else float(alpha)

    def nearest(self, alpha: float, fits: dict[float, Fit]) -> Fit | None:
        return fits[min(fits, key=lambda each: abs(np.log(each / alpha)))] if fits else None

    def _solve(self, data: np.ndarray, alpha: float, fits: dict[float, Fit]) -> Fit:
        alpha = self.possible(alpha)
        if alpha not in fits:
            start, tol = self.nearest(alpha, fits), self.method.rough_tol
            fits[alpha] = self.method.solve(data, alpha, start, tol, _ROUGH_STEPS)
        return fits[alpha]

    def fit(self, alpha: float) -> Fit:
        return self._solve(self.data, alpha, self.fits)

    def freedom(self, alpha: float) -> float:
        """The trace of the fitted data's derivative, from the response to one random probe."""
        fit, equation = self.fit(alpha), self.method.equation
        if fit.freedom is not None:
            return fit.freedom
        probe = equation.unexplained(np.random.default_rng(1).choice([-1.0, 1.0], len(self.data)))
        if self.method.is_linear:
            response = self._solve(probe, alpha, self._shaken).u
        else:
            shake = 0.5 * np.sqrt(fit.misfit / self.room) or 1.0
            shaken = self._solve(self.data + shake * probe, alpha, self._shaken)
            response = (shaken.u - fit.u) / shake
        return max(self.room * (probe @ equation.forward(response)) / (probe @ probe), 0.0)

    def noise(self, alpha: float) -> float:
        return float(np.sqrt(self.fit(alpha).misfit / max(self.room - self.freedom(alpha), 1.0)))

    def hides_noise(self) -> bool:
        """Whether all directions of the data are fitted alike, which leaves GCV nearly flat."""
        method = self.method
        is_plain = method.is_linear and not getattr(method, "order", 0)
        return is_plain and self.freedom(self.start) > 0.9 * self.room

    def generalized_cross_validation(self, cautious: bool) -> float:
        """The minimum nearest the start. The cautious form charges more for degrees of freedom."""

        def criterion(alpha: float) -> float:
            used = self.freedom(alpha)
            if used > self.room - 0.5:
                return np.inf
            doubt = min(used, 6 * np.sqrt(used))  # chance dips grow with the root only
            charge = 1 + cautious * 3 * doubt / (self.room + 2 * doubt)  # from 1 to 2
            return charge * self.fit(alpha).misfit / (self.room - used) ** 2

        is_cheap = self.method.is_direct
        best = lowest_rung(criterion, self.start, self.ratio, 4 if is_cheap else 2, self.rungs)
        if is_cheap:
            return lowest_rung(criterion, best, self.ratio**0.125, 2, 8)
        if self.method.is_linear:
            return lowest_rung(criterion, best, self.ratio**0.5, 1, 1)
        return best

    def default(self) -> tuple[float, float]:
        """Alpha and the noise: the cautious GCV's, unless it took a rough signal for noise."""
        alpha = self.generalized_cross_validation(cautious=True)
        noise = self.noise(alpha)
        equation = self.method.equation
        if (weak := WeakDirections.of(equation)) is None:
            return alpha, noise
        in_data = weak.floor(self.data)
        in_residual = weak.floor(self.data - equation.forward(self.fit(alpha).u))
        is_overestimate = noise**2 > max(in_data.variance, 0.0) + in_data.error
        # Edges bend the data's line, but a penalty that suits them leaves a white residual.
        leaves_signal = in_residual.mean_square > in_residual.variance + in_residual.error
        # A linear fit this rough gains little by smoothing, so the data must show their noise.
        is_mild = isinstance(self.method, Tikhonov) and weak.is_mild
        is_rough = is_mild and self.freedom(alpha) > self.room / 2
        shows_noise = in_data.variance > 1.5 * in_data.error
        if not ((is_overestimate and leaves_signal) or (is_rough and not shows_noise)):
            return alpha, noise
        # Err low: such an operator amplifies noise little, but smoothing can lose everything.
        noise = float(np.sqrt(max(in_data.variance - in_data.error, 1e-4 * noise**2)))
        return min(alpha, self._largest_fitting(noise) or min(self.fits)), noise

    def discrepancy(self, noise: float) -> float:
        if alpha := self._largest_fitting(noise):
            return alpha
        least = min(fit.misfit for fit in self.fits.values())
        raise ValueError(
            f"noise is {noise:.3g}, but no fit gets its residuals below "
            f"{np.sqrt(least / len(self.data)):.3g}; raise noise, or leave it out"
        )

    def _largest_fitting(self, noise: float) -> float | None:
        """The largest alpha whose misfit is within two standard deviations of that of the noise."""
        target = noise**2 * (len(self.data) + 2 * np.sqrt(2 * len(self.data)))
        alpha, rises = self.start, self.fit(self.start).misfit <= target
        for _ in range(self.rungs):
            previous, alpha = alpha, alpha * self.ratio ** (1 if rises else -1)
            if (self.fit(alpha).misfit <= target) != rises:
                self._narrow(target, previous, alpha)
                break
        return max((each for each, fit in self.fits.items() if fit.misfit <= target), default=None)

    def _narrow(self, target: float, one: float, other: float) -> None:
        """Add fits between two alphas whose misfits lie on either side of the target."""
        brentq(lambda x: self.fit(one ** (1 - x) * other**x).misfit - target, 0, 1, xtol=0.02)

    def corner(self) -> float:
        """Where log misfit against log penalty bends most, near the cautious GCV's choice."""
        middle, points = self.generalized_cross_validation(cautious=True), list[np.ndarray]()
        rungs = np.arange(12, -12.5, -0.25 if self.method.is_direct else -1)
        alphas, kept = middle * self.ratio ** (rungs / 2), []
        for alpha in alphas:
            fit = self.fit(alpha)
            if fit.misfit > 0 and fit.size > 0:
                point = np.log([fit.misfit, fit.size])
                if not points or np.linalg.norm(point - points[-1]) > 0.02:  # closer ones are noise
                    points.append(point)
                    kept.append(alpha)
        if len(points) > 2:
            steps = np.diff(points, axis=0)
            before, after = steps[:-1].T, steps[1:].T
            turns = before[1] * after[0] - before[0] * after[1]
            bends = turns / np.hypot(*before) / np.hypot(*after) / np.hypot(*(before + after))
            if bends.max() > 0:
                return float(kept[1 + bends.argmax()])
        raise ValueError("the L-curve has no corner for these data; use 'gcv' or 'discrepancy'")
