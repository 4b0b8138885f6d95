"""History matching: the conductivity of an aquifer, from the water levels of four pumping tests.

Run `python examples/groundwater.py` to draw docs/images/groundwater.png.
"""

from pathlib import Path

import numpy as np
from scipy import linalg

import wellposed as wp

SIDE, NOISE = 24, 0.02  # cells; metres
CELLS = np.arange(SIDE**2).reshape(SIDE, SIDE)
PUMPS = CELLS[5::13, 7::9][:2, :2].ravel()
GAUGES = CELLS[2::6, 3::6].ravel()


def heads(log_conductivity):
    """Steady Darcy flow between two rivers, at 1 m and 0 m: each gauge in each pumping test."""
    k = np.exp(log_conductivity).reshape(SIDE, SIDE)
    east, south, rivers = np.zeros((3, SIDE, SIDE))
    east[:, :-1], south[:-1] = 2 / (1 / k[:, :-1] + 1 / k[:, 1:]), 2 / (1 / k[:-1] + 1 / k[1:])
    rivers[:, [0, -1]] = 2 * k[:, [0, -1]]
    bands = np.zeros((SIDE + 1, SIDE**2))
    bands[0] = (rivers + east + np.roll(east, 1, 1) + south + np.roll(south, 1, 0)).ravel()
    bands[1], bands[SIDE] = -east.ravel(), -south.ravel()
    inflow = np.zeros((SIDE**2, len(PUMPS)))
    inflow[CELLS[:, 0]] = rivers[:, :1]
    inflow[PUMPS, np.arange(len(PUMPS))] = -1.0
    return linalg.solveh_banded(bands, inflow, lower=True)[GAUGES].ravel()


def fields(count, rng):
    """Smooth Gaussian fields of unit variance, one in each row."""
    blur = np.exp(-((np.arange(SIDE)[:, None] - np.arange(-12, SIDE + 12)) ** 2) / 25)
    blur /= np.linalg.norm(blur, axis=1, keepdims=True)
    return (blur @ rng.normal(size=(count, SIDE + 24, SIDE + 24)) @ blur.T).reshape(count, -1)


def problem(seed, members=100):
    """The true field, its noisy measurements, and a prior that does not contain it."""
    rng = np.random.default_rng(seed)
    truth = fields(1, rng)[0]
    return truth, rng.normal(heads(truth), NOISE), fields(members, rng)


def main():
    import matplotlib.pyplot as plt

    truth, data, prior = problem(seed=0)
    result = wp.invert_ensemble(heads, data, prior, NOISE)
    print(
        f"{result.n_runs} runs, misfit {result.misfit:.2f}, error {np.std(result.coef - truth):.2f}"
    )
    panels = {
        "True log conductivity": truth,
        "Posterior mean": result.coef,
        "One realization": result.realizations[0],
        "Standard deviation (prior: 1)": result.realizations.std(axis=0, ddof=1),
    }
    figure, axes = plt.subplots(1, 4, figsize=(11, 2.8), layout="constrained")
    for place, (ax, (title, field)) in enumerate(zip(axes, panels.items())):
        style = {"vmin": -2.5, "vmax": 2.5, "cmap": "BrBG"} if place < 3 else {"vmin": 0}
        image = ax.imshow(field.reshape(SIDE, SIDE), **style)
        ax.plot(GAUGES % SIDE, GAUGES // SIDE, "k.", PUMPS % SIDE, PUMPS // SIDE, "rv")
        ax.set(title=title, xticks=[], yticks=[])
        if place >= 2:
            figure.colorbar(image)
    figure.savefig(Path(__file__).parents[1] / "docs/images/groundwater.png", dpi=80)


if __name__ == "__main__":
    main()
