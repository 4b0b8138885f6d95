"""The passes over X that L-BFGS makes.

Coefficients are outputs by `width`: the columns, then the intercept, then any padding.
"""

from abc import ABC, abstractmethod

import numpy as np

from wellposed.designs import View
from wellposed.designs.dense import DenseView
from wellposed.designs.sparse import SparseView, kernel_columns
from wellposed.kernels.lanes import LANES
from wellposed.kernels.losses import State, Targets
from wellposed.kernels.ridge_steps import try_sparse_step, try_step

_WIDEST_GRAM = 200  # columns for one output, up to which a Gram matrix preconditions


class Passes(ABC):
    gram: np.ndarray | None = None  # of the columns at unit length, where it is worth its cost

    def __init__(self, view: View, targets: Targets, width: int) -> None:
        self.view, self.targets, self.roots = view, targets, view.root_weights
        self.norms = np.zeros(width)
        self.norms[: view.shape[1] + 1] = np.append(view.norms, view.centre)

    @abstractmethod
    def scores(self, coef: np.ndarray) -> np.ndarray:
        """Of coefficients for the columns alone."""

    @abstractmethod
    def attempt(self, step: np.ndarray, state: State, trial: State) -> np.ndarray:
        """Fill `trial` from `state` moved by this step. Returns the change of the correlations."""

    def correlate(self, residuals: np.ndarray) -> np.ndarray:
        """For residuals that carry the root weights."""
        p, found = self.view.shape[1], np.zeros((len(residuals), len(self.norms)))
        found[:, :p], found[:, p] = self.view.correlate_rows(residuals), residuals @ self.roots
        return found * (self.norms > 0)


class DensePasses(Passes):
    """Steps read a float32 copy with unit columns. `unit` is the length of a typical residual."""

    view: DenseView

    def __init__(self, view: DenseView, targets: Targets, outputs: int, unit: float) -> None:
        n, p = view.shape
        super().__init__(view, targets, p + 1 + -(p + 1) % LANES)
        self.X, self.unit = view.narrowed((n + -n % 4, len(self.norms)), view.norms), unit
        self.X[:n, p] = self.roots * view.centre
        if p <= min(_WIDEST_GRAM * outputs**0.5, n):
            self.gram = (self.X.T @ self.X).astype(float)

    def scores(self, coef: np.ndarray) -> np.ndarray:
        return self.view.multiply(coef) / self.roots

    def attempt(self, step: np.ndarray, state: State, trial: State) -> np.ndarray:
        step = step * self.norms
        size = np.abs(step).max() or 1.0
        narrow = (step / size).astype(np.float32)
        data = self.unit, self.targets, self.roots, state, trial
        return try_step(self.X, narrow, size, *data) * self.norms


class SparsePasses(Passes):
    view: SparseView

    def __init__(self, view: SparseView, targets: Targets) -> None:
        super().__init__(view, targets, view.shape[1] + 1)
        self.X = kernel_columns(view.stored, view.offsets)

    def scores(self, coef: np.ndarray) -> np.ndarray:
        return (self.view.stored @ coef.T).T / self.roots - (coef @ self.view.offsets)[:, None]

    def attempt(self, step: np.ndarray, state: State, trial: State) -> np.ndarray:
        data = self.targets, self.roots, state, trial
        return try_sparse_step(self.X, step, *data) * (self.norms > 0)
