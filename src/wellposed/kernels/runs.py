"""The fused lasso's atoms: runs of neighbouring coefficients, all raised or all lowered by one.

A run costs `l1_ratio` for each entry, and `1 - l1_ratio` for each end that has a neighbour.
"""

import numpy as np

from wellposed.kernels.compiler import jit


@jit
def level_runs(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Nested runs that add up to each row at the cost of its penalty, and their heights.

    A run is its row, its first entry, the entry after its last, and its sign.
    """
    outputs, p = rows.shape
    runs, heights, count = np.empty((rows.size, 4), np.int64), np.empty(rows.size), 0
    firsts, tops = np.zeros(p + 1, np.int64), np.zeros(p + 1)  # a stack of the open runs
    for t in range(outputs):
        for sign in (1, -1):
            depth = 0
            for j in range(p + 1):
                level, first = max(sign * rows[t, j], 0.0) if j < p else 0.0, j
                while tops[depth] > level:
                    first, heights[count] = firsts[depth], tops[depth] - max(tops[depth - 1], level)
                    runs[count, 0], runs[count, 1], runs[count, 2] = t, first, j
                    runs[count, 3], count, depth = sign, count + 1, depth - 1
                if level > tops[depth]:
                    depth += 1
                    firsts[depth], tops[depth] = first, level
    return runs[:count], heights[:count]


@jit
def add_runs(runs: np.ndarray, heights: np.ndarray, rows: np.ndarray) -> None:
    """Entries under the same runs come out exactly equal."""
    for k in range(len(runs)):
        part, height = rows[runs[k, 0], runs[k, 1] : runs[k, 2]], runs[k, 3] * heights[k]
        for j in range(len(part) if height else 0):
            part[j] += height


@jit
def steepest_run(rows: np.ndarray, l1_ratio: float) -> float:
    """The largest sum over a run for its cost, which is the dual norm. `l1_ratio` is positive."""
    level, p, edge = 0.0, rows.shape[1], 1 - l1_ratio
    for row in rows:
        for sign in (1.0, -1.0):
            before = -1.0
            while level > before:  # Dinkelbach's method, around Kadane's
                total = cost = 0.0
                before = level
                for j in range(p):
                    if j and total - before * cost < -before * edge:
                        total, cost = 0.0, edge
                    total, cost = total + sign * row[j], cost + l1_ratio
                    whole = cost + edge * (j < p - 1)
                    if total > level * whole:
                        level = max(total / whole, level)
    return level
