"""What X is. Centring, scaling, row weights and row subsets are views of a design."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from wellposed.checks import NARROW, as_floats
from wellposed.designs.base import Design, View
from wellposed.designs.blocked import as_blocked
from wellposed.designs.composite import Chosen, Concatenation
from wellposed.designs.dense import Dense
from wellposed.designs.dictionary import Dictionary
from wellposed.designs.features import Columns, Gaussians, PairwiseProducts
from wellposed.designs.fourier import Fourier
from wellposed.designs.incomplete import Incomplete
from wellposed.designs.rectangles import RectangleFeatures
from wellposed.designs.series import Series
from wellposed.designs.sparse import Sparse
from wellposed.designs.wavelets import Wavelets

__all__ = [
    "Chosen",
    "Columns",
    "Concatenation",
    "Design",
    "Dictionary",
    "Fourier",
    "Gaussians",
    "PairwiseProducts",
    "RectangleFeatures",
    "Series",
    "View",
    "Wavelets",
    "as_design",
]


def as_design(X: Any, *, impute: bool = False) -> Design:
    """Check X and wrap it. With `impute`, each view fills NaN with its own column means."""
    if isinstance(X := as_blocked(X) or X, Design):
        return X
    if not issparse(X):
        X = as_floats(X, "X", keep=NARROW)
    elif X.dtype.kind not in "biuf":
        raise ValueError(f"X must hold real numbers, not {X.dtype}")
    if X.ndim != 2 or 0 in X.shape:
        raise ValueError(f"X must be a matrix of samples by features, but has shape {X.shape}")
    kind = Sparse if issparse(X) else Dense
    if impute and np.isnan(X.tocoo().data.sum() if kind is Sparse else X.max()):
        return Incomplete(X)
    return kind(X)
