"""The two forms of learning on a graph, as families that can be tuned.

A task's rows are the labelled ones, and `nodes` holds their places in the graph. A fold hides
labels only: its points stay in the graph, as all unlabelled points do.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from wellposed.similarity import laplacian
from wellposed.solvers.harmonic import Extension, extend_labels
from wellposed.solvers.spectral import Dual, Features, Primal, Spectrum, bands
from wellposed.tuning.family import Family, Fits, Task
from wellposed.tuning.quadratic import Kernel, Kernelized, QuadraticFits


@dataclass(frozen=True)
class HarmonicFits(Fits):
    values: np.ndarray  # by alpha, output and labelled row

    def scores(self, rows: np.ndarray) -> np.ndarray:
        return self.values[:, :, rows]

    def degrees_of_freedom(self) -> np.ndarray:
        raise NotImplementedError


@dataclass
class Harmonic(Family):
    task: Task
    similarity: sparse.csr_array
    nodes: np.ndarray
    n_features = np.inf

    def grid(self) -> tuple[np.ndarray, float]:
        """From labels a thousand times lighter than their edges to a hundred times heavier."""
        volume = self.similarity[np.unique(self.nodes)].sum() or 1.0
        return np.geomspace(1e3, 1e-2, 11) / volume, np.inf

    def extend(self, alpha: float, train: np.ndarray | None = None) -> Extension:
        rows, task = self.task.rows if train is None else train, self.task
        return extend_labels(
            self.similarity, self.nodes[rows], task.targets[:, rows].T, task.weights[rows], alpha
        )

    def fit(self, alphas: np.ndarray, train: np.ndarray | None = None) -> HarmonicFits:
        return HarmonicFits(
            np.array([self.extend(alpha, train).values[self.nodes].T for alpha in alphas])
        )


class Manifold(Kernelized):
    """The norm is `|f|^2 + f @ L @ f`, which is that of a kernel bent along the graph.

    `kernel` is between nodes, and any node may be a centre.
    """

    def __init__(
        self,
        task: Task,
        similarity: sparse.csr_array,
        nodes: np.ndarray,
        kernel: Kernel,
        count: int | None,
        seed: int,
    ) -> None:
        super().__init__(task, True, kernel, count, seed)
        self.similarity, self.nodes = similarity, nodes

    @cached_property
    def _own_centres(self) -> tuple[np.ndarray, np.ndarray | None]:
        return self._centres(np.arange(self.similarity.shape[0]))

    @cached_property
    def _basis(self) -> tuple[np.ndarray, np.ndarray]:
        """Functions as columns of coefficients on the centres, and their values at the labels.

        If exact, they are the bent kernel at each label. If not, they are orthonormal.
        """
        n, L = self.similarity.shape[0], laplacian(self.similarity)
        centres, whitening = self._own_centres
        if whitening is None:
            kernel = self.kernel(centres, centres)
            system, picks = L @ kernel, np.zeros((n, len(self.nodes)))
            system[np.diag_indices(n)] += 1
            picks[self.nodes, np.arange(len(self.nodes))] = 1
            factors = linalg.lu_factor(system.T, overwrite_a=True)
            basis = linalg.lu_solve(factors, picks, trans=1, overwrite_b=True)
            bent = kernel[self.nodes] @ basis
            return basis, (bent + bent.T) / 2
        features = np.empty((n, whitening.shape[1]))
        parts = list(bands(n, len(centres)))
        for band in parts:
            features[band] = self.kernel(np.arange(n)[band], centres) @ whitening
        norm = np.eye(features.shape[1])
        for band in parts:
            norm += features[band].T @ (L[band] @ features)
        inverse_root = linalg.inv(linalg.cholesky(norm))
        return whitening @ inverse_root, features[self.nodes] @ inverse_root

    def _decompose(self, train: np.ndarray | None) -> tuple[Spectrum, Features, None]:
        rows, values = self.task.rows if train is None else train, self._basis[1]
        data = self._data(rows, self._ones)
        if self._own_centres[1] is None:
            return Dual(lambda new: values[np.ix_(new, rows)], *data), self._ones, None
        spectrum = Primal(lambda new: values[new], values.shape[1], *data, precise=False)
        return spectrum, self._ones, None

    def release(self) -> None:
        super().release()
        self.__dict__.pop("_basis", None)

    def expansion(self, fits: QuadraticFits) -> tuple[np.ndarray, np.ndarray]:
        return self._own_centres[0], fits.coefs @ self._basis[0].T
