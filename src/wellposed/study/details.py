"""The per-feature and plotted data of a signature, as plain lists and dicts."""

from typing import Any

import numpy as np
from sklearn.base import clone

from wellposed.assessment.results import Assessment
from wellposed.io.results import annotation_names, leading_lines
from wellposed.signature.estimators import Signature
from wellposed.signature.training import Training
from wellposed.solvers.grid import geometric_grid
from wellposed.solvers.points import stack
from wellposed.study.base import PATH_LINES, Sheet
from wellposed.study.cohort import Cohort

_HEAT_MAP_FEATURES, _HEAT_MAP_SAMPLES = 60, 300


def collect(
    model: Signature,
    assessment: Assessment,
    train: Cohort,
    annotations: dict[str, dict[str, str]],
) -> dict[str, Any]:
    data = clone(model).prepare(train.X, train.y, train.groups, train.covariates)
    training = Training(data, np.arange(len(train.y)))
    features = _features(model, assessment, training, annotations)
    curve = model.curve_
    return {
        "features": features,
        "ranked_frequency": _ranked_frequency(assessment),
        "curve": curve and {"ridges": model.settings().ridges} | vars(curve),
        "path": _path(model, training),
        "heat_map": _heat_map(features, training, train),
    }


def _ranked_frequency(assessment: Assessment) -> dict[str, Any] | None:
    """The highest selection frequencies at the smallest mu, and their quantiles when shuffled."""
    if assessment.frequency is None or (null := assessment.null_top_frequency) is None:
        return None
    low, high = np.quantile(null[:, 0], [0.05, 0.95], axis=0)
    return {"true": np.sort(assessment.frequency[0])[::-1][: len(low)], "low": low, "high": high}


def _features(
    model: Signature,
    assessment: Assessment,
    training: Training,
    annotations: dict[str, dict[str, str]],
) -> list[dict[str, Any]]:
    """Those in any list or stable, by first list and then by selection frequency."""
    names, stability, joined = model.feature_names_in_, assessment.stability, model.companions_
    frequency, null = assessment.frequency, assessment.null_frequency
    assert frequency is not None
    anchors = {
        column: (names[anchor], r)
        for column, anchor, r in zip(joined.columns, joined.anchors, joined.correlations)
    }
    coefs = [dict(zip(each.columns, each.coef.T)) for each in model.lists_]
    features = []
    for column in sorted(set(stability.columns if stability else ()).union(*coefs)):
        anchor, correlation = anchors.get(column, (None, None))
        feature = {
            "name": names[column],
            "column": column,
            "annotation": annotations.get(names[column], {}),
            "first_list": next((place for place, each in enumerate(coefs) if column in each), None),
            "coefs": [each.get(column) for each in coefs],
            "deviation": model.deviations_[column],
            "frequency": frequency[:, column],
            "null_frequency": None if null is None else null[:, column],
            "stability": stability and stability.frequency[column],
            "anchor": anchor,
            "correlation": correlation,
        }
        features.append(feature)

    def rank(feature: dict[str, Any]) -> tuple[int, float]:
        first = feature["first_list"]
        return (len(coefs), 0.0) if first is None else (first, -feature["frequency"][first])

    return sorted(features, key=rank)


def _path(model: Signature, training: Training) -> dict[str, Any]:
    """Stage I's coefficients on all training samples, down to a little past the chosen tau."""
    taus = geometric_grid(model.tau_max_, 60, min(model.tau_ / model.tau_max_ / 2, 0.2) or 1e-4)
    taus = np.union1d(taus, [model.tau_])[::-1]
    paths = [
        stack(points, model.n_features_in_)
        for points in training.solve(taus, np.full(len(taus), model.lists_[0].mu))
    ]
    columns = np.concatenate([columns for columns, _ in paths])
    outputs = np.arange(len(paths)).repeat([len(columns) for columns, _ in paths])
    lines = np.vstack([coefs[:, 0].T for _, coefs in paths]) * training.view.norms[columns, None]
    sizes = np.abs(lines)
    largest = leading_lines(sizes.max(axis=1), sizes[:, taus == model.tau_][:, 0], PATH_LINES)
    return {
        "grid": taus,
        "features": model.feature_names_in_[columns[largest]],
        "outputs": outputs[largest],
        "coefs": lines[largest],
    }


def _heat_map(features: list[dict[str, Any]], training: Training, train: Cohort) -> dict[str, Any]:
    shown, view = features[:_HEAT_MAP_FEATURES], training.plain
    columns = np.array([feature["column"] for feature in shown])
    count = min(len(train.y), _HEAT_MAP_SAMPLES)
    ranks = np.linspace(0, len(train.y) - 1, count).round().astype(int)
    rows = np.argsort(train.y, kind="stable")[ranks]
    values = view.gather(columns)[:, rows] / view.root_weights[rows] / view.norms[columns, None]
    return {
        "features": [feature["name"] for feature in shown],
        "targets": train.y[rows],
        "values": values.round(2),
    }


def spreadsheets(
    mus: list[float], features: list[dict[str, Any]], coefficients: list[str]
) -> dict[str, Sheet]:
    """`lists.csv` and `features.csv`. `coefficients` are the names of those columns."""
    extra = annotation_names(features)

    def named(feature: dict[str, Any]) -> list[str]:
        return [feature["name"], *(feature["annotation"].get(name, "") for name in extra)]

    lists = [
        [
            mu,
            *named(each),
            *each["coefs"][place],
            each["frequency"][place],
            None if each["null_frequency"] is None else each["null_frequency"][place],
        ]
        for place, mu in enumerate(mus)
        for each in features
        if each["coefs"][place] is not None
    ]
    by_feature = [
        [
            *named(each),
            None if each["first_list"] is None else mus[each["first_list"]],
            each["stability"],
            each["anchor"],
            each["correlation"],
            *each["frequency"],
        ]
        for each in features
    ]
    frequencies = [f"frequency_mu_{mu:g}" for mu in mus]
    return {
        "lists": (
            ["mu", "feature", *extra, *coefficients, "frequency", "shuffled_frequency"],
            lists,
        ),
        "features": (
            ["feature", *extra, "first_mu", "stability", "joins", "correlation", *frequencies],
            by_feature,
        ),
    }
