"""The data sets of `survey.py`."""

from functools import cache
from types import SimpleNamespace

import numpy as np
from scipy import sparse


def chained(n, p, correlation):
    """Each column is correlated with the one before it."""
    X = np.random.default_rng(n + p).normal(size=(p, n))
    for j in range(1, p):
        X[j] = correlation * X[j - 1] + np.sqrt(1 - correlation**2) * X[j]
    return np.ascontiguousarray(X.T)


INPUTS = {
    "small": lambda: chained(80, 15, 0.3),
    "wide": lambda: chained(150, 3000, 0.95),
    "wide x10": lambda: chained(500, 9000, 0.95),
    "tall": lambda: chained(15_000, 60, 0.7),
    "tall x10": lambda: chained(150_000, 60, 0.7),
    "float32": lambda: chained(1500, 1200, 0.5).astype(np.float32),
    "sparse": lambda: sparse.random_array((3000, 9000), density=0.01, rng=0, format="csr"),
}


def with_targets(X):
    """Ten true features at a signal-to-noise ratio of 4, in every kind of target."""
    (n, p), rng = X.shape, np.random.default_rng(1)
    signals = X[:, rng.choice(p, 10, replace=False)] @ rng.normal(size=(10, 8))
    signals = (signals - signals.mean(axis=0)) / signals.std(axis=0)
    Y = signals + rng.normal(size=(n, 8)) / 2
    classes = np.append(np.arange(16) % 8, Y[16:].argmax(axis=1))
    counts = rng.poisson(np.exp(signals[:, 0].clip(max=4) / 2))
    y = Y[:, 0].copy()
    return SimpleNamespace(
        X=X, n=n, p=p, y=y, Y=Y, labels=1 * (y > 0), classes=classes, counts=counts
    )


@cache
def data(name, is_toy=False):
    X = INPUTS[name]() if not is_toy else data(name).X[:60, :12].copy()
    if is_toy and sparse.issparse(X):
        X = sparse.random_array((60, 12), density=0.5, rng=0, format="csr")
    return with_targets(X)
