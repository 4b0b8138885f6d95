"""Processes on this machine. The module is quick to import, so that they can start early."""

import gc
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing import resource_tracker
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs, parallel_config


def in_processes(
    function: Callable[..., Any], arguments: Iterable[tuple[Any, ...]], n_jobs: int
) -> Iterator[Any]:
    """Start `function(*each)` for all the arguments. The results come in order."""
    results = None
    try:
        with (
            parallel_config("loky", inner_max_num_threads=1, initializer=_prepare),
            _deferring_interrupts(),
        ):
            # Copy-on-write maps are writable, so workers need no kernels for read-only arrays.
            pool = Parallel(n_jobs, return_as="generator", mmap_mode="c")
            results = pool(delayed(function)(*each) for each in arguments)
    except KeyboardInterrupt as interrupt:
        if results is not None:
            time.sleep(0.2)  # loky prints a KeyError if it is stopped before it has queued its jobs
            results.throw(interrupt)  # ends the processes, with no warning about unused results
        raise
    return results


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
def _deferring_interrupts() -> Iterator[None]:
    """Ctrl-C takes effect afterwards. Processes started meanwhile block it, and leave it to us."""
    handler, arrived = signal.getsignal(signal.SIGINT), []
    is_main = threading.current_thread() is threading.main_thread()
    if handler is None or not is_main or not hasattr(signal, "pthread_sigmask"):
        yield
        return
    resource_tracker.ensure_running()  # it unblocks the signal when it starts
    signal.signal(signal.SIGINT, lambda *_: arrived.append(True))  # another thread may receive it
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        signal.signal(signal.SIGINT, handler)
        if arrived:
            signal.raise_signal(signal.SIGINT)


def _prepare() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # which also drops one that is waiting
    np.empty(2**24, np.uint8)  # once it has freed this much, glibc reuses smaller blocks
    import wellposed.assessment.parallel  # noqa: F401

    gc.freeze()  # without psutil, joblib searches all of them for cycles once a second
