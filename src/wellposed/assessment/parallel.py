"""Running tasks on several cores or machines, with the results of running them in turn."""

import signal
import time
import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

from joblib import Parallel, delayed, effective_n_jobs, parallel_config

from wellposed import threads
from wellposed.assessment.checkpoint import Checkpoint, Outcome
from wellposed.assessment.procedures import Procedure
from wellposed.designs.stores.cluster import active_client

_WORTH_WORKERS = 3.0  # seconds of remaining work; starting the processes takes one or two
_MOST_THREADS = 8
Outcomes = Generator[Outcome, None, None]


class Job(NamedTuple):
    """`function(procedure, *arguments)`."""

    name: str
    function: Callable[..., Any]
    arguments: tuple[Any, ...]


_recording = threads.SharedContext(lambda: warnings.catch_warnings(record=True, action="always"))


def _observed(procedure: Procedure, job: Job) -> Outcome:
    # One BLAS thread everywhere makes the rounding, and so the result, the same wherever it runs.
    with threads.single_threaded_blas(), _recording() as caught:
        result, messages = job.function(procedure, *job.arguments), caught[:]
        del caught[: len(messages)]
        return result, [each.message for each in messages]


def run_jobs(
    procedure: Procedure,
    jobs: list[Job],
    n_jobs: int,
    checkpoint: Checkpoint | None,
    progress: Callable[[int, int], None] | None,
) -> Iterator[Any]:
    """Yield each job's result, in order, and repeat each distinct warning once."""
    finished = {job.name for job in jobs if checkpoint and checkpoint.load(job.name)}
    due, reported = [job for job in jobs if job.name not in finished], set()
    with closing(_run(procedure, due, n_jobs)) as outcomes:
        for done, job in enumerate(jobs, 1):
            outcome = checkpoint.load(job.name) if checkpoint and job.name in finished else None
            if outcome is None:
                outcome = next(outcomes)
                if checkpoint:
                    checkpoint.save(job.name, outcome)
            for message in outcome[1]:
                if str(message) not in reported:
                    reported.add(str(message))
                    warnings.warn(message, stacklevel=3)
            if progress:
                progress(done, len(jobs))
            yield outcome[0]
        next(outcomes, None)  # lets the workers go


def _run(procedure: Procedure, jobs: list[Job], n_jobs: int) -> Outcomes:
    n_jobs = effective_n_jobs(n_jobs)
    if not procedure.is_portable:  # X stays on its device or cluster, which threads share
        return threads.in_turns(partial(_observed, procedure), jobs, min(n_jobs, _MOST_THREADS))
    if client := active_client():
        return _on_cluster(client, procedure, jobs)
    return _on_this_machine(procedure, jobs, n_jobs)


def _on_cluster(client: Any, procedure: Procedure, jobs: list[Job]) -> Outcomes:
    """Every worker gets X once. If one dies, the scheduler reruns its jobs on the others."""
    (shared,) = client.scatter([procedure], broadcast=True, hash=False)
    futures = [
        client.submit(_observed, shared, job, pure=False, priority=-place)
        for place, job in enumerate(jobs)
    ]
    while futures:
        yield futures.pop(0).result()


def _leave_interrupts_to_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _on_this_machine(procedure: Procedure, jobs: list[Job], n_jobs: int) -> Outcomes:
    # The first job runs here: it compiles the kernels and builds the sketch that workers share.
    for done, job in enumerate(jobs, 1):
        start = time.perf_counter()
        outcome = _observed(procedure, job)
        seconds_left = (time.perf_counter() - start) * (len(jobs) - done)
        yield outcome
        if n_jobs > 1 and done > 1 and seconds_left > _WORTH_WORKERS:
            break
    else:
        return
    with parallel_config("loky", inner_max_num_threads=1, initializer=_leave_interrupts_to_parent):
        # Copy-on-write maps are writable, so workers need no kernels for read-only arrays.
        pool = Parallel(n_jobs, return_as="generator", mmap_mode="c")
        yield from pool(delayed(_observed)(procedure, job) for job in jobs[done:])
