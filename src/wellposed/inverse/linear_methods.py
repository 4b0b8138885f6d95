"""Inversion that is linear in the data: Tikhonov's method and early stopping."""

from abc import ABC, abstractmethod
from itertools import islice

import numpy as np

from wellposed.inverse.equation import Equation, Fit
from wellposed.penalties import differences
from wellposed.solvers import landweber, spectral

MOST_STEPS = 10**6


class Method(ABC):
    """One way to solve an equation, for any data from which its free directions are gone."""

    tol = 1e-9  # the default, as a share of the objective
    rough_tol = 1e-6  # enough to compare alphas
    is_linear = False
    is_direct = False  # so that a solve costs little
    label: str | None = None  # the status of a method that has no duality gap

    def __init__(self, equation: Equation) -> None:
        self.equation = equation

    @abstractmethod
    def solve(
        self, data: np.ndarray, alpha: float, start: Fit | None, tol: float, max_iter: int
    ) -> Fit:
        """Go on from `start` until the gap is within `tol` of the objective."""

    def misfit(self, data: np.ndarray, u: np.ndarray) -> float:
        return float(np.sum((data - self.equation.forward(u)) ** 2))

    def size(self, u: np.ndarray) -> float:
        """The penalty."""
        return float(u @ u / 2)


def is_within(fit: Fit, alpha: float, tol: float, data: np.ndarray) -> bool:
    """Whether the gap is small beside the objective, or else lost in the rounding of the data."""
    return fit.gap <= max(tol * (fit.misfit / 2 + alpha * fit.size), 1e-14 * (data @ data))


class Tikhonov(Method):
    """Half the squared norm of the unknown (order 0), its gradient (1) or its Laplacian (2).

    Each is diagonal among cosines. There conjugate gradients run, preconditioned by the
    operator's mean power at each frequency.
    """

    is_linear = True

    def __init__(self, equation: Equation, order: int) -> None:
        super().__init__(equation.freeing(equation.constants) if order else equation)
        self.order, frequencies = order, differences.eigenvalues(equation.grid)
        self.stiffness = frequencies**order
        self.compliance = 1 / np.where(self.stiffness > 0, self.stiffness, np.inf)
        noise = np.random.default_rng(0).normal(size=len(equation.data))
        power = np.mean(self.cosines(equation.adjoint(noise)) ** 2, axis=0)
        bands = np.floor(2 * np.log2(1 + frequencies * max(equation.grid) ** 2 / 300)).astype(int)
        sums, counts = np.bincount(bands.ravel(), power.ravel()), np.bincount(bands.ravel())
        self.power = sums[bands] / counts[bands]

    def cosines(self, u: np.ndarray) -> np.ndarray:
        return differences.cosines(self.equation.on_grid(u))

    def signal(self, cosines: np.ndarray) -> np.ndarray:
        return self.equation.flat(differences.cosines(cosines, inverse=True))

    def size(self, u: np.ndarray) -> float:
        return float(np.sum(self.stiffness * self.cosines(u) ** 2) / 2)

    def solve(
        self, data: np.ndarray, alpha: float, start: Fit | None, tol: float, max_iter: int
    ) -> Fit:
        equation, stiffness = self.equation, alpha * self.stiffness
        scaling = (stiffness > 0) / (self.power + stiffness + 1e-300)
        coef = self.cosines(np.zeros(equation.size) if start is None else start.u)
        residual = data - equation.forward(self.signal(coef))
        direction, previous, count = np.zeros_like(coef), 1.0, 0
        while True:
            slope = self.cosines(equation.adjoint(residual)) - stiffness * coef
            gap = np.vdot(slope, self.compliance * slope) / (2 * alpha)
            size = np.vdot(coef, self.stiffness * coef) / 2
            fit = Fit(coef, residual @ residual, size, gap, count)
            if count == max_iter or is_within(fit, alpha, tol, data):
                return fit._replace(u=self.signal(coef))
            scaled = scaling * slope
            current = np.vdot(slope, scaled)
            direction, previous = scaled + current / previous * direction, current
            image = equation.forward(self.signal(direction))
            bend = image @ image + np.vdot(direction, stiffness * direction)
            step = np.vdot(slope, direction) / bend
            coef, residual, count = coef + step * direction, residual - step * image, count + 1


class SmallTikhonov(Tikhonov):
    """The same from one decomposition, whatever the condition number."""

    is_direct = True

    def __init__(self, equation: Equation, order: int) -> None:
        super().__init__(equation, order)
        self.roots, rows = np.sqrt(self.compliance), np.arange(len(equation.data))
        features = np.array([(self.cosines(row) * self.roots).ravel() for row in equation.matrix()])
        self.spectrum = spectral.Primal(
            features.__getitem__,
            equation.size,
            rows,
            np.ones(len(rows)),
            equation.data[None],
            self.equation.basis,
        )

    def solve(
        self, data: np.ndarray, alpha: float, start: Fit | None, tol: float, max_iter: int
    ) -> Fit:
        """Only for the equation's own data, since its degrees of freedom need no probe."""
        mean_alpha = np.array([alpha / len(data)])
        coef = self.spectrum.coefs(mean_alpha)[0]
        u = self.signal(coef.reshape(-1, *self.equation.grid) * self.roots)
        gap = self.spectrum.gap(coef, mean_alpha[0]) * (data @ data) / 2
        freedom = self.spectrum.degrees_of_freedom(mean_alpha)[0] - self.equation.n_free
        return Fit(u, self.misfit(data, u), np.sum(coef**2) / 2, gap, 0, freedom)


class EarlyStopping(Method):
    """Accelerated Landweber iteration from zero, for `1 / alpha` steps."""

    is_linear, label = True, "stopped"

    def solve(
        self, data: np.ndarray, alpha: float, start: Fit | None, tol: float, max_iter: int
    ) -> Fit:
        equation, steps = self.equation, round(1 / alpha)
        if alpha > 1 or steps > MOST_STEPS:
            raise ValueError(
                f"alpha is {alpha:g}, but must be one over the number of steps, "
                f"from 1 to the limit of {MOST_STEPS:,}"
            )
        step = 0.9 / equation.curvature  # which is known from below only
        run = landweber.iterates(equation.forward, equation.adjoint, data, step, accelerated=True)
        u = next(islice(run, steps, None))
        return Fit(u, self.misfit(data, u), self.size(u), np.nan, steps)
