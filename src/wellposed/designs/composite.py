"""Dictionaries made of others."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from wellposed.designs.dictionary import Dictionary, Moments, flat
from wellposed.designs.features import Columns


class Chosen(Dictionary):
    """Some atoms of a dictionary: atom j is its atom `atoms[j]`."""

    def __init__(self, dictionary: Dictionary, atoms: Any) -> None:
        self.parent, self.atoms = dictionary.bare(), dictionary._numbers(atoms)
        self._hold(dictionary.inputs, len(self.atoms))

    @property
    def weights(self) -> np.ndarray:
        """The L1 weights of atoms that were cut from a series."""
        return self.parent.weigh(self.atoms)  # type: ignore[attr-defined]

    def read(self, inputs: Any) -> np.ndarray:
        return self.parent.read(inputs)

    def evaluate(self, inputs: np.ndarray, atoms: np.ndarray) -> np.ndarray:
        return self.parent.evaluate(inputs, self.atoms[atoms])

    def name(self, atom: int) -> str:
        return self.parent.name(int(self.atoms[atom]))

    def _borrows(self, inputs: np.ndarray) -> bool:
        """Whether the parent's quick sums over all its atoms beat evaluating these."""
        is_quick = type(self.parent).correlate is not Dictionary.correlate
        return is_quick and self.parent.size < self.size * min(len(inputs), 100)

    def correlate(self, inputs: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        if not self._borrows(inputs):
            return super().correlate(inputs, vectors)
        return np.array(
            [self.parent.correlate(inputs, row[None])[0, self.atoms] for row in vectors]
        )

    def moments(self, inputs: np.ndarray, weights: np.ndarray) -> Moments:
        if not (self._borrows(inputs) or self.parent.cancels):
            return super().moments(inputs, weights)
        return Moments(*(each[self.atoms] for each in self.parent.moments(inputs, weights)))


class Concatenation(Dictionary):
    """The atoms of several dictionaries or matrices on the same samples, side by side.

    New inputs go to every part. Give a tuple to send each part its own.

    >>> import numpy as np, wellposed as wp
    >>> X = np.random.default_rng(0).normal(size=(100, 30))
    >>> both = wp.designs.Concatenation([X, wp.designs.PairwiseProducts(X)])
    >>> model = wp.Lasso(0.2).fit(both, X[:, 2] + X[:, 2] * X[:, 5])
    >>> both.names(model.coef_.nonzero()[0]), model.predict(X[:3]).shape
    (['x2', 'x2 * x5'], (3,))
    """

    def __init__(self, parts: Any) -> None:
        if not isinstance(parts, list | tuple) or not parts:
            raise ValueError("parts must be a list of one or more dictionaries or matrices")
        parts = [part if isinstance(part, Dictionary) else Columns(part) for part in parts]
        self.parts = [part.bare() for part in parts]
        self._hold(_joined(parts), sum(part.shape[1] for part in parts))

    def read(self, inputs: Any) -> np.ndarray:
        if not isinstance(inputs, tuple):
            inputs = (inputs,) * len(self.parts)
        if len(inputs) != len(self.parts):
            raise ValueError(f"the tuple has {len(inputs)} inputs, for {len(self.parts)} parts")
        return _joined([part.on(own) for part, own in zip(self.parts, inputs)])

    def _split(self, inputs: np.ndarray) -> Iterator[tuple[Dictionary, np.ndarray]]:
        ends = np.cumsum([flat(part.inputs).shape[1] for part in self.parts])
        for part, own in zip(self.parts, np.split(inputs, ends[:-1], axis=1)):
            yield part, own.reshape(len(inputs), *part.input_shape)

    def _members(self, inputs: np.ndarray, atoms: np.ndarray) -> Iterator[tuple[Any, ...]]:
        """Each part in use, its inputs, its own numbers of these atoms, and their places."""
        for part, own in self._split(inputs):
            if (places := np.flatnonzero((atoms >= 0) & (atoms < part.size))).size:
                yield part, own, atoms[places], places
            atoms = atoms - part.size

    def evaluate(self, inputs: np.ndarray, atoms: np.ndarray) -> np.ndarray:
        matrix = np.empty((len(inputs), len(atoms)), order="F")
        for part, own, numbers, places in self._members(inputs, atoms):
            matrix[:, places] = part.evaluate(own, numbers)
        return matrix

    def name(self, atom: int) -> str:
        ((part, _, numbers, _),) = self._members(self.inputs[:0], np.array([atom]))
        return part.name(int(numbers[0]))

    def correlate(self, inputs: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return np.hstack([part.correlate(own, vectors) for part, own in self._split(inputs)])

    def moments(self, inputs: np.ndarray, weights: np.ndarray) -> Moments:
        each = [part.moments(own, weights) for part, own in self._split(inputs)]
        return Moments(*map(np.concatenate, zip(*each)))

    def combine(self, inputs: np.ndarray, atoms: np.ndarray, coefs: np.ndarray) -> np.ndarray:
        scores = np.zeros((len(coefs), len(inputs)))
        for part, own, numbers, places in self._members(inputs, atoms):
            scores += part.combine(own, numbers, coefs[:, places])
        return scores


def _joined(parts: list[Dictionary]) -> np.ndarray:
    if len(counts := sorted(set(map(len, parts)))) > 1:
        raise ValueError(f"the parts must have the same number of samples, but have {counts}")
    return np.hstack([flat(part.inputs) for part in parts])
