"""Elastic-net paths beside glmnet, adelie, scikit-learn, celer and skglm.

Every side gets the same matrix, grid and threads in a fresh process, and reports its best of up to
15 runs. A tightened peer runs at the loosest tolerance that brings its worst gap to 1e-6.
"""

import argparse
import tempfile
from pathlib import Path

import cases
import numpy as np
import peers

TIGHT_GAP = 1e-6
LADDERS = {
    "glmnet": 10.0 ** -np.arange(8, 21),
    "adelie": 10.0 ** -np.arange(8, 21),
    "scikit-learn": [1e-5, 1e-6, 5e-7],
    "celer": [5e-7, 1e-7],
    "skglm": 10.0 ** -np.arange(5, 10),
}


def worst_gap(X, y, coefs, alphas, l1_ratio):
    """The largest relative duality gap on a path, taking the better of two dual points."""
    if len(coefs) < len(alphas):
        return np.inf
    n, l1, l2 = len(y), alphas * l1_ratio, alphas * (1 - l1_ratio)
    residuals = y[:, None] - X @ coefs.T
    residuals -= residuals.mean(axis=0)
    correlations, fit = X.T @ residuals / n, y @ residuals / n
    loss, ridge = (residuals**2).mean(axis=0) / 2, l2 * (coefs**2).sum(axis=1) / 2
    shrink = l1 / np.maximum(np.abs(correlations - l2 * coefs.T).max(axis=0), l1)
    dual = shrink * fit - shrink**2 * (loss + ridge)
    if l1_ratio < 1:
        conjugate = (np.maximum(np.abs(correlations) - l1, 0) ** 2).sum(axis=0) / (2 * l2)
        dual = np.maximum(dual, fit - loss - conjugate)
    return (loss + ridge + l1 * np.abs(coefs).sum(axis=1) - dual).max() / (y.var() / 2)


def compare(name, l1_ratio, cross_validated, options):
    """Print one case. Returns the ratios to the fastest default peer and the fastest tight one."""
    X, y = cases.load(name)
    alphas = cases.grid(X, y, l1_ratio)
    folds = {"folds": np.random.default_rng(0).permutation(len(y)) % 10} if cross_validated else {}
    print(f"\n{name}, l1_ratio {l1_ratio}{', 10-fold cross-validation' * cross_validated}")
    with tempfile.TemporaryDirectory() as scratch:
        peers.store(Path(scratch), X, y=y, alphas=alphas, **folds)

        def measure(solver, tol=0.0):
            result = peers.run(
                solver, Path(scratch), l1_ratio, tol, options.threads, options.timeout
            )
            if result is None:
                return {"seconds": np.inf, "gap": np.inf, "version": f"(over {options.timeout} s)"}
            return result | {"gap": worst_gap(X, y, result["coefs"], alphas, l1_ratio)}

        def show(label, result):
            seconds, gap, ratio = (
                result["seconds"],
                result["gap"],
                result["seconds"] / ours["seconds"],
            )
            label = f"{label} {result['version']}"
            print(f"  {label:36}{1e3 * seconds:10.1f} ms {ratio:7.1f}x   gap {gap:.0e}", flush=True)

        ours = measure("wellposed")
        show("wellposed", ours)
        show("wellposed, row-major X,", measure("wellposed row-major"))
        defaults = {
            peer: measure(peer) for peer in (["glmnet"] if cross_validated else options.peers)
        }
        for peer, result in defaults.items():
            show(peer, result)
        tight = np.inf
        for peer in (
            [] if cross_validated else sorted(defaults, key=lambda p: defaults[p]["seconds"])
        ):
            result, label = defaults[peer], peer
            for tol in LADDERS[peer]:
                if result["gap"] <= TIGHT_GAP or result["seconds"] >= tight:  # done, or beaten
                    break
                result, label = measure(peer, tol), f"{peer}, tol {tol:g},"
            if label != peer:
                show(label, result)
            if result["gap"] <= TIGHT_GAP:
                tight = min(tight, result["seconds"])
    return (
        np.array([min(result["seconds"] for result in defaults.values()), tight]) / ours["seconds"]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=cases.CASES, default=list(cases.CASES))
    parser.add_argument("--peers", nargs="+", choices=LADDERS, default=list(LADDERS))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--timeout", type=int, default=30, help="seconds for one solver's runs")
    options = parser.parse_args()
    ratios = {}
    for name in options.cases:
        for cross_validated in (False, True) if name in cases.CANCER else (False,):
            label = "cancer sets" + ", 10-fold" * cross_validated if name in cases.CANCER else None
            for l1_ratio in (1, 0.5):
                ratio = compare(name, l1_ratio, cross_validated, options)
                ratios.setdefault(label or f"{name}, l1_ratio {l1_ratio}", []).append(ratio)
    print(f"\n{'Times faster than the fastest peer':36}{'default':>10}{'tight':>10}")
    for label, values in ratios.items():
        default, tight = np.exp(np.log(values).mean(axis=0))
        print(f"{label:36}{default:10.1f}{f'{tight:.1f}' if tight < np.inf else '-':>10}")


if __name__ == "__main__":
    main()
