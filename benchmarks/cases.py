"""The problems. Dense columns and squared-loss targets have mean zero and variance one."""

import os
import sys
from pathlib import Path

import numpy as np
from scipy import sparse

CANCER = {"leukemia": "golub_leukemia", "lung": "gordon_lung", "prostate": "singh_prostate"}


def data_file(name):
    if "WELLPOSED_DATA" not in os.environ:
        sys.exit(f"Set WELLPOSED_DATA to the folder that holds {name}")
    return Path(os.environ["WELLPOSED_DATA"], name)


def cancer(name):
    """Expression values, and labels as -1 and 1."""
    import wellposed as wp

    table = wp.read_table(data_file(f"{CANCER[name]}.csv.gz"), target="label")
    return table.X, np.where(table.y == min(table.y), -1.0, 1.0)


def four_tissues():
    """The lung and prostate sets, which share their probes, as one problem of four classes."""
    import wellposed as wp

    lung, prostate = (
        wp.read_table(data_file(f"{CANCER[name]}.csv.gz"), target="label")
        for name in ("lung", "prostate")
    )
    X = np.vstack([table.X[:, np.argsort(table.features)] for table in (lung, prostate)])
    return X, np.unique(np.concatenate([lung.y, prostate.y]), return_inverse=True)[1]


def simulated(n, p, correlation=0.5):
    """Equally correlated columns, 50 true coefficients, and a signal-to-noise ratio of 3."""
    rng = np.random.default_rng(0)
    X = np.sqrt(1 - correlation) * rng.normal(size=(n, p))
    X += np.sqrt(correlation) * rng.normal(size=(n, 1))
    signal = X[:, rng.choice(p, 50, replace=False)] @ (
        rng.uniform(0.5, 1.5, 50) * np.resize([1, -1], 50)
    )
    return X, signal + signal.std() / np.sqrt(3) * rng.normal(size=n)


def news20(scaled):
    """Word counts, or counts scaled to unit variance, and 20 groups."""
    X = sparse.csc_array(sparse.load_npz(data_file("news20.npz")), dtype=float)
    if scaled:
        deviations = np.sqrt(X.power(2).mean(axis=0) - X.mean(axis=0) ** 2)
        X.data /= np.repeat(deviations, np.diff(X.indptr))
    return X, np.load(data_file("news20.npz"))["label"] - 1


CASES = {name: lambda name=name: cancer(name) for name in CANCER} | {
    "four-tissues": four_tissues,
    "500x50000": lambda: simulated(500, 50_000),
    "2000x5000": lambda: simulated(2000, 5000),
    "20000x500": lambda: simulated(20_000, 500),
    "news20": lambda: news20(scaled=False),
    "news20-scaled": lambda: news20(scaled=True),
}
SUITED = {
    "squared": set(CASES) - {"four-tissues"},
    "cv": set(CANCER),
    "logistic": {*CANCER, "news20"},
    "multinomial": {*CANCER, "four-tissues", "news20"},
}


def load(name, loss="squared"):
    X, y = CASES[name]()
    if not sparse.issparse(X):
        X = np.asfortranarray((X - X.mean(axis=0)) / X.std(axis=0))
    elif loss != "multinomial":
        y = 1.0 * (y == 0)  # the first group against the rest
    if loss != "squared":
        return X, 1.0 * np.unique(y, return_inverse=True)[1]
    return X, (y - y.mean()) / y.std()  # at variance one, glmnet's elastic net is ours


def grid(X, y, l1_ratio, loss="squared"):
    """100 geometric steps from alpha_max down to a hundredth of it."""
    targets = y if loss == "squared" else np.eye(int(y.max()) + 1)[y.astype(int)]
    top = np.abs(X.T @ (targets - targets.mean(axis=0))).max() / len(y) / l1_ratio
    return top * np.geomspace(1, 0.01, 100)
