"""Regularization paths beside glmnet, adelie, scikit-learn, celer and skglm.

Every side gets the same matrix, grid and threads in a fresh process, and reports its best of up to
15 runs. A tightened peer runs at the loosest tolerance tried that brings its worst gap to 1e-6.
"""

import argparse
import tempfile
from pathlib import Path

import cases
import gaps
import numpy as np
import peers
from timing import note, record

TIGHT_GAP = 1e-6
TOLERANCES = {"glmnet": 1e-7, "adelie": 1e-7, "scikit-learn": 1e-4, "celer": 1e-6, "skglm": 1e-4}
ABLE = {
    "squared": list(TOLERANCES),
    "cv": ["glmnet"],
    "logistic": ["glmnet", "adelie"],
    "multinomial": ["glmnet"],
}


class Comparison:
    def __init__(self, folder, name, work, l1_ratio, options):
        self.folder, self.l1_ratio, self.options = folder, l1_ratio, options
        self.loss = "squared" if work == "cv" else work
        self.X, self.y = cases.load(name, self.loss)
        self.alphas = cases.grid(self.X, self.y, l1_ratio, self.loss)
        folds = (
            {"folds": np.random.default_rng(0).permutation(len(self.y)) % 10}
            if work == "cv"
            else {}
        )
        peers.store(folder, self.X, y=self.y, alphas=self.alphas, **folds)
        self.ours = None
        self.ours, self.gap = self.measure("wellposed")
        self.title = f"{name}, {work}" + f", l1_ratio {l1_ratio}" * (l1_ratio < 1)

    def record(self, peer, seconds, gap):
        accuracy = f"gap {self.gap:.0e}; {gap:.0e}".replace("; nan", "")
        record(self.title, self.ours, peer, seconds, accuracy, is_cut_off=np.isnan(gap))

    def measure(self, solver, tol=0.0):
        """Print and return seconds and gap. A run that is cut off counts as its limit."""
        options, X, y = self.options, self.X, self.y
        limit = None if solver == "wellposed" else max(options.timeout, round(1.5 * self.ours))
        result = peers.run(
            solver, self.folder, [self.loss, self.l1_ratio, tol], options.threads, limit
        )
        label = solver + f", tol {tol:.0e}" * bool(tol)
        if result is None:
            print(f"  {label:36}  over {limit} s", flush=True)
            return limit, np.nan
        coefs = np.fromfile(self.folder / "coefs").reshape(result["points"], -1)
        if len(coefs) < len(self.alphas):
            gap = np.inf
        elif self.loss == "squared":
            gap = gaps.squared(X, y, coefs, self.alphas, self.l1_ratio)
        else:
            gap = gaps.classes(X, y, coefs, self.alphas)
        seconds, label = result["seconds"], f"{label} ({result['version']})"
        ratio = seconds / (self.ours or seconds)
        print(
            f"  {label:36}{1e3 * seconds:10.1f} ms {ratio:7.1f}x   gap {gap:.0e}",
            flush=True,
        )
        return seconds, gap

    def tightened(self, defaults):
        """The least time to the tight gap; a lower bound if the fastest run was cut off."""
        best = np.inf, np.nan, ""
        for peer, (seconds, gap) in sorted(defaults.items(), key=lambda item: item[1]):
            tol = TOLERANCES[peer]  # its default
            while gap > TIGHT_GAP and seconds < best[0] and tol > 1e-22:
                # A gap falls no faster than the tolerance, so this never skips one that would do.
                tol /= 10 ** max(np.floor(np.log10(min(gap, 1) / TIGHT_GAP)), 1)
                seconds, gap = self.measure(peer, tol)
            best = min(best, (seconds, gap, peer))
        self.record(f"{best[2]} tightened", *best[:2])
        return best[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", nargs="+", choices=ABLE, default=list(ABLE))
    parser.add_argument("--cases", nargs="+", choices=cases.CASES, default=list(cases.CASES))
    parser.add_argument("--peers", nargs="+", choices=TOLERANCES, default=list(TOLERANCES))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument(
        "--timeout", type=int, default=20, help="seconds for a peer, or 1.5 times ours"
    )
    parser.add_argument("--defaults-only", action="store_true", help="do not tighten the peers")
    options, ratios = parser.parse_args(), {}
    for work in options.work:
        for name in (name for name in options.cases if name in cases.SUITED[work]):
            for l1_ratio in (1, 0.5) if work in ("squared", "cv") else (1,):
                print(f"\n{name}, {work}, l1_ratio {l1_ratio}")
                with tempfile.TemporaryDirectory() as scratch:
                    case = Comparison(Path(scratch), name, work, l1_ratio, options)
                    defaults = {
                        peer: case.measure(peer) for peer in options.peers if peer in ABLE[work]
                    }
                    fastest = min(defaults, key=defaults.get)
                    case.record(fastest, *defaults[fastest])
                    tight = (
                        np.nan
                        if work == "cv" or options.defaults_only
                        else case.tightened(defaults)
                    )
                label = "cancer sets" if name in cases.CANCER else f"{name}, l1_ratio {l1_ratio}"
                times = np.array([min(defaults.values())[0], tight])
                ratios.setdefault(f"{work}: {label}", []).append(times / case.ours)
    for work in options.work:
        if found := ratios.get(f"{work}: cancer sets"):
            default, tight = np.exp(np.log(found).mean(axis=0))
            tightened = f", and {tight:.1f} tightened" * bool(np.isfinite(tight))
            note(
                f"The cancer sets, {work}, geometric mean: {default:.1f} at the defaults{tightened}"
            )


if __name__ == "__main__":
    main()
