"""The published two-stage experiments on lung and prostate cancer, over 20 seeded splits."""

import cases
import numpy as np
from sklearn.model_selection import train_test_split

import wellposed as wp

MUS = (0, 0.001, 0.0025, 0.005, 0.01, 0.1, 1)
STUDIES = {"lung": (0.07, 90), "prostate": (0.06, 51)}  # tau, and the number of test samples


def experiment(name):
    """Genes, test errors and the percentage inside the next list, by split and mu."""
    (X, y), (tau, n_test) = cases.cancer(name), STUDIES[name]
    X, runs = np.log10(np.clip(X, 10, 16_000)), []
    for seed in range(20):
        train, test = train_test_split(
            np.arange(len(y)), test_size=n_test, stratify=y, random_state=seed
        )
        # Regression on -1 and 1, because the original does not balance the classes.
        model = wp.SignatureRegressor(tau=tau, mus=MUS, ridge=0.001, standardize=False).fit(
            X[train], y[train]
        )
        errors = [np.sum(np.sign(model.predict(X[test], mu)) != y[test]) for mu in MUS]
        shares = [100 * (each.contained_in_next or np.nan) for each in model.lists_]
        runs.append([[len(each.columns) for each in model.lists_], errors, shares])
    return np.transpose(runs, (1, 0, 2))


def spread(values):
    return (
        "-"
        if np.isnan(values).any()
        else "{:g} ({:g}-{:g})".format(*np.quantile(values.round(), [0.5, 0, 1]))
    )


if __name__ == "__main__":
    for name, (tau, n_test) in STUDIES.items():
        print(f"\n{name}, tau = {tau}\n")
        print(f"| mu | Genes | Test errors of {n_test} | % inside the next list |")
        print("|---|---|---|---|")
        for mu, *columns in zip(MUS, *(each.T for each in experiment(name))):
            print(f"| {mu} | {' | '.join(map(spread, columns))} |")
