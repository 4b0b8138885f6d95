"""The exact Potts optimum on a line. y is channels by points, and weights are positive."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wellposed.kernels import potts, potts_absolute

MOST_CELLS = 10**9  # of the table that a path keeps: jumps by points, four bytes each
MOST_ABSOLUTE_POINTS = 50_000  # with several channels, where the time can be quadratic


def _kernel(y: np.ndarray, absolute: bool) -> Any:
    if not absolute:
        return potts.cut_squared
    if len(y) > 1 and y.shape[1] > MOST_ABSOLUTE_POINTS:
        raise ValueError(
            f"the absolute loss takes up to {MOST_ABSOLUTE_POINTS:,} points of several channels, "
            f"but the signal has {y.shape[1]:,}; use the squared loss, or one channel at a time"
        )
    return potts_absolute.cut_one_channel if len(y) == 1 else potts_absolute.cut_channels


def cut(y: np.ndarray, weights: np.ndarray, alpha: float, absolute: bool) -> np.ndarray:
    """Where the pieces begin, at a price of alpha for each jump."""
    best, starts = np.empty(y.shape[1] + 1), np.empty(y.shape[1] + 1, np.int32)
    best[0] = -alpha
    _kernel(y, absolute)(y, weights, alpha, best, best, starts)
    return potts.trace(starts[None])


def cuts(
    y: np.ndarray, weights: np.ndarray, counts: Sequence[int], absolute: bool
) -> list[np.ndarray]:
    """Where the pieces begin, with at most each of these numbers of jumps."""
    n = y.shape[1]
    most = min(max(counts), n - 1)
    if most * n > MOST_CELLS:
        raise ValueError(
            f"{most:,} jumps by {n:,} points is past the limit of {MOST_CELLS:,}; give alpha"
        )
    starts, opening = np.empty((most + 1, n + 1), np.int32), np.full(n + 1, np.inf)
    opening[0] = 0
    for row in starts[::-1]:
        best = np.zeros(n + 1)
        _kernel(y, absolute)(y, weights, 0.0, opening, best, row)
        opening = best
    return [potts.trace(starts[most - min(count, most) :]) for count in counts]
