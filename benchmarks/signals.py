"""Time total variation and Potts beside their peers: `python benchmarks/signals.py`.

Every objective is computed here, from the signal that a library returns. On an image, wellposed
runs at the loosest tolerance that is at least as good as each peer's result.
"""

import numpy as np
from timing import best_time, compare, note, run_cases

import wellposed as wp


def variation_objective(y, alpha):
    def objective(u):
        jumps = [np.diff(u, axis=a, append=u.take([-1], a)) for a in range(u.ndim)]
        return np.sum((u - y) ** 2) / 2 + alpha * np.sqrt(np.sum(np.square(jumps), axis=0)).sum()

    return "objective", objective


def potts_objective(y, alpha):
    def objective(u):
        jumps = sum(np.count_nonzero(np.diff(u, axis=axis)) for axis in range(u.ndim))
        return np.sum((u - y) ** 2) / 2 + alpha * jumps

    return "objective", objective


def steps(n, pieces):
    rng = np.random.default_rng(0)
    return rng.normal(0, 3, pieces).repeat(n // pieces) + rng.normal(size=n)


def photograph(stride):
    from skimage import data

    image = data.camera()[::stride, ::stride] / 255
    return image + np.random.default_rng(0).normal(0, 0.1, image.shape)


def image(shrink):
    import pyproximal
    from skimage.restoration import denoise_tv_bregman, denoise_tv_chambolle

    y = photograph(shrink)
    for alpha in (0.1, 0.5):
        quality, tv = variation_objective(y, alpha), pyproximal.TV(y.shape, alpha, 200, rtol=0)
        peers = {
            "scikit-image": lambda: denoise_tv_chambolle(y, alpha),
            "scikit-image (Bregman)": lambda: denoise_tv_bregman(y, 1 / alpha),
            "pyproximal": lambda: tv.prox(y.ravel(), 1.0).reshape(y.shape),
        }
        for name, peer in peers.items():
            goal = quality[1](peer())
            for tol in np.geomspace(0.3, 1e-7, 27):
                if wp.denoise(y, alpha, tol=tol).objective <= goal:
                    break
            title = f"Total variation, {len(y)} x {len(y)}, alpha {alpha}, tol {tol:.1g}"
            compare(title, quality, lambda: wp.denoise(y, alpha, tol=tol).coef, **{name: peer})
        seconds, fit = best_time(lambda: wp.denoise(y, alpha))
        note(
            f"That image at alpha {alpha} and the default tol: {seconds:.2f} s, "
            f"objective {fit.objective:.6g}"
        )


def line(shrink):
    from TVDCondat2013 import tvd_2013, tvd_2017

    n = 1_000_000 // shrink**2
    cases = [(f"{n:,} noisy steps", steps(n, n // 100), alpha) for alpha in (0.3, 3.0, 100.0)]
    cases += [(f"{n // 10:,} on a parabola", np.linspace(0, 1, n // 10) ** 2, n / 1e4)]
    for name, y, alpha in cases:
        compare(
            f"Total variation, {name}, alpha {alpha}",
            variation_objective(y, alpha),
            lambda: wp.denoise(y, alpha).coef,
            tvd_2013=lambda: tvd_2013(y, alpha),
            tvd_2017=lambda: tvd_2017(y, alpha),
        )


def potts_line(shrink):
    import pottslab
    import ruptures

    def by_ruptures(y, alpha):
        ends = ruptures.KernelCPD("linear", min_size=1).fit(y).predict(pen=2 * alpha)
        starts, sizes = [0, *ends[:-1]], np.diff(ends, prepend=0)
        return (np.add.reduceat(y, starts) / sizes).repeat(sizes)

    n, alpha = 100_000 // shrink**2, 15.0
    for pieces in (n // 100, n // 1000, 5):
        y = steps(n, pieces)
        compare(
            f"Potts, {n:,} points in {pieces:,} pieces",
            potts_objective(y, alpha),
            lambda: wp.segment(y, alpha).coef,
            ruptures=lambda: by_ruptures(y, alpha),
            pottslab=lambda: pottslab.min_l2_potts(y, 2 * alpha),
        )
    for size in (n, 10 * n, 100 * n):
        y = steps(size, 5)
        seconds = best_time(lambda: wp.segment(y, alpha))[0]
        note(f"Potts, {size:,} points in 5 pieces: {seconds:.2g} s")


def potts_image(shrink):
    import pottslab

    y = photograph(2 * shrink)
    compare(
        f"Potts, {len(y)} x {len(y)}",
        potts_objective(y, 0.05),
        lambda: wp.segment(y, 0.05).coef,
        pottslab=lambda: pottslab.min_l2_potts_2d(y, 0.1, isotropic=False),
    )


if __name__ == "__main__":
    run_cases(__doc__, image, line, potts_line, potts_image, full=1, quick=10)
