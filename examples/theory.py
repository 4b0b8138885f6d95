"""The theory of the elastic net on an infinite dictionary, in four pictures.

Run `python examples/theory.py [--out FOLDER] [--repeats N]`.

x is uniform on [0, 1]. The dictionary is the infinite Fourier series, of weight k at frequency k,
and one more atom, `(cos 1 + sin 1) / sqrt(2)` of weight 1.4. So the target has many expansions.
The one of least penalty is the generalized solution, to which the estimates should converge.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import wellposed as wp
from wellposed.designs import Concatenation, Fourier
from wellposed.penalties import L1L2

L1_RATIO, NOISE, EXTRA_WEIGHT = 0.5, 1.0, 1.4
TARGET = np.array([1.0, 1.0, 0.0, 0.6, -0.4, 0.0, 0.0, 0.0, 0.0, 0.3])  # cos 1, sin 1, cos 2, ...
ALPHAS = np.geomspace(1, 1e-3, 25)
WIDTH = 10_000  # room for the coefficients of any cut
GRID = (np.arange(64) + 0.5) / 64  # the target's atoms are orthonormal on it, as under the true law


def target(x):
    return Fourier(x, len(TARGET) // 2).toarray() @ TARGET


def sample(n, rng):
    x = rng.random(n)
    return x, target(x) + NOISE * rng.normal(size=n)


def with_extra(x, series):
    """The dictionary with the redundant atom in front, and its weights."""
    extra = Fourier(x, 1).toarray().sum(axis=1) / np.sqrt(2)
    return Concatenation([extra, series]), np.r_[EXTRA_WEIGHT, series.weights]


def estimates(x, y, alphas):
    """The exact solutions over the whole infinite dictionary, one to a row."""
    cut = Fourier(x).cut(y, min(alphas), L1_RATIO)
    X, weights = with_extra(x, cut)
    coefs = np.zeros((len(alphas), WIDTH))
    coefs[:, np.r_[0, 1 + cut.atoms]] = wp.path(
        X, y, L1L2(L1_RATIO, weights), alphas
    ).coefs.toarray()
    return coefs


def population(alphas):
    """The solutions for infinitely many samples."""
    X, weights = with_extra(GRID, Fourier(GRID, len(TARGET) // 2))
    coefs = wp.path(X, target(GRID), L1L2(L1_RATIO, weights), alphas).coefs.toarray()
    return np.pad(coefs, ((0, 0), (0, WIDTH - X.shape[1])))


def generalized_solution():
    """With c on the extra atom, cos 1 and sin 1 get `1 - c / sqrt(2)`. The penalty is quadratic."""
    c = (np.sqrt(2) + L1_RATIO / (1 - L1_RATIO) * (np.sqrt(2) - EXTRA_WEIGHT)) / 2
    return np.pad([c, *TARGET[:2] - c / np.sqrt(2), *TARGET[2:]], (0, WIDTH - 1 - len(TARGET)))


def distance(a, b):
    return np.linalg.norm(a - b, axis=-1)


def grouping(axes, rng):
    factor = rng.normal(size=100)
    X = rng.normal(size=(100, 20))
    X[:, :5] = factor[:, None] + 0.05 * X[:, :5]
    y, l2s = 2 * factor + rng.normal(size=100), np.geomspace(1e-5, 10, 40)
    fits = [wp.solve(X, y, L1L2(0.2 / (0.2 + l2)), 0.2 + l2).coef for l2 in l2s]
    lines = axes.semilogx(l2s, fits, c="0.6", lw=1)
    plt.setp(lines[:5], color="C0")
    axes.legend(lines[4:6], ["five near copies", "noise"])
    axes.set(title="Grouping", xlabel="L2 strength, at a fixed L1 strength", ylabel="Coefficient")


def decomposition(axes, rng, repeats):
    limit, ideal = generalized_solution(), population(ALPHAS)
    fits = np.array([estimates(*sample(200, rng), ALPHAS) for _ in range(repeats)])
    axes.loglog(ALPHAS, distance(fits, limit).mean(axis=0), "k", label="total")
    axes.loglog(ALPHAS, distance(fits, ideal).mean(axis=0), label="sample error")
    axes.loglog(ALPHAS, distance(ideal, limit), label="approximation error")
    axes.set(title="Two errors, at n = 200", xlabel="alpha", ylabel="Error of the coefficients")
    axes.legend()


def consistency(axes, rng, repeats):
    sizes, limit = np.array([30, 100, 300, 1000, 3000, 10_000, 30_000]), generalized_solution()
    errors = np.empty((len(sizes), repeats, 2))
    for row, n in zip(errors, sizes):
        alphas = [0.4 * n**-0.4, 0.4 * 30**-0.4]
        row[:] = [distance(estimates(*sample(n, rng), alphas), limit) for _ in range(repeats)]
    errors = errors.mean(axis=1)
    axes.loglog(sizes, errors, "o-", label=[r"alpha $= 0.4\,n^{-0.4}$", "alpha fixed"])
    axes.set(title="Convergence", xlabel="n", ylabel="Distance from the generalized solution")
    axes.legend()
    print(f"from n = 30 to 30,000 the error falls from {errors[0, 0]:.2f} to {errors[-1, 0]:.3f}")


def balancing(axes, rng, repeats):
    sizes, alphas, new = [50, 100, 200, 400, 800], ALPHAS[:21], (np.arange(4096) + 0.5) / 4096
    errors = np.empty((len(sizes), repeats, 2))
    for place, repeat in np.ndindex(errors.shape[:2]):
        x, y = sample(sizes[place], rng)
        X = Fourier(x).cut(y, alphas[-1], L1_RATIO)
        model = wp.ElasticNet("balancing", l1_ratio=L1_RATIO, weights=X.weights, alphas=alphas)
        path = model.set_params(noise_variance=NOISE**2).fit(X, y).path_
        used = np.unique(path.coefs.indices)
        curves = path.coefs[:, used] @ X.on(new).toarray(used).T + path.intercepts[:, None]
        risks = np.mean((curves - target(new)) ** 2, axis=1)
        errors[place, repeat] = risks[path.alphas == model.alpha_][0], risks.min()
    labels = ["balancing rule", "best alpha in hindsight"]
    axes.loglog(sizes, errors.mean(axis=1), "o-", label=labels)
    axes.set(title="Choosing alpha", xlabel="n", ylabel="Excess squared error")
    axes.set_xticks(sizes, sizes)
    axes.set_xticks([], minor=True)
    axes.legend()
    ratios = np.divide(*errors.mean(axis=1).T)
    print(f"balancing has {ratios.min():.1f} to {ratios.max():.1f} times the best alpha's error")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path())
    parser.add_argument("--repeats", type=int, default=20)
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    arguments.out.mkdir(parents=True, exist_ok=True)
    figure, axes = plt.subplots(2, 2, figsize=(9, 6.5), layout="constrained")
    grouping(axes[0, 0], rng)
    for draw, each in zip((decomposition, consistency, balancing), axes.flat[1:]):
        draw(each, rng, arguments.repeats)
    figure.savefig(arguments.out / "theory.png", dpi=85)


if __name__ == "__main__":
    main()
