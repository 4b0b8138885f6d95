"""Linear and kernel Tikhonov regularization, as families that can be tuned."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg

from wellposed import devices
from wellposed.designs import View
from wellposed.designs.dictionary_view import DictionaryView
from wellposed.solvers.spectral import Dual, Features, Primal, Spectrum, Wide, bands, whiten
from wellposed.tuning.family import Family, Fits, Task

Kernel = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from two lists of rows to a new matrix


class QuadraticFits(Fits):
    """Scores are `features(rows) @ coefs + free(rows) @ effects + offset(rows)`."""

    def __init__(
        self, spectrum: Spectrum, free: Features, offset: Features | None, alphas: np.ndarray
    ) -> None:
        self.spectrum, self.free, self.offset, self.alphas = spectrum, free, offset, alphas
        self.coefs = spectrum.coefs(alphas)
        self.effects = spectrum.effects(self.coefs)

    def scores(self, rows: np.ndarray) -> np.ndarray:
        count, outputs, width = self.coefs.shape
        flat = self.coefs.reshape(count * outputs, width)
        scores = np.hstack(
            [flat @ self.spectrum.features(rows[band]).T for band in bands(len(rows), width)]
        )
        scores = scores.reshape(count, outputs, -1) + self.effects @ self.free(rows).T
        return scores if self.offset is None else scores + self.offset(rows).T

    def degrees_of_freedom(self) -> np.ndarray:
        return self.spectrum.degrees_of_freedom(self.alphas)


class Quadratic(Family):
    has_quick_leave_one_out = True

    def __init__(self, task: Task, fit_intercept: bool) -> None:
        self.task, self.fit_intercept = task, fit_intercept

    @abstractmethod
    def _decompose(self, train: np.ndarray | None) -> tuple[Spectrum, Features, Features | None]:
        """The spectrum of these rows, the free columns of any rows, and their offsets."""

    @cached_property
    def _whole(self) -> tuple[Spectrum, Features, Features | None]:
        return self._decompose(None)

    def release(self) -> None:
        self.__dict__.pop("_whole", None)

    def _ones(self, rows: np.ndarray) -> np.ndarray:
        return np.ones((len(rows), int(self.fit_intercept)))

    def _data(
        self, rows: np.ndarray, free: Features, offset: Features | None = None
    ) -> tuple[np.ndarray, ...]:
        targets = self.task.targets[:, rows]
        return (
            rows,
            self.task.weights[rows],
            targets if offset is None else targets - offset(rows).T,
            free(rows),
        )

    def grid(self) -> tuple[np.ndarray, float]:
        """Six steps a decade, over the whole range in which alpha changes the fit."""
        values = self._whole[0].values
        top = values.max(initial=0.0) or 1.0
        bottom = max(
            values[values > 0].min(initial=top) / 1e4,
            top * (1e-20 if np.isfinite(self.n_features) else 1e-10),
        )
        return np.geomspace(1e3 * top, bottom, int(6 * np.log10(1e3 * top / bottom) + 0.5)), np.inf

    def fit(self, alphas: np.ndarray, train: np.ndarray | None = None) -> QuadraticFits:
        return QuadraticFits(*(self._whole if train is None else self._decompose(train)), alphas)

    def leave_one_out(self, alphas: np.ndarray) -> np.ndarray:
        return self.task.targets[:, self.task.rows] - self._whole[0].leave_one_out(alphas)


class Linear(Quadratic):
    """The penalty is `|L @ (b - prior)|^2 / 2`, for b in the view's units and prior in the user's.

    Writing `b = prior + pinv(L) @ u + null_space(L) @ c` makes it `|u|^2 / 2`, with c free.
    """

    def __init__(
        self, task: Task, X: Any, view: View, matrix: np.ndarray | None, prior: np.ndarray | None
    ) -> None:
        super().__init__(task, view.centre)
        self.X, self.view, self.prior, self.n_features = X, view, prior, view.shape[1]
        self._inverse, self._null = None, np.empty((view.shape[1], 0))
        self._used_inverse: np.ndarray | None = None  # by the fit on all rows
        self._lift: Callable[[np.ndarray], np.ndarray] | None = None  # from a row space to atoms
        if matrix is not None:
            _, values, right = linalg.svd(matrix, full_matrices=len(matrix) < view.shape[1])
            rank = np.count_nonzero(values > 1e-13 * values[0])
            self._inverse, self._null = right[:rank].T / values[:rank], right[rank:].T

    def _decompose(self, train: np.ndarray | None) -> tuple[Spectrum, Features, Features | None]:
        view = self.view if train is None else self.view.only(train)
        inverse = self._inverse
        prior = self.prior

        def standard(rows: np.ndarray) -> np.ndarray:
            is_run = len(rows) and (np.diff(rows) == 1).all()  # a slice saves a copy
            block = self.X[rows[0] : rows[-1] + 1] if is_run else self.X[rows]
            block = (block if isinstance(block, np.ndarray) else block.toarray()) - view.means
            return np.divide(block, view.scales, out=block) if view.standardize else block

        def mapped(matrix: np.ndarray) -> Features:
            return lambda rows: np.vstack(
                [standard(rows[band]) @ matrix for band in bands(len(rows), len(matrix))]
            )

        def free(rows: np.ndarray) -> np.ndarray:
            return (
                np.hstack([self._ones(rows), mapped(self._null)(rows)])
                if self._null.size
                else self._ones(rows)
            )

        rows = view.rows if train is None else train
        if inverse is not None and inverse.shape[1] > len(rows):
            # A kernel would square the matrix's condition, so keep the span of the rows instead.
            inverse = inverse @ np.linalg.qr(mapped(inverse)(rows).T)[0]
        self._used_inverse = inverse if train is None else self._used_inverse
        features = standard if inverse is None else mapped(inverse)
        width = view.shape[1] if inverse is None else inverse.shape[1]
        offset = None if prior is None else mapped((prior * view.scales).T)
        if inverse is None and isinstance(view, DictionaryView) and view.is_wide:
            short, lift = view.row_space()
            features, width = short.__getitem__, short.shape[1]
            self._lift = lift if train is None else self._lift
            if prior is not None:
                every = np.arange(len(short)), np.arange(view.shape[1])
                offset = view.predict(*every, prior * view.scales).T.__getitem__
        data = self._data(rows, free, offset)
        if 0 < width < len(rows) + (inverse is not None):
            return Primal(features, width, *data, mixed=features is not standard), free, offset
        return Wide(features, *data), free, offset

    def in_user_units(self, fits: QuadraticFits) -> tuple[np.ndarray, np.ndarray]:
        """Coefficients by alpha, output and feature, and intercepts, of fits on all rows."""
        coefs = fits.coefs if self._used_inverse is None else fits.coefs @ self._used_inverse.T
        if self._lift is not None:
            coefs = np.array([self._lift(each) for each in coefs])
        coefs = (coefs + fits.effects[..., self.fit_intercept :] @ self._null.T) / self.view.scales
        coefs = coefs if self.prior is None else coefs + self.prior
        return coefs, fits.effects[..., : self.fit_intercept].sum(axis=-1) - coefs @ self.view.means


class Kernelized(Quadratic):
    """Exact, or with `count`, in the span of that many training rows (Nyström's method)."""

    n_features = np.inf

    def __init__(
        self,
        task: Task,
        fit_intercept: bool,
        kernel: Kernel,
        count: int | None,
        seed: int,
        is_semidefinite: bool = False,
    ) -> None:
        super().__init__(task, fit_intercept)
        self.is_semidefinite = is_semidefinite
        self.kernel, self.count, self.seed = kernel, count, seed

    def _centres(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The rows that span the solution, and a whitening of their kernel if they are a sample."""
        if self.count is None or self.count >= len(rows):
            return rows, None
        centres = np.sort(np.random.default_rng(self.seed).choice(rows, self.count, replace=False))
        return centres, whiten(self.kernel(centres, centres))

    @cached_property
    def _own_centres(self) -> tuple[np.ndarray, np.ndarray | None]:
        return self._centres(self.task.rows)

    def _decompose(self, train: np.ndarray | None) -> tuple[Spectrum, Features, None]:
        rows = self.task.rows if train is None else train
        centres, whitening = self._own_centres if train is None else self._centres(train)
        data = self._data(rows, self._ones)
        if whitening is None:
            dual = Dual(
                lambda new: self.kernel(new, centres), *data, is_semidefinite=self.is_semidefinite
            )
            return dual, self._ones, None
        # Whitening turns the norm into |u|^2, and preconditions the normal equations.
        spectrum = Primal(
            lambda new: devices.product(self.kernel(new, centres), whitening),
            whitening.shape[1],
            *data,
            precise=False,
        )
        return spectrum, self._ones, None

    def expansion(self, fits: QuadraticFits) -> tuple[np.ndarray, np.ndarray]:
        """The centres of a fit on all rows, and their coefficients by alpha and output."""
        centres, whitening = self._own_centres
        return centres, fits.coefs if whitening is None else fits.coefs @ whitening.T
