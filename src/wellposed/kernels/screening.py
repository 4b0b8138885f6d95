"""Clearing the columns outside the working set, and choosing the next ones to bring in.

`cosines[t, j] * reach[j] * |r_t|` estimates the correlation of column j with residual t. A
column's *gain* is its reach over its penalty weight, or zero in a direction that its bounds
close, so it may stay at zero while `cosine * gain <= l1 / |r|`, the residual's *level*.
"""

from typing import NamedTuple

import numpy as np

from wellposed.kernels.compiler import jit
from wellposed.kernels.optimality import Terms

Gains = tuple[np.ndarray, np.ndarray]  # upward and downward


class Seen(NamedTuple):
    """The cosines of one residual, its length, and the l1 at which it was found."""

    cosines: np.ndarray
    length: float
    l1: float


@jit
def _larger(a: float, b: float) -> float:
    return a if a > b else b  # unlike `max`, this vectorizes


@jit
def _no_flags(count: int) -> np.ndarray:
    return np.zeros(count + -count % 8, np.uint8)


@jit
def _flagged_outsiders(flags: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Flags are few, so they are tested eight at a time."""
    found, count, words = np.empty(len(inside), np.int64), 0, flags.view(np.uint64)
    for word in range(len(words)):
        for j in range(8 * word, 8 * word + 8 if words[word] else 0):
            if flags[j] and not inside[j]:
                found[count] = j
                count += 1
    return found[:count]


@jit
def anchors_of(residuals: np.ndarray, l1s: np.ndarray, count: int) -> tuple[np.ndarray, float]:
    """Evenly spaced places with both ends, and how far the residuals stray from lines between them.

    The path is piecewise linear in l1. A column that stays at rest at two anchors, with that
    distance to spare, does so between them too. It is infinite unless l1 falls throughout.
    """
    anchors, worst = np.zeros(count, np.int64), 0.0
    for k in range(1, count):
        first, last = anchors[k - 1], k * (len(l1s) - 1) // (count - 1)
        anchors[k] = last
        for t in range(first + 1, last):
            if not l1s[first] > l1s[t] > l1s[last]:
                return anchors, np.inf
            share, squares = (l1s[first] - l1s[t]) / (l1s[first] - l1s[last]), 0.0
            for i in range(residuals.shape[1]):
                line = (1 - share) * residuals[first, i] + share * residuals[last, i]
                squares += (residuals[t, i] - line) ** 2
            worst = max(worst, squares) if squares < np.inf else np.inf
    return anchors, np.sqrt(worst)


@jit
def _suspects(
    cosines: np.ndarray, error: float, levels: np.ndarray, gains: Gains, inside: np.ndarray
) -> np.ndarray:
    """The outsiders that one quick pass, blind to signs, cannot clear of all residuals."""
    p, (up, down), lowest = len(inside), gains, np.inf
    for level in levels:
        lowest = min(lowest, level)
    peaks, raised = np.zeros(p, np.float32), np.empty(p, np.float32)
    for t in range(len(levels)):
        row, factor = cosines[t], np.float32(lowest / levels[t] if levels[t] > lowest else 1.0)
        for j in range(p):
            raised[j] = _larger(peaks[j], abs(row[j]) * factor)
        peaks, raised = raised, peaks  # in place, the store would be masked and slow
    flags = _no_flags(p)
    for j in range(p):
        flags[j] = (peaks[j] + error + 1e-6) * _larger(up[j], down[j]) > lowest
    return _flagged_outsiders(flags, inside)


@jit
def screen(
    cosines: np.ndarray,
    error: float,
    levels: np.ndarray,
    gains: Gains,
    inside: np.ndarray,
) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
    """Find the first residual that a column surely violates.

    Returns its index, the columns in doubt before it, its sure violators, and by how much.
    """
    up, down = gains
    suspects = _suspects(cosines, error, levels, gains, inside)
    doubtful = np.empty(len(suspects), np.int64)
    listed = np.zeros(len(suspects), np.bool_)
    doubts = 0
    violators, excess, count = np.empty(len(suspects), np.int64), np.empty(len(suspects)), 0
    for t in range(len(levels)):
        row, level, earlier = cosines[t], levels[t], doubts
        for k, j in enumerate(suspects):
            least = max((row[j] - error) * up[j], (-error - row[j]) * down[j])
            if least > level:
                violators[count], excess[count] = j, least
                count += 1
            elif (
                max((row[j] + error) * up[j], (error - row[j]) * down[j]) > level and not listed[k]
            ):
                doubtful[doubts], listed[k] = j, True
                doubts += 1
        if count:
            return t, doubtful[:earlier], violators[:count], excess[:count]
    return len(levels), doubtful[:doubts], violators[:0], excess[:0]


@jit
def outward(terms: Terms, variables: np.ndarray, pulls: np.ndarray) -> np.ndarray:
    """The size of each pull on a resting coefficient, or zero where a bound blocks it."""
    sizes = np.zeros(len(variables))
    for k, j in enumerate(variables):
        low, high = terms.lower[j], terms.upper[j]
        rest = min(max(0.0, low), high)
        if terms.norms[j] > 0 and (0 <= rest < high if pulls[k] > 0 else low < rest <= 0):
            sizes[k] = abs(pulls[k])
    return sizes


@jit
def first_violated(
    terms: Terms, variables: np.ndarray, pulls: np.ndarray, l1s: np.ndarray, noises: np.ndarray
) -> tuple[int, np.ndarray]:
    """The first row of exact pulls that moves a variable, and each one's excess in that row."""
    for t in range(len(pulls)):
        excess, count = outward(terms, variables, pulls[t]), 0
        for k, j in enumerate(variables):
            threshold = l1s[t] * (1 + 1e-12) * terms.weights[j]
            excess[k] = (excess[k] - threshold) / terms.norms[j] - noises[t]
            count += excess[k] > 0
        if count:
            return t, excess
    return len(pulls), np.empty(0)


@jit
def forecast(
    gains: Gains,
    older: Seen,
    newer: Seen,
    l1: float,
    least: float,
    violators: np.ndarray,
    inside: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's likely correlation at this l1, and the outsiders where it is above `least`."""
    # Correlations are piecewise linear in l1. Extend the last piece, but not far.
    span, p = older.l1 - newer.l1, len(inside)
    ahead = min(max((newer.l1 - l1) / span, 0.0), 2.0) if 0 < span < np.inf else 0.0
    first, second = -ahead * older.length, (1 + ahead) * newer.length
    steady = newer.length * l1 / newer.l1 if ahead else newer.length  # if it only shrinks with l1
    scores, (up, down), before, now = np.empty(p), gains, older.cosines, newer.cosines
    for j in range(p):
        extended, shrunk = first * before[j] + second * now[j], steady * now[j]
        scores[j] = _larger(
            _larger(extended, shrunk) * up[j], _larger(-extended, -shrunk) * down[j]
        )
    for j in violators:
        scores[j] = np.inf
    flags = _no_flags(p)
    for j in range(p):
        flags[j] = scores[j] > least
    return scores, _flagged_outsiders(flags, inside)
