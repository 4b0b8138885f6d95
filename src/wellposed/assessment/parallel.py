"""Running tasks on several cores or machines, with the results of running them in turn."""

import time
import warnings
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple
from uuid import uuid4

from joblib import effective_n_jobs

from wellposed import threads
from wellposed.assessment.checkpoint import Checkpoint, Outcome
from wellposed.assessment.procedures import Procedure
from wellposed.assessment.workers import in_processes
from wellposed.designs.stores.cluster import active_client

_WORTH_WORKERS = 3.0  # seconds of remaining work; starting the processes takes one or two
_MOST_THREADS = 8
_LARGEST_COPY = 2**23  # entries of X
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


_own_copy: dict[str, Procedure] = {}  # a worker's, for its latest run


def _in_worker(procedure: Procedure, run: str, job: Job) -> Outcome:
    """A small X is copied, since a sixth of the time can go to the small pages of a shared map."""
    if run not in _own_copy and len(procedure.y) * procedure.n_features <= _LARGEST_COPY:
        _own_copy.clear()
        _own_copy[run] = deepcopy(procedure)
    return _observed(_own_copy.get(run, procedure), job)


def _on_this_machine(procedure: Procedure, jobs: list[Job], n_jobs: int) -> Outcomes:
    # The first job runs here: it compiles the kernels and builds the sketch that workers get.
    left = Counter(job.function for job in jobs)
    for done, job in enumerate(jobs, 1):
        start = time.perf_counter()
        outcome = _observed(procedure, job)
        left[job.function] -= 1  # other kinds of job may be far quicker
        seconds_left = (time.perf_counter() - start) * left[job.function]
        yield outcome
        if n_jobs > 1 and done > 1 and seconds_left > _WORTH_WORKERS:
            break
    else:
        return
    run = uuid4().hex
    yield from in_processes(_in_worker, [(procedure, run, job) for job in jobs[done:]], n_jobs)
