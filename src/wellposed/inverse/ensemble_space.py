"""The algebra of an ensemble: its coordinates, its updates, and the linear-Gaussian posterior.

Every update is a matrix with a row and a column for each member. The array of members by
parameters is read in bands of columns, so neither it nor its deviations are ever copied whole.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from wellposed import checks
from wellposed.kernels.optimality import EPSILON

_BAND = 2**18  # entries, which stay in the cache


def _deviations(prior: np.ndarray, members: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """From the first of these members, which removes an offset without a pass for the mean."""
    width = max(_BAND // len(prior), 64)
    rows = slice(None) if len(members) == len(prior) else members
    buffer = np.empty_like(prior[rows, :width])
    for start in range(0, prior.shape[1], width):
        band = slice(start, start + width)
        block = prior[rows, band]
        yield band, np.subtract(block, block[0], out=buffer[:, : block.shape[1]])


def move(
    prior: np.ndarray,
    members: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    rows: Any = slice(None),
) -> tuple[np.ndarray, np.ndarray]:
    """These rows of `(I + left @ right) @ prior[members]`, and their mean.

    Each row of `right` sums to zero.
    """
    is_thin = 2 * len(right) < len(members)  # then two thin products cost less than a square one
    if not is_thin:
        left, right = left @ right + np.eye(len(members)), right[:0]
    left, right = left[rows].astype(prior.dtype), right.astype(prior.dtype)
    moved = np.empty_like(prior, shape=(len(left), prior.shape[1]))
    mean = np.empty(prior.shape[1], prior.dtype)
    shares = np.full(len(left), 1 / len(left), prior.dtype)
    with np.errstate(invalid="ignore", over="ignore"):
        for band, block in _deviations(prior, members):
            out = np.matmul(left, right @ block if is_thin else block, out=moved[:, band])
            if is_thin:
                out += block[rows]
            mean[band] = shares @ out + prior[members[0], band]
            out += prior[members[0], band]
    if not np.isfinite(mean).all():
        checks.check_finite(prior, "prior")
        raise ValueError(f"the realizations overflow {prior.dtype}; rescale the parameters")
    return moved, mean


def principal_axes(prior: np.ndarray, members: np.ndarray, rank: int | None) -> np.ndarray:
    """The leading left singular vectors of the deviations, with every parameter on one scale."""

    def scaled() -> Iterator[np.ndarray]:
        for _, block in _deviations(prior, members):
            block = block - block.mean(axis=0, dtype=float)
            block /= np.maximum(np.maximum(block.max(axis=0), -block.min(axis=0)), 1e-300)
            yield block

    if prior.shape[1] < len(members):
        vectors, singular, _ = linalg.svd(np.hstack(list(scaled())), full_matrices=False)
        values = singular**2
    else:
        values, vectors = linalg.eigh(sum(block @ block.T for block in scaled()))
        values, vectors = values[::-1], vectors[:, ::-1]
    kept = values > 1e-11 * values[0]
    if not kept.any():
        raise ValueError("the members of prior that ran are all the same")
    return vectors[:, kept][:, :rank]


class Noise:
    """Standard deviations, a covariance matrix, or None for one level that is yet to be found."""

    def __init__(self, noise: Any, size: int) -> None:
        self.is_known, self.quantiles = noise is not None, np.ones(3)
        self.root = checks.as_floats(1.0 if noise is None else noise, "noise")
        if self.root.shape not in ((), (size,), (size, size)):
            raise ValueError(f"noise has shape {self.root.shape}, but data has {size} entries")
        checks.check_finite(self.root, "noise")
        checks.check_magnitudes(np.abs(self.root), "noise")
        if self.root.ndim < 2:
            checks.reject(self.root <= 0, self.root, "noise", "positive")
            return
        variances = self.root.diagonal()
        checks.reject(variances <= 0, variances, "the diagonal of noise", "positive")
        if (np.abs(self.root - self.root.T) > 1e-6 * np.outer(*[np.sqrt(variances)] * 2)).any():
            raise ValueError("noise is a covariance matrix, and must be symmetric")
        try:
            self.root = linalg.cholesky(self.root, lower=True)
        except linalg.LinAlgError:
            raise ValueError(
                "noise is a covariance matrix, and must be positive definite"
            ) from None

    def level(self, model: "Linearized") -> float:
        """The noise that is left after whitening. The latest estimate's range is kept."""
        if not self.is_known:
            self.quantiles = model.noise_quantiles()
        return float(self.quantiles[1])

    def whiten(self, residuals: np.ndarray) -> np.ndarray:
        if self.root.ndim < 2:
            return residuals / self.root
        return linalg.solve_triangular(self.root, residuals.T, lower=True).T


@dataclass
class Linearized:
    """`|offset + z @ slopes|^2 / (2 * level^2) + |z|^2 / 2`, by the singular values of slopes."""

    slopes: np.ndarray
    offset: np.ndarray

    def __post_init__(self) -> None:
        # With many data, the triangle of a QR decomposition holds all that matters of them.
        stacked = np.vstack([self.slopes, self.offset])
        if stacked.shape[1] > len(stacked):
            stacked = np.transpose(np.linalg.qr(stacked.T, mode="r"))
        axes, singular, right = linalg.svd(stacked[:-1], full_matrices=False)
        kept = singular > len(stacked) * EPSILON * singular[0]
        self.axes, self.singular = axes[:, kept], singular[kept]
        self.along = right[kept] @ stacked[-1]
        self.outside = np.sum((stacked[-1] - self.along @ right[kept]) ** 2)

    def posterior(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the precision along each axis. Across the axes they stay 0 and 1."""
        precisions = 1 + (self.singular / level) ** 2
        return -self.singular / level * (self.along / level) / precisions, precisions

    def transport(self, z: np.ndarray, level: float) -> np.ndarray:
        """The least move that takes standard normal points to the posterior."""
        means, precisions = self.posterior(level)
        return z + (z @ self.axes * (precisions**-0.5 - 1) + means) @ self.axes.T

    def damped(self, step: np.ndarray, level: float, damping: float) -> np.ndarray:
        """What Newton's step becomes when `damping` is added to the Hessian's diagonal."""
        precisions, across = self.posterior(level)[1], 1 / (1 + damping)
        along = step @ self.axes * (precisions / (precisions + damping) - across)
        return across * step + self.axes @ along

    def noise_quantiles(self) -> np.ndarray:
        """The level's 5%, 50% and 95% points under a flat prior, with z integrated out.

        The likeliest level would do for many data, but is often zero for few.
        """
        scale = np.sqrt(np.mean(self.offset**2)) or self.singular.max(initial=0.0) or 1.0
        logs = np.linspace(-12, 1, 3000) * np.log(10)
        squares = np.exp(2 * logs)
        variances = (self.singular / scale) ** 2 + squares[:, None]
        deviances = np.sum(np.log(variances) + (self.along / scale) ** 2 / variances, axis=1)
        deviances += 2 * logs * (len(self.offset) - len(self.singular) - 1)
        deviances += self.outside / scale**2 / squares
        masses = np.exp((deviances.min() - deviances) / 2)
        shares = (masses.cumsum() - masses / 2) / masses.sum()
        return scale * np.exp(np.interp([0.05, 0.5, 0.95], shares, logs))

    def objective(self, z: np.ndarray, level: float) -> float:
        return float(np.sum(((self.offset + z @ self.slopes) / level) ** 2) + z @ z) / 2

    def gap(self, z: np.ndarray, level: float) -> float:
        """From the true gradient, over the objective at the prior's mean."""
        gradient = self.slopes @ (self.offset + z @ self.slopes) / level**2 + z
        along = gradient @ self.axes
        across = gradient - self.axes @ along
        excess = along**2 @ (1 / self.posterior(level)[1]) + across @ across
        return float(excess / 2 / (self.objective(0 * z, level) or 1.0))
