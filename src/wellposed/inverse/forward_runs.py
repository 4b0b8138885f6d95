"""Running a forward model on every member, where any run may fail."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed
from scipy import sparse

from wellposed import checks

_BATCH = 2**24  # entries of the prior that a linear operator gets at once


class Failure(NamedTuple):
    """A forward run that raised or gave no finite prediction. Iteration 0 runs the prior."""

    iteration: int
    member: int
    reason: str


def _attempt(forward: Callable[..., Any], member: np.ndarray, size: int) -> np.ndarray | str:
    try:
        # Copies both ways: a simulator may write to its input, and reuse its output.
        output = np.array(checks.as_floats(forward(np.array(member)), "the prediction"), ndmin=1)
        if output.shape != (size,):
            raise ValueError(f"the prediction has shape {output.shape}, but data has {(size,)}")
        checks.check_finite(output, "the prediction")
        checks.reject(np.abs(output) > checks.LARGEST, output, "the prediction", "below 1e60")
    except (Exception, SystemExit) as error:
        return f"{type(error).__name__}: {error}"
    return output


class Runner:
    """Counts the runs of a user's function, and keeps a record of those that fail."""

    def __init__(self, forward: Any, size: int, n_jobs: int) -> None:
        self.forward, self.size, self.n_jobs = forward, size, n_jobs
        self.failures: list[Failure] = []
        self.count = 0

    def run(self, ensemble: np.ndarray, members: np.ndarray, iteration: int) -> np.ndarray:
        """Predictions by member and datum, with NaN for a run that failed."""
        outputs = Parallel(self.n_jobs, max_nbytes=None)(
            delayed(_attempt)(self.forward, row, self.size) for row in ensemble
        )
        self.count += len(members)
        predictions = np.full((len(members), self.size), np.nan)
        for place, output in enumerate(outputs):
            if isinstance(output, str):
                self.failures.append(Failure(iteration, int(members[place]), output))
            else:
                predictions[place] = output
        return predictions

    def accept(self, predictions: Any, count: int) -> np.ndarray:
        """The prior's predictions, from runs that the user made."""
        predictions = checks.as_floats(predictions, "predictions")
        if predictions.shape != (count, self.size):
            raise ValueError(
                f"predictions has shape {predictions.shape}, but must be members by data, "
                f"{(count, self.size)}"
            )
        for member in np.flatnonzero(~np.isfinite(predictions).all(axis=1)):
            self.failures.append(Failure(0, int(member), "the prediction is not finite"))
        return predictions


def apply_operator(operator: Any, prior: np.ndarray, size: int) -> np.ndarray:
    """In batches, since most operators copy what they are given into another type or order."""
    if not hasattr(operator, "matvec"):
        is_sparse = sparse.issparse(operator)
        operator = (
            sparse.csr_array(operator) if is_sparse else checks.as_floats(operator, "forward")
        )
        checks.check_finite(operator, "forward")
    if tuple(operator.shape) != (size, prior.shape[1]):
        raise ValueError(
            f"forward has shape {operator.shape}, but data has {size} entries and prior has "
            f"{prior.shape[1]} parameters; prior needs a row for each member"
        )
    step = max(_BATCH // prior.shape[1], 1)
    with np.errstate(invalid="ignore"):
        parts = [
            np.reshape(operator @ np.asarray(prior[start : start + step].T, float), (size, -1)).T
            for start in range(0, len(prior), step)
        ]
    predictions = checks.as_floats(np.vstack(parts), "forward's output")
    if not np.isfinite(predictions).all():
        checks.check_finite(prior, "prior")
        checks.check_finite(predictions, "forward's output")
    return predictions
