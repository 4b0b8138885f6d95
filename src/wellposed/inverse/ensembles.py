"""Inversion with a prior that is a set of realizations."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from wellposed import checks
from wellposed.inverse.ensemble_iteration import iterate
from wellposed.inverse.ensemble_space import Linearized, Noise, move, principal_axes
from wellposed.inverse.forward_runs import Failure, Runner, apply_operator
from wellposed.solvers.problem import TOL, ConvergenceWarning, warn_of_gaps
from wellposed.solvers.results import Solution

_POOR_MATCH = 3.0  # noise levels
_VAGUE = 10.0  # the ratio of the ends of an estimated noise's interval
_MOST_MEMBERS = 20_000


@dataclass(frozen=True)
class EnsembleSolution(Solution):
    """`coef` is the mean of the posterior `realizations`, whose spread is its uncertainty."""

    realizations: np.ndarray  # members by parameters, in the prior's type
    predictions: np.ndarray  # members by data; extrapolated if there is no forward model
    members: np.ndarray  # the row of the prior that each came from
    misfit: float  # the root mean square of the predictions' errors over the noise: about 1
    noise: Any  # as given, or as estimated
    failures: tuple[Failure, ...]
    iterations: int
    n_runs: int


def invert_ensemble(
    forward: Any,
    data: Any,
    prior: Any,
    noise: Any = None,
    *,
    predictions: Any = None,
    rank: int | None = None,
    max_iter: int = 30,
    tol: float = 1e-3,
    n_jobs: int = 1,
) -> EnsembleSolution:
    """Minimize `|(forward(x) - data) / noise|^2 / 2 + |z|^2 / 2`, and sample around the minimum.

    Here `x = mean + z @ (prior - mean) / sqrt(members - 1)`, so the second term is that of a
    Gaussian with the members' mean and covariance. No covariance matrix is formed. For a linear
    model the realizations have exactly the posterior's mean and covariance. For a function they
    come from a heuristic iteration, and `gap` is NaN. Nothing is random.

    Parameters
    ----------
    forward : A matrix or linear operator, or a function from parameters to predicted data.
        None makes one linear update from `predictions`.
    data : The measurements, a vector.
    prior : Members by parameters. float32 stays float32, and a memory map is read in place.
    noise : One standard deviation, one for each datum, or a covariance matrix. By default one
        level is estimated from the data.
    predictions : The prior's, members by data, if they have been run. NaN marks a failed run.
    rank : The number of the prior's principal axes to move along. By default, all.
    max_iter : Each iteration runs every member once.
    tol : Stop when no step promises, or five in a row gain, this share of the objective.
    n_jobs : Processes for the runs of a function; -1 is one for each core. The default is 1,
        unlike in `assess`, since a function need not be picklable or safe to run twice at once.

    A run fails if it raises or is not finite. The others go on, and `failures` has the reasons.

    >>> import numpy as np, wellposed as wp
    >>> prior = np.random.default_rng(0).normal(size=(50, 3))
    >>> result = wp.invert_ensemble(lambda x: np.exp(x[:2]), np.exp([0.5, -0.3]), prior, 0.001)
    >>> result.coef[:2].round(2), result.realizations.std(axis=0).round(1)
    (array([ 0.5, -0.3]), array([0. , 0. , 0.8]))
    """
    data, prior = checks.as_vector(data, "data"), _as_prior(prior)
    if not len(data):
        raise ValueError("data is empty")
    checks.check_finite(data, "data")
    checks.check_magnitudes(np.abs(data), "data")
    errors = Noise(noise, len(data))
    rank = None if rank is None else checks.as_count(rank, "rank", 1)
    limits = checks.as_count(max_iter, "max_iter", 1), checks.as_number(tol, "tol")
    runner = Runner(forward, len(data), n_jobs)
    is_function = callable(forward) and not hasattr(forward, "matvec")
    if is_function or rank:  # otherwise the update finds out, with no pass of its own
        checks.check_finite(prior, "prior")
    if all(np.array_equal(prior[0], row) for row in prior[1:]):
        raise ValueError("the members of prior are all the same")

    if predictions is not None:
        predictions = runner.accept(predictions, len(prior))
    elif is_function:
        predictions = runner.run(prior, np.arange(len(prior)), 0)
    elif forward is None:
        raise ValueError("forward is None, so predictions must be given")
    else:
        predictions = apply_operator(forward, prior, len(data))
    members = np.flatnonzero(np.isfinite(predictions).all(axis=1))
    if len(members) < 2:
        raise ValueError(f"fewer than two members of the prior ran. {_summary(runner.failures)}")

    predictions, root = predictions[members], np.sqrt(len(members) - 1)
    checks.check_magnitudes(np.abs(predictions), "the prior's prediction")
    axes: Any = principal_axes(prior, members, rank) if is_function or rank else None
    ran: Any

    if not is_function:
        left, right, level, objective, gap = _update(predictions, data, errors, axes)
        warn_of_gaps([gap], TOL, "The noise is too small beside the prior's spread.")
        status, iterations, ran = "optimal" if gap <= TOL else "max_iter", 1, slice(None)
        predictions = predictions + left @ (right @ (predictions - predictions[0]))
    else:

        def run(z: np.ndarray, iteration: int) -> np.ndarray:
            return runner.run(move(prior, members, z / root - axes, axes.T)[0], members, iteration)

        state, level, status, iterations = iterate(
            run, root * axes, predictions, data, errors, *limits
        )
        left, right, objective, gap = state.z / root - axes, axes.T, state.energy(level), np.nan
        predictions, ran = state.predictions[state.ran], state.ran

    realizations, coef = move(prior, members, left, right, ran)
    result = EnsembleSolution(
        coef, 0.0, objective, gap, status, realizations, predictions, members[ran],
        misfit=float(np.sqrt(np.mean(errors.whiten(predictions - data) ** 2)) / level),
        noise=float(level) if noise is None else noise,
        failures=tuple(runner.failures), iterations=iterations, n_runs=runner.count,
    )  # fmt: skip
    _warn(result, len(prior), errors, is_function)
    return result


def _as_prior(prior: Any) -> np.ndarray:
    prior = checks.as_floats(prior, "prior", keep=(np.float32,))
    if prior.ndim != 2 or not (2 <= len(prior) <= _MOST_MEMBERS and prior.size):
        raise ValueError(
            f"prior has shape {prior.shape}, but must have a row for each of 2 to "
            f"{_MOST_MEMBERS} members, and a column for each parameter"
        )
    return prior


def _update(
    predictions: np.ndarray, data: np.ndarray, noise: Noise, axes: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, float, float, float]:
    """The closed form, as two factors for `move`; the noise level; the objective; and the gap."""
    root, slopes = np.sqrt(len(predictions) - 1), predictions - predictions[0]
    slopes -= (centre := slopes.mean(axis=0))
    slopes = noise.whiten(slopes if axes is None else axes @ (axes.T @ slopes)) / root
    model = Linearized(slopes, noise.whiten(predictions[0] - data + centre))
    level = noise.level(model)
    means, precisions = model.posterior(level)
    z, right = model.axes @ means, (model.axes - model.axes.mean(axis=0)).T
    left = model.axes * (precisions**-0.5 - 1) + means / root
    return left, right, level, model.objective(z, level), model.gap(z, level)


def _summary(failures: Any) -> str:
    first = failures[0]
    return (
        f"{len(failures)} forward runs failed. The first was member {first.member} in iteration "
        f"{first.iteration}: {first.reason}"
    )


def _warn(result: EnsembleSolution, count: int, noise: Noise, is_function: bool) -> None:
    low, _, high = noise.quantiles
    if high > _VAGUE * low:
        message = f"These data place the noise only between {low:.2g} and {high:.2g}; pass `noise`."
        warnings.warn(message, stacklevel=3)
    if result.failures:
        kept = f"{len(result.members)} of {count} members are kept; see `failures`."
        warnings.warn(f"{kept} {_summary(result.failures)}", stacklevel=3)
    if is_function and result.status == "max_iter":
        message = f"The objective was still changing after max_iter={result.iterations} iterations."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    elif is_function and result.misfit > _POOR_MATCH:
        warnings.warn(
            f"The realizations miss the data by {result.misfit:.3g} times the noise, so their "
            "spread is not to be trusted. Try more members, a wider prior or a larger noise.",
            ConvergenceWarning,
            stacklevel=3,
        )
