"""The rows of docs/translation.md. scikit-learn's are also checked beside each solver."""

import cvxpy as cp
import numpy as np
import pytest

import wellposed as wp
from wellposed.penalties import L1, L1L2

i, j = np.arange(1, 31)[:, None], np.arange(1, 5)
X = j * np.sin(i * j + j**2)
y = 3 * X[:, 0] - X[:, 2] + 5 * np.cos(7 * i[:, 0])
l1, l2 = 0.5 * 0.4, 0.5 * 0.6 / y.std()
factors = np.array([1, 2, 0, 5])

# Intercept and coefficients from glmnet 5.0 at thresh = 1e-20, beside the call that gave them.
GLMNET = {
    "alpha = 0.4, lambda = 0.5": (
        (y, L1L2(l1 / (l1 + l2)), l1 + l2, "squared"),
        [-0.0264466, 3.4197721, 0, -0.8282062, 0.0121708],
    ),
    "lambda = 0.3, penalty.factor = c(1, 2, 0, 5)": (
        (y, L1(factors / factors.mean()), 0.3, "squared"),
        [-0.0282788, 3.6905387, 0, -0.9670572, 0],
    ),
    "'binomial', alpha = 0.4, lambda = 0.05": (
        (y > 0, L1L2(0.4), 0.05, "logistic"),
        [0.0177296, 1.3512679, 0, -0.3016192, 0.0000981],
    ),
    "'poisson', alpha = 0.4, lambda = 0.05": (
        (abs(y).round(), L1L2(0.4), 0.05, "poisson"),
        [1.3647259, -0.0070458, -0.1485226, 0.0309395, 0.0898362],
    ),
}


@pytest.mark.parametrize("call", GLMNET)
def test_glmnet(call):
    (*arguments, loss), expected = GLMNET[call]
    fit = wp.solve(X, *arguments, loss=loss, standardize=True)
    np.testing.assert_allclose([fit.intercept, *fit.coef], expected, atol=1e-6)


def test_the_objectives_of_l1l2py():
    tau, mu, b = 0.7, 0.2, cp.Variable(4)
    for penalty, model in (
        (
            tau * cp.norm1(b) + mu * cp.sum_squares(b),
            wp.ElasticNet(tau / 2 + mu, l1_ratio=tau / (tau + 2 * mu)),
        ),
        (0.3 * cp.sum_squares(b), wp.Tikhonov(0.3)),
    ):
        cp.Problem(cp.Minimize(cp.sum_squares(y - X @ b) / 30 + penalty)).solve(cp.CLARABEL)
        np.testing.assert_allclose(
            model.set_params(fit_intercept=False).fit(X, y).coef_, b.value, atol=1e-4
        )
