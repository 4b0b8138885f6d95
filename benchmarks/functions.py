"""The functions and dictionaries, on an input and on ten times as much. It needs Linux."""

import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pylops
import pyproximal
from pylops.optimization.sparsity import fista
from pyproximal.optimization.primaldual import PrimalDual
from scipy.ndimage import gaussian_filter
from scipy.sparse.linalg import LinearOperator, lsqr
from survey import measured
from survey_inputs import chained, with_targets
from survey_methods import Case
from threadpoolctl import threadpool_limits
from timing import note, record_cell

import wellposed as wp
from wellposed import designs

LONGEST = 60  # seconds
STEPS = [round(25 * 2 ** (k / 2)) for k in range(16)]  # of a peer, until it is as good
SIZES = {"usual": 1, "ten times": 10}


def blurred(growth, is_sparse):
    """Blocks or stars, and the blur as an operator."""
    rng, side = np.random.default_rng(0), 8 * int(16 * growth**0.5)
    image = np.kron(rng.random((8, 8)), np.ones((side // 8,) * 2))
    image = 30.0 * (rng.random(image.shape) < 0.01) if is_sparse else image

    def blur(pixels):
        return gaussian_filter(pixels.reshape(image.shape), 1.5).ravel()

    operator = LinearOperator((image.size,) * 2, blur, blur, dtype=float)
    return operator, blur(image).reshape(image.shape) + rng.normal(0, 0.02, image.shape)


def least_squares(A, y, alpha, steps):
    return lsqr(A, y.ravel(), alpha**0.5, atol=0, btol=0, iter_lim=steps)[0]


def thresholding(A, y, alpha, steps):
    return fista(pylops.aslinearoperator(A), y.ravel(), niter=steps, eps=2 * alpha, alpha=1.0)[0]


def primal_dual(A, y, alpha, steps):
    both = pylops.VStack([pylops.aslinearoperator(A), pylops.Gradient(y.shape, kind="forward")])
    parts = [pyproximal.L2(b=y.ravel()), pyproximal.L21(2, alpha)]
    cost = pyproximal.VStack(parts, nn=[y.size, 2 * y.size])
    return PrimalDual(pyproximal.Box(), cost, both, y.ravel(), 1.0, 0.11, niter=steps)


def inversion(penalty, alpha="auto", peer=None):
    def method(growth):
        A, y = blurred(growth, penalty == "l1")

        def objective(u):
            u = u.reshape(y.shape)
            down, across = (np.diff(u, axis=k, append=u.take([-1], k)) for k in (0, 1))
            value = {"l2": u**2 / 2, "l1": np.abs(u), "tv": np.hypot(down, across)}[penalty]
            return np.sum((A @ u.ravel() - y.ravel()) ** 2) / 2 + alpha * value.sum()

        peers = {steps: partial(peer, A, y, alpha, steps) for steps in STEPS if peer}
        return Case(lambda: wp.invert(A, y, penalty, alpha).coef, peers, peer and objective)

    return method


def ensemble(growth):
    rng = np.random.default_rng(0)
    prior = rng.normal(size=(100, 5000 * growth)).cumsum(axis=1) / np.sqrt(5000 * growth)

    def forward(x):
        return np.tanh(x[:: len(x) // 50] / 2)

    data = forward(prior[0]) + rng.normal(0, 0.05, 50)
    return Case(lambda: wp.invert_ensemble(forward, data, prior[1:], 0.05), {})


def table(growth):
    return with_targets(chained(int(80 * growth**0.5), int(4000 * growth**0.5), 0.8))


def assessment(model):
    def method(growth):
        d, options = table(growth), {"repeats": 1, "permutations": 2, "n_jobs": 1}
        return Case(lambda: wp.assess(model, d.X, d.labels, **options), {})

    return method


def storing(growth):
    d = table(growth)
    model = wp.SignatureClassifier().fit(d.X, d.labels)

    def run():
        with tempfile.TemporaryDirectory() as folder:
            wp.save(model, file := Path(folder, "model.npz"))
            return wp.load(file)

    return Case(run, {})


def dictionary(build):
    """A tuned lasso, with samples and atoms each growing by the root of the growth."""

    def method(growth):
        rng, root = np.random.default_rng(0), growth**0.5
        atoms = build(rng, int(300 * root), root)
        y = atoms.toarray(rng.choice(atoms.shape[1], 10, replace=False)).sum(axis=1)
        y += y.std() / 2 * rng.normal(size=len(y))
        return Case(lambda: wp.Lasso().fit(atoms, y), {})

    return method


def gaussians(rng, n, root):
    X = rng.normal(size=(n, 3))
    return designs.Gaussians(X, X, [0.3, 1, 3])


METHODS = {
    "`invert`, L2": inversion("l2", 0.01, least_squares),
    "`invert`, L1": inversion("l1", 0.01, thresholding),
    "`invert`, total variation": inversion("tv", 0.005, primal_dual),
    "`invert`, L2, alpha chosen": inversion("l2"),
    "`invert`, L1, alpha chosen": inversion("l1"),
    "`invert`, total variation, alpha chosen": inversion("tv"),
    "`invert_ensemble`, nonlinear": ensemble,
    "`assess`, signature": assessment(wp.SignatureClassifier()),
    "`assess`, tuned logistic": assessment(wp.Classifier()),
    "`save` and `load`": storing,
    "Products": dictionary(
        lambda rng, n, root: designs.PairwiseProducts(rng.normal(size=(n, int(100 * root**0.5))))
    ),
    "Fourier": dictionary(lambda rng, n, root: designs.Fourier(rng.random(n), int(500 * root))),
    "Wavelets": dictionary(
        lambda rng, n, root: designs.Wavelets(rng.random(n), round(np.log2(500 * root)))
    ),
    "Gaussians": dictionary(gaussians),
    "Rectangles": dictionary(
        lambda rng, n, root: designs.RectangleFeatures(rng.random((n, *[int(10 * root**0.25)] * 2)))
    ),
}


def compare(title, name, case):
    """Returns our extra memory."""
    ours, least, extra = measured(case.ours, case.objective, LONGEST) or (np.inf, None, 0)
    theirs, excess, is_cut_off = None, 0.0, False
    for peer in case.peers.values():
        found = measured(peer, case.objective, LONGEST)
        theirs, excess = (found[0], found[1] / least - 1) if found else (LONGEST, 0.0)
        if (is_cut_off := not found) or excess <= 1e-6:
            break
    record_cell(title, name, ours, theirs, is_cut_off, excess, None)
    ratio = f"{theirs / ours:8.2f}x, excess {excess:.0e}" if theirs else ""
    print(f"{title:42}{name:10}{ours:8.3f} s{extra:6.0f} MB{ratio}", flush=True)
    return extra


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    extras = {}
    with threadpool_limits(1):
        for title, method in METHODS.items():
            method(1).ours()  # compiles before the fork
            for name, growth in SIZES.items():
                extras[title] = compare(title, name, method(growth))
    worst = max(extras, key=extras.get)
    note(f"Our extra memory at ten times: at most {extras[worst]:.0f} MB ({worst})")
