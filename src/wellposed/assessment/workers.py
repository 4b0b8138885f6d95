"""Processes on this machine. The module is quick to import, so that they can start early."""

import gc
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs, parallel_config


def in_processes(
    function: Callable[..., Any], arguments: Iterable[tuple[Any, ...]], n_jobs: int
) -> Iterator[Any]:
    """Start `function(*each)` for all the arguments. The results come in order."""
    with (
        parallel_config("loky", inner_max_num_threads=1, initializer=_prepare),
        _ignoring_interrupts(),
    ):
        # Copy-on-write maps are writable, so workers need no kernels for read-only arrays.
        pool = Parallel(n_jobs, return_as="generator", mmap_mode="c")
        return pool(delayed(function)(*each) for each in arguments)


@contextmanager
def starting(n_jobs: int) -> Iterator[None]:
    """Let the processes import their libraries while the caller imports its own, and reads."""
    count = effective_n_jobs(n_jobs)
    # `int()` does nothing: `_prepare` is what each process is started for.
    started = in_processes(int, [()] * count, count) if count > 1 else ()
    try:
        yield
    finally:
        with suppress(Exception):  # a signal may have ended them, and is the news to pass on
            list(started)


@contextmanager
def _ignoring_interrupts() -> Iterator[None]:
    """Processes started meanwhile ignore Ctrl-C from their first line, and leave it to us."""
    handler = signal.getsignal(signal.SIGINT)
    if handler is None or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def _prepare() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # also where that is not inherited
    np.empty(2**24, np.uint8)  # once it has freed this much, glibc reuses smaller blocks
    import wellposed.assessment.parallel  # noqa: F401

    gc.freeze()  # without psutil, joblib searches all of them for cycles once a second
