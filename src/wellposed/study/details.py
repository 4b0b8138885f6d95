"""The per-feature, per-sample and plotted data of a study, as plain lists and dicts."""

from typing import Any

import numpy as np
from sklearn.base import clone

from wellposed.assessment.resampling import decide
from wellposed.assessment.results import Assessment
from wellposed.signature.estimators import Signature
from wellposed.signature.training import Training
from wellposed.solvers.grid import geometric_grid
from wellposed.solvers.points import stack
from wellposed.study.cohort import Cohort

_HEAT_MAP_FEATURES, _HEAT_MAP_SAMPLES, _PATH_LINES = 60, 300, 150


def collect(
    model: Signature,
    assessment: Assessment,
    train: Cohort,
    test: Cohort | None,
    annotations: dict[str, dict[str, str]],
) -> dict[str, Any]:
    data = clone(model).prepare(train.X, train.y, train.groups, train.covariates)
    training = Training(data, np.arange(len(train.y)))
    features = _features(model, assessment, training, annotations)
    curve = model.curve_
    return {
        "outputs": _outputs(model),
        "features": features,
        "samples": _held_out(assessment, train) + (_tested(model, test) if test else []),
        "errors": assessment.metrics[assessment.error_name],
        "sizes": assessment.sizes,
        "null_errors": assessment.null_errors,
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


def _outputs(model: Signature) -> list[str]:
    """What each row of coefficients scores."""
    classes = getattr(model, "classes_", np.array([""])).tolist()
    return classes[-1:] if len(classes) == 2 else classes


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
        features.append({
            "name": names[column],
            "column": column,
            "annotation": annotations.get(names[column], {}),
            "first_list": next((place for place, each in enumerate(coefs) if column in each), None),
            "coefs": [each.get(column) for each in coefs],
            "deviation": training.view.norms[column] * training.view.scales[column],
            "frequency": frequency[:, column],
            "null_frequency": None if null is None else null[:, column],
            "stability": stability and stability.frequency[column],
            "anchor": anchor,
            "correlation": correlation,
        })  # fmt: skip

    def rank(feature: dict[str, Any]) -> tuple[int, float]:
        first = feature["first_list"]
        return (len(coefs), 0.0) if first is None else (first, -feature["frequency"][first])

    return sorted(features, key=rank)


def _samples(
    cohort: Cohort, role: str, scores: np.ndarray, errors: np.ndarray, classes: np.ndarray | None
) -> list[dict[str, Any]]:
    """`scores` are by mu, output and sample, and `errors` by mu and sample."""
    predicted = scores[:, 0] if classes is None else classes[decide(scores)]
    return [
        {
            "name": name,
            "set": role,
            "target": cohort.y[row],
            "predicted": predicted[:, row],
            "scores": scores[:, :, row],
            "errors": errors[:, row],
        }
        for row, name in enumerate(cohort.samples)
    ]


def _held_out(assessment: Assessment, train: Cohort) -> list[dict[str, Any]]:
    return _samples(
        train, "train", assessment.scores.mean(axis=0), assessment.sample_errors, assessment.classes
    )


def _tested(model: Signature, test: Cohort) -> list[dict[str, Any]]:
    classes = getattr(model, "classes_", None)
    scores = np.array([model.scores(test.X, each.mu, test.covariates).T for each in model.lists_])
    errors = (
        np.abs(scores[:, 0] - test.y)
        if classes is None
        else 1.0 * (classes[decide(scores)] != test.y)
    )
    return _samples(test, "test", scores, errors, classes)


def _path(model: Signature, training: Training) -> dict[str, Any]:
    """Stage I's coefficients on all training samples, down to a little past the chosen tau."""
    taus = geometric_grid(model.tau_max_, 60, min(max(model.tau_ / model.tau_max_ / 2, 1e-4), 0.2))
    paths = [
        stack(points, model.n_features_in_) for points in training.solve(taus, np.full(len(taus), model.lists_[0].mu))
    ]
    columns = np.concatenate([columns for columns, _ in paths])
    lines = np.vstack([coefs[:, 0].T for _, coefs in paths]) * training.view.norms[columns, None]
    largest = np.argsort(-np.abs(lines).max(axis=1), kind="stable")[:_PATH_LINES]
    return {
        "taus": taus,
        "features": model.feature_names_in_[columns[largest]],
        "coefs": lines[largest],
    }


def _heat_map(features: list[dict[str, Any]], training: Training, train: Cohort) -> dict[str, Any]:
    shown, view = features[:_HEAT_MAP_FEATURES], training.plain
    columns = np.array([feature["column"] for feature in shown])
    count = min(len(train.y), _HEAT_MAP_SAMPLES)
    rows = np.argsort(train.y, kind="stable")[
        np.linspace(0, len(train.y) - 1, count).round().astype(int)
    ]
    values = view.gather(columns)[:, rows] / view.root_weights[rows] / view.norms[columns, None]
    return {
        "features": [feature["name"] for feature in shown],
        "targets": train.y[rows],
        "values": values.round(2),
    }


def spreadsheets(
    model: Signature, content: dict[str, Any]
) -> dict[str, tuple[list[str], list[list[Any]]]]:
    """The header and rows of `lists.csv`, `features.csv` and `samples.csv`."""
    mus, features, outputs = (
        [each.mu for each in model.lists_],
        content["features"],
        content["outputs"],
    )
    extra = list(dict.fromkeys(name for feature in features for name in feature["annotation"]))

    def named(feature: dict[str, Any]) -> list[str]:
        return [feature["name"], *(feature["annotation"].get(name, "") for name in extra)]

    def per_output(name: str) -> list[str]:
        return [name] if len(outputs) == 1 else [f"{name}_{output}" for output in outputs]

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
    by_sample = [
        [
            mu,
            each["name"],
            each["set"],
            each["target"],
            each["predicted"][place],
            *each["scores"][place],
            each["errors"][place],
        ]
        for place, mu in enumerate(mus)
        for each in content["samples"]
    ]
    return {
        "lists": (
            [
                "mu",
                "feature",
                *extra,
                *per_output("coefficient"),
                "frequency",
                "shuffled_frequency",
            ],
            lists,
        ),
        "features": (
            [
                "feature",
                *extra,
                "first_mu",
                "stability",
                "joins",
                "correlation",
                *(f"frequency_mu_{mu:g}" for mu in mus),
            ],
            by_feature,
        ),
        "samples": (
            ["mu", "sample", "set", "target", "predicted", *per_output("score"), "error"],
            by_sample,
        ),
    }
