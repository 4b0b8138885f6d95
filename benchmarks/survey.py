"""Every estimator beside its fastest peer, on inputs of many shapes that nothing was tuned to.

Each side runs in a fork, so that it can be cut off. That needs Linux.
"""

import multiprocessing
import subprocess
import sys
import warnings
from argparse import ArgumentParser
from functools import cache
from types import SimpleNamespace

import numpy as np
from scipy import sparse
from survey_methods import METHODS
from threadpoolctl import threadpool_limits
from timing import best_time, record, record_cell


def chained(n, p, correlation):
    """Each column is correlated with the one before it."""
    X = np.random.default_rng(n + p).normal(size=(p, n))
    for j in range(1, p):
        X[j] = correlation * X[j - 1] + np.sqrt(1 - correlation**2) * X[j]
    return np.ascontiguousarray(X.T)


INPUTS = {
    "small": lambda: chained(80, 15, 0.3),
    "wide": lambda: chained(150, 3000, 0.95),
    "wide x10": lambda: chained(500, 9000, 0.95),
    "tall": lambda: chained(15_000, 60, 0.7),
    "tall x10": lambda: chained(150_000, 60, 0.7),
    "float32": lambda: chained(1500, 1200, 0.5).astype(np.float32),
    "sparse": lambda: sparse.random_array((3000, 9000), density=0.01, rng=0, format="csr"),
}


def with_targets(X):
    """Ten true features at a signal-to-noise ratio of 4, in every kind of target."""
    (n, p), rng = X.shape, np.random.default_rng(1)
    signals = X[:, rng.choice(p, 10, replace=False)] @ rng.normal(size=(10, 8))
    signals = (signals - signals.mean(axis=0)) / signals.std(axis=0)
    Y = signals + rng.normal(size=(n, 8)) / 2
    classes = np.append(np.arange(16) % 8, Y[16:].argmax(axis=1))
    counts = rng.poisson(np.exp(signals[:, 0].clip(max=4) / 2))
    y = Y[:, 0].copy()
    return SimpleNamespace(
        X=X, n=n, p=p, y=y, Y=Y, labels=1 * (y > 0), classes=classes, counts=counts
    )


@cache
def data(name, is_toy=False):
    X = INPUTS[name]() if not is_toy else data(name).X[:60, :12].copy()
    if is_toy and sparse.issparse(X):
        X = sparse.random_array((60, 12), density=0.5, rng=0, format="csr")
    return with_targets(X)


def measured(fit, objective, limit):
    """The time and objective of a fit, or None if it is cut off."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(False)

    def run():
        fit()
        sender.send(None)
        seconds, model = best_time(fit, 0.3)
        sender.send((seconds, objective and objective(model)))

    (process := context.Process(target=run)).start()
    sender.close()
    result = receiver.poll(limit) and (receiver.recv() or receiver.recv())
    process.kill()
    return result or None


def survey(title, method, name, limit):
    if (case := method(data(name))) is None:
        return
    toy = method(data(name, True))
    for fit in (toy.ours, *toy.peers.values()):  # compiles before the fork
        fit()
    ours = measured(case.ours, case.objective, 12 * limit) or (np.inf, None)
    limit = max(limit, 3 * ours[0]) if ours[0] < np.inf else limit
    found = {peer: measured(fit, case.objective, limit) for peer, fit in case.peers.items()}
    finished = {peer: each for peer, each in found.items() if each}
    peer = min(finished, key=finished.get, default=None)
    theirs, value = finished.get(peer, (limit if found else None, None))
    excess = value / ours[1] - 1 if value and ours[1] else 0.0
    record_cell(title, name, ours[0], theirs, bool(found and not peer), excess)
    ratio = f"{theirs / ours[0]:8.2f}x {peer}, excess {excess:.0e}" if theirs else ""
    print(f"{title:28}{name:10}{1e3 * ours[0]:10.2f} ms{ratio}", flush=True)


def first_call():
    def run(module, imported):
        script = f"from {module} import Lasso; {imported}.fit([[0, 1], [1, 0], [2, 2]], [0, 1, 3])"
        return best_time(lambda: subprocess.run([sys.executable, "-c", script], check=True), 8)[0]

    ours, theirs = (run(each, "Lasso(0.1)") for each in ("wellposed", "sklearn.linear_model"))
    record("A new process, up to its first lasso fit", ours, "scikit-learn", theirs)
    print(f"first call: {ours:.2f} s against {theirs:.2f} s")


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", help="words of which a method's title must hold one")
    parser.add_argument("--inputs", nargs="+", choices=INPUTS, default=INPUTS)
    parser.add_argument("--timeout", type=float, default=3, help="seconds, or three times ours")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for title, method in METHODS.items():
            if not options.only or any(word in title for word in options.only):
                for name in options.inputs:
                    survey(title, method, name, options.timeout)
    if not options.only:
        first_call()
