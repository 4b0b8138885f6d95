"""Passes over a graph, for the system `(L + diag(ground)) @ x = b`.

A graph is `(starts, neighbours, weights)`: a symmetric CSR matrix with no diagonal and unsigned
indices. The sweeps need its rows sorted. x and b have a row for each node.
"""

import numpy as np

from wellposed.kernels.blas import add_multiple
from wellposed.kernels.compiler import difference, jit

Graph = tuple[np.ndarray, np.ndarray, np.ndarray]
_TIERS = 280  # of eight binary digits each, which span all floats
_STRONG = 0.25  # of the heaviest edge at either end


@jit
def _tier(weight: float) -> int:
    return 0 if weight == np.inf else int((1029 - np.log2(weight)) / 8)


@jit
def spanning_forest(graph: Graph, ground: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The nodes that the ground reaches, in order; each one's parent or -1; that edge's weight.

    This is Prim's method with edges of like weight taken first come, first served. So it takes
    linear time, and its order is nearly breadth-first, which keeps neighbours close in memory.
    """
    starts, neighbours, weights = graph
    n = len(ground)
    parents, links, tiers = np.full(n, -1), ground.copy(), np.full(n, _TIERS)
    # One linked queue for each tier. Its first cell is a dummy, and a cell is used once.
    nodes = np.empty(_TIERS + n + len(weights) // 2, np.int64)
    following = np.empty_like(nodes)
    heads, tails, used = np.arange(_TIERS), np.arange(_TIERS), _TIERS
    for i in range(n):
        if ground[i] > 0:
            tier = tiers[i] = _tier(ground[i])
            nodes[used], following[tails[tier]], tails[tier] = i, used, used
            used += 1
    order, count, best = np.empty(n, np.int64), 0, 0
    while best < _TIERS:
        if heads[best] == tails[best]:
            best += 1
            continue
        heads[best] = following[heads[best]]
        i = nodes[heads[best]]
        if tiers[i] < 0:
            continue
        order[count], tiers[i] = i, -1
        count += 1
        for entry in range(starts[i], starts[i + 1]):
            j = neighbours[entry]
            if tiers[j] >= 0 and weights[entry] > links[j]:
                parents[j], links[j], tier = i, weights[entry], _tier(weights[entry])
                if tier < tiers[j]:
                    nodes[used], following[tails[tier]], tails[tier] = j, used, used
                    tiers[j], best = tier, min(best, tier)
                    used += 1
    return order[:count], parents, links


@jit
def resistances(parents: np.ndarray, links: np.ndarray) -> np.ndarray:
    """From each node to the ground, along a forest whose parents precede their children."""
    totals = 1 / links
    for i in range(len(parents)):
        if parents[i] >= 0:
            totals[i] += totals[parents[i]]
    return totals


@jit
def drain(parents: np.ndarray, links: np.ndarray, flows: np.ndarray) -> float:
    """The energy of sending `flows`, which are overwritten, down such a forest to the ground."""
    energy = 0.0
    for i in range(len(parents) - 1, -1, -1):
        for c in range(flows.shape[1]):
            energy += flows[i, c] / links[i] * flows[i, c]
            if parents[i] >= 0:
                flows[parents[i], c] += flows[i, c]
    return energy / 2


@jit
def aggregate(graph: Graph, ground: np.ndarray, closed: np.ndarray) -> np.ndarray:
    """Groups of strongly tied nodes. One that is tied mostly to the ground gets -1.

    A closed node joins no other, though others may join it.
    """
    starts, neighbours, weights = graph
    n, count = len(ground), 0
    heaviest, closest, groups = np.zeros(n), np.arange(n), np.full(n, -1)
    for i in range(n):
        heaviest[i] = np.inf if closed[i] else 0.0
        for entry in range(starts[i], starts[i + 1]):
            if weights[entry] > heaviest[i]:
                heaviest[i], closest[i] = weights[entry], neighbours[entry]
    for i in range(n):
        if groups[i] >= 0 or ground[i] > 4 * heaviest[i] * (starts[i + 1] - starts[i]):
            continue
        for entry in range(starts[i], starts[i + 1]):
            j = neighbours[entry]
            if groups[j] < 0 and weights[entry] >= _STRONG * max(heaviest[i], heaviest[j]):
                groups[i] = groups[j] = count
        if groups[i] < 0:
            if groups[closest[i]] < 0:
                groups[closest[i]] = count
            groups[i] = groups[closest[i]]
        count += groups[i] == count
    return groups


@jit
def _pull(
    graph: Graph, start: int, end: int, x: np.ndarray, origin: np.ndarray, totals: np.ndarray
) -> None:
    """The weighted sum of `x[j] - origin` over these edges, four columns to a reading of them."""
    _, neighbours, weights = graph
    one, last = np.uint64(1), np.uint64(x.shape[1] - 1)
    for first in range(0, x.shape[1], 4):
        a = np.uint64(first)
        b, c, d = min(a + one, last), min(a + one + one, last), min(a + one + one + one, last)
        sum_a = sum_b = sum_c = sum_d = 0.0
        for entry in range(start, end):
            j, weight = neighbours[entry], weights[entry]
            sum_a += weight * difference(x[j, a], origin[a])
            sum_b += weight * difference(x[j, b], origin[b])
            sum_c += weight * difference(x[j, c], origin[c])
            sum_d += weight * difference(x[j, d], origin[d])
        totals[a], totals[b], totals[c], totals[d] = sum_a, sum_b, sum_c, sum_d


@jit
def multiply(graph: Graph, ground: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    """By differences, so that a large constant part of x costs no digits."""
    starts, own, totals = graph[0], np.empty(x.shape[1]), np.empty(x.shape[1])
    for i in range(len(x)):
        for c in range(x.shape[1]):
            own[c] = x[i, c]  # a view of the row would be reference-counted
        _pull(graph, starts[i], starts[i + 1], x, own, totals)
        for c in range(x.shape[1]):
            out[i, c] = ground[i] * x[i, c] - totals[c]


@jit
def sweep_down(
    graph: Graph,
    diagonal: np.ndarray,
    groups: np.ndarray,
    b: np.ndarray,
    x: np.ndarray,
    coarse: np.ndarray,
) -> None:
    """A Gauss-Seidel sweep from zero. Each group's residual is added to its row of `coarse`.

    The sweep reads only the edges to earlier nodes, and the residual only those to later ones.
    """
    starts, neighbours, _ = graph
    middles, zero, totals = starts[:-1].copy(), np.zeros(x.shape[1]), np.empty(x.shape[1])
    for i in range(len(x)):
        while middles[i] < starts[i + 1] and neighbours[middles[i]] < i:
            middles[i] += 1
        _pull(graph, starts[i], middles[i], x, zero, totals)
        for c in range(x.shape[1]):
            x[i, c] = (b[i, c] + totals[c]) / diagonal[i]
    for i in range(len(x)):
        _pull(graph, middles[i], starts[i + 1], x, zero, totals)
        for c in range(x.shape[1]):
            coarse[groups[i], c] += totals[c]


@jit
def sweep_up(
    graph: Graph,
    diagonal: np.ndarray,
    groups: np.ndarray,
    b: np.ndarray,
    x: np.ndarray,
    coarse: np.ndarray,
) -> None:
    """Add each group's row of `coarse` to x, then sweep backward."""
    starts, zero, totals = graph[0], np.zeros(x.shape[1]), np.empty(x.shape[1])
    for i in range(len(x)):
        for c in range(x.shape[1]):
            x[i, c] += coarse[groups[i], c]
    for i in range(len(x) - 1, -1, -1):
        _pull(graph, starts[i], starts[i + 1], x, zero, totals)
        for c in range(x.shape[1]):
            x[i, c] = (b[i, c] + totals[c]) / diagonal[i]


@jit
def dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Of each column of a with the same column of b."""
    totals = np.zeros(a.shape[1])
    for i in range(len(a)):
        for c in range(a.shape[1]):
            totals[c] += a[i, c] * b[i, c]
    return totals


@jit
def add_scaled(a: np.ndarray, factors: np.ndarray, b: np.ndarray) -> None:
    """`a += factors * b`, with no temporary array."""
    for i in range(len(a)):
        for c in range(a.shape[1]):
            a[i, c] += factors[c] * b[i, c]


@jit
def eliminate(weights: np.ndarray, ground: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Solve on a dense graph, node by node, with no subtraction. All three are overwritten."""
    (n, width), totals = b.shape, np.empty(len(b))
    for k in range(n - 1, -1, -1):
        totals[k] = ground[k]
        for j in range(k):
            totals[k] += weights[k, j]
        for i in range(k):
            share = weights[k, i] / totals[k]
            ground[i] += share * ground[k]
            add_multiple(weights[i], share, weights[k], np.int64(i))
            add_multiple(b[i], share, b[k], width)
    for k in range(n):
        for t in range(width):
            b[k, t] /= totals[k]
        for j in range(k):
            add_multiple(b[k], weights[k, j] / totals[k], b[j], width)
    return b
