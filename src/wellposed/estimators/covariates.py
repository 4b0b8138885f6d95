"""Covariates that are always in the model: numbers as they are, categories as indicators."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from wellposed import checks
from wellposed.devices import fetch


@dataclass(frozen=True)
class Covariate:
    name: str
    levels: tuple[str, ...] | None  # None for a number

    @property
    def labels(self) -> list[str]:
        """The names of its encoded columns."""
        return (
            [self.name] if self.levels is None else [f"{self.name}={each}" for each in self.levels]
        )


def as_columns(table: Any) -> dict[str, np.ndarray]:
    """A frame, a dict of columns or an array, as named columns of floats or of text."""
    if table is None:
        return {}
    if not (isinstance(table, Mapping) or hasattr(table, "columns")):
        array = np.asarray(fetch(table), dtype=object)
        table = dict(enumerate(array.reshape(len(array), -1).T))
    columns = {}
    for name in getattr(table, "columns", table):
        column = table[name]
        values = np.asarray(fetch(column), dtype=object)
        missing = checks.missing_labels(values)
        declared = "categor" in str(getattr(column, "dtype", "")).lower()
        if declared or any(isinstance(value, str) for value in values[~missing]):
            columns[str(name)] = _spelled(values, missing)
        else:
            columns[str(name)] = np.where(missing, np.nan, values).astype(float)
    return columns


def _spelled(categories: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """As text, with 1.0 spelled like 1: a single gap turns a column of integers into floats."""
    words = [f"{each:.15g}" if isinstance(each, float) else str(each) for each in categories]
    return np.where(missing, "", np.array(words, dtype=str))


def describe(table: Any) -> list[Covariate]:
    """Columns of text, and those that a frame declares categorical, are categories."""
    return [
        Covariate(
            name, tuple(sorted(set(values.tolist()) - {""})) if values.dtype.kind == "U" else None
        )
        for name, values in as_columns(table).items()
    ]


def encode(table: Any, covariates: list[Covariate], n_samples: int) -> np.ndarray:
    """One row for each sample. Missing values and unknown categories become NaN."""
    columns, blocks = as_columns(table), [np.empty((n_samples, 0))]
    if columns and not covariates:
        raise ValueError("covariates were given, but the model was fitted without any")
    for covariate in covariates:
        name = f"covariate {covariate.name!r}"
        if covariate.name not in columns:
            raise ValueError(f"the model needs the {name}")
        values = columns[covariate.name]
        checks.check_length(values, name, n_samples)
        if covariate.levels is None:
            values = checks.as_floats(values, name)
            checks.reject(np.isinf(values), values, name, "finite")
            blocks.append(values[:, None])
            continue
        if values.dtype.kind == "f":  # category codes that arrive as plain numbers
            values = _spelled(values, np.isnan(values))
        indicators = values[:, None] == np.array(covariate.levels, dtype=str)
        known = indicators.any(axis=1)
        if unknown := sorted(set(values[~known].tolist()) - {""}):
            message = f"{name} has new categories, given the average effect: {checks.some(unknown)}"
            warnings.warn(message, stacklevel=2)
        blocks.append(np.where(known[:, None], indicators, np.nan))
    return np.hstack(blocks)
