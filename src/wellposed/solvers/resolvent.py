"""`inv(matrix + alpha)` for a semidefinite matrix, decomposed no further than the alphas need.

One alpha takes a Cholesky factor, and many take the tridiagonal form, at half the cost of the
eigenvectors. Both overwrite the matrix in place. Only an alpha that drowns in the rounding of the
matrix needs the eigenvectors, with which the caller can tell zero eigenvalues from small ones.
"""

from functools import cached_property

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from wellposed import devices
from wellposed.kernels.tridiagonal import inverse_diagonals

_LEAST_REDUCED = 300  # rows; below this the eigenvectors cost less than a loop over the alphas
_LARGEST_ROOMY = 4000  # rows, up to which the faster driver may take two more matrices


class Resolvent:
    """`matrix` is row-major. No quick solve is made where `matrix + alpha` is below `floor`."""

    def __init__(self, matrix: np.ndarray, floor: float) -> None:
        self._matrix, self._floor = matrix.T, floor  # LAPACK reads the lower triangle
        self._bands: tuple[np.ndarray, np.ndarray] | None = None  # then `_matrix` is their basis
        self._is_quick = self._is_whole = devices.active() is None and len(matrix) > 1

    @cached_property
    def eigen(self) -> tuple[np.ndarray, np.ndarray]:
        """Eigenvalues, rising, and eigenvectors. No quick solve is made after this."""
        self._is_quick, self._is_whole, n = False, False, len(self._matrix)
        if self._bands is None:
            eigen = devices.eigh(self._matrix, "evd" if n <= _LARGEST_ROOMY else "evr")
            del self._matrix
            return eigen
        driver = "auto" if n <= _LARGEST_ROOMY else "stemr"
        values, turns = linalg.eigh_tridiagonal(*self._bands, lapack_driver=driver)
        for band in np.array_split(self._matrix, 1 + n // 1000):
            band[:] = band @ turns
        return values, self._matrix

    @cached_property
    def values(self) -> np.ndarray:
        """The eigenvalues alone."""
        n = len(self._matrix) if self._is_quick else 0
        if n < _LEAST_REDUCED:
            return self.eigen[0]
        self._is_whole, room = False, {"lwork": 64 * n, "overwrite_a": True}
        reflectors, diagonal, beside, scalings, _ = lapack.dsytrd(self._matrix, lower=True, **room)
        self._matrix = lapack.dorghr(reflectors, scalings, **room)[0]
        self._bands = diagonal, beside
        return linalg.eigvalsh_tridiagonal(diagonal, beside, lapack_driver="sterf")

    def solve(self, right: np.ndarray, alphas: np.ndarray) -> np.ndarray | None:
        """By alpha and row of `right`, or None if that takes the eigenvectors."""
        if self._is_whole and len(alphas) == 1 and alphas[0] > self._floor:
            return self._solve_once(right, alphas[0])
        if not self.is_reduced_for(alphas):
            return None
        factors = self._factors(alphas)
        turned = (right @ self._matrix).T
        solved = np.concatenate([lapack.dpttrs(*factor, turned)[0].T for factor in factors])
        return (solved @ self._matrix.T).reshape(len(alphas), *right.shape)

    def diagonals(self, alphas: np.ndarray) -> np.ndarray:
        """Of the inverse, for alphas that `is_reduced_for` accepts."""
        pivots, ratios = map(np.array, zip(*self._factors(alphas)))
        return inverse_diagonals(self._matrix.T, pivots, np.pad(ratios, ((0, 0), (1, 0))))

    def is_reduced_for(self, alphas: np.ndarray) -> bool:
        """Whether the tridiagonal form will do for these alphas."""
        is_regular = self._is_quick and self.values[0] + alphas.min() > self._floor
        return bool(is_regular and self._bands is not None)

    def _factors(self, alphas: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        assert self._bands is not None
        diagonal, beside = self._bands
        return [lapack.dpttrf(diagonal + alpha, beside)[:2] for alpha in alphas]

    def _solve_once(self, right: np.ndarray, alpha: float) -> np.ndarray | None:
        """The factor takes the upper triangle, so the matrix survives in the lower one."""
        diagonal = self._matrix.diagonal().copy()
        np.fill_diagonal(self._matrix, diagonal + alpha)
        _, solved, failure = lapack.dposv(self._matrix, right.T, lower=False, overwrite_a=True)
        np.fill_diagonal(self._matrix, diagonal)
        self._is_whole = False
        return None if failure else solved.T[None]
