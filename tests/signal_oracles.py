"""Independent answers for total variation and the Potts model. Channels come last."""

import cvxpy as cp
import numpy as np
from scipy import sparse


def difference_matrices(shape):
    """Forward differences along each axis of a flattened grid, with zero rows at the far border."""
    matrices = []
    for axis, size in enumerate(shape):
        step = sparse.csr_array(np.diff(np.eye(size), axis=0, append=np.eye(size)[-1:]))
        before, after = (
            sparse.identity(int(np.prod(s))) for s in (shape[:axis], shape[axis + 1 :])
        )
        matrices.append(sparse.kron(sparse.kron(before, step), after, "csr"))
    return matrices


def variation(u, shape, isotropic):
    """Of a cvxpy expression or an array, points by channels."""
    jumps = cp.hstack([matrix @ u for matrix in difference_matrices(shape)])
    return cp.sum(cp.norm(jumps, 2, axis=1)) if isotropic else cp.sum(cp.abs(jumps))


def minimum(objective):
    problem = cp.Problem(cp.Minimize(objective))
    return problem.solve(cp.CLARABEL, tol_gap_abs=1e-8, tol_gap_rel=1e-8)


def denoised(y, weights, alpha, isotropic):
    """The least objective, and a function that gives the objective of any signal."""
    shape, flat = y.shape[:-1], np.nan_to_num(y).reshape(-1, y.shape[-1])
    roots = np.sqrt(weights).reshape(-1, 1)

    def objective(u):
        loss = cp.sum_squares(cp.multiply(roots, u - flat)) / 2
        return loss + alpha * variation(u, shape, isotropic)

    least = minimum(objective(cp.Variable(flat.shape)))
    return least, lambda u: objective(cp.Constant(u.reshape(flat.shape))).value


def least_losses(y, weights, absolute):
    """The least loss with each number of jumps, from the costs of all intervals."""
    n = len(y)
    costs = np.full((n + 1, n + 1), np.inf)
    for start in range(n):
        for end in range(start + 1, n + 1):
            part, w = y[start:end], weights[start:end]
            if absolute:  # some point is a median
                costs[start, end] = (np.abs(part[:, None] - part).T @ w).min(axis=1).sum()
            else:
                costs[start, end] = (w @ (part - w @ part / w.sum()) ** 2).sum() / 2
    best, losses = costs[0], []
    for _ in range(n):
        losses.append(best[n])
        best = (best[:, None] + costs).min(axis=0)
    return np.array(losses)
