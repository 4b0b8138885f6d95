"""Similarity graphs and their Laplacians."""

from typing import Any

import numpy as np
from scipy import sparse

from wellposed import checks

_ROUNDING = 1e-6  # of the largest weight: what a trip through float32 or a text file leaves


def as_weights(matrix: Any, name: str) -> sparse.csr_array:
    """A new sparse matrix of finite weights, none negative, with no zero stored."""
    if not sparse.issparse(matrix):
        matrix = checks.as_floats(matrix, name)
    if matrix.ndim != 2:
        raise ValueError(f"{name} must be a matrix, but has shape {matrix.shape}")
    weights = sparse.csr_array(matrix, copy=True)
    weights.data = checks.as_floats(weights.data, name)
    weights.sum_duplicates()
    checks.check_finite(weights, name)
    if (negative := weights.data < 0).any():
        row, column = _place(weights, negative.argmax())
        raise ValueError(
            f"{name}[{row}, {column}] is {weights[row, column]:g}, but must not be negative"
        )
    weights.eliminate_zeros()
    if weights.nnz:
        checks.check_magnitudes(weights.data, name)
    return weights


def as_similarity(matrix: Any, size: int, name: str) -> sparse.csr_array:
    """The edges of an undirected graph, from a dense or sparse matrix. Its diagonal is dropped."""
    weights = as_weights(matrix, name)
    if weights.shape != (size, size):
        raise ValueError(f"{name} has shape {weights.shape}, but must have shape {(size, size)}")
    if (diagonal := weights.diagonal()).any():
        weights = weights - sparse.diags_array(diagonal)
    skew = weights - weights.T
    if not skew.nnz:
        return weights
    if skew.data.max() > _ROUNDING * weights.data.max():
        i, j = _place(skew, skew.data.argmax())
        raise ValueError(
            f"{name} must be symmetric, but {name}[{i}, {j}] is {weights[i, j]:g} and "
            f"{name}[{j}, {i}] is {weights[j, i]:g}; average it with its transpose"
        )
    return (weights + weights.T) / 2


def _place(matrix: sparse.csr_array, entry: Any) -> tuple[int, int]:
    return int(np.searchsorted(matrix.indptr, entry, "right") - 1), int(matrix.indices[entry])


def laplacian(similarity: sparse.csr_array) -> sparse.csr_array:
    """L, where `f @ L @ f` is the sum over the edges of `weight * (f[i] - f[j])^2`."""
    return sparse.csr_array(sparse.diags_array(similarity.sum(axis=1)) - similarity)
