"""Applying the model of a result folder to a new table."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

import wellposed as wp
from wellposed import checks
from wellposed.estimators.base import NamedMatrix
from wellposed.io.reading.names import counted
from wellposed.io.results import read_json, signed_columns
from wellposed.io.table import Table
from wellposed.study.base import Sheet
from wellposed.study.cohort import as_categories, as_numbers
from wellposed.study.plausibility import check_scale, check_transformable


def predict_table(
    folder: Path, data: Path, reading: dict[str, Any], mu: float | None, force: bool
) -> tuple[Sheet, list[str]]:
    """The predictions, and notes. `reading` holds options of `read_table`."""
    is_signature, model = read_json(folder, "summary")["command"] == "select", wp.load(folder)
    if mu is not None and not is_signature:
        raise ValueError("--mu applies to a result of select, not of fit")
    columns = model.get_list(mu).columns if is_signature else model.used_columns()
    table = _read(data, model, reading)
    X = NamedMatrix(table.X, table.features)
    notes = table.notes + (
        check_transformable(X, table.samples, "counts") if model.preprocess == "counts" else []
    )
    values = model.transformed(X, columns)
    notes += _check_used(table, values, model, columns)
    if not force:
        check_scale(values, model.means_[columns], model.deviations_[columns])
    covariates = {
        each.name: as_categories(table.columns[each.name])
        if each.levels
        else as_numbers(table, each.name)
        for each in model.covariates_
    }
    options: dict[str, Any] = {"covariates": covariates}
    if is_signature:
        options["mu"] = mu
        notes.append(f"Used the list at mu = {model.get_list(mu).mu:g}, of size {len(columns)}.")

    predicted = model.predict(X, **options)
    header, parts = ["sample", "predicted"], [table.samples, predicted]
    if hasattr(model, "classes_"):
        classes = model.classes_.tolist()
        header += signed_columns("score", classes)
        parts += list(np.atleast_2d(model.decision_function(X, **options).T))
    if hasattr(model, "predict_proba"):
        probabilities = model.predict_proba(X, **options)
        header += [f"probability_{name}" for name in classes]
        parts += list(probabilities.T)
    return (header, [list(row) for row in zip(*parts)]), notes


def _read(data: Path, model: Any, reading: dict[str, Any]) -> Table:
    covariates = [each.name for each in model.covariates_]
    try:
        return wp.read_table(data, features=model.feature_names_in_, keep=covariates, **reading)
    except ValueError as error:
        if not any(repr(name) in str(error) for name in covariates):
            raise
        raise ValueError(
            f"{error}\nThe model needs its covariates, in the table or in --samples."
        ) from None


def _check_used(table: Table, values: Any, model: Any, columns: np.ndarray) -> list[str]:
    """Gaps take the training means, but a sample with nothing else is an error."""
    used = model.feature_names_in_[columns]
    extra = set(table.features) - set(model.feature_names_in_)
    if repeated := [name for name in used if f"{name}#2" in extra]:
        raise ValueError(
            f"the table has these features of the model twice: {checks.some(repeated)}"
        )
    missing = sparse.coo_array(values != values)  # NaN, in dense or sparse storage
    if not missing.nnz:
        return []
    if (empty := np.flatnonzero(np.bincount(missing.row) == len(used))).size:
        names = checks.some(table.samples[row] for row in empty)
        raise ValueError(f"these samples have no value for any of the model's features: {names}")
    names = checks.some(used[np.unique(missing.col)])
    return [f"Filled {counted(missing.nnz, 'missing value')} with the training mean, in {names}."]
