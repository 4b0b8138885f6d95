"""Running compiled loops on several cores.

The number of threads is BLAS's, so `OMP_NUM_THREADS` and `threadpoolctl` govern both, and the
workers of joblib or Dask get their share. While our threads run, BLAS has one.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import copy_context
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

Result = TypeVar("Result")
_LEAST_SHARE = 2**20  # entries of a pass that pay for waking a thread


class SharedContext:
    """A process-wide context: the first thread in enters it, and the last one out leaves it."""

    def __init__(self, make: Callable[[], AbstractContextManager[Any]]) -> None:
        self._make, self._stack, self._lock, self._users = make, ExitStack(), threading.Lock(), 0
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget_other_threads)

    def _forget_other_threads(self) -> None:
        self._lock = threading.Lock()

    @contextmanager
    def __call__(self) -> Iterator[Any]:
        with self._lock:
            if not self._users:
                self._value = self._stack.enter_context(self._make())
            self._users += 1
        try:
            yield self._value
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._stack.close()


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401 (only a library that is loaded can be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


single_threaded_blas = SharedContext(lambda: _blas().limit(limits=1))
_local = threading.local()


def _workers(count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count, "wellposed", setattr, (_local, "is_worker", True))


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since a fork inherits no threads."""
    return _workers(max(os.cpu_count() or 1, 2))


def count() -> int:
    """The threads that a pass may use now."""
    if hasattr(_local, "is_worker"):
        return 1
    # Some packages bring a BLAS built without threads, which says nothing of the user's wishes.
    counts = [
        each.num_threads
        for each in _blas().lib_controllers
        if getattr(each, "threading_layer", None) != "disabled"
    ]
    return min(counts, default=os.cpu_count() or 1)


def over_spans(function: Callable[[int, int], Any], length: int, entries: float) -> None:
    """Call `function(first, last)` on spans of `range(length)`, in as many threads as a pass over
    so many entries can keep busy. No result may depend on where the cuts fall."""
    parts = int(entries // _LEAST_SHARE)
    if parts < 2 or (parts := min(parts, count(), length)) < 2:
        return function(0, length)
    # Small spans, taken as threads come free, make up for a core that is busy with something else.
    pieces = min(8 * parts, int(entries // _LEAST_SHARE), length)
    spans = iter(list(pairwise(length * piece // pieces for piece in range(pieces + 1))))
    run(lambda: [function(*span) for span in spans], [()] * parts)


def run(function: Callable[..., Result], arguments: Iterable[tuple[Any, ...]]) -> list[Result]:
    """Call the function once for each tuple, all at the same time."""
    arguments = list(arguments)
    if len(arguments) < 2 or hasattr(_local, "is_worker"):
        return [function(*each) for each in arguments]
    pool = _pool(os.getpid())
    futures = [pool.submit(copy_context().run, function, *each) for each in arguments]
    try:
        return [future.result() for future in futures]
    finally:  # after a failure or Ctrl-C, nothing may still be writing
        wait([future for future in futures if not future.cancel()])


def in_turns(
    function: Callable[[Any], Result], items: list[Any], width: int
) -> Generator[Result, None, None]:
    """`map(function, items)`, so many at a time, for functions that may call BLAS.

    BLAS gets its threads back when the generator ends or is closed.
    """
    if width < 2 or len(items) < 2 or hasattr(_local, "is_worker"):
        yield from map(function, items)
        return
    pool, pending = _workers(width), deque[Future[Result]]()
    with single_threaded_blas():
        try:
            for item in items:
                pending.append(pool.submit(copy_context().run, function, item))
                if len(pending) > width:  # one waits its turn, and few results wait to be used
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
