"""`assess`: rerun a whole procedure inside outer folds, on true and on shuffled targets."""

import os
from collections.abc import Callable
from itertools import islice
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import has_fit_parameter

from wellposed import checks
from wellposed.assessment.checkpoint import Checkpoint, fingerprint
from wellposed.assessment.metrics import measure
from wellposed.assessment.parallel import Job, run_jobs
from wellposed.assessment.procedures import EstimatorProcedure, Procedure, SignatureProcedure
from wellposed.assessment.resampling import (
    Repeat,
    check_enough,
    decide,
    run_halves,
    run_repeat,
    shuffled_unit,
)
from wellposed.assessment.results import Assessment, Stability
from wellposed.designs import Design
from wellposed.designs.blocked import as_blocked
from wellposed.devices import fetch
from wellposed.estimators.base import random_generator, read_classes, read_groups, read_numbers
from wellposed.estimators.covariates import as_columns
from wellposed.signature.estimators import Signature
from wellposed.tuning.folds import Sampling

_RANKS = 50  # of the most frequent features that are kept for each permutation
_STABLE = 0.6  # the frequency from which a feature counts as stable


def assess(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    covariates: Any = None,
    folds: int = 5,
    repeats: int = 3,
    permutations: int = 99,
    stability_pairs: int = 50,
    positive: Any = None,
    random_state: Any = 0,
    n_jobs: int = -1,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Assessment:
    """Estimate an estimator's error by repeated nested cross-validation, and test it by shuffling.

    Everything that `estimator.fit` does happens inside each outer fold. Pass X as measured: a
    feature chosen beforehand by looking at y makes any estimate too good.

    Parameters
    ----------
    groups : a patient or batch for each sample. A group is never split between folds. Groups with
        one target are shuffled whole, and the samples of any other within it. An inner `cv` that
        is a number or None keeps them whole too, also in a search or a pipeline.
    covariates : for a signature or a `TableModel`. They are shuffled along with y, so the test
        asks whether X adds anything to them.
    folds, repeats : of the outer loop. Folds are fewer if the smallest class is.
    permutations : each reruns all repeats. 0 skips the test.
    stability_pairs : pairs of half samples for stability selection. 0 skips it.
    positive : which of two classes sensitivity refers to; by default the last in sorted order.
    random_state : seeds every split and shuffle, those inside the estimator too.
    n_jobs : processes, or -1 for all cores. An active Dask client is used instead. The result
        depends on neither.
    checkpoint : a folder that keeps finished work. The same call then goes on from there, also
        with more permutations or repeats; any other call is refused.
    progress : called with the number of tasks done and their total.

    Examples
    --------
    >>> import numpy as np, wellposed as wp
    >>> X, y = np.random.default_rng(0).normal(size=(40, 300)), np.repeat(["a", "b"], 20)
    >>> X[20:, :5] += 2
    >>> result = wp.assess(wp.SignatureClassifier(), X, y, repeats=1, permutations=19)
    >>> result.p_value, bool(result.errors.max() < 0.15)
    (0.05, True)
    """
    folds, repeats = checks.as_count(folds, "folds", 2), checks.as_count(repeats, "repeats", 1)
    permutations = checks.as_count(permutations, "permutations", 0)
    pairs = checks.as_count(stability_pairs, "stability_pairs", 0)
    if n_jobs != -1:
        checks.as_count(n_jobs, "n_jobs", 1)
    X, y, groups = as_blocked(X) or X, fetch(y), fetch(groups)
    procedure = _procedure(estimator, X, y, groups, covariates)
    names, p = procedure.sampling.class_names, procedure.n_features
    place = _place_of_positive(names, positive)
    available = check_enough(procedure.sampling, len(procedure.y), folds)
    if available < 4 and procedure.mus is None:  # a half sample is too small to tune on
        pairs = 0

    seed = int(random_generator(random_state).integers(2**63))
    limit = max(1, int(np.sqrt((2 * _STABLE - 1) * p)))  # allows about one false selection
    jobs = [
        Job(f"labelling-{labelling}-{repeat}", run_repeat, (folds, seed, labelling, repeat))
        for labelling in range(1 + permutations)
        for repeat in range(repeats)
    ]
    jobs += [Job(f"halves-{pair}", run_halves, (limit, seed, pair)) for pair in range(pairs)]
    kept = None
    if checkpoint is not None:
        kept = Checkpoint(checkpoint, fingerprint(estimator, X, y, groups, covariates, folds, seed))
    results = run_jobs(procedure, jobs, n_jobs, kept, progress)

    true: list[Repeat] = list(islice(results, repeats))
    selects, models = bool(true[0].supports[0]), len(true[0].errors)
    null_errors = np.empty((permutations, models))
    null_top = np.empty((permutations, models, min(p, _RANKS)))
    null_frequency = np.zeros((models, p))
    for labelling in range(permutations):
        shuffled = list(islice(results, repeats))
        null_errors[labelling] = np.mean([repeat.errors for repeat in shuffled], axis=0)
        if selects:
            frequency = _frequency(shuffled, p)
            null_top[labelling] = np.sort(frequency)[:, : -_RANKS - 1 : -1]
            null_frequency += frequency / permutations
    shortlists = [shortlist for pair in results for shortlist in pair]

    scores, y = np.array([repeat.scores for repeat in true]), procedure.y
    error_name = "rmse" if names is None else "balanced_error"
    measures = [
        [measure(y, each, names is not None, place) for each in repeat] for repeat in scores
    ]
    metrics = {error_name: np.array([repeat.errors for repeat in true])}
    metrics |= {
        name: np.array([[each[name] for each in row] for row in measures])
        for name in measures[0][0]
    }
    losses = (scores[:, :, 0] - y) ** 2 if names is None else decide(scores) != y
    sizes = np.array([list(map(len, fold)) for repeat in true for fold in repeat.supports])
    return Assessment(
        mus=procedure.mus,
        classes=names,
        positive=None if names is None or place is None else names[place],
        folds=len(true[0].supports),
        error_name=error_name,
        metrics=metrics,
        null_errors=null_errors,
        shuffled_unit=shuffled_unit(procedure),
        scores=scores,
        sample_errors=losses.mean(axis=0) ** (0.5 if names is None else 1),
        sizes=sizes if selects else None,
        frequency=_frequency(true, p) if selects else None,
        null_frequency=null_frequency if selects and permutations else None,
        null_top_frequency=null_top if selects and permutations else None,
        stability=_stability(shortlists, p) if selects and shortlists else None,
    )


def _procedure(estimator: Any, X: Any, y: Any, groups: Any, covariates: Any) -> Procedure:
    estimator = clone(estimator)
    if isinstance(estimator, Signature):
        return SignatureProcedure(estimator.prepare(X, y, groups, covariates), estimator.settings())
    if covariates is not None and not has_fit_parameter(estimator, "covariates"):
        raise ValueError("this estimator takes no covariates: wrap it in a TableModel")
    if not (hasattr(X, "columns") or isinstance(X, Design)):
        X = sparse.csr_array(X) if sparse.issparse(X) else np.asarray(X)
    n = X.shape[0]
    sampling = Sampling(groups=read_groups(groups, n))
    if is_classifier(estimator):
        names, y = read_classes(y, n)
        sampling = sampling._replace(classes=y, class_names=names)
    else:
        y = read_numbers(y, n)
    return EstimatorProcedure(estimator, X, y, sampling, as_columns(covariates))


def _place_of_positive(names: np.ndarray | None, positive: Any) -> int | None:
    if names is None or len(names) > 2:
        if positive is not None:
            raise ValueError("a positive class can be named only when there are two classes")
        return None
    if positive is not None and positive not in names.tolist():
        raise ValueError(f"the positive class {positive!r} is not one of {checks.some(names)}")
    return 1 if positive is None else names.tolist().index(positive)


def _share(supports: Any, n_features: int) -> np.ndarray:
    return np.bincount(np.concatenate(supports), minlength=n_features) / len(supports)


def _frequency(repeats: list[Repeat], n_features: int) -> np.ndarray:
    by_model = zip(*(fold for repeat in repeats for fold in repeat.supports))
    return np.array([_share(supports, n_features) for supports in by_model])


def _stability(shortlists: list[np.ndarray], n_features: int) -> Stability:
    mean_size = float(np.mean(list(map(len, shortlists))))
    return Stability(_share(shortlists, n_features), _STABLE, mean_size, len(shortlists))
