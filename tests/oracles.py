"""Checks of optimality that share no code with the package."""

import numpy as np
from scipy import sparse


class Reference:
    """The problem of `wp.solve`, written out in dense, extended-precision arrays."""

    def __init__(
        self, X, y, l1_ratio, weights=None, *,
        sample_weight=None, fit_intercept=True, standardize=False, bounds=None,
    ):  # fmt: skip
        X = np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=np.longdouble)
        y, (n, p) = np.asarray(y, dtype=np.longdouble), X.shape
        share = np.ones(n) if sample_weight is None else np.asarray(sample_weight, float)
        X, y, share = X[share > 0], y[share > 0], share[share > 0].astype(np.longdouble)
        share /= share.sum()
        mean = X[0] + share @ (X - X[0])
        deviation = np.sqrt(share @ (X - mean) ** 2)
        self.scale = np.where(deviation > 0, deviation, 1) if standardize else np.ones(p)
        self.x_mean, self.y_mean = mean * fit_intercept, (y[0] + share @ (y - y[0])) * fit_intercept
        self.A = np.sqrt(share)[:, None] * (X - self.x_mean) / self.scale
        self.b = np.sqrt(share) * (y - self.y_mean)
        weights = np.ones(p) if weights is None else np.asarray(weights, float)
        lower, upper = bounds or (None, None)
        self.lower = (
            np.where(np.isinf(weights), 0, -np.inf if lower is None else lower) * self.scale
        )
        self.upper = np.where(np.isinf(weights), 0, np.inf if upper is None else upper) * self.scale
        self.l1, self.l2 = l1_ratio * np.where(np.isinf(weights), 0, weights), 1 - l1_ratio
        self.null = self.b @ self.b / 2

    def objective(self, coef, alpha):
        z = coef * self.scale
        used = z != 0
        residual = self.b - self.A[:, used] @ z[used]
        return float(residual @ residual / 2 + alpha * (self.l1 @ abs(z) + self.l2 * z @ z / 2))

    def intercept(self, coef):
        return float(self.y_mean - self.x_mean @ coef)

    def gap(self, coef, alpha):
        """Primal minus dual of the equivalent lasso. It needs positive weights and no bounds."""
        z = coef * self.scale
        used = z != 0
        residual = self.b - self.A[:, used] @ z[used]
        pull = residual @ self.A - alpha * self.l2 * z
        shrink = 1 / max(1, (abs(pull) / (alpha * self.l1)).max())
        squares = residual @ residual + alpha * self.l2 * z @ z
        dual = shrink * residual @ self.b - shrink**2 * squares / 2
        return float((self.objective(coef, alpha) - dual) / self.null)

    def violation(self, coef, alpha):
        """The steepest feasible descent along a unit column, relative to the target's length."""
        z = coef * self.scale
        slope = (self.A @ z - self.b) @ self.A + alpha * self.l2 * z
        slack = 1e-12 * abs(z)
        assert (z >= self.lower - slack).all() and (z <= self.upper + slack).all()
        rising = np.where(
            z < self.upper - slack, slope + alpha * self.l1 * np.where(z < 0, -1, 1), 0
        )
        falling = np.where(
            z > self.lower + slack, alpha * self.l1 * np.where(z > 0, -1, 1) - slope, 0
        )
        lengths = np.sqrt((self.A**2).sum(axis=0) + alpha * self.l2)
        steepest = np.maximum(-np.minimum(rising, falling), 0) / np.where(lengths > 0, lengths, 1)
        return float(
            steepest.max() / np.sqrt(2 * max(self.null, self.objective(coef, alpha), 1e-300))
        )

    def cvxpy(self, alpha):
        """The coefficients that an interior-point solver finds."""
        import cvxpy as cp

        z = cp.Variable(self.A.shape[1])
        cost = cp.sum_squares(self.A.astype(float) @ z - self.b.astype(float)) / 2
        cost += alpha * (self.l1 @ cp.abs(z) + self.l2 * cp.sum_squares(z) / 2)
        lower, upper = self.lower.astype(float), self.upper.astype(float)
        limits = [z[j] >= lower[j] for j in np.flatnonzero(lower > -np.inf)]
        limits += [z[j] <= upper[j] for j in np.flatnonzero(upper < np.inf)]
        accuracy = {"tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11}
        cp.Problem(cp.Minimize(cost), limits).solve(cp.CLARABEL, **accuracy)
        return (np.clip(z.value, lower, upper) / self.scale).astype(float)


def cvxpy_fit(
    X,
    y,
    l1_ratio,
    alpha,
    loss,
    *,
    weights=None,
    sample_weight=None,
    offset=0,
    unpenalized=(),
    bounds=None,
    fit_intercept=True,
    standardize=False,
    threshold=None,
    level=0.5,
):
    """The optimal objective for any loss, and a function that gives the objective of any fit."""
    import cvxpy as cp

    X = np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=float)
    (n, p), labels = X.shape, np.unique(y, return_inverse=True)[1]
    share = np.ones(n) / n if sample_weight is None else sample_weight / np.sum(sample_weight)
    deviations = np.sqrt(share @ (X - share @ X) ** 2)
    scale = np.where(deviations > 1e-12, deviations, 1) if standardize else np.ones(p)
    outputs = labels.max() + 1 if loss == "multinomial" else 1
    coef, intercept = cp.Variable((p, outputs)), cp.Variable((1, outputs))
    scores = (
        X @ coef
        + np.ones((n, 1)) @ intercept
        + np.reshape(offset, (-1, outputs) if np.ndim(offset) else ())
    )
    score = scores[:, 0]
    margin = cp.multiply(2 * labels - 1, score)
    losses = {
        "squared": lambda: cp.square(y - score) / 2,
        "huber": lambda: cp.huber(y - score, threshold) / 2,
        "absolute": lambda: cp.abs(y - score) + (2 * level - 1) * (y - score),
        "poisson": lambda: (
            cp.exp(score) - cp.multiply(y, score) - y + y * np.log(np.maximum(y, 1e-300))
        ),
        "logistic": lambda: cp.logistic(-margin),
        "hinge": lambda: cp.pos(1 - margin),
        "squared_hinge": lambda: cp.square(cp.pos(1 - margin)),
        "multinomial": lambda: (
            cp.log_sum_exp(scores, axis=1)
            - cp.sum(cp.multiply(np.eye(outputs)[labels], scores), axis=1)
        ),
    }[loss]()
    penalized = cp.multiply((scale * ~np.isin(np.arange(p), unpenalized))[:, None], coef)
    weights = np.ones(p) if weights is None else weights
    penalty = (
        l1_ratio * cp.sum(weights @ cp.abs(penalized))
        + (1 - l1_ratio) * cp.sum_squares(penalized) / 2
    )
    cost = share @ losses + alpha * penalty
    limits = [] if fit_intercept else [intercept == 0]
    limits += [coef >= bounds[0], coef <= bounds[1]] if bounds else []
    cp.Problem(cp.Minimize(cost), limits).solve(cp.CLARABEL)
    if bounds:
        coef.value = np.clip(coef.value, *bounds)
    intercept.value = intercept.value * fit_intercept
    best = cost.value

    def objective(fit):
        coef.value = fit.coef.reshape(p, outputs)
        intercept.value = np.reshape(fit.intercept, (1, outputs))
        return cost.value

    return best, objective


def assert_same(first, second, tolerance=1e-6):
    assert np.ptp(second) > 0
    np.testing.assert_allclose(first, second, atol=tolerance * np.ptp(second))
