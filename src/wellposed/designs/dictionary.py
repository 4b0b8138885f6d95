"""A design whose columns are functions of the inputs, evaluated on demand and never stored."""

import hashlib
import json
from abc import abstractmethod
from collections.abc import Iterator
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np

from wellposed import checks
from wellposed.designs.base import Design, View
from wellposed.designs.dense import Dense

BLOCK = 2**21  # values of atoms that are held at once
MOST_ATOMS = 2**25
_LARGEST_MATRIX = 2**27  # entries that an implicit conversion may form


class Moments(NamedTuple):
    means: np.ndarray
    variances: np.ndarray
    delicate: np.ndarray  # a mask of the atoms that vary too little for the quick sums


def runs(count: int, height: int) -> Iterator[slice]:
    """Slices of `count` items of this height, each about one block."""
    width = max(BLOCK // max(height, 1), 1)
    return (slice(start, min(start + width, count)) for start in range(0, count, width))


class Dictionary(Design):
    """The matrix of `size` atoms on some inputs. Subclass it with `evaluate`, and pass it as X.

    An atom depends on one input and on the dictionary's attributes, never on the other inputs.
    `name`, `read`, `correlate`, `squares` and `combine` have defaults that may be replaced.

    >>> import numpy as np, wellposed as wp
    >>> class Steps(wp.designs.Dictionary):
    ...     def __init__(self, x, knots):
    ...         self.knots = np.asarray(knots)
    ...         super().__init__(x, len(knots))
    ...     def evaluate(self, inputs, atoms):
    ...         return inputs[:, None] > self.knots[atoms]
    ...     def name(self, atom):
    ...         return f"x > {self.knots[atom]}"
    >>> x = np.arange(20)
    >>> model = wp.Lasso(0.01, relax=0).fit(Steps(x, range(20)), 3.0 * (x > 7))
    >>> model.dictionary_.names(model.coef_.nonzero()[0]), float(model.predict([7.5])[0].round(9))
    (['x > 7'], 3.0)
    """

    cancels = False  # whether the sums of all atoms share one scale of rounding error

    def __init__(self, inputs: Any, size: int) -> None:
        self._hold(self.read(inputs), size)

    def _hold(self, inputs: np.ndarray, size: int) -> None:
        self.inputs, self.input_shape = inputs, inputs.shape[1:]
        self.size = checks.as_count(size, "the number of atoms", 1)
        if size > MOST_ATOMS:
            raise ValueError(f"a dictionary takes at most {MOST_ATOMS:,} atoms, not {size:,}")

    @abstractmethod
    def evaluate(self, inputs: np.ndarray, atoms: np.ndarray) -> np.ndarray:
        """The matrix of inputs by these atoms, which are given by number."""

    def name(self, atom: int) -> str:
        return f"atom {atom}"

    def read(self, inputs: Any) -> np.ndarray:
        """Check a user's inputs, and return them as the array that `evaluate` takes."""
        inputs = checks.as_floats(inputs, "inputs")
        if inputs.ndim == 0 or inputs.size == 0:
            raise ValueError(f"inputs must hold one or more samples, but has shape {inputs.shape}")
        checks.check_finite(inputs, "inputs")
        return inputs

    def correlate(self, inputs: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """`vectors @ matrix`, for the matrix of all atoms."""
        return np.hstack([vectors @ block for _, block in self.blocks(inputs)])

    def squares(self, inputs: np.ndarray, weights: np.ndarray) -> np.ndarray | None:
        """`weights @ matrix**2`, or None if there is no quicker way than to evaluate it."""
        return None

    def combine(self, inputs: np.ndarray, atoms: np.ndarray, coefs: np.ndarray) -> np.ndarray:
        """`coefs @ evaluate(inputs, atoms).T`."""
        zeros = np.zeros((len(coefs), len(inputs)))
        return sum((coefs[:, run] @ block.T for run, block in self.blocks(inputs, atoms)), zeros)

    def blocks(
        self, inputs: np.ndarray, atoms: np.ndarray | None = None
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """The checked values of these atoms (by default all), a run at a time."""
        count = self.size if atoms is None else len(atoms)
        for run in runs(count, max(len(inputs), inputs[:1].size)):
            chosen = np.arange(run.start, run.stop) if atoms is None else atoms[run]
            block = checks.as_floats(self.evaluate(inputs, chosen), "the result of evaluate")
            if block.shape != (len(inputs), len(chosen)):
                raise ValueError(
                    f"{type(self).__name__}.evaluate gave shape {block.shape} for "
                    f"{len(inputs)} inputs and {len(chosen)} atoms"
                )
            if not (finite := np.isfinite(block).all(axis=0)).all():
                raise ValueError(f"the atom {self.name(chosen[finite.argmin()])!r} is not finite")
            yield run, block

    def moments(self, inputs: np.ndarray, weights: np.ndarray) -> Moments:
        """For weights that sum to one. Atoms that `squares` cannot resolve are evaluated."""
        with np.errstate(over="ignore", invalid="ignore"):
            squares, floor = self.squares(inputs, weights), 0.0
            if squares is None:
                means, variances, doubtful = *np.zeros((2, self.size)), np.arange(self.size)
            else:
                checks.check_magnitudes(np.sqrt(np.abs(squares)), "the dictionary")
                means = self.correlate(inputs, weights[None])[0]
                variances, floor = squares - means**2, squares.max() * self.cancels
                doubtful = np.flatnonzero(variances < 1e-5 * squares + 1e-8 * floor)
            for run, block in self.blocks(inputs, doubtful):
                shifted = block - block[0]  # keeps a constant atom exactly constant
                shifts = weights @ shifted
                shifted -= shifts
                means[doubtful[run]] = block[0] + shifts
                variances[doubtful[run]] = weights @ shifted**2
            checks.check_magnitudes(np.hypot(means, np.sqrt(variances)), "the dictionary")
        variances[variances <= 1e-22 * floor] = 0.0
        means[means**2 <= 1e-30 * floor] = 0.0
        delicate = (variances > 0) & (variances < 1e-5 * means**2 + 1e-8 * floor)
        return Moments(means, variances, delicate)

    @property
    def shape(self) -> tuple[int, int]:  # type: ignore[override]
        return len(self.inputs), self.size

    @property
    def is_worth_storing(self) -> bool:
        """Whether the matrix is small, for what each pass would cost without it."""
        is_evaluated = type(self).correlate is Dictionary.correlate
        return len(self) * self.size <= BLOCK * (16 if is_evaluated else 1)

    def names(self, atoms: Any = None) -> list[str]:
        """The names of these atoms, by default of all."""
        return [self.name(atom) for atom in self._numbers(atoms).tolist()]

    def toarray(self, atoms: Any = None) -> np.ndarray:
        """The explicit matrix of samples by these atoms, by default by all."""
        atoms = self._numbers(atoms)
        matrix = np.empty((len(self.inputs), len(atoms)), order="F")
        for run, block in self.blocks(self.inputs, atoms):
            matrix[:, run] = block
        return matrix

    def _numbers(self, atoms: Any) -> np.ndarray:
        size = self.shape[1]
        if atoms is None or isinstance(atoms, slice):
            return np.arange(*(atoms or slice(None)).indices(size))
        atoms = np.atleast_1d(atoms)
        if atoms.dtype == bool:
            checks.check_length(atoms, "atoms", size, "atom")
            return np.flatnonzero(atoms)
        if atoms.ndim != 1 or (atoms.size and atoms.dtype.kind not in "iu"):
            raise ValueError(f"atoms must be a list of whole numbers, not {checks.some(atoms)}")
        checks.reject((atoms < -size) | (atoms >= size), atoms, "atoms", f"below {size}")
        return atoms.astype(np.int64) % size

    def on(self, inputs: Any) -> Self:
        """The same atoms on other inputs."""
        inputs = self.read(inputs)
        if inputs.shape[1:] != self.input_shape:
            raise ValueError(
                f"each input has shape {inputs.shape[1:]}, but this {type(self).__name__} "
                f"takes inputs of shape {self.input_shape}"
            )
        return self._holding(inputs)

    def _holding(self, inputs: np.ndarray) -> Self:
        other = copy(self)
        other.inputs = inputs
        return other

    def bare(self) -> Self:
        """The atoms without any input, which is what a fitted model keeps."""
        return self._holding(self.inputs[:0].copy())

    def fingerprint(self) -> str:
        """Equal for dictionaries of one class with equal public attributes, inputs aside."""

        def spell(value: Any) -> Any:
            if isinstance(value, Dictionary):
                return value.fingerprint()
            if not isinstance(value, np.ndarray | np.generic):
                return type(value).__name__
            is_large = value.size > 100 and value.dtype != object
            return hashlib.sha256(value.tobytes()).hexdigest() if is_large else value.tolist()

        state = {key: item for key, item in vars(self).items() if key[0] != "_" and key != "inputs"}
        text = json.dumps(
            [type(self).__name__, sorted(state.items())], default=spell, skipkeys=True
        )
        return hashlib.sha256(text.encode()).hexdigest()

    def matching(self, X: Any) -> "Dictionary":
        """These atoms on new samples, which come as inputs or as a dictionary like this one."""
        if not isinstance(X, Dictionary):
            return self.on(X)
        if X.fingerprint() != self.fingerprint():
            raise ValueError(
                f"the atoms of {X!r} differ from those that the model was fitted on: pass the "
                "new inputs themselves, or the training dictionary's on(inputs)"
            )
        return X

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, key: Any) -> Any:
        """`X[rows]` is the dictionary on these samples, and `X[rows, atoms]` an explicit matrix."""
        rows, atoms = key if isinstance(key, tuple) else (key, ...)
        part = self._holding(self.inputs[rows].reshape(-1, *self.input_shape))
        return part if atoms is ... else part.toarray(atoms)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        n, p = self.shape
        if n * p > _LARGEST_MATRIX:
            raise ValueError(
                f"this needs the explicit matrix of {self!r}, which takes {8e-9 * n * p:.1f} GB. "
                "Use a penalized linear model, or pass X.toarray(atoms)."
            )
        return np.asarray(self.toarray(), dtype)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self):,} samples, {self.size:,} atoms)"

    def subset(self, columns: np.ndarray) -> Dense:
        return Dense(self.toarray(columns))

    def view(self, weights: np.ndarray, centre: bool, standardize: bool) -> View:
        from wellposed.designs.dictionary_view import DictionaryView  # which imports this module

        return DictionaryView(self, weights, centre, standardize)


class LinearDictionary(Dictionary):
    """Atom j is `inputs @ filters([j])[0]`, so all atoms lie in a space as small as an input."""

    cancels = True

    @abstractmethod
    def filters(self, atoms: np.ndarray) -> np.ndarray:
        """One row for each atom, as long as a flattened input."""

    def evaluate(self, inputs: np.ndarray, atoms: np.ndarray) -> np.ndarray:
        return (self.filters(atoms) @ flat(inputs).T).T

    def combine(self, inputs: np.ndarray, atoms: np.ndarray, coefs: np.ndarray) -> np.ndarray:
        return self.synthesize(atoms, coefs) @ flat(inputs).T

    def synthesize(self, atoms: np.ndarray, coefs: np.ndarray) -> np.ndarray:
        """`coefs @ filters(atoms)`."""
        width = flat(self.inputs).shape[1]
        parts = (coefs[:, run] @ self.filters(atoms[run]) for run in runs(len(atoms), width))
        return sum(parts, np.zeros((len(coefs), width)))


class Absent(Dictionary):
    """What a saved model keeps of a user's own dictionary, since a file holds no code."""

    def __init__(self, dictionary: Dictionary) -> None:
        self._hold(np.empty(0), dictionary.size)
        self.digest = dictionary.fingerprint()

    def fingerprint(self) -> str:
        return self.digest

    def evaluate(self, inputs: np.ndarray, atoms: np.ndarray) -> np.ndarray:
        return self.read(inputs)

    def read(self, inputs: Any) -> np.ndarray:
        raise ValueError(
            "a file cannot hold a dictionary of your own class: build it on the new inputs, "
            "and pass that as X"
        )


def flat(inputs: np.ndarray) -> np.ndarray:
    """One row for each input."""
    return inputs.reshape(len(inputs), int(np.prod(inputs.shape[1:])))
