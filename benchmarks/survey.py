"""Every estimator beside its fastest peer, on inputs of many shapes that nothing was tuned to.

Each side runs in a fork, so that it can be cut off. That needs Linux.
"""

import multiprocessing
import subprocess
import sys
import warnings
from argparse import ArgumentParser
from functools import partial
from pathlib import Path

import numpy as np
from survey_inputs import INPUTS, data
from survey_methods import METHODS
from threadpoolctl import threadpool_limits
from timing import best_time, note, record, record_cell

from wellposed.kernels.compiler import announcing_compilation

LONGEST = 15  # seconds
MATCHED = 1e-8  # the relative excess at which two objectives count as equal


def memory(field):
    """In MB."""
    return int(Path("/proc/self/status").read_text().partition(field)[2].split()[0]) / 1e3


def measured(fit, objective, limit):
    """The time, objective and extra memory of a fit, or None if it is cut off."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(False)

    def run():
        before, compiled = memory("VmRSS:"), []
        with announcing_compilation(partial(compiled.append, True)):
            seconds, model = best_time(fit, 0.3)
        if compiled:  # what the toy did not need
            seconds, model = best_time(fit, 0.3)
        extra = memory("VmHWM:") - before
        sender.send((seconds, objective and objective(model), extra))

    (process := context.Process(target=run)).start()
    sender.close()
    result = receiver.recv() if receiver.poll(limit + 0.5) else None
    process.kill()
    return result


def tightened(case, peer, objective, limit):
    """The peer's time at the loosest tolerance that matches our objective, if one does."""
    for tol in 10.0 ** -np.arange(5, 10):
        if not (
            (fit := case.tightened(peer, tol)) and (found := measured(fit, case.objective, limit))
        ):
            break
        if found[1] <= objective * (1 + MATCHED):
            return found[0]
    return None


def survey(title, method, name, limit):
    if (case := method(data(name))) is None:
        return 0
    toy = method(data(name, True))
    for fit in (toy.ours, *toy.peers.values()):  # compiles before the fork
        fit()
    ours = measured(case.ours, case.objective, LONGEST) or (np.inf, None, 0)
    limit = min(max(limit, 3 * ours[0]), LONGEST)
    found = {peer: measured(fit, case.objective, limit) for peer, fit in case.peers.items()}
    finished = {peer: each for peer, each in found.items() if each}
    peer = min(finished, key=lambda name: finished[name][0], default=None)
    theirs, value, _ = finished.get(peer, (limit if found else None, None, 0))
    excess = value / ours[1] - 1 if value and ours[1] else 0.0
    is_lost = peer and theirs < ours[0] and excess > MATCHED
    matched = tightened(case, peer, ours[1], limit) if is_lost else None
    record_cell(title, name, ours[0], theirs, bool(found and not peer), excess, matched)
    ratio = f"{theirs / ours[0]:8.2f}x {peer}, excess {excess:.0e}" if theirs else ""
    ratio += f", tightened {matched / ours[0]:.2f}x" if matched else ""
    print(f"{title:28}{name:10}{1e3 * ours[0]:10.2f} ms{ours[2]:6.0f} MB{ratio}", flush=True)
    return ours[2]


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
    parser.add_argument("--timeout", type=float, default=2, help="seconds, or three times ours")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    extras = {}
    with threadpool_limits(1):
        for title, method in METHODS.items():
            if not options.only or any(word in title for word in options.only):
                for name in options.inputs:
                    extras[title, name] = survey(title, method, name, options.timeout)
    for name in (each for each in options.inputs if "x10" in each):
        own = {title: extra for (title, each), extra in extras.items() if each == name}
        worst, size = max(own, key=own.get), data(name).X.nbytes / 1e6
        note(
            f"Our extra memory on {name} ({size:.0f} MB): a median of "
            f"{np.median(list(own.values())):.0f} MB, and at most {own[worst]:.0f} MB ({worst})"
        )
    if not options.only:
        first_call()
