"""Sines and cosines of one variable."""

from math import isqrt
from typing import Any

import numpy as np

from wellposed import checks
from wellposed.designs.dictionary import flat, runs
from wellposed.designs.series import IntervalSeries


class Fourier(IntervalSeries):
    """`sqrt(2) cos(2 pi k t)` and `sqrt(2) sin(2 pi k t)` for k = 1, 2, ..., of weight `k^growth`.

    t runs from 0 to 1 along `interval`. With no `frequencies` the dictionary is infinite.

    >>> import numpy as np, wellposed as wp
    >>> x = np.random.default_rng(0).random(200)
    >>> y = np.sin(6 * np.pi * x)
    >>> X = wp.designs.Fourier(x).cut(y, alpha=0.01)
    >>> fit = wp.solve(X, y, wp.penalties.L1(X.weights), 0.01)
    >>> X.shape, X.names(fit.coef.nonzero()[0])
    ((200, 144), ['sin 3'])
    """

    cancels = True

    def __init__(
        self, x: Any, frequencies: int | None = None, *, interval: Any = (0, 1), growth: float = 1.0
    ) -> None:
        self.growth = checks.as_number(growth, "growth", 0, 20)
        size = None if frequencies is None else 2 * checks.as_count(frequencies, "frequencies", 1)
        super().__init__(x, size, interval)

    def evaluate(self, inputs: np.ndarray, atoms: np.ndarray) -> np.ndarray:
        turns = np.outer(inputs, atoms // 2 + 1) % 1 - atoms % 2 / 4
        return np.sqrt(2) * np.cos(2 * np.pi * turns)

    def name(self, atom: int) -> str:
        return f"{('cos', 'sin')[atom % 2]} {atom // 2 + 1}"

    def weigh(self, atoms: np.ndarray) -> np.ndarray:
        return (atoms // 2 + 1.0) ** self.growth

    def tail(self, atom: int) -> float:
        return np.sqrt(2) / (atom // 2 + 1.0) ** self.growth

    def _spectra(self, inputs: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """Cosine and sine sums. Writing k as `coarse + fine` makes them one matrix product."""
        side = isqrt(self.size // 2) + 1
        sums = np.zeros((len(vectors), side, side), complex)
        for run in runs(len(inputs), 4 * side):
            coarse, fine = (
                np.exp(2j * np.pi * (np.outer(steps, inputs[run]) % 1))
                for steps in (side * np.arange(side), 1 + np.arange(side))
            )
            for total, vector in zip(sums, vectors):
                total += coarse * vector[run] @ fine.T
        return flat(sums).view(float)

    def correlate(self, inputs: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return np.sqrt(2) * self._spectra(inputs, vectors)[:, : self.size]

    def squares(self, inputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        doubled = self._spectra(2 * inputs, weights[None])[0, ::2]
        return (weights.sum() + np.outer(doubled, [1, -1])).ravel()[: self.size]
