"""Samples that are not independent, which must never face each other across a split."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from wellposed import checks
from wellposed.designs.blocked import Blocked
from wellposed.io.table import Table

_LEAST_FEATURES = 30  # with fewer, two samples can be equal by chance


def linked_groups(
    table: Table, groups: np.ndarray | None, is_test: np.ndarray, notes: list[str]
) -> np.ndarray | None:
    """Join the samples that share a group (or else a name), or all their values.

    Returns a number for each sample's group, or None if all samples are independent.
    """
    n, names = len(table.samples), np.array(table.samples)
    links = {"share a name": names} if groups is None else {"share a group": groups}
    if not sparse.issparse(table.X) and table.X.shape[1] >= _LEAST_FEATURES:
        is_stored = isinstance(table.X, Blocked)
        hashes = table.X.digests() if is_stored else [hash(row.tobytes()) for row in table.X]
        links["have the same values"] = np.array(hashes)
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
