"""Least squares on a dictionary that is linear in its inputs, at a cost free of their number."""

import numpy as np

from wellposed.designs.dictionary import LinearDictionary, flat
from wellposed.designs.dictionary_view import DictionaryView
from wellposed.kernels.blas import inner_products
from wellposed.kernels.dual_newton import solve_dual
from wellposed.solvers.least_squares import LeastSquaresSet, is_crowded
from wellposed.solvers.problem import Problem


def is_factored(problem: Problem) -> bool:
    view = problem.view
    if not (isinstance(view, DictionaryView) and isinstance(view.design, LinearDictionary)):
        return False
    return view.shape[0] > 1.5 * view.inputs[0].size and not view.delicate.size


class FactoredSet(LeastSquaresSet):
    """The columns are `filters @ inputs.T`, and are never formed.

    Steps are taken on short columns with the same Gram matrix. Residuals and correlations, and
    so the certificates, come from the inputs themselves.
    """

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        view = problem.view
        assert isinstance(view, DictionaryView) and isinstance(view.design, LinearDictionary)
        self._dictionary = view.design
        self._inputs = flat(view.inputs) - view.weights @ flat(view.inputs) * view.centre
        self._inputs *= view.root_weights[:, None]
        values, vectors = np.linalg.eigh(self._inputs.T @ self._inputs)
        kept = values > 1e-14 * values[-1]
        roots = np.sqrt(values[kept])
        self._root, self._whitening = vectors[:, kept] * roots, vectors[:, kept] / roots
        self._filters, self._short = np.empty((0, len(values))), np.empty((0, len(roots)))

    def _load(self, places: np.ndarray) -> None:
        if extra := len(self.variables) - len(self._filters):
            self._filters, self._short = (
                np.pad(each, ((0, extra), (0, 0))) for each in (self._filters, self._short)
            )
        view, atoms = self.problem.view, self.variables[places]
        gains = (view.norms[atoms] > 0) / view.scales[atoms]
        self._filters[places] = filters = self._dictionary.filters(atoms) * gains[:, None]
        self._short[places] = filters @ self._root

    def residuals(self, coefs: np.ndarray) -> np.ndarray:
        return self.target - coefs @ self._filters @ self._inputs.T

    def correlate(self, residuals: np.ndarray) -> np.ndarray:
        return residuals @ self._inputs @ self._filters.T

    def _products(self, places: np.ndarray) -> np.ndarray:
        rows = inner_products(self._short[places], self._short)
        return np.concatenate([rows, self.correlate(self.residual[None])])

    def _gram_is_slower(self, l2s: np.ndarray) -> bool:
        return is_crowded(self.coef, self._short.shape[1], l2s)

    def _solve_without_gram(self, l1s: np.ndarray, l2s: np.ndarray) -> np.ndarray:
        target, residual = np.array([self.target, self.residual]) @ self._inputs @ self._whitening
        iterations = min(self.problem.max_iter, 200)
        return solve_dual(self._short, target, self.terms, residual, l1s, l2s, iterations)
