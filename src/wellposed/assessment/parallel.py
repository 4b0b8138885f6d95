"""Running tasks on several cores, with the results and warnings of running them in turn."""

import signal
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from joblib import Parallel, delayed, effective_n_jobs, parallel_config
from threadpoolctl import threadpool_limits

_WORTH_WORKERS = 4.0  # seconds of remaining work; starting the processes takes one or two


def _observed(task: Callable[[], Any]) -> tuple[Any, list[Warning | str]]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return task(), [each.message for each in caught]


def _leave_interrupts_to_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def run_tasks(tasks: list[Callable[[], Any]], n_jobs: int) -> Iterator[Any]:
    """Yield each task's result, in order."""
    reported = set()
    for result, messages in _run(tasks, effective_n_jobs(n_jobs)):
        for message in messages:
            if str(message) not in reported:
                reported.add(str(message))
                warnings.warn(message, stacklevel=3)
        yield result


def _run(tasks: list[Callable[[], Any]], n_jobs: int) -> Iterator[Any]:
    # One BLAS thread everywhere makes the rounding, and so the result, the same for any n_jobs.
    # The first task runs here: it compiles the kernels and builds the sketch that workers share.
    with threadpool_limits(1):
        for done, task in enumerate(tasks, 1):
            start = time.perf_counter()
            result = _observed(task)
            seconds_left = (time.perf_counter() - start) * (len(tasks) - done)
            yield result
            if n_jobs > 1 and done > 1 and seconds_left > _WORTH_WORKERS:
                break
        else:
            return
    with parallel_config("loky", inner_max_num_threads=1, initializer=_leave_interrupts_to_parent):
        # Copy-on-write maps are writable, so workers need no kernels for read-only arrays.
        pool = Parallel(n_jobs, return_as="generator", mmap_mode="c")
        yield from pool(delayed(_observed)(task) for task in tasks[done:])
