"""A heuristic for the Potts model on a grid. Signals have their channels first.

The jumps along each axis get a copy of the signal, which is cut exactly, line by line. A rising
coupling then forces the copies to agree (Storath and Weinmann's splitting).
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from wellposed.kernels.potts import cut_lines

COUPLINGS = np.geomspace(0.02, 200, 36)  # over the curvature of the loss


def neighbour_pairs(array: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    along = array.swapaxes(axis, -1)
    return along[..., :-1], along[..., 1:]


def count_jumps(u: np.ndarray) -> int:
    """Pairs of neighbours that differ in any channel."""
    return sum(
        int(np.not_equal(*neighbour_pairs(u, axis)).any(axis=0).sum()) for axis in range(1, u.ndim)
    )


def split(
    fit: Callable[[np.ndarray, float], np.ndarray],
    start: np.ndarray,
    alpha: float,
    couplings: np.ndarray,
) -> np.ndarray:
    """Each point's region, after a round for each of a geometric series of couplings.

    `fit(target, c)` is the u that minimizes `loss(u) + c * |u - target|^2 / 2`.
    """
    axes, u = start.ndim - 1, start
    copies, debts = np.zeros((2, axes, *start.shape))
    for coupling in couplings:
        for axis in range(axes):
            lines = np.moveaxis(u - debts[axis], (0, axis + 1), (-2, -1))
            flat = np.ascontiguousarray(lines).reshape(-1, *lines.shape[-2:])
            cut_lines(flat, alpha / coupling)
            copies[axis] = np.moveaxis(flat.reshape(lines.shape), (-2, -1), (0, axis + 1))
        debts += copies
        u = fit(debts.mean(axis=0), axes * coupling)
        debts -= u
        debts *= couplings[0] / couplings[1]
    return regions(copies)


def regions(copies: Any) -> np.ndarray:
    """Labels from 0, where neighbours along an axis belong together if equal in its copy."""
    points, links = np.arange(copies[0][0].size).reshape(copies[0].shape[1:]), []
    for axis, copy in enumerate(copies):
        same = np.equal(*neighbour_pairs(copy, axis + 1)).all(axis=0)
        links.append([side[same] for side in neighbour_pairs(points, axis)])
    return _components(np.hstack(links), points.size).reshape(points.shape)


def _components(links: np.ndarray, size: int) -> np.ndarray:
    graph = sparse.coo_array((np.ones(links.shape[1], bool), tuple(links)), (size, size))
    return connected_components(graph, directed=False)[1]


def levels(y: np.ndarray, weights: np.ndarray, labels: np.ndarray, absolute: bool) -> np.ndarray:
    """Channels by regions: the weighted mean, or median, of each. Labels count from 0."""
    y, weights, labels = y.reshape(len(y), -1), weights.ravel(), labels.ravel()
    masses = np.bincount(labels, weights)
    if not masses.all():  # a region inside a gap
        weights = np.where(masses[labels] > 0, weights, 1.0)
        masses = np.bincount(labels, weights)
    found = np.empty((len(y), len(masses)))
    for channel, out in zip(y, found):
        if absolute:
            order = np.lexsort((channel, labels))
            shares = np.cumsum((weights / masses[labels])[order])  # each region adds one
            halves = np.arange(len(masses)) + 0.5
            low, high = (channel[order[shares.searchsorted(halves + by)]] for by in (-1e-9, 1e-9))
            out[:] = (low + high) / 2
        else:
            out[labels] = channel  # sums about a member are exact for a constant region
            out += np.bincount(labels, weights * (channel - out[labels])) / masses
    return found


def merge(
    y: np.ndarray, weights: np.ndarray, labels: np.ndarray, alpha: float, absolute: bool
) -> np.ndarray:
    """Join neighbouring regions while that lowers the objective."""
    shape, labels = labels.shape, labels.ravel()
    sides = [neighbour_pairs(labels.reshape(shape), axis) for axis in range(len(shape))]
    pairs = np.hstack([[left[left != right], right[left != right]] for left, right in sides])
    means, masses = levels(y, weights, labels, absolute), np.bincount(labels, weights.ravel())
    names, lengths = np.arange(len(masses)), np.ones(pairs.shape[1])
    while True:
        size = len(masses)
        borders = sparse.coo_array((lengths, tuple(np.sort(pairs, axis=0))), (size, size))
        borders = borders.tocsr().tocoo()  # adds up the repeats
        (a, b), lengths = borders.coords, borders.data
        steps = np.abs(means[:, a] - means[:, b])
        if absolute:  # at most this, if the lighter region takes the other's level
            costs = np.minimum(masses[a], masses[b]) * steps.sum(axis=0)
        else:
            joint = masses[a] * masses[b] / np.maximum(masses[a] + masses[b], 1e-300)
            costs = joint * np.sum(steps**2, axis=0) / 2
        gains = alpha * lengths - costs
        order = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains >= 0)]
        if not len(order):
            return names[labels].reshape(shape)
        # Take each border that is the best of both its regions.
        ranks, firsts = np.arange(len(order)), np.full(size, len(order))
        for side in (a, b):
            np.minimum.at(firsts, side[order], ranks)
        chosen = order[(firsts[a[order]] == ranks) & (firsts[b[order]] == ranks)]
        renamed = _components(np.array([a[chosen], b[chosen]]), size)
        means, masses = levels(means, masses, renamed, absolute), np.bincount(renamed, masses)
        names, pairs = renamed[names], np.array([renamed[a], renamed[b]])
        pairs, lengths = pairs[:, pairs[0] != pairs[1]], lengths[pairs[0] != pairs[1]]


def partition(y: np.ndarray, weights: np.ndarray, alpha: float, absolute: bool) -> np.ndarray:
    """Each point's region for a loss on each point."""
    y = y - np.median(y.reshape(len(y), -1), axis=1).reshape(-1, *[1] * weights.ndim)

    def fit(target: np.ndarray, coupling: float) -> np.ndarray:
        if absolute:
            return target + np.clip(y - target, -weights / coupling, weights / coupling)
        return target + weights / (weights + coupling) * (y - target)

    curvature = 8 * weights.mean() ** 2 / alpha if absolute else weights.mean()
    labels = split(fit, y, alpha, curvature * COUPLINGS)
    return merge(y, weights, labels, alpha, absolute)
