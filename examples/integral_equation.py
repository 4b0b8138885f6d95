"""A first-kind integral equation: `python examples/integral_equation.py [PICTURE]`.

A density f lies along a line at depth d. The vertical pull of gravity at a place s on the surface
is the integral of `d / (d^2 + (s - t)^2)^1.5 * f(t)` over t from 0 to 1. Find f from that pull.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import wellposed as wp

n, depth, noise = 200, 0.1, 0.2
t = (np.arange(n) + 0.5) / n
kernel = depth / (depth**2 + np.subtract.outer(t, t) ** 2) ** 1.5 / n  # the midpoint rule
smooth = np.sin(np.pi * t) + 0.5 * np.sin(4 * np.pi * t) ** 2
blocks = np.select([t < 0.2, t < 0.45, t < 0.7], [0.2, 1.4, 0.5], 1.0)
cases = {
    "a smooth density": (
        smooth,
        [("gradient", rule) for rule in ("auto", "discrepancy", "gcv", "lcurve")],
    ),
    "a layered density": (blocks, [("gradient", "auto"), ("tv", "auto"), ("potts", "auto")]),
}

figure, rng = Figure(figsize=(9, 5.2), layout="constrained"), np.random.default_rng(0)
for (left, right), (name, (truth, methods)) in zip(figure.subplots(2, 2), cases.items()):
    data = kernel @ truth + rng.normal(0, noise, n)
    left.plot(t, data, ".", color="grey", markersize=3)
    left.set_title(f"The pull of {name}", fontsize=10)
    right.plot(t, truth, color="black", linewidth=3, alpha=0.25, label="truth")
    print(f"{name}, unregularized: norm {np.linalg.norm(np.linalg.solve(kernel, data)):.0e}")
    for penalty, rule in methods:
        fit = wp.invert(kernel, data, penalty, rule)
        error = np.linalg.norm(fit.coef - truth) / np.linalg.norm(truth)
        right.plot(t, fit.coef, linewidth=1.2, label=f"{penalty}, {rule}: {error:.1%}")
        print(
            f"  {penalty}, {rule}: alpha {fit.alpha:.2g}, noise {fit.noise:.3f}, error {error:.1%}"
        )
    right.set_title("The density, and each relative error", fontsize=10)
    right.legend(frameon=False, fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "integral_equation.png", dpi=90)
