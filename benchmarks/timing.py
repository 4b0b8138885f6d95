"""Timing several fits in one process, and handing the figures to `page.py`."""

import argparse
import json
import os
import time
import warnings
from pathlib import Path

from threadpoolctl import threadpool_limits


def _keep(**fields):
    if "WELLPOSED_FIGURES" in os.environ:
        with Path(os.environ["WELLPOSED_FIGURES"]).open("a", encoding="utf-8") as stream:
            print(json.dumps(fields), file=stream)


def record(case, ours, peer, theirs, accuracy="", is_cut_off=False):
    """One row of the page. Times are in seconds."""
    _keep(
        case=case,
        ours=ours,
        peer=peer,
        theirs=theirs,
        accuracy=accuracy,
        is_cut_off=bool(is_cut_off),
    )


def record_cell(row, column, ours, theirs, is_cut_off, excess, tightened):
    """One cell of a grid. The peer's times may be None, and `excess` is its objective over ours."""
    _keep(**locals())


def note(text):
    """A figure that is no comparison of times."""
    print(text, flush=True)
    _keep(note=text)


def best_time(fit, enough=1):
    """The least time of several runs, which take about `enough` seconds in all."""
    times = []
    while len(times) < 2 or (len(times) < 200 and sum(times) < enough):
        start = time.perf_counter()
        model = fit()
        times.append(time.perf_counter() - start)
        if sum(times) > 4 * enough:
            break
    return min(times), model


def compare(title, quality, ours, **peers):
    """Print each side's time and its `quality`, which is a name and a function of its model."""
    print(title)
    base = None
    for name, fit in {"wellposed": ours, **peers}.items():
        seconds, model = best_time(fit)
        value = quality[1](model)
        base = base or (seconds, value)
        print(
            f"  {name:14}{1e3 * seconds:11.2f} ms {seconds / base[0]:7.1f}x   "
            f"{quality[0]} {value:.9g}",
            flush=True,
        )
        if name != "wellposed":
            digits = 2 if abs(value) < 1e-3 else 6
            accuracy = f"{quality[0]} {base[1]:.{digits}g}; {value:.{digits}g}"
            record(title, base[0], name.replace("_", " "), seconds, accuracy)
    return base[0]


def case_parser(description, *cases):
    """Options to choose among these functions, which `--only` then lists."""
    known = {each.__name__: each for each in cases}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--only",
        nargs="+",
        type=known.get,
        choices=cases,
        default=cases,
        metavar="CASE",
        help=", ".join(known),
    )
    parser.add_argument("--threads", type=int, default=1)
    return parser


def run_cases(description, *cases, full=False, quick=True):
    """Call the chosen functions with `full`, or with `quick` under `--quick`."""
    parser = case_parser(description, *cases)
    parser.add_argument("--quick", action="store_true", help="toy sizes")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    with threadpool_limits(arguments.threads):
        for case in arguments.only:
            case(quick if arguments.quick else full)
