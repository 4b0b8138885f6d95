"""What a pass does with one block of a matrix, and how the results of two blocks merge.

A block comes with its own entries of the arrays that are given by row and by column.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from wellposed.checks import NARROW
from wellposed.kernels.dense import centred_products, column_moments
from wellposed.kernels.tiles import centre_tile

DEPTH, _TILE = 1024, 2**18  # rows in one single-precision sum; entries that stay in the cache


class Pass(NamedTuple):
    """Results merge over the rows (`axis` 0) or the columns (1), and join along their last axis."""

    function: Callable[..., np.ndarray]
    by_row: tuple[np.ndarray, ...]
    by_column: tuple[np.ndarray, ...]
    axis: int = 0

    def merge(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return pooled(first, second) if self.function is moments else first + second

    def arguments(self, rows: slice, columns: slice) -> list[np.ndarray]:
        parts = [each[..., rows] for each in self.by_row]
        return [
            np.ascontiguousarray(each)
            for each in parts + [each[..., columns] for each in self.by_column]
        ]


def readable(block: Any) -> np.ndarray:
    """Contiguous, read-only, and of a type that the kernels take."""
    block = np.asarray(block)
    if block.dtype not in (np.float64, *NARROW):
        block = block.astype(np.float32 if block.itemsize <= 2 else np.float64)
    block = (block if block.flags.forc else np.ascontiguousarray(block)).view()
    block.flags.writeable = False
    return block


def moments(block: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each column's total weight, mean and variance."""
    rows, result = np.flatnonzero(weights), np.zeros((3, block.shape[1]))
    if len(rows):
        result[0] = mass = weights.sum()
        span = 0, block.shape[1]
        column_moments(
            block, rows, weights[rows] / mass, block.flags.c_contiguous, *span, result[1:]
        )
    return result


def pooled(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A constant column keeps a variance of exactly zero."""
    if not (first[0, 0] and second[0, 0]):
        return first + second
    share, shift = second[0, 0] / (first[0, 0] + second[0, 0]), second[1] - first[1]
    variances = (1 - share) * (first[2] + share * shift**2) + share * second[2]
    return np.array([first[0] + second[0], first[1] + share * shift, variances])


def products(block: np.ndarray, vector: np.ndarray, means: np.ndarray) -> np.ndarray:
    """`vector @ (block - means)`."""
    result = np.zeros(block.shape[1])
    centred_products(block, means, vector, block.flags.c_contiguous, 0, len(result), result)
    return result


def rough_products(
    block: np.ndarray, vectors: np.ndarray, means: np.ndarray, factors: np.ndarray
) -> np.ndarray:
    """`vectors @ ((block - means) * factors)` in single precision."""
    (n, p), by_rows, vectors = block.shape, block.flags.c_contiguous, vectors.astype(np.float32)
    depth, result = min(n, DEPTH), np.zeros((len(vectors), p), np.float32)
    width, room = _TILE // depth, np.empty(_TILE, np.float32)
    for top in range(0, n, depth):
        own = np.ascontiguousarray(vectors[:, top : top + depth])
        for left in range(0, p, width):
            shape = own.shape[1], min(width, p - left)
            tile = room[: shape[0] * shape[1]].reshape(shape if by_rows else shape[::-1])
            centre_tile(block, top, left, means[left:], factors[left:], by_rows, tile)
            result[:, left : left + width] += own @ (tile if by_rows else tile.T)
    return result


def scatter(block: np.ndarray, roots: np.ndarray, means: np.ndarray) -> np.ndarray:
    """The Gram matrix of `roots[:, None] * (block - means)`, for a block of whole rows."""
    result = np.zeros((block.shape[1],) * 2)
    for top in range(0, len(block), DEPTH):
        band = (block[top : top + DEPTH] - means) * roots[top : top + DEPTH, None]
        result += band.T @ band
    return result


def combinations(block: np.ndarray, coefs: np.ndarray, means: np.ndarray) -> np.ndarray:
    """`coefs @ (block - means).T`."""
    used = np.flatnonzero(coefs.any(axis=0))
    bands = np.array_split(block, 1 + len(block) * len(used) // 2**22)
    return np.hstack([coefs[:, used] @ (band[:, used] - means[used]).T for band in bands])


def digests(block: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """A hash of each row, which adds up over blocks of columns."""
    bands = np.array_split(block, 1 + block.size // 2**20)
    return np.concatenate([band.astype(np.float32).view(np.uint32) @ keys for band in bands])
