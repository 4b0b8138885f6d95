"""Two ways to minimize the local quadratic model of a smooth loss, with the penalty kept exact."""

from typing import Any, NamedTuple

import numpy as np

from wellposed.kernels.active_set import solve_on_gram
from wellposed.kernels.blas import add_multiple, dot
from wellposed.kernels.blocks import add_column, column_curvature, column_dot, loss_hessian
from wellposed.kernels.compiler import jit
from wellposed.kernels.face import Face
from wellposed.kernels.optimality import Terms, face


class Block(NamedTuple):
    """The variables of a working set: each is one column acting on one output."""

    columns: Any
    outputs: np.ndarray
    terms: Terms


@jit
def local_hessian(
    block: Block, members: np.ndarray, curvatures: np.ndarray, l2: float, damping: float
) -> tuple[np.ndarray, float]:
    """The Hessian of the loss and the L2 term over `members`, and its cost in gradients."""
    hessian, cost = loss_hessian(block.columns, block.outputs, members, curvatures)
    for a, j in enumerate(members):
        hessian[a, a] += l2 * block.terms.ridges[j] + damping * block.terms.norms[j] ** 2
        for b in range(a):
            hessian[b, a] = hessian[a, b]
    return hessian, cost


@jit
def direct_step(
    hessian: np.ndarray,
    free: Face,
    terms: Terms,
    members: np.ndarray,
    l1: float,
    pulls: np.ndarray,
    noise: float,
    goal: np.ndarray,
) -> None:
    """Move `goal` to the model's minimum over `members`, by the active-set method."""
    size = len(members)
    local = Terms(np.empty(size), np.empty(size), np.empty(size), np.empty(size), np.empty(size))
    start, slopes, least = np.empty(size), np.empty(size), np.inf
    for a, j in enumerate(members):
        local.norms[a], local.weights[a] = np.sqrt(hessian[a, a]), terms.weights[j]
        local.lower[a] = terms.lower[j]
        local.upper[a] = terms.upper[j]
        start[a] = goal[j]
        slopes[a] = pulls[j]
        least = min(least, terms.norms[j] / local.norms[a])
    # The caller tests its own tolerance, so the solver is told of no more noise than that.
    solved = solve_on_gram(
        hessian,
        free,
        local,
        start,
        slopes,
        np.full(1, l1),
        np.zeros(1),
        noise * least * 1e9,
        np.int64(200),
    )
    for a, j in enumerate(members):
        goal[j] = solved[0, a]


@jit
def _times_hessian(
    block: Block, members: np.ndarray, curvatures: np.ndarray, vector: np.ndarray, out: np.ndarray
) -> None:
    classes, n = curvatures.shape
    image, mean = np.zeros((classes, n)), np.zeros(n)
    for a, j in enumerate(members):
        add_column(block.columns, j, vector[a], image[block.outputs[j]])
    for c in range(classes if classes > 1 else 0):
        for i in range(n):
            mean[i] += curvatures[c, i] * image[c, i]
    for c in range(classes):
        for i in range(n):
            image[c, i] = curvatures[c, i] * (image[c, i] - mean[i])
    for a, j in enumerate(members):
        out[a] = column_dot(block.columns, j, image[block.outputs[j]])


@jit
def iterative_step(
    block: Block,
    members: np.ndarray,
    curvatures: np.ndarray,
    l1: float,
    l2: float,
    damping: float,
    violations: np.ndarray,
    reduction: float,
    most: int,
    goal: np.ndarray,
) -> int:
    """Move `goal` by conjugate gradients on the signs that the violations suggest, then clip.

    Returns the number of their steps, which is at most `most`.
    """
    size, terms = len(members), block.terms
    slopes, extra, inverse = np.empty(size), np.empty(size), np.empty(size)
    step, direction, curved, fit = np.zeros(size), np.empty(size), np.empty(size), 0.0
    for a, j in enumerate(members):
        extra[a] = l2 * terms.ridges[j] + damping * terms.norms[j] ** 2
        # A full diagonal would break up the cluster of eigenvalues at l2.
        diagonal = column_curvature(block.columns, j, curvatures[block.outputs[j]])
        inverse[a] = 1 / (diagonal / 100 + l2 + damping * terms.norms[j] ** 2)
        slopes[a], direction[a] = violations[j], violations[j] * inverse[a]
        fit += slopes[a] * direction[a]
    enough, steps = fit * reduction**2, 0
    while steps < most:
        steps += 1
        _times_hessian(block, members, curvatures, direction, curved)
        for a in range(size):
            curved[a] += extra[a] * direction[a]
        length = fit / dot(direction, curved, size)
        add_multiple(step, length, direction, size)
        add_multiple(slopes, -length, curved, size)
        last, fit = fit, 0.0
        for a in range(size):
            fit += slopes[a] ** 2 * inverse[a]
        if not fit > enough:
            break
        for a in range(size):
            direction[a] = slopes[a] * inverse[a] + fit / last * direction[a]

    clipped, length = np.empty(size), 1.0
    for _ in range(40):  # shorten until clipping leaves a direction of descent
        promised = kept = 0.0
        for a, j in enumerate(members):
            sign = goal[j] if goal[j] != 0 else violations[j]
            low, high = face(sign, l1 * terms.weights[j], terms.lower[j], terms.upper[j])
            clipped[a] = min(max(goal[j] + length * step[a], low), high)
            promised += violations[j] * length * step[a]
            kept += violations[j] * (clipped[a] - goal[j])
        if kept > promised / 4:
            break
        length /= 2
    for a, j in enumerate(members):
        goal[j] = clipped[a]
    return steps
