"""Wavelets of one variable."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from wellposed import checks
from wellposed.designs.series import IntervalSeries
from wellposed.extras import require


@lru_cache(maxsize=4)
def _mother(wavelet: str) -> np.ndarray:
    """A wavelet's values: a row for each unit of its support, and a column for each step."""
    if wavelet == "haar":
        return np.array([[1.0, -1.0]])
    family = require("pywt", "wavelets", f"The wavelet {wavelet!r}").Wavelet(wavelet)
    if not family.orthogonal:
        raise ValueError(f"wavelet is {wavelet!r}, but must be an orthogonal one, such as 'db4'")
    return family.wavefun(level=12)[1][1 : 1 + (family.dec_len - 1) * 2**12].reshape(-1, 2**12)


class Wavelets(IntervalSeries):
    """`2^(j/2) psi(2^j t - k)` for j = 0, 1, ... and k below `2^j`, of weight `2^(j growth)`.

    t runs from 0 to 1 along `interval`, and a wavelet that passes its end wraps round. `wavelet`
    is `"haar"` or an orthogonal one of PyWavelets, tabulated at 4,096 steps a unit. With no
    `levels` the dictionary is infinite, and a cut needs a growth above 1/2.

    >>> import numpy as np, wellposed as wp
    >>> x = np.linspace(0, 1, 64)
    >>> X = wp.designs.Wavelets(x, levels=6)
    >>> X.names(wp.solve(X, 1.0 * (x < 0.25), wp.penalties.L1(), 0.01).coef.nonzero()[0])
    ['haar level 0 shift 0', 'haar level 1 shift 0']
    """

    def __init__(
        self,
        x: Any,
        levels: int | None = None,
        *,
        wavelet: str = "haar",
        interval: Any = (0, 1),
        growth: float = 1.5,
    ) -> None:
        self.wavelet, self.growth = wavelet, checks.as_number(growth, "growth", 0, 20)
        _mother(wavelet)
        if levels is not None:
            checks.as_number(checks.as_count(levels, "levels", 1), "levels", 1, 25)
        super().__init__(x, None if levels is None else 2**levels - 1, interval)

    def _level(self, inputs: np.ndarray, level: int) -> tuple[np.ndarray, np.ndarray]:
        """The few atoms of a level that reach each input, and their values there."""
        table, count = _mother(self.wavelet), 2**level
        steps = np.minimum(inputs, 1 - 2**-53) * (count * table.shape[1])
        cells, phases = np.divmod(steps.astype(np.int64), table.shape[1])
        wrapped = np.array([table[k::count].sum(axis=0) for k in range(min(count, len(table)))])
        shifts = (cells - np.arange(len(wrapped))[:, None]) % count
        return count - 1 + shifts, np.sqrt(count) * wrapped[:, phases]

    def _entries(self, inputs: np.ndarray, atoms: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
        """Level by level: the rows, places and values of the nonzero entries of sorted atoms."""
        for level in np.unique(_levels(atoms)).tolist():
            reached, values = self._level(inputs, level)
            places = np.minimum(atoms.searchsorted(reached), len(atoms) - 1)
            wanted = atoms[places] == reached
            yield wanted.nonzero()[1], places[wanted], values[wanted]

    def evaluate(self, inputs: np.ndarray, atoms: np.ndarray) -> np.ndarray:
        distinct, order = np.unique(atoms, return_inverse=True)
        matrix = np.zeros((len(distinct), len(inputs)))
        for rows, places, values in self._entries(inputs, distinct):
            matrix[places, rows] = values
        return matrix[order].T

    def _sums(self, inputs: np.ndarray, vectors: np.ndarray, power: int) -> np.ndarray:
        sums = np.zeros((len(vectors), self.size))
        for rows, places, values in self._entries(inputs, np.arange(self.size)):
            for total, vector in zip(sums, vectors):
                np.add.at(total, places, vector[rows] * values**power)
        return sums

    def correlate(self, inputs: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return self._sums(inputs, vectors, 1)

    def squares(self, inputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self._sums(inputs, weights[None], 2)[0]

    def name(self, atom: int) -> str:
        level = int(_levels(atom))
        return f"{self.wavelet} level {level} shift {atom + 1 - 2**level}"

    def weigh(self, atoms: np.ndarray) -> np.ndarray:
        return 2.0 ** (_levels(atoms) * self.growth)

    def tail(self, atom: int) -> float:
        if self.growth <= 0.5:
            return np.inf
        peak = np.abs(_mother(self.wavelet)).sum(axis=0).max()  # however often it wraps
        return peak * 2.0 ** (_levels(atom) * (0.5 - self.growth))


def _levels(atoms: Any) -> np.ndarray:
    return np.frexp(atoms + 1.0)[1] - 1
