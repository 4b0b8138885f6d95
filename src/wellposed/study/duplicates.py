"""Samples that are not independent, which must never face each other across a split."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from wellposed import checks
from wellposed.designs.blocked import Blocked
from wellposed.io.table import Table

_LEAST_FEATURES = 30  # with fewer, two samples can be equal by chance
_LEAST_LEVELS = 5  # distinct values, which tell a sparse sample apart as well


def _digests(X: Any) -> Any:
    """A key for each row, shared by the rows that are too alike for chance."""
    if isinstance(X, Blocked):
        return X.digests()
    if not sparse.issparse(X):
        return [hash(row.tobytes()) for row in X]
    X = sparse.csr_array(X, copy=True)
    X.sum_duplicates()
    X.eliminate_zeros()
    rows = zip(np.split(X.indices, X.indptr[1:-1]), np.split(X.data, X.indptr[1:-1]))
    return [
        hash((columns.tobytes(), values.tobytes()))
        if len(values) >= _LEAST_FEATURES or len(np.unique(values)) >= _LEAST_LEVELS
        else row
        for row, (columns, values) in enumerate(rows)
    ]


def linked_groups(
    table: Table, groups: np.ndarray | None, is_test: np.ndarray, notes: list[str]
) -> np.ndarray | None:
    """Join the samples that share a group (or else a name), or all their values.

    Returns a number for each sample's group, or None if all samples are independent.
    """
    n, names = len(table.samples), np.array(table.samples)
    links = {"share a name": names} if groups is None else {"share a group": groups}
    if table.X.shape[1] >= _LEAST_FEATURES:
        links["have the same values"] = np.array(_digests(table.X))
    members = []
    for reason, keys in links.items():
        if (both := np.isin(keys, np.intersect1d(keys[is_test], keys[~is_test]))).any():
            raise ValueError(
                f"training and test samples {reason}, which would leak: {checks.some(names[both])}"
            )
        distinct, places = np.unique(keys, return_inverse=True)
        members.append(sparse.csr_array((np.ones(n), (np.arange(n), places))))
        if len(distinct) < n and keys is not groups:
            notes.append(f"Samples that {reason} are kept in one fold.")
    incidence = sparse.hstack(members)
    samples_and_keys = sparse.block_array([[None, incidence], [incidence.T, None]])
    numbers = connected_components(samples_and_keys)[1][:n]
    return numbers if groups is not None or len(np.unique(numbers)) < n else None
