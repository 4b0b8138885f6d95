"""Integral images, their pyramid, and a cascade run over all their windows."""

from typing import NamedTuple

import numpy as np

from wellposed.kernels.compiler import jit

CORNERS = 9  # a rectangle feature reads at most this many entries of an integral image
_LEAST_CONTRAST = 0.03  # a window's standard deviation, as a share of the picture's range


class Cascade(NamedTuple):
    """The features of all stages, one to a row. Stage s has those before `ends[s]`."""

    rows: np.ndarray
    columns: np.ndarray
    signs: np.ndarray
    centres: np.ndarray
    coefs: np.ndarray  # of the value, and of its distance from the centre
    ends: np.ndarray
    levels: np.ndarray  # what a stage's sum must reach; the excess is a window's margin
    carries: np.ndarray  # the share of the margin before it that a stage adds to its sum
    window: tuple[int, int]


@jit
def integral(picture: np.ndarray, squared: bool) -> np.ndarray:
    height, width = picture.shape
    sums = np.zeros((height + 1, width + 1))
    for y in range(height):
        run = 0.0
        for x in range(width):
            run += picture[y, x] ** 2 if squared else picture[y, x]
            sums[y + 1, x + 1] = sums[y, x + 1] + run
    return sums


@jit
def shrink(sums: np.ndarray, factor: float) -> np.ndarray:
    """Exact means over squares of side `factor`: an integral image is bilinear between pixels."""
    rows, columns = sums.shape[0] - 1, sums.shape[1] - 1
    level = np.empty((int(rows / factor + 1e-9), int(columns / factor + 1e-9)))
    strip = np.empty(columns + 1)
    for y in range(level.shape[0]):
        top, bottom = min(int(y * factor), rows - 1), min(int((y + 1) * factor), rows - 1)
        above, below = y * factor - top, (y + 1) * factor - bottom
        for x in range(columns + 1):
            strip[x] = sums[bottom, x] + below * (sums[bottom + 1, x] - sums[bottom, x])
            strip[x] -= sums[top, x] + above * (sums[top + 1, x] - sums[top, x])
        before = 0.0
        for x in range(level.shape[1]):
            left = min(int((x + 1) * factor), columns - 1)
            after = strip[left] + ((x + 1) * factor - left) * (strip[left + 1] - strip[left])
            level[y, x], before = (after - before) * (1 / factor**2), after
    return level


@jit
def scan(sums: np.ndarray, squares: np.ndarray, cascade: Cascade) -> tuple[np.ndarray, np.ndarray]:
    """The flat places of the windows that pass every stage, and their last stage's margins.

    A row's surviving windows go through one feature at a time, so no branch depends on them.
    """
    (height, width), stride, entries = cascade.window, sums.shape[1], sums.ravel()
    tops, lefts = max(sums.shape[0] - height, 0), max(stride - width, 0)
    places, margins, found = np.empty(tops * lefts, np.int64), np.empty(tops * lefts), 0
    alive, gains, scores = np.empty(lefts, np.uint64), np.empty(lefts), np.zeros(lefts)
    share, offsets = 1 / (height * width), cascade.rows * np.uint64(stride) + cascade.columns
    for y in range(tops):
        count = 0
        for x in range(lefts):
            low, far = y + height, x + width
            mean = (sums[low, far] - sums[low, x] - sums[y, far] + sums[y, x]) * share
            power = squares[low, far] - squares[low, x] - squares[y, far] + squares[y, x]
            variance = power * share - mean * mean
            alive[count], gains[count] = y * stride + x, 1 / np.sqrt(max(variance, 1e-30))
            count += variance >= _LEAST_CONTRAST**2
        first = 0
        for stage, end in enumerate(cascade.ends):
            carry, level = cascade.carries[stage], cascade.levels[stage]
            for k in range(count):
                scores[k] = (carry * scores[k] if stage else 0) - level
            for f in range(first, end if count else first):
                centre, slope, bend = cascade.centres[f], cascade.coefs[f, 0], cascade.coefs[f, 1]
                for k in range(count):
                    value = 0.0
                    for corner in range(CORNERS):
                        value += cascade.signs[f, corner] * entries[alive[k] + offsets[f, corner]]
                    value *= gains[k]
                    scores[k] += slope * value + bend * abs(value - centre)
            kept, first = 0, end
            for k in range(count):
                alive[kept], gains[kept], scores[kept] = alive[k], gains[k], scores[k]
                kept += scores[k] >= 0
            count = kept
        for k in range(count):
            places[found + k], margins[found + k] = alive[k], scores[k]
        found += count
    return places[:found].copy(), margins[:found].copy()
