"""A signature study: fit the lists, assess the procedure, and write the result folder."""

import platform
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

import wellposed as wp
from wellposed import checks
from wellposed.assessment.results import Assessment
from wellposed.io.results import write_csv, write_json
from wellposed.signature.estimators import Signature
from wellposed.signature.preprocessing import RULES
from wellposed.study import details
from wellposed.study.cohort import Cohort, Source, read_cohorts

_LIBRARIES = ("numpy", "scipy", "numba", "scikit-learn")


class Study:
    """Made in steps, so that a caller can show each: `Study(...)`, `run`, then `write`."""

    model: Signature
    assessment: Assessment

    def __init__(
        self, source: Source, parameters: dict[str, Any], protocol: dict[str, Any]
    ) -> None:
        """`parameters` are the estimator's, and `protocol` those of `assess`."""
        self.source, self.protocol = source, protocol
        self.notes: list[str] = []
        self.train, self.test = read_cohorts(source, self.notes)
        kind = wp.SignatureClassifier if self.train.has_classes else wp.SignatureRegressor
        self.model = kind(**parameters)
        self.model.settings()
        for cohort in filter(None, (self.train, self.test)):
            _check_values(cohort, self.model.preprocess)
        self.notes += _value_notes(self.train, self.model.preprocess)

    def run(self, progress: Callable[[int, int], None]) -> None:
        train, model = self.train, self.model
        options = {"groups": train.groups, "covariates": train.covariates}
        model.fit(train.X, train.y, **options)
        if not len(model.lists_[-1].columns):
            cause = (
                f"--tau must be below {model.tau_max_:.3g}"
                if model.tau_max_
                else "none varies with the target"
            )
            raise ValueError(f"no feature is selected: {cause}")
        self.assessment = wp.assess(
            model, train.X, train.y, progress=progress, **options, **self.protocol
        )
        self.notes += self._result_notes()

    def _result_notes(self) -> list[str]:
        notes, model, curve = [], self.model, self.model.curve_
        if curve is not None and len(curve.grid) > 1 and curve.best[0] == len(curve.grid) - 1:
            notes.append("The chosen tau is the smallest that was tried.")
        if self.assessment.folds < self.protocol["folds"]:
            notes.append(f"There were enough samples for {self.assessment.folds} outer folds only.")
        selected = {name for each in model.lists_ for name in model.features(each.mu)}
        if controls := sorted(name for name in selected if name.startswith(("AFFX", "ERCC-"))):
            notes.append(
                f"Control probes were selected, which hints at a technical effect: "
                f"{checks.some(controls)}."
            )
        return notes

    def summary(self) -> dict[str, Any]:
        model, assessment, train, test = self.model, self.assessment, self.train, self.test
        classes, counts = np.unique(train.y, return_counts=True)
        n_test = len(test.y) if test else 0
        return {
            "verdict": assessment.verdict,
            "beats_shuffled": assessment.beats_shuffled,
            "p_value": assessment.p_value,
            "n_samples": len(train.y) + n_test,
            "n_train": len(train.y),
            "n_test": n_test,
            "n_features": model.n_features_in_,
            "n_missing": sum(
                int(np.isnan(each.stored_values).sum()) for each in filter(None, (train, test))
            ),
            "n_groups": None if train.groups is None else len(set(train.groups)),
            "classes": dict(zip(classes.tolist(), counts.tolist())) if train.has_classes else None,
            "positive": assessment.positive,
            "error_name": assessment.error_name,
            "tau": model.tau_,
            "tau_max": model.tau_max_,
            "ridge": model.ridge_,
            "lists": [self._list_summary(place) for place in range(len(model.lists_))],
            "stability": self._stability_summary(),
            "notes": self.notes,
            "input": self.source.describe(),
            "parameters": model.get_params(),
            "preprocessing": RULES.get(model.preprocess or ""),
            "protocol": {
                **{name: value for name, value in self.protocol.items() if name != "n_jobs"},
                "folds": assessment.folds,
                "shuffled_unit": assessment.shuffled_unit,
            },
            "versions": {"wellposed": wp.__version__, "Python": platform.python_version()}
            | {name: version(name) for name in _LIBRARIES},
        }

    def _list_summary(self, place: int) -> dict[str, Any]:
        chosen, assessment, test = self.model.lists_[place], self.assessment, self.test
        errors = assessment.metrics[assessment.error_name][:, place]
        entry = {
            "mu": chosen.mu,
            "size": len(chosen.columns),
            "contained_in_next": chosen.contained_in_next,
            "cv_error": errors.mean(),
            "cv_error_range": [errors.min(), errors.max()],
            "p_value": None if assessment.p_values is None else assessment.p_values[place],
            **{name: values[:, place].mean() for name, values in assessment.metrics.items()},
            "gap": chosen.gap,
        }
        if test:
            predicted = self.model.predict(test.X, chosen.mu, test.covariates)
            if test.has_classes:
                entry["test_errors"] = np.count_nonzero(predicted != test.y)
            else:
                entry["test_rmse"] = np.sqrt(np.mean((predicted - test.y) ** 2))
        return entry | {"features": self.model.features(chosen.mu)}

    def _stability_summary(self) -> dict[str, Any] | None:
        if (stability := self.assessment.stability) is None:
            return None
        return {
            "features": self.model.feature_names_in_[stability.columns],
            "threshold": stability.threshold,
            "expected_false_at_most": stability.false_selections,
            "halves": stability.halves,
            "mean_size": stability.mean_size,
        }

    def write(self, folder: Path, annotations: dict[str, dict[str, str]]) -> None:
        """Everything but the report, which is drawn from these files."""
        content = details.collect(self.model, self.assessment, self.train, self.test, annotations)
        write_json(folder, "summary", self.summary())
        write_json(folder, "details", content)
        wp.save(self.model, folder / "model.npz")
        for name, (header, rows) in details.spreadsheets(self.model, content).items():
            write_csv(folder / f"{name}.csv", header, rows)


def _check_values(cohort: Cohort, rule: str | None) -> None:
    values = cohort.stored_values
    negative = rule is not None and (values < 0).any()
    if negative and rule == "counts":
        row, column = (place[0] for place in (cohort.X.values < 0).nonzero())
        place = f"{cohort.X.columns[column]!r} of sample {cohort.samples[row]!r}"
        raise ValueError(f"--counts needs counts, but {place} is negative")
    if negative and np.nanmax(values) < 50:
        raise ValueError(
            f"--log would erase the {np.mean(values < 0):.0%} of values that are negative. With "
            f"a largest value of {np.nanmax(values):.3g} these data look logged; leave it out"
        )


def _value_notes(cohort: Cohort, rule: str | None) -> list[str]:
    values = cohort.stored_values
    if rule == "log" and (count := np.count_nonzero(values < 0)):
        return [
            f"{count:,} negative values ({count / np.prod(cohort.X.values.shape):.0%}) "
            "were set to zero before the log."
        ]
    return []
