"""Applying the model of a result folder to a new table."""

from pathlib import Path
from typing import Any

import numpy as np

import wellposed as wp
from wellposed import checks
from wellposed.estimators.base import NamedMatrix
from wellposed.io.results import read_json
from wellposed.study.cohort import as_categories, as_numbers


def predict_table(
    folder: Path,
    data: Path,
    samples: Path | None,
    id_column: str | None,
    mu: float | None,
    notes: list[str],
) -> tuple[list[str], list[list[Any]]]:
    """The header and rows of the predictions. Adds to `notes`."""
    read_json(folder, "summary")
    model = wp.load(folder)
    chosen, covariates = model.get_list(mu), model.covariates_
    table = wp.read_table(
        data, samples=samples, id_column=id_column, features=model.feature_names_in_,
        keep=[covariate.name for covariate in covariates],
    )  # fmt: skip
    X = NamedMatrix(table.X, table.features)
    given = {
        each.name: as_categories(table.columns[each.name])
        if each.levels
        else as_numbers(table, each.name)
        for each in covariates
    }
    scores = model.scores(X, mu, given)
    notes += [
        *table.notes,
        f"Used the {len(chosen.columns)} features of the list at mu = {chosen.mu:g}.",
    ]
    notes += _missing_value_notes(table, model.features(mu))
    if not hasattr(model, "classes_"):
        return ["sample", "predicted"], [
            [name, score] for name, (score,) in zip(table.samples, scores)
        ]
    classes, predicted, probabilities = (
        model.classes_,
        model.predict(X, mu, given),
        model.predict_proba(X, mu, given),
    )
    if differing := np.count_nonzero(classes[probabilities.argmax(axis=1)] != predicted):
        notes.append(
            f"For {differing} of the samples another class is the more probable: "
            "predictions treat classes as equally common, probabilities as in the training data."
        )
    score_names = ["score"] if len(classes) == 2 else [f"score_{name}" for name in classes]
    header = ["sample", "predicted", *score_names, *(f"probability_{name}" for name in classes)]
    rows = zip(table.samples, predicted, scores, probabilities)
    return header, [[name, label, *score, *probability] for name, label, score, probability in rows]


def _missing_value_notes(table: Any, used: list[str]) -> list[str]:
    """Gaps take the training means, but a sample with nothing else is an error."""
    places = {name: place for place, name in enumerate(table.features)}
    values = table.X[:, [places[name] for name in used]]
    missing = np.isnan(values if isinstance(values, np.ndarray) else values.toarray())
    if missing.all(axis=1).any():
        empty = checks.some(np.array(table.samples)[missing.all(axis=1)])
        raise ValueError(f"these samples have no value for any of the model's features: {empty}")
    if not missing.any():
        return []
    return [
        f"Filled {missing.sum()} missing values with the training means of "
        f"{checks.some(np.array(used)[missing.any(axis=0)])}."
    ]
