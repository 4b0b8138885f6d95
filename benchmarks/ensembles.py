"""Ensemble inversion beside ES-MDA."""

import runpy
import tracemalloc
from pathlib import Path

import numpy as np
from iterative_ensemble_smoother import ESMDA
from timing import compare, note, run_cases

import wellposed as wp


def smooth(members, predict, data, noise, steps):
    """The peer's posterior. It keeps members in columns, and so do `members` and `predict`."""
    smoother = ESMDA(np.full_like(data, noise**2), data, alpha=steps, seed=0)
    for _ in range(steps):
        smoother.prepare_assimilation(Y=predict(members))
        members = smoother.assimilate_batch(X=members)
    return members


def update(quick):
    """Both sides get the predictions ready made, and the prior in their own layout."""
    rng = np.random.default_rng(0)
    for dtype in (np.float64, np.float32):
        prior = rng.standard_normal((200, 2000 if quick else 1_000_000), dtype)
        columns = np.ascontiguousarray(prior.T)
        for size in (30, 1000):
            runs, data = prior[:, :size].copy(), rng.standard_normal(size, dtype)
            C = np.cov(runs.T)
            exact = data - np.linalg.solve(C + np.eye(size), data - runs.mean(axis=0))

            def ours():
                return wp.invert_ensemble(None, data, prior, 1.0, predictions=runs).realizations

            compare(
                f"One update, 200 x {prior.shape[1]:,} {prior.dtype}, {size:,} data",
                ("error of the mean", lambda X: np.abs(X[:, :size].mean(axis=0) - exact).max()),
                ours,
                ESMDA=lambda: smooth(columns, lambda _: runs.T, data, 1.0, 1).T,
            )
        tracemalloc.start()
        ours()
        peak = tracemalloc.get_traced_memory()[1] / prior.nbytes
        note(f"Our peak memory in {prior.dtype}: {peak:.2f} times the prior's")
        tracemalloc.stop()


def groundwater(quick):
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples/groundwater.py"))
    heads, noise = example["heads"], example["NOISE"]

    def predict(columns):
        return np.array([heads(member) for member in columns.T]).T

    def ours(data, prior):
        result = wp.invert_ensemble(heads, data, prior, noise)
        return result.realizations, result.n_runs

    def peer(steps):
        return lambda data, prior: (
            smooth(prior.T, predict, data, noise, steps).T,
            steps * len(prior),
        )

    print("groundwater: runs, misfit, error of the mean, share of cells within 2 deviations")
    for name, fit in {
        "wellposed": ours,
        "ESMDA, 5 steps": peer(5),
        "ESMDA, 10 steps": peer(10),
    }.items():
        rows = []
        for seed in range(100, 101 if quick else 120):
            truth, data, prior = example["problem"](seed)
            X, runs = fit(data, prior)
            errors = X.mean(axis=0) - truth
            misfit = np.sqrt(np.mean((predict(X.T).T - data) ** 2)) / noise
            covered = np.mean(np.abs(errors) < 2 * X.std(axis=0, ddof=1))
            rows.append([runs, misfit, np.sqrt(np.mean(errors**2)), covered])
        print(
            f"  {name:16}" + "".join(f"{each:9.2f}" for each in np.mean(rows, axis=0)), flush=True
        )


if __name__ == "__main__":
    run_cases(__doc__, update, groundwater)
