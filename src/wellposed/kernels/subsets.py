"""Searching among subsets of columns for the least residual sum of squares (RSS).

Columns and target have length one at most, so the thresholds here are absolute.
"""

import numpy as np

from wellposed.kernels.compiler import jit

DEPENDENT = 1e-12  # a column is in a span if its squared distance from it is less
TIE = 1e-12  # the least fall in the RSS that counts
_REORDER_FROM = 6  # free columns


@jit
def best_moves(
    rows: np.ndarray,
    loadings: np.ndarray,
    coef: np.ndarray,
    pivots: np.ndarray,
    squares: np.ndarray,
    correlations: np.ndarray,
) -> tuple[int, int, np.int64]:
    """The best column to add, and the best swap: a place in the support and the column for it.

    With G the Gram matrix and H the inverse of its block on the support, `rows` are the support's
    rows of G, `loadings` is `H @ rows` and `pivots` is H's diagonal. `squares` and `correlations`
    come in as those of the columns, and leave as those of their parts
    outside its span. A square of NaN bars a column. A move that gains nothing is -1.
    """
    size, p = rows.shape
    for i in range(size):
        row, loading, factor = rows[i], loadings[i], coef[i]
        for j in range(p):
            squares[j] -= row[j] * loading[j]
            correlations[j] -= row[j] * factor
    added, gain = -1, TIE
    for j in range(p):
        if squares[j] > DEPENDENT and correlations[j] ** 2 > gain * squares[j]:
            added, gain = j, correlations[j] ** 2 / squares[j]
    place, swapped, gain = -1, np.int64(-1), TIE
    for i in range(size):
        loading, share, inverse = loadings[i], coef[i] / pivots[i], 1 / pivots[i]
        loss = coef[i] * share
        for start in range(0, p, 256):
            # Counting vectorizes and finding the best does not, but few blocks hold a better one.
            block = np.uint64(start), np.uint64(min(start + 256, p))
            better = 0
            for j in range(*block):
                square = squares[j] + loading[j] ** 2 * inverse
                better += (correlations[j] + loading[j] * share) ** 2 > (gain + loss) * square
            for j in range(block[0], block[1] if better else block[0]):
                square = squares[j] + loading[j] ** 2 * inverse
                net = (correlations[j] + loading[j] * share) ** 2 / square - loss
                if square > DEPENDENT and net > gain + TIE / 10:
                    place, swapped, gain = i, np.int64(j), net
    return added, place, swapped


@jit
def _rotate(upper: np.ndarray, lower: np.ndarray, first: int, last: int) -> None:
    """Zero `lower[first]` by a rotation of two rows, up to and with column `last`."""
    if lower[first] != 0:
        length = max(np.sqrt(upper[first] ** 2 + lower[first] ** 2), 1e-300)
        cos, sin = upper[first] / length, lower[first] / length
        if length < 1e-100:  # both are rounding errors, whose squares have lost their digits
            cos, sin = 1.0, 0.0
        for j in range(np.uint64(first), np.uint64(last + 1)):
            upper[j], lower[j] = cos * upper[j] + sin * lower[j], cos * lower[j] - sin * upper[j]
        lower[first] = 0.0


@jit
def _reorder(R: np.ndarray, names: np.ndarray, count: int, spare: np.ndarray) -> None:
    """Put first the columns whose removal costs most, which makes the large branches' bounds high.

    Any order is valid, so the costs may be wrong for dependent columns.
    """
    costs, row = spare[0], spare[1]
    for i in range(count):  # row i of the inverse gives coefficient i and its variance
        for j in range(i, count + 1):
            row[j] = 0.0
        row[i], variance = 1.0, 0.0
        for k in range(i, count):
            entry = row[k] / R[k, k] if R[k, k] ** 2 > DEPENDENT else 0.0
            variance += entry**2
            for j in range(np.uint64(k + 1), np.uint64(count + 1)):
                row[j] -= entry * R[k, j]
        costs[i] = row[count] ** 2 / max(variance, 1e-300)
    for i in range(1, count):  # an insertion sort, as a child inherits nearly the right order
        for k in range(i, 0, -1):
            if costs[k] <= costs[k - 1]:
                break
            costs[k], costs[k - 1] = costs[k - 1], costs[k]
            names[k], names[k - 1] = names[k - 1], names[k]
            for j in range(k + 1):
                R[j, k], R[j, k - 1] = R[j, k - 1], R[j, k]
            _rotate(R[k - 1], R[k], k - 1, count)


@jit
def branch_and_bound(
    root: np.ndarray, smallest: int, best: np.ndarray, supports: np.ndarray, max_nodes: int
) -> tuple[np.ndarray, int]:
    """Lower `best[k]`, the RSS of the columns `supports[k, :k]`, for each k from `smallest` on.

    `root` is the triangular factor of the columns and the target. Returns a lower bound for each
    size, which is `best` unless the nodes ran out, and the number of nodes.

    A node has some fixed columns and a list of free ones, and tries each leading part of that
    list. Its child j fixes the first j and drops the next. No subset below a node can beat the
    RSS of all its columns. Rotations keep that bound valid for dependent columns too.
    """
    p, largest = len(root) - 1, len(best) - 1
    factors, names = np.zeros((p + 1, p + 1, p + 1)), np.zeros((p + 1, p), np.int64)
    fixed, children = np.zeros(p + 1, np.int64), np.zeros(p + 1, np.int64)
    spare, bounds = np.zeros((2, p + 1)), np.full(largest + 1, np.inf)
    for i in range(p + 1):
        names[0, i % p] = i % p
        for j in range(p + 1):
            factors[0, i, j] = root[i, j]
    depth, nodes, is_new = 0, 0, True
    while depth >= 0:
        R, held = factors[depth], fixed[depth]
        count = p - depth - held
        if is_new:
            nodes, is_new = nodes + 1, False
            if count >= _REORDER_FROM:
                _reorder(R, names[depth, held:], count, spare)
            independent, rss = 0, R[count, count] ** 2
            while independent < count and R[independent, independent] ** 2 > DEPENDENT:
                independent += 1
            for j in range(count, 0, -1):
                size = held + j
                if j <= independent and size <= largest and rss < best[size] - TIE:
                    best[size] = rss
                    for i in range(size):
                        supports[size, i] = names[depth, i]
                rss += R[j - 1, count] ** 2
            children[depth] = min(count - 1, largest - held, independent + 1)
        j = children[depth] = children[depth] - 1
        first = max(held + j + 1, smallest)  # the sizes below child j run from here
        if j < 0 or first >= held + count:
            depth -= 1
            continue
        if R[count, count] ** 2 >= best[first] - TIE:
            continue
        child, left = factors[depth + 1], count - j - 1
        for i in range(left + 2):
            for k in range(left + 1):
                child[i, k] = R[j + i, j + 1 + k]
        for i in range(left + 1):
            _rotate(child[i], child[i + 1], i, left)
        rss = child[left, left] ** 2
        if rss >= best[first] - TIE:
            continue
        if nodes >= max_nodes:
            for size in range(first, min(held + count, largest + 1)):
                bounds[size] = min(bounds[size], rss)
            continue
        for i in range(held + count - 1):
            names[depth + 1, i] = names[depth, i + (i >= held + j)]
        depth, is_new = depth + 1, True
        fixed[depth] = held + j
    for size in range(largest + 1):
        bounds[size] = min(bounds[size], best[size])
    return bounds, nodes
