"""What `select` and `fit` share: read, fit, assess, and write the result folder."""

import platform
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

import wellposed as wp
from wellposed.assessment.resampling import check_enough, decide
from wellposed.assessment.results import Assessment
from wellposed.designs.blocked import on_device
from wellposed.devices import Device
from wellposed.estimators.base import NamedMatrix, read_classes, read_groups
from wellposed.estimators.covariates import Covariate
from wellposed.estimators.preprocessing import RULES
from wellposed.io.results import scored, signed_columns, write_csv, write_json
from wellposed.study.cohort import AS_CLASSES, Cohort, Source, read_cohorts
from wellposed.study.models import implied_task
from wellposed.study.plausibility import check_not_given_away, check_transformable
from wellposed.tuning.folds import Sampling

Annotations = dict[str, dict[str, str]]
Sheet = tuple[list[str], list[list[Any]]]  # a header and rows
PATH_LINES = 150
_LIBRARIES = ("numpy", "scipy", "numba", "scikit-learn")


def _contrasts(covariates: list[Covariate], coefs: np.ndarray) -> Iterator[dict[str, Any]]:
    """Beside an intercept, only the differences between a covariate's categories are fixed."""
    encoded = iter(coefs.T)
    for covariate in covariates:
        name, levels = covariate.name, covariate.levels
        own = list(islice(encoded, len(covariate.labels)))
        if levels is None:
            yield {"name": name, "level": None, "reference": None, "coefs": own[0]}
        else:
            for level, coef in zip(levels[1:], own[1:]):
                yield {"name": name, "level": level, "reference": levels[0], "coefs": coef - own[0]}


def _at_references(
    covariates: list[Covariate], coefs: np.ndarray, intercept: np.ndarray
) -> np.ndarray:
    """The intercept that goes with `_contrasts`: it takes in each first category's coefficient."""
    starts = np.cumsum([0, *(len(each.labels) for each in covariates)])
    firsts = [start for start, each in zip(starts, covariates) if each.levels]
    return intercept + coefs[:, firsts].sum(axis=1)


class Study(ABC):
    """Made in steps, so that a caller can show each: `Study(...)`, `run`, then `write`."""

    command: str
    assessment: Assessment

    def __init__(
        self, source: Source, parameters: dict[str, Any], protocol: dict[str, Any]
    ) -> None:
        """`parameters` describe the model, and `protocol` holds the options of `assess`."""
        self.source, self.parameters, self.protocol = source, parameters, protocol
        self.notes: list[str] = []
        task = implied_task(parameters.get("model"), parameters.get("loss"))
        self.train, self.test = read_cohorts(source, self.notes, task)
        self.notes += check_transformable(
            self.train.X, self.train.samples, parameters["preprocess"]
        )
        if self.test:
            check_transformable(self.test.X, self.test.samples, parameters["preprocess"])
        check_not_given_away(self.train)
        protocol["positive"] = self.train.positive_class(protocol["positive"])
        self.model = self._new_model()

    @abstractmethod
    def _new_model(self) -> Any: ...

    @abstractmethod
    def _inspect(self) -> None:
        """Look at the fitted model: add notes, or raise if it is not worth assessing."""

    @abstractmethod
    def _variants(self) -> list[dict[str, Any]]:
        """For each of the assessment's models, the options that make it predict."""

    @abstractmethod
    def _covariate_coefs(self) -> list[np.ndarray]:
        """For each of those models, coefficients by output and encoded covariate."""

    @abstractmethod
    def _intercepts(self) -> list[np.ndarray]:
        """For each of those models, its intercept by output. A kernel model lists none."""

    @abstractmethod
    def _own_summary(self) -> dict[str, Any]:
        """It includes `lists`, with one entry for each model."""

    @abstractmethod
    def _own_details(self, annotations: Annotations) -> tuple[dict[str, Any], dict[str, Sheet]]: ...

    def _check_classes(self) -> None:
        """Refuse a class that is too small to assess, before any time goes into the fit."""
        train, n = self.train, len(self.train.y)
        names, classes = read_classes(train.y, n)
        sampling = Sampling(classes, read_groups(train.groups, n), names)
        try:
            check_enough(sampling, n, self.protocol["folds"])
        except ValueError as error:
            raise ValueError(str(error) + f"\n{AS_CLASSES}" * train.is_coded) from None

    def run(
        self, progress: Callable[[int, int], None], checkpoint: Path, device: str | None
    ) -> None:
        if self.train.has_classes:
            self._check_classes()
        train, X = self.train, self.train.X
        if device is not None:
            X = NamedMatrix(on_device(X.values, Device.named(device)), X.columns)
        options: dict[str, Any] = {"groups": train.groups, "covariates": train.covariates or None}
        self.model.fit(X, train.y, **options)
        self._inspect()
        self.assessment = wp.assess(
            self.model,
            X,
            train.y,
            progress=progress,
            checkpoint=checkpoint,
            **options,
            **self.protocol,
        )
        if self.assessment.folds < self.protocol["folds"]:
            self.notes.append(
                f"There were enough samples for {self.assessment.folds} outer folds only."
            )

    @property
    def classes(self) -> list[str] | None:
        return self.model.classes_.tolist() if self.train.has_classes else None

    @property
    def outputs(self) -> list[str]:
        """What each score stands for."""
        return scored(self.classes or [""])

    def write(self, folder: Path, annotations: Annotations) -> None:
        """Everything but the report, which is drawn from these files."""
        assessment, (details, sheets) = self.assessment, self._own_details(annotations)
        samples = self._samples(
            self.train, "train", assessment.scores.mean(axis=0), assessment.sample_errors
        )
        tested = self._tested(self.test) if self.test else []
        details |= {"outputs": self.outputs, "samples": samples + tested, "sizes": assessment.sizes}
        details |= {
            "errors": assessment.metrics[assessment.error_name],
            "null_errors": assessment.null_errors,
        }
        write_json(folder, "summary", self._summary(np.array([each["errors"] for each in tested])))
        write_json(folder, "details", details)
        wp.save(self.model, folder / "model.npz")
        variants = self._variants()
        sheets["samples"] = (
            [
                *variants[0],
                "sample",
                "set",
                "target",
                "predicted",
                *self.per_output("score"),
                "error",
            ],
            [
                [
                    *variant.values(),
                    each["name"],
                    each["set"],
                    each["target"],
                    each["predicted"][place],
                    *each["scores"][place],
                    each["errors"][place],
                ]
                for place, variant in enumerate(variants)
                for each in details["samples"]
            ],
        )
        if terms := self._covariate_terms():
            keys = [*variants[0], "name", "level", "reference"]
            sheets["covariates"] = (
                [*variants[0], "covariate", "level", "reference", *self.per_output("coefficient")],
                [[*(each[key] for key in keys), *each["coefs"]] for each in terms],
            )
        for name, (header, rows) in sheets.items():
            write_csv(folder / f"{name}.csv", header, rows)

    def per_output(self, name: str) -> list[str]:
        return signed_columns(name, self.classes)

    def _covariate_terms(self) -> list[dict[str, Any]]:
        if not self.model.covariates_:
            return []
        return [
            variant | term
            for variant, coefs in zip(self._variants(), self._covariate_coefs())
            for term in _contrasts(self.model.covariates_, coefs)
        ]

    def _reported_intercepts(self) -> list[np.ndarray]:
        if not self.model.covariates_:
            return self._intercepts()
        return [
            _at_references(self.model.covariates_, coefs, intercept)
            for coefs, intercept in zip(self._covariate_coefs(), self._intercepts())
        ]

    def _samples(
        self, cohort: Cohort, role: str, scores: np.ndarray, errors: np.ndarray
    ) -> list[dict[str, Any]]:
        """`scores` are by model, output and sample, and `errors` by model and sample."""
        predicted = self.model.classes_[decide(scores)] if cohort.has_classes else scores[:, 0]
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

    def _tested(self, test: Cohort) -> list[dict[str, Any]]:
        score = self.model.decision_function if test.has_classes else self.model.predict
        scores = np.array(
            [score(test.X, covariates=test.covariates, **each).T for each in self._variants()]
        )
        scores = scores.reshape(len(scores), -1, len(test.y))
        errors = (
            1.0 * (self.model.classes_[decide(scores)] != test.y)
            if test.has_classes
            else np.abs(scores[:, 0] - test.y)
        )
        return self._samples(test, "test", scores, errors)

    def _summary(self, test_errors: np.ndarray) -> dict[str, Any]:
        """`test_errors` are by sample and model."""
        assessment, train, own = self.assessment, self.train, self._own_summary()
        classes, counts = np.unique(train.y, return_counts=True)
        cohorts = [train, self.test] if self.test else [train]
        intercepts = self._reported_intercepts()
        for place, entry in enumerate(own["lists"]):
            if intercepts:
                entry["intercept"] = intercepts[place]
            errors = assessment.metrics[assessment.error_name][:, place]
            entry |= {"cv_error": errors.mean(), "cv_error_range": [errors.min(), errors.max()]}
            entry |= {name: values[:, place].mean() for name, values in assessment.metrics.items()}
            entry["p_value"] = None if assessment.p_values is None else assessment.p_values[place]
            if self.test and train.has_classes:
                entry["test_errors"] = int(test_errors[:, place].sum())
            elif self.test:
                entry["test_rmse"] = np.sqrt(np.mean(test_errors[:, place] ** 2))
            entry["features"] = entry.pop("features")  # the long part goes last
        protocol = {name: value for name, value in self.protocol.items() if name != "n_jobs"}
        return {
            "command": self.command,
            "verdict": assessment.verdict,
            "beats_shuffled": assessment.beats_shuffled,
            "p_value": assessment.p_value,
            "n_samples": len(train.y) + len(test_errors),
            "n_train": len(train.y),
            "n_test": len(test_errors),
            "n_features": self.model.n_features_in_,
            "n_missing": sum(each.n_missing for each in cohorts),
            "n_groups": None if train.groups is None else len(set(train.groups)),
            "classes": dict(zip(classes.tolist(), counts.tolist())) if train.has_classes else None,
            "scores_toward": self.outputs if train.has_classes else None,
            "positive": assessment.positive,
            "error_name": assessment.error_name,
            "notes": self.notes,
            "input": self.source.describe(),
            "preprocessing": RULES.get(self.model.preprocess or ""),
            "covariates": self._covariate_terms(),
            "protocol": protocol
            | {"folds": assessment.folds, "shuffled_unit": assessment.shuffled_unit},
            "versions": {"wellposed": wp.__version__, "Python": platform.python_version()}
            | {name: version(name) for name in _LIBRARIES},
        } | own
