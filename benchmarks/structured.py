"""Paths of structured penalties beside their peers, each solver in a process of its own.

Accuracy is the worst excess along the path over the least objective that any run reached, relative
to the empty model's. Each solver runs at its default, then ever tighter until that is at most 1e-8.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import cases
import numpy as np
import peers
from scipy.optimize import minimize_scalar
from timing import record

import wellposed as wp

MATCHED = 1e-8
LADDERS = {
    "wellposed": (1e-4, 1e-5, 1e-6, 1e-7, 1e-9),
    "adelie": (1e-9, 1e-11, 1e-13),
    "glmnet": (1e-9, 1e-11, 1e-13),
    "skglm": (1e-5, 1e-6, 1e-7),
    "scikit-learn": (1e-5, 1e-6, 1e-7),
    "sortedl1": (1e-5, 1e-6, 1e-7),
    "spams": (1e-7, 1e-9),
}
PEERS = {
    "groups": ("adelie", "skglm"),
    "latent": ("adelie",),
    "tree": ("spams",),
    "slope": ("sortedl1",),
    "rows": ("adelie", "glmnet", "skglm", "scikit-learn"),
    "nuclear": ("spams",),
}


def standard(values):
    return (values - values.mean(axis=0)) / values.std(axis=0)


def runs(p, *sizes):
    return [
        list(range(start, min(start + size, p))) for size in sizes for start in range(0, p, size)
    ]


def simulated(n, p, correlation, tasks=1):
    """Runs of ten correlated columns, five of them true, and a signal-to-noise ratio of 4."""
    rng = np.random.default_rng(0)
    X = np.sqrt(1 - correlation) * rng.normal(size=(n, p))
    X += np.sqrt(correlation) * rng.normal(size=(n, p // 10)).repeat(10, axis=1)
    signal = X[:, :50] @ rng.normal(size=(50, tasks))
    return standard(X), standard(
        signal + signal.std() / 2 * rng.normal(size=signal.shape)
    ).squeeze()


def prostate_tasks():
    """Ten genes, predicted from the others."""
    X = cases.load("prostate")[0]
    return X[:, 10:], X[:, :10]


def sarcos():
    values = standard(
        np.loadtxt(
            cases.data_file("sarcos.csv.gz"), delimiter=",", skiprows=1, usecols=range(-28, 0)
        )
    )
    return values[:, :21], values[:, 21:]


def p53(loss):
    table = wp.read_table(cases.data_file("p53.csv.gz"), target="label")
    y = 1.0 * (table.y == "MUT")
    sets = wp.penalties.LatentGroupL2(cases.data_file("p53_pathways.gmt"))
    starts, members = sets.membership(len(table.features), table.features)
    return (
        standard(table.X),
        y if loss == "logistic" else standard(y),
        np.split(members, starts[1:-1]),
    )


DATA = {
    "prostate": lambda loss: cases.load("prostate", loss),
    "leukemia": lambda loss: cases.load("leukemia", loss),
    "prostate5000": lambda loss: (cases.load("prostate")[0][:, :5000], cases.load("prostate")[1]),
    "1000x5000": lambda loss: simulated(1000, 5000, 0.0),
    "1000x5000-correlated": lambda loss: simulated(1000, 5000, 0.6),
    "500x2000": lambda loss: simulated(500, 2000, 0.3),
    "300x3000x20": lambda loss: simulated(300, 3000, 0.3, 20),
    "500x200x40": lambda loss: simulated(500, 200, 0.5, 40),
    "prostate-tasks": lambda loss: prostate_tasks(),
    "sarcos": lambda loss: sarcos(),
    "p53": p53,
}
CASES = [
    "groups:prostate", "groups:leukemia", "groups:prostate:logistic", "groups:1000x5000",
    "groups:1000x5000-correlated", "latent:p53", "latent:p53:logistic", "tree:prostate5000",
    "tree:500x2000", "slope:prostate", "slope:leukemia", "slope:prostate:logistic",
    "slope:500x2000", "rows:prostate-tasks", "rows:300x3000x20", "rows:sarcos", "nuclear:sarcos",
    "nuclear:500x200x40",
]  # fmt: skip


def objectives(kind, loss, X, y, groups, weights, alphas, coefs):
    """At the best intercepts. Coefficients are by alpha, task and feature, or latent part."""
    members, values = np.concatenate(groups), []
    starts = np.cumsum([0, *map(len, groups)])
    for alpha, coef in zip(alphas, coefs.reshape(len(alphas), y[0].size, -1)):
        used = coef.any(axis=0).nonzero()[0]
        scores = (X[:, members[used] if kind == "latent" else used] @ coef[:, used].T).reshape(
            y.shape
        )
        if loss == "squared":
            misfit = np.sum((y - scores) ** 2) / (2 * len(y))
        else:
            misfit = minimize_scalar(
                lambda c: np.logaddexp(0, (1 - 2 * y) * (scores + c)).mean(), tol=1e-10
            ).fun
        if kind == "slope":
            penalty = np.sort(np.abs(coef[0]))[::-1] @ weights
        elif kind in ("rows", "nuclear"):
            penalty = (
                np.linalg.norm(coef, "nuc")
                if kind == "nuclear"
                else np.linalg.norm(coef, axis=0).sum()
            )
        else:
            squares = (coef[0] if kind == "latent" else coef[0, members]) ** 2
            penalty = np.sqrt(np.add.reduceat(squares, starts[:-1]) * np.diff(starts)).sum()
        values.append(misfit + alpha * penalty)
    return np.array(values)


def measure(case, threads, timeout, with_peers):
    kind, name, loss = (*case.split(":"), "squared")[:3]
    X, y, *given = DATA[name](loss)
    groups = given[0] if given else runs(X.shape[1], *((5, 25, 125) if kind == "tree" else (10,)))
    weights = wp.penalties.SortedL1().sequence(X.shape[1])
    top = {
        "slope": wp.penalties.SortedL1(),
        "rows": wp.penalties.RowL2(),
        "nuclear": wp.penalties.Nuclear(),
    }.get(kind)
    top = top or (wp.penalties.LatentGroupL2 if kind == "latent" else wp.penalties.GroupL2)(
        groups, ungrouped="drop"
    )
    count = 30 if PEERS[kind] == ("spams",) else 100
    alphas = wp.path(X, y, top, n_alphas=1, loss=loss).alphas[0] * np.geomspace(1, 0.01, count)
    print(case)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        starts, members = np.cumsum([0, *map(len, groups)]), np.concatenate(groups)
        peers.store(folder, X, y=y, alphas=alphas, starts=starts, members=members, weights=weights)

        def run(solver, tol):
            if solver == "glmnet":
                result = peers.run(solver, folder, ("rows", 1, tol), threads, timeout)
            else:
                python = (
                    sys.executable
                    if solver == "wellposed"
                    else peers.install(solver if solver == "adelie" else "peers")
                )
                worker = peers.HERE / "structured_worker.py"
                limit = None if solver == "wellposed" else timeout
                result = peers.launch(
                    [python, worker, folder, kind, loss, tol, solver, threads], threads, limit
                )
            if result is None:
                return np.inf, np.full(count, np.inf)
            return result["seconds"], objectives(
                kind, loss, X, y, groups, weights, alphas, np.fromfile(folder / "coefs")
            )

        ours = run("wellposed", 0)
        least, rows = ours[1], {"default": [], "matched": []}
        for solver in ["wellposed", *(PEERS[kind] if with_peers else ())]:
            if solver == "skglm" and loss != "squared":
                continue
            default = matched = ours if solver == "wellposed" else run(solver, 0)
            for place, tol in enumerate(LADDERS[solver]):
                is_close = (matched[1] - least).max() <= MATCHED * least[0]
                if (place or solver != "wellposed") and (is_close or matched[0] == np.inf):
                    break
                matched = run(solver, tol)
            for mode, (seconds, values) in zip(rows, (default, matched)):
                least = np.minimum(least, values)
                rows[mode].append((seconds, ((values - least) / least[0]).max(), solver))
                print(
                    "  {2:13} {3} {0:8.3f} s   excess {1:.0e}".format(*rows[mode][-1], mode),
                    flush=True,
                )
    for mode, ((seconds, excess, _), *others) in rows.items() if with_peers else ():
        theirs, error, peer = min(others)
        accuracy = f"excess {excess:.0e}; {error:.0e}".replace("; inf", "").replace("0e+00", "0")
        record(
            case.replace(":", ", "),
            seconds,
            f"{peer} {mode}",
            min(theirs, timeout),
            accuracy,
            theirs == np.inf,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=[""], help="cases that start with these")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--timeout", type=int, default=15, help="seconds for one path")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    arguments = parser.parse_args()
    for chosen in CASES:
        if chosen.startswith(tuple(arguments.only)):
            measure(chosen, arguments.threads, arguments.timeout, not arguments.alone)
