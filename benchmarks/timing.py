"""Timing several fits in one process."""

import time


def best_time(fit):
    times = []
    while len(times) < 2 or (len(times) < 200 and sum(times) < 1):
        start = time.perf_counter()
        model = fit()
        times.append(time.perf_counter() - start)
        if sum(times) > 8:
            break
    return min(times), model


def compare(title, quality, ours, **peers):
    """Print each side's time and its `quality`, which is a name and a function of its model."""
    print(title)
    base = None
    for name, fit in {"wellposed": ours, **peers}.items():
        seconds, model = best_time(fit)
        base = base or seconds
        print(
            f"  {name:14}{1e3 * seconds:11.2f} ms {seconds / base:7.1f}x   "
            f"{quality[0]} {quality[1](model):.9g}",
            flush=True,
        )
