"""Transforms that look at one sample at a time, so that they cannot leak between folds."""

from typing import Any

import numpy as np
from scipy import sparse

from wellposed import checks
from wellposed.designs.blocked import Blocked, on_device

RULES = {
    "log": "log2(1 + x), with negative values first set to zero",
    "counts": "log2(1 + counts per million), with each sample's total taken over all features",
}


def preprocess(X: Any, rule: str | None) -> Any:
    """Apply a rule of `RULES` to a copy of X. Zeros stay zeros, and NaN stays NaN."""
    if rule is None:
        return X
    if rule not in RULES:
        raise ValueError(f"preprocess is {rule!r}, but must be None, 'log' or 'counts'")
    if isinstance(X, Blocked) and X.device:
        return on_device(preprocess(np.asarray(X), rule), X.device)
    if sparse.issparse(X):
        X = sparse.csr_array(X, copy=True)
        X.sum_duplicates()
        values = X.data
    else:
        X = values = np.array(X, np.result_type(X.dtype, np.float32))
    if rule == "counts":
        if (values < 0).any():
            row, column = (place[0] for place in (X < 0).nonzero())
            raise ValueError(
                f"X[{row}, {column}] is {X[row, column]:g}, but counts cannot be negative"
            )
        values *= _per_million(X)
    np.log1p(np.maximum(values, 0, out=values, where=values > -np.inf), out=values)
    values /= np.log(2)
    return X


def _per_million(X: Any) -> np.ndarray:
    """The factor of each stored entry."""
    if sparse.issparse(X):
        rows = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
        totals = np.bincount(rows, np.where(np.isnan(X.data), 0, X.data), X.shape[0])
    else:
        rows, totals = np.arange(len(X))[:, None], np.nansum(X, axis=1, dtype=float)
    checks.reject(
        ~((totals > 0) & (totals < np.inf)), totals, "the total count of sample ", "positive"
    )
    return 1e6 / totals[rows]
