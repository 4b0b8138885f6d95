"""Clearing the columns outside the working set, and choosing the next ones to bring in.

`cosines[t, j] * reach[j] * |r_t|` estimates the correlation of column j with residual t. A
column's *gain* is its reach over its penalty weight, or zero in a direction that its bounds
close, so it may stay at zero while `cosine * gain <= l1 / |r|`, the residual's *level*.
"""

from typing import NamedTuple

import numpy as np

from wellposed.kernels.compiler import jit



class Seen(NamedTuple):
    """The cosines of one residual, its length, and the l1 at which it was found."""

    cosines: np.ndarray
    length: float
    l1: float


@jit
def _suspects(
    cosines: np.ndarray, error: float, levels: np.ndarray, gains: np.ndarray, inside: np.ndarray
) -> np.ndarray:
    """The outsiders that one quick pass, blind to signs, cannot clear of all residuals."""
    p, lowest = len(inside), np.inf
    for level in levels:
        lowest = min(lowest, level)
    peaks = np.zeros(p, np.float32)
    for t in range(len(levels)):
        row, factor = cosines[t], np.float32(lowest / levels[t] if levels[t] > lowest else 1.0)
        for j in range(p):
            peaks[j] = max(peaks[j], abs(row[j]) * factor)
    suspects, count = np.empty(p, np.int64), 0
    for j in range(p):
        if (peaks[j] + error + 1e-6) * max(gains[0, j], gains[1, j]) > lowest and not inside[j]:
            suspects[count] = j
            count += 1
    return suspects[:count]


@jit
def screen(
    cosines: np.ndarray,
    error: float,
    levels: np.ndarray,
    gains: np.ndarray,
    inside: np.ndarray,
) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
    """Find the first residual that a column surely violates.

    Returns its index, the columns in doubt before it, its sure violators, and by how much.
    """
    up, down = gains[0], gains[1]
    suspects = _suspects(cosines, error, levels, gains, inside)
    doubtful, listed, doubts = np.empty(len(suspects), np.int64), np.zeros(len(suspects), np.bool_), 0
    violators, excess, count = np.empty(len(suspects), np.int64), np.empty(len(suspects)), 0
    for t in range(len(levels)):
        row, level, earlier = cosines[t], levels[t], doubts
        for k, j in enumerate(suspects):
            least = max((row[j] - error) * up[j], (-error - row[j]) * down[j])
            if least > level:
                violators[count], excess[count] = j, least
                count += 1
            elif max((row[j] + error) * up[j], (error - row[j]) * down[j]) > level and not listed[k]:
                doubtful[doubts], listed[k] = j, True
                doubts += 1
        if count:
            return t, doubtful[:earlier], violators[:count], excess[:count]
    return len(levels), doubtful[:doubts], violators[:0], excess[:0]


@jit
def _raise_scores(
    scores: np.ndarray, gains: np.ndarray, older: np.ndarray, newer: np.ndarray, first: float, second: float
) -> None:
    up, down = gains[0], gains[1]
    for j in range(len(scores)):
        cosine = first * older[j] + second * newer[j]
        scores[j] = max(scores[j], max(cosine * up[j], -cosine * down[j]))


@jit
def forecast(
    gains: np.ndarray,
    older: Seen,
    newer: Seen,
    l1: float,
    least: float,
    violators: np.ndarray,
    inside: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's likely correlation at this l1, and the outsiders for which it exceeds `least`."""
    # Correlations are piecewise linear in l1. Extend the last piece, but not far.
    span, p = older.l1 - newer.l1, len(inside)
    ahead = min(max((newer.l1 - l1) / span, 0.0), 2.0) if 0 < span < np.inf else 0.0
    scores = np.zeros(p)
    _raise_scores(scores, gains, older.cosines, newer.cosines, -ahead * older.length, (1 + ahead) * newer.length)
    if ahead:
        _raise_scores(scores, gains, older.cosines, newer.cosines, 0.0, newer.length * l1 / newer.l1)
    for j in violators:
        scores[j] = np.inf
    likely, count = np.empty(p, np.int64), 0
    for j in range(p):
        if scores[j] > least and not inside[j]:
            likely[count] = j
            count += 1
    return scores, likely[:count]
