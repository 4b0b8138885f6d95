"""Checks for data that would run without error and give a wrong answer."""

from typing import Any

import numpy as np
from scipy import sparse

from wellposed import checks
from wellposed.designs.blocked import Blocked
from wellposed.estimators.base import NamedMatrix
from wellposed.io.reading.names import counted
from wellposed.study.cohort import Cohort


def check_transformable(X: NamedMatrix, samples: list[str], rule: str | None) -> list[str]:
    """Raise if the log or count transform does not suit these values. Returns notes."""
    if rule is None:
        return []
    if isinstance(X.values, Blocked):
        raise ValueError(f"--{rule} needs the data in memory; store them transformed instead")
    values = X.stored_values
    negatives = int(np.count_nonzero(values < 0))
    share = f"{negatives / np.prod(X.values.shape):.0%}"
    if rule == "counts":
        if negatives:
            row, column = (place[0] for place in (X.values < 0).nonzero())
            raise ValueError(
                f"--counts needs counts, "
                f"but {X.columns[column]!r} of sample {samples[row]!r} is negative"
            )
        if (empty := np.flatnonzero((X.values > 0).sum(axis=1) == 0)).size:
            raise ValueError(
                f"these samples have no counts: {checks.some(samples[row] for row in empty)}"
            )
        if np.nanmax(values) < 50 and (values % 1 > 0).any():
            return ["The values are small and fractional, so they may not be counts."]
    if negatives and np.nanmax(values) < 50:
        raise ValueError(
            f"--log would erase the {share} of values that are negative. With a largest value of "
            f"{np.nanmax(values):.3g}, these data look logged already"
        )
    if negatives:
        return [f"Set {counted(negatives, 'negative value')} ({share}) to zero before the log."]
    return []


def check_not_given_away(cohort: Cohort) -> None:
    """Refuse a feature that is the class under another name, unless chance could explain it."""
    X = cohort.X.values
    (_, first, classes) = np.unique(cohort.y, return_index=True, return_inverse=True)
    counts = np.bincount(classes)
    log_chance = counts @ np.log(counts / counts.sum()) + np.log(X.shape[1])
    if not cohort.has_classes or sparse.issparse(X) or log_chance > -12 or counts.min() < 3:
        return
    if isinstance(X, Blocked):
        views = [X.view(1.0 * (classes == each), True, False) for each in range(len(counts))]
        codes = np.sort([view.means for view in views], axis=0)
        is_level = ~np.any([view.norms for view in views], axis=0)
        columns = np.flatnonzero(is_level & (codes[1:] > codes[:-1]).all(axis=0))
    else:
        codes = np.sort(X[first], axis=0)
        columns = np.flatnonzero((codes[1:] > codes[:-1]).all(axis=0))
        for row, model in enumerate(first[classes]):
            columns = columns[X[row, columns] == X[model, columns]]
    if columns.size:
        names = checks.some(cohort.X.columns[column] for column in columns)
        raise ValueError(f"{names} is just a code for the class; leave it out with --drop")


def check_scale(X: Any, means: np.ndarray, deviations: np.ndarray) -> None:
    """Refuse new samples whose transformed features are far from the training ones."""
    if sparse.issparse(X) or not deviations.any():
        return
    distance = np.nanmedian(np.abs(X - means)[:, deviations > 0] / deviations[deviations > 0])
    ratio = np.sqrt(np.nanmean(X**2) / np.mean(means**2 + deviations**2))
    if distance > 6:
        found = f"lie typically {distance:.0f} standard deviations from the training means"
    elif X.size >= 100 and not 0.2 < ratio < 5:
        found = f"are {ratio:.2g} times the size of the training values"
    else:
        return
    raise ValueError(
        f"the new values {found}. Give them on the scale of the original table, or add --force"
    )
