"""What `BestSubset` selects under each rule on simulated data, as a table."""

import numpy as np
from scipy.linalg import toeplitz

import wellposed as wp

RULES = "mdl", "ebic"
SEEDS = range(70_000, 70_100)  # none of them played a part in choosing the default
CASES = [  # samples, features, sizes of the true coefficients, correlation of neighbours
    (60, 60, [3, 2], 0),
    (60, 500, [3, 2], 0),
    (100, 20, [3, 2], 0),
    (60, 200, [], 0),
    (100, 300, [0.5] * 5, 0),
    (100, 300, [1] * 5, 0.7),
    (100, 300, [1] * 15, 0),
    (60, 200, [2] * 8, 0),
    (200, 25, [0.25] * 10, 0.5),
    (100, 60, [0.6] * 15, 0.5),
    (30, 100, [2] * 3, 0),
]


def outcomes(seed, n, p, sizes, correlation):
    """For each rule: false features, missed features, and expected error beyond the noise."""
    rng, covariance = np.random.default_rng([seed, n, p]), toeplitz(correlation ** np.arange(p))
    X, truth = rng.normal(size=(n, p)) @ np.linalg.cholesky(covariance).T, np.zeros(p)
    truth[rng.choice(p, len(sizes), replace=False)] = sizes * rng.choice([-1, 1], len(sizes))
    y, is_true = X @ truth + rng.normal(size=n), truth != 0
    for rule in RULES:
        model = wp.BestSubset(rule, method="swap").fit(X, y)
        is_chosen, error = model.coef_ != 0, model.coef_ - truth
        excess = error @ covariance @ error + model.intercept_**2
        yield np.sum(is_chosen & ~is_true), np.sum(is_true & ~is_chosen), excess


def described(sizes):
    if len(set(sizes)) == 1:
        return f"{len(sizes)} of ±{sizes[0]}"
    return " and ".join(f"±{size}" for size in sizes) or "None"


if __name__ == "__main__":
    print("| n x p | Coefficients | Correlation |", *(f'`"{rule}"` |' for rule in RULES))
    print("|---" * (3 + len(RULES)) + "|")
    for n, p, sizes, correlation in CASES:
        means = np.mean([list(outcomes(seed, n, p, sizes, correlation)) for seed in SEEDS], axis=0)
        cells = [" / ".join(f"{mean:.2f}" for mean in each) + " |" for each in means]
        print(f"| {n} x {p} | {described(sizes)} | {correlation} |", *cells, flush=True)
