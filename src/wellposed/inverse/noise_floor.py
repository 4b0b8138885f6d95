"""The noise in an equation's data, judged without any penalty.

Along an eigenvector of `A A'`, the data's mean square is the noise's variance plus the eigenvalue
times the signal's power. A line through the weakest directions thus meets zero at that variance.
"""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from wellposed.inverse.equation import Equation

_WEAK_SHARE = 0.4  # of the directions, through which the line is drawn
_MOST_STEPS = 5  # an operator that needs more leaves many directions to the noise alone
_PROBED_ENTRIES, _MOST_PROBES = 2**15, 64


class Floor(NamedTuple):
    variance: float  # of the noise; chance can make it negative
    error: float  # its standard error
    mean_square: float  # of the weak directions, signal included


class WeakDirections:
    """What a few Landweber steps leave of the data. Random probes give the traces."""

    def __init__(self, equation: Equation) -> None:
        self.equation, rows = equation, len(equation.data)
        count = min(1 + _PROBED_ENTRIES // rows, _MOST_PROBES)
        signs = np.random.default_rng(2).choice([-1.0, 1.0], (count, rows))
        self.probes, self.steps = np.array([equation.unexplained(row) for row in signs]), 0

    @classmethod
    def of(cls, equation: Equation) -> Self | None:
        """None if the operator plainly shows the noise, or its weak directions are all alike."""
        weak = cls(equation)
        while np.mean(weak.probes**2) > _WEAK_SHARE:
            if weak.steps == _MOST_STEPS:
                return None
            weak.probes, weak.steps = weak.probes - weak._gram(weak.probes), weak.steps + 1
        return weak if np.linalg.det(weak._traces) > 1e-6 * weak._traces[0, 0] ** 2 else None

    @property
    def is_mild(self) -> bool:
        """Whether even the weak directions are strong enough to amplify noise only a few times."""
        return self.steps <= 2

    def floor(self, data: np.ndarray) -> Floor:
        observed = self._moments(self._damped(data[None]))[0]
        intercept_weights = np.linalg.inv(self._traces)[0]
        spread = intercept_weights @ self._squared_traces @ intercept_weights
        mean_square = observed[0] / self._traces[0, 0]
        return Floor(intercept_weights @ observed, np.sqrt(2 * spread) * mean_square, mean_square)

    @cached_property
    def _traces(self) -> np.ndarray:
        """The normal matrix of the line's weighted least squares."""
        return self._moments(self.probes)

    @cached_property
    def _squared_traces(self) -> np.ndarray:
        """The same with the weights squared."""
        return self._moments(self._damped(self.probes))

    def _gram(self, rows: np.ndarray) -> np.ndarray:
        """`A A'`, scaled to a norm of one, applied to each row."""
        equation = self.equation
        return np.array([equation.forward(equation.adjoint(r) / equation.curvature) for r in rows])

    def _damped(self, rows: np.ndarray) -> np.ndarray:
        for _ in range(self.steps):
            rows = rows - self._gram(rows)
        return rows

    def _moments(self, rows: np.ndarray) -> np.ndarray:
        """The mean of `r' gram^(i + j) r` over the rows, for i and j up to one."""
        powers = np.array([rows.ravel(), self._gram(rows).ravel()])
        return powers @ powers.T / len(rows)
