"""How far `invert`'s default alpha is from the best one in hindsight, as a table."""

import itertools

import numpy as np
from scipy.signal import lfilter

import wellposed as wp

POINTS = 300


def signals(rng):
    t, white = np.linspace(0, 1, POINTS), rng.normal(size=POINTS)
    yield np.sin(3 * np.pi * t) ** 2
    yield np.repeat(white[:10], POINTS // 10)
    yield from (white.cumsum(), lfilter([1], [1, -0.7], white), white)
    yield white * (rng.random(POINTS) < 0.05)
    yield np.sin(6 * t) + 0.3 * white


def excess(blur, truth, data, penalty):
    strengths = np.geomspace(1e-4, 2, 15) if penalty == "tv" else np.geomspace(1e-8, 1e6, 43)
    errors = [
        np.linalg.norm(wp.invert(blur, data, penalty, alpha).coef - truth)
        for alpha in ("auto", *strengths)
    ]
    return errors[0] / min(errors)


if __name__ == "__main__":
    for width, penalty in itertools.product((0.5, 0.7, 1.0), ("gradient", "laplacian", "tv")):
        rng = np.random.default_rng(0)
        blur = np.exp(-((np.subtract.outer(*[np.arange(POINTS)] * 2) / width) ** 2) / 2)
        blur /= blur.sum(axis=1, keepdims=True)
        ratios = [
            excess(blur, truth, blur @ truth + rng.normal(0, noise * truth.std(), POINTS), penalty)
            for truth, noise in itertools.product(list(signals(rng)), (0.01, 0.1))
        ]
        print(
            f"{width} {penalty}: {np.exp(np.log(ratios).mean()):.2f}, {max(ratios):.2g}", flush=True
        )
