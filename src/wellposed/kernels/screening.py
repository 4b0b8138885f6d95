"""Clearing the columns outside the working set, and choosing the next ones to bring in.

`cosines[t, j] * reach[j] * |r_t|` estimates the correlation of column j with residual t. A
column's *gain* is its reach over its penalty weight, or zero in a direction that its bounds
close, so it may stay at zero while `cosine * gain <= l1 / |r|`, the residual's *level*.
"""

import numpy as np

from wellposed.kernels.compiler import jit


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
    p, up, down = len(inside), gains[0], gains[1]
    doubtful, listed, doubts = np.empty(p, np.int64), np.zeros(p, np.bool_), 0
    violators, excess, count = np.empty(p, np.int64), np.empty(p), 0
    for t in range(len(levels)):
        row, level, near = cosines[t], levels[t], 0
        for j in range(p):
            close = ((row[j] + error) * up[j] > level) | ((error - row[j]) * down[j] > level)
            near += close & (inside[j] == 0)
        earlier = doubts
        for j in range(p if near else 0):
            if max((row[j] + error) * up[j], (error - row[j]) * down[j]) > level and not inside[j]:
                least = max((row[j] - error) * up[j], (-error - row[j]) * down[j])
                if least > level:
                    violators[count], excess[count] = j, least
                    count += 1
                elif not listed[j]:
                    doubtful[doubts], listed[j] = j, True
                    doubts += 1
        if count:
            return t, doubtful[:earlier], violators[:count], excess[:count]
    return len(levels), doubtful[:doubts], violators[:0], excess[:0]


@jit
def forecast(
    scores: np.ndarray,
    gains: np.ndarray,
    older: np.ndarray,
    newer: np.ndarray,
    first: float,
    second: float,
) -> None:
    """Raise each score to that of the cosines `first * older + second * newer`."""
    up, down = gains[0], gains[1]
    for j in range(len(scores)):
        cosine = first * older[j] + second * newer[j]
        scores[j] = max(scores[j], max(cosine * up[j], -cosine * down[j]))
