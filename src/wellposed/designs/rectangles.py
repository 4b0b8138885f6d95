"""The rectangle features of Viola and Jones.

Each mask is the outer product of a pattern down the rows and one across the columns. A sum over
all features is therefore a few small matrix products, whatever the number of images.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from wellposed.designs.dictionary import MOST_ATOMS, LinearDictionary, flat

_LONGEST_SIDE = 96
_SIGNS = {1: (1.0,), 2: (1.0, -1.0), 3: (1.0, -2.0, 1.0)}
# The number of equal cells down and across.
_KINDS = {
    "left-right edge": (1, 2),
    "top-bottom edge": (2, 1),
    "vertical line": (1, 3),
    "horizontal line": (3, 1),
    "checker": (2, 2),
}


@lru_cache(maxsize=12)
def _patterns(length: int, cells: int) -> np.ndarray:
    """Every run of equal cells on a line, one to a row: by the cells' width, then by position."""
    rows = [
        np.pad(np.repeat(_SIGNS[cells], width), (start, length - start - cells * width))
        for width in range(1, length // cells + 1)
        for start in range(length - cells * width + 1)
    ]
    return np.reshape(rows, (len(rows), length))


def _count(length: int, cells: int) -> int:
    widths = length // cells
    return widths * (length + 1) - cells * widths * (widths + 1) // 2


class RectangleFeatures(LinearDictionary):
    """All positions, scales and aspect ratios of five kinds of rectangle feature.

    A feature adds up the pixels of its equal cells, with signs `+ -` for an edge, `+ -2 +` for a
    line and `+ - / - +` for a checker, so it is zero on a constant image.

    Parameters
    ----------
    images : grey levels, as samples by rows by columns.
    normalize : divide each image by its standard deviation. A constant image stays zero.

    Examples
    --------
    >>> import numpy as np, wellposed as wp
    >>> images = np.random.default_rng(0).normal(size=(300, 19, 19))
    >>> y = images[:, 4:8, 2:12].sum(axis=(1, 2)) - images[:, 8:12, 2:12].sum(axis=(1, 2))
    >>> X = wp.designs.RectangleFeatures(images)
    >>> X.shape
    (300, 63960)
    >>> X.names(wp.solve(X, y, wp.penalties.L1(), 1.0, standardize=True).coef.nonzero()[0])
    ['top-bottom edge [4:12, 2:12]']
    """

    def __init__(self, images: Any, normalize: bool = False) -> None:
        self.normalize = bool(normalize)
        shape = np.shape(images)
        if len(shape) != 3 or shape[1] * shape[2] < 2:
            raise ValueError(
                "images must be grey levels, as samples by rows by columns with at least two "
                f"pixels each, but has shape {shape}"
            )
        size = sum(_count(shape[1], a) * _count(shape[2], b) for a, b in _KINDS.values())
        if size > MOST_ATOMS or max(shape[1:]) > _LONGEST_SIDE:
            raise ValueError(
                f"images of {shape[1]} x {shape[2]} pixels have {size:,} rectangle features, "
                f"and the limits are {MOST_ATOMS:,} and {_LONGEST_SIDE} pixels a side; shrink them"
            )
        super().__init__(images, size)

    def read(self, inputs: Any) -> np.ndarray:
        images = super().read(inputs)
        # No feature sees the mean, and without it their sums lose fewer digits.
        pixels = flat(images) - flat(images)[:, :1]
        pixels -= pixels.mean(axis=1, keepdims=True)
        if self.normalize:
            deviations = np.sqrt(np.einsum("ij,ij->i", pixels, pixels) / pixels.shape[1])
            pixels /= np.where(deviations > 0, deviations, 1)[:, None]
        return pixels.reshape(images.shape)

    def _kinds(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Each kind's first atom, and its patterns down and across."""
        first = 0
        for cells in _KINDS.values():
            down, across = map(_patterns, self.input_shape, cells)
            yield first, down, across
            first += len(down) * len(across)

    def _members(self, atoms: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
        """For each kind: the places of its atoms among these, and the numbers of their patterns."""
        for first, down, across in self._kinds():
            places = np.flatnonzero((first <= atoms) & (atoms < first + len(down) * len(across)))
            yield places, down, across, *np.divmod(atoms[places] - first, max(len(across), 1))

    def masks(self, atoms: Any) -> np.ndarray:
        """The weight of each pixel in these features, as atoms by rows by columns."""
        return self.filters(self._numbers(atoms)).reshape(-1, *self.input_shape)

    def filters(self, atoms: np.ndarray) -> np.ndarray:
        masks = np.empty((len(atoms), *self.input_shape))
        for places, down, across, i, j in self._members(atoms):
            masks[places] = down[i, :, None] * across[j, None]
        return flat(masks)

    def name(self, atom: int) -> str:
        kind = list(_KINDS)[sum(first <= atom for first, _, _ in self._kinds()) - 1]
        rows, columns = self.masks([atom])[0].nonzero()
        return f"{kind} [{rows[0]}:{rows[-1] + 1}, {columns[0]}:{columns[-1] + 1}]"

    def correlate(self, inputs: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        sums = (vectors @ flat(inputs)).reshape(-1, *self.input_shape)
        return np.hstack([flat(down @ sums @ across.T) for _, down, across in self._kinds()])

    def squares(self, inputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        (height, width), pixels = self.input_shape, flat(inputs) * np.sqrt(weights)[:, None]
        pairs = (pixels.T @ pixels).reshape(height, width, height, width)
        pairs = pairs.transpose(0, 2, 1, 3).reshape(height**2, width**2)

        def doubled(patterns: np.ndarray) -> np.ndarray:
            return flat(patterns[:, :, None] * patterns[:, None])

        return np.concatenate(
            [
                (doubled(down) @ pairs @ doubled(across).T).ravel()
                for _, down, across in self._kinds()
            ]
        )

    def synthesize(self, atoms: np.ndarray, coefs: np.ndarray) -> np.ndarray:
        if len(atoms) < self.size / 50:
            return super().synthesize(atoms, coefs)
        images = np.zeros((len(coefs), *self.input_shape))
        for places, down, across, i, j in self._members(atoms):
            for image, coef in zip(images, coefs):
                grid = np.bincount(i * len(across) + j, coef[places], len(down) * len(across))
                image += down.T @ grid.reshape(len(down), len(across)) @ across
        return flat(images)
