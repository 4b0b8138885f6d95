"""The benchmark problems. Dense columns and all targets have mean zero and variance one."""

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
    """Group 1 against the rest, on word counts or on counts scaled to unit variance."""
    X = sparse.csc_array(sparse.load_npz(data_file("news20.npz")), dtype=float)
    if scaled:
        deviations = np.sqrt(X.power(2).mean(axis=0) - X.mean(axis=0) ** 2)
        X.data /= np.repeat(deviations, np.diff(X.indptr))
    return X, (np.load(data_file("news20.npz"))["label"] == 1).astype(float)


CASES = {name: lambda name=name: cancer(name) for name in CANCER} | {
    "500x50000": lambda: simulated(500, 50_000),
    "2000x5000": lambda: simulated(2000, 5000),
    "20000x500": lambda: simulated(20_000, 500),
    "news20": lambda: news20(scaled=False),
    "news20-scaled": lambda: news20(scaled=True),
}


def load(name):
    X, y = CASES[name]()
    if not sparse.issparse(X):
        X = np.asfortranarray((X - X.mean(axis=0)) / X.std(axis=0))
    return X, (y - y.mean()) / y.std()  # at variance one, glmnet's elastic net is ours


def grid(X, y, l1_ratio):
    """100 geometric steps from alpha_max down to a hundredth of it."""
    return np.abs(X.T @ y).max() / len(y) / l1_ratio * np.geomspace(1, 0.01, 100)
