"""Dictionaries on a table of features: its columns, their products, and Gaussian bumps."""

from typing import Any

import numpy as np
from scipy import sparse

from wellposed import checks
from wellposed.designs.dictionary import Dictionary, flat

_BAND = 128  # rows of a triangle of products that are computed at once


class TableDictionary(Dictionary):
    """Inputs are rows of features. A frame's columns are matched to the first frame's by name."""

    def __init__(self, X: Any, size: int) -> None:
        self.features = _names(X)
        super().__init__(X, size)

    def read(self, inputs: Any) -> np.ndarray:
        if sparse.issparse(inputs):
            raise ValueError(f"{type(self).__name__} takes dense inputs, not a sparse matrix")
        table, names = super().read(inputs), _names(inputs)
        if table.ndim > 2:
            raise ValueError(f"inputs must be samples by features, but has shape {table.shape}")
        if names is None or self.features is None or names == self.features:
            return flat(table)
        places = {name: place for place, name in enumerate(names) if names.count(name) == 1}
        if missing := [name for name in self.features if name not in places]:
            raise ValueError(f"these features are missing or repeated: {checks.some(missing)}")
        return table[:, [places[name] for name in self.features]]

    def _feature(self, column: int) -> str:
        return f"x{column}" if self.features is None else self.features[column]


def _names(X: Any) -> list[str] | None:
    return [str(name) for name in X.columns] if hasattr(X, "columns") else None


def _width(X: Any) -> int:
    return int(np.prod(np.shape(X)[1:]))


class Columns(TableDictionary):
    """The columns of a matrix as atoms, which is how a `Concatenation` holds one."""

    def __init__(self, X: Any) -> None:
        super().__init__(X, _width(X))

    def evaluate(self, inputs: np.ndarray, atoms: np.ndarray) -> np.ndarray:
        return inputs[:, atoms]

    def name(self, atom: int) -> str:
        return self._feature(atom)


class PairwiseProducts(TableDictionary):
    """`X[:, i] * X[:, j]` for all `i <= j`, in that order; `i < j` without `include_squares`.

    >>> import numpy as np, wellposed as wp
    >>> X = np.random.default_rng(0).normal(size=(100, 300))
    >>> products = wp.designs.PairwiseProducts(X)
    >>> fit = wp.solve(products, X[:, 4] * X[:, 17], wp.penalties.L1(), 0.1, standardize=True)
    >>> products.shape, products.names(fit.coef.nonzero()[0])
    ((100, 45150), ['x4 * x17'])
    """

    def __init__(self, X: Any, include_squares: bool = True) -> None:
        self.include_squares = bool(include_squares)
        side = _width(X) - (not include_squares)
        super().__init__(X, side * (side + 1) // 2)

    @property
    def _starts(self) -> np.ndarray:
        """The first atom of each i, and then the number of atoms."""
        side = self.input_shape[0] - (not self.include_squares)
        return np.cumsum([0, *range(side, 0, -1)])

    def pairs(self, atoms: Any) -> tuple[np.ndarray, np.ndarray]:
        """The columns i and j of these atoms."""
        atoms, starts = self._numbers(atoms), self._starts
        first = starts.searchsorted(atoms, "right") - 1
        return first, first + atoms - starts[first] + (not self.include_squares)

    def evaluate(self, inputs: np.ndarray, atoms: np.ndarray) -> np.ndarray:
        first, second = self.pairs(atoms)
        return inputs[:, first] * inputs[:, second]

    def name(self, atom: int) -> str:
        return " * ".join(self._feature(column[0]) for column in self.pairs(atom))

    def correlate(self, inputs: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """The upper triangle of `X.T @ diag(vector) @ X`, in bands that skip the lower one."""
        sums, starts = np.empty((len(vectors), self.size)), self._starts
        for top in range(0, len(starts) - 1, _BAND):
            bottom = min(top + _BAND, len(starts) - 1)
            left, right = inputs[:, top:bottom].T, inputs[:, top + (not self.include_squares) :]
            upper = ~np.tri(len(left), right.shape[1], -1, bool)
            for total, vector in zip(sums, vectors):
                total[starts[top] : starts[bottom]] = (left * vector @ right)[upper]
        return sums

    def squares(self, inputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self.correlate(inputs**2, weights[None])[0]

    def combine(self, inputs: np.ndarray, atoms: np.ndarray, coefs: np.ndarray) -> np.ndarray:
        width = inputs.shape[1]
        if len(atoms) < len(coefs) * width**2 / 50:
            return super().combine(inputs, atoms, coefs)
        cells = np.ravel_multi_index(self.pairs(atoms), (width, width))
        forms = (np.bincount(cells, coef, width**2).reshape(width, width) for coef in coefs)
        return np.array([np.sum(inputs @ form * inputs, axis=1) for form in forms])


class Gaussians(TableDictionary):
    """`exp(-|x - centre|^2 / (2 width^2))` for each of the `widths`, and within that each centre.

    >>> import numpy as np, wellposed as wp
    >>> x = np.linspace(0, 1, 100)
    >>> X = wp.designs.Gaussians(x, centres=np.linspace(0, 1, 11), widths=[0.05, 0.1, 0.2])
    >>> y = np.exp(-((x - 0.3) ** 2) / 0.02)
    >>> X.names(wp.solve(X, y, wp.penalties.L1(), 0.01, standardize=True).coef.nonzero()[0])
    ['gaussian at (0.3) width 0.1']
    """

    def __init__(self, X: Any, centres: Any, widths: Any) -> None:
        self.widths = checks.as_grid(widths, "widths")
        checks.reject(self.widths == 0, self.widths, "widths", "positive")
        checks.check_finite(checks.as_floats(centres, "centres"), "centres")
        if np.ndim(centres) == 0 or _width(centres) != _width(X):
            raise ValueError(
                f"centres has shape {np.shape(centres)}, but X has {_width(X)} features"
            )
        super().__init__(X, len(centres) * len(self.widths))
        self.centres = self.read(centres).copy()

    def evaluate(self, inputs: np.ndarray, atoms: np.ndarray) -> np.ndarray:
        from scipy.spatial.distance import cdist

        widths, centres = np.divmod(atoms, len(self.centres))
        exponents = cdist(self.centres[centres], inputs, "sqeuclidean").T
        exponents *= -0.5 / self.widths[widths] ** 2
        # Far tails are zero: their squares would underflow, and standardizing would blow them up.
        return np.exp(exponents, out=np.zeros_like(exponents), where=exponents > -37)

    def name(self, atom: int) -> str:
        width, place = divmod(atom, len(self.centres))
        centre = self.centres[place]
        numbers = ", ".join(f"{each:.4g}" for each in centre)
        where = f"({numbers})" if len(centre) < 4 else f"centre {place}"
        return f"gaussian at {where} width {self.widths[width]:.4g}"
