"""The worst relative duality gap along a path, from its coefficients alone."""

import numpy as np
from scipy.special import log_softmax, xlogy


def squared(X, y, coefs, alphas, l1_ratio):
    """Takes the better of two dual points."""
    n, l1, l2 = len(y), alphas * l1_ratio, alphas * (1 - l1_ratio)
    residuals = y[:, None] - X @ coefs.T
    residuals -= residuals.mean(axis=0)
    correlations, fit = X.T @ residuals / n, y @ residuals / n
    loss, ridge = (residuals**2).mean(axis=0) / 2, l2 * (coefs**2).sum(axis=1) / 2
    shrink = l1 / np.maximum(np.abs(correlations - l2 * coefs.T).max(axis=0), l1)
    dual = shrink * fit - shrink**2 * (loss + ridge)
    if l1_ratio < 1:
        conjugate = (np.maximum(np.abs(correlations) - l1, 0) ** 2).sum(axis=0) / (2 * l2)
        dual = np.maximum(dual, fit - loss - conjugate)
    return (loss + ridge + l1 * np.abs(coefs).sum(axis=1) - dual).max() / (y.var() / 2)


def classes(X, y, coefs, alphas):
    """For the logistic or multinomial lasso, at the best intercepts for these coefficients."""
    labels = np.eye(int(y.max()) + 1)[y.astype(int)]
    shares, worst = labels.mean(axis=0), 0.0
    intercepts = np.log(shares)
    for coef, alpha in zip(coefs.reshape(len(coefs), -1, X.shape[1]), alphas):
        scores = X @ coef.T if len(coef) > 1 else np.outer(X @ coef[0], [0, 1])
        for _ in range(30):
            logs = log_softmax(scores + intercepts, axis=1)
            chances = np.exp(logs)
            if np.abs(slope := (labels - chances).sum(axis=0)).max() < 1e-12:
                break
            hessian = np.diag(chances.sum(axis=0)) - chances.T @ chances
            intercepts = intercepts + np.clip(np.linalg.lstsq(hessian, slope, 1e-12)[0], -1, 1)
        shrink = alpha / max(np.abs(X.T @ (labels - chances)).max() / len(y), alpha)
        mixed = labels - shrink * (labels - chances)
        primal = -(labels * logs).sum() / len(y) + alpha * np.abs(coef).sum()
        worst = max(worst, primal + xlogy(mixed, mixed).sum() / len(y))
    return worst / -xlogy(shares, shares).sum()
