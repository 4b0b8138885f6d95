"""Explained variance on the School data: 139 schools are the tasks.

Run as `python examples/school.py school.csv.gz`. Each of 10 splits trains on a share of every
school's students and tunes alpha by cross-validation within them.
"""

import sys

import numpy as np
import polars as pl
from sklearn.model_selection import StratifiedShuffleSplit

import wellposed as wp
from wellposed.penalties import L2, Clustered, MeanConstrained, Nuclear, RowL2, TaskGraph

table = pl.read_csv(sys.argv[1])
X, y, tasks = (
    table.select("^x.*$").to_numpy().astype(float),
    table["label"].to_numpy(),
    table["task"].to_numpy(),
)
schools = np.unique(tasks, return_inverse=True)[1]

# Schools are alike if they take the same sexes and have the same denomination.
kinds = X[np.unique(schools, return_index=True)[1], 21:27]
alike = (kinds[:, None] == kinds).all(axis=2)
PENALTIES = {
    "separate ridge": L2(),
    "RowL2": RowL2(),
    "Nuclear": Nuclear(),
    "MeanConstrained": MeanConstrained(),
    "Clustered(3)": Clustered(3),
    "TaskGraph": TaskGraph((alike / alike.sum(axis=0) + 1 / len(alike)) / 2),
}


def explained(test, predicted):
    """Against each school's own mean, as is usual for these data."""
    means = np.bincount(schools[test], y[test]) / np.bincount(schools[test])
    return 1 - np.sum((y[test] - predicted) ** 2) / np.sum((y[test] - means[schools[test]]) ** 2)


results = {}
for train, test in StratifiedShuffleSplit(10, train_size=0.75, random_state=0).split(X, tasks):
    found = {"pooled ridge": wp.Tikhonov(standardize=True).fit(X[train], y[train]).predict(X[test])}
    for name, penalty in PENALTIES.items():
        model = wp.MultiTaskRegressor(penalty, standardize=True)
        found[name] = model.fit(X[train], y[train], tasks=tasks[train]).predict(
            X[test], tasks[test]
        )
    for name, predicted in found.items():
        results.setdefault(name, []).append(100 * explained(test, predicted))
for name, values in results.items():
    print(f"{name:16} {np.mean(values):.1f} +- {np.std(values, ddof=1):.1f}%")
