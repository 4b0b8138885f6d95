"""Differences on a grid with reflecting borders. Signals have their channels first."""

import numpy as np


def gradient(u: np.ndarray) -> np.ndarray:
    """For each axis, the difference to the next point, or zero at the far border."""
    jumps = np.zeros((u.ndim - 1, *u.shape))
    for axis, out in enumerate(jumps, 1):
        along = u.swapaxes(0, axis)
        np.subtract(along[1:], along[:-1], out=out.swapaxes(0, axis)[:-1])
    return jumps


def divergence(field: np.ndarray) -> np.ndarray:
    """Minus the adjoint of `gradient`, for a field that is zero at the far borders."""
    total = field.sum(axis=0)
    for axis, part in enumerate(field, 1):
        total.swapaxes(0, axis)[1:] -= part.swapaxes(0, axis)[:-1]
    return total


def lengths(field: np.ndarray, isotropic: bool) -> np.ndarray:
    """The terms that total variation adds up."""
    return np.sqrt(np.einsum("ac...,ac...->...", field, field)) if isotropic else np.abs(field)


def eigenvalues(grid: tuple[int, ...]) -> np.ndarray:
    """Of `-divergence(gradient(u))`, whose eigenvectors are those of `cosines`."""
    along = [4 * np.sin(np.pi * np.arange(size) / (2 * size)) ** 2 for size in grid]
    return sum(np.ix_(*along), np.zeros(grid))


def cosines(u: np.ndarray, inverse: bool = False) -> np.ndarray:
    """The orthonormal cosine transform of each signal in a stack."""
    from scipy import fft

    return (fft.idctn if inverse else fft.dctn)(u, axes=range(1, u.ndim), norm="ortho")
