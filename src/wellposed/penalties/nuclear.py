"""The nuclear norm."""

from typing import Any

import numpy as np

from wellposed.penalties.base import Norm


class Nuclear(Norm):
    """The sum of the singular values of features by tasks: tasks share a few directions.

    >>> Nuclear().value([[3.0, 0.0], [0.0, -4.0]])
    7.0
    """

    def value(self, coef: Any) -> float:
        return float(np.linalg.svd(_as_matrix(coef), compute_uv=False).sum())

    def prox(self, coef: Any, step: float) -> np.ndarray:
        matrix = _as_matrix(coef)
        is_wide = matrix.shape[0] < matrix.shape[1]
        tall = matrix.T if is_wide else matrix
        if np.vdot(tall, tall) < 1e4 * step**2:  # squaring then costs no digit that matters
            squares, vectors = np.linalg.eigh(tall.T @ tall)
            values = np.sqrt(np.maximum(squares, 0.0))
        else:
            _, values, rows = np.linalg.svd(tall, full_matrices=False)
            vectors = rows.T
        vectors, values = vectors[:, values > step], values[values > step]
        shrunk = tall @ vectors * (1 - step / values) @ vectors.T
        return (shrunk.T if is_wide else shrunk).reshape(np.shape(coef))

    def dual_norm(self, pulls: np.ndarray) -> float:
        return float(np.linalg.norm(_as_matrix(pulls), 2))


def _as_matrix(coef: Any) -> np.ndarray:
    return np.asarray(coef, dtype=float).reshape(len(coef), -1)
