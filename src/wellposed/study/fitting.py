"""The study of `wellposed fit`: one model of any estimator."""

from typing import Any

import numpy as np

import wellposed as wp
from wellposed.io.results import annotation_names
from wellposed.study.base import Annotations, Sheet, Study

_PATH_LINES = 150
_L1_RATIOS = {"lasso": (1.0,), "elastic-net": (0.5,), "ridge": (0.0,)}
_OPTIONS = {
    "lasso": {"alpha", "loss", "adaptive", "relax"},
    "elastic-net": {"alpha", "loss", "adaptive", "relax", "l1_ratio"},
    "ridge": {"alpha", "loss"},
    "kernel": {"alpha", "kernel", "gamma"},
    "early-stopping": {"kernel"},
}


def new_estimator(
    model: str,
    has_classes: bool,
    has_covariates: bool,
    shared: dict[str, Any],
    given: dict[str, Any],
) -> Any:
    """`given` holds the options that the user set. Classes are weighted to count equally."""
    if stray := sorted(given.keys() - _OPTIONS[model]):
        raise ValueError(f"--{stray[0].replace('_', '-')} does not apply to --model {model}")
    if has_covariates and model not in _L1_RATIOS:
        raise ValueError(f"--model {model} takes no covariates")
    options = shared | given | ({"class_weight": "balanced"} if has_classes else {})
    if model == "early-stopping":
        if has_classes:
            raise ValueError("--model early-stopping needs a numeric target")
        return wp.EarlyStopping(**options)
    if model == "kernel":
        return (wp.KernelTikhonovClassifier if has_classes else wp.KernelTikhonov)(**options)
    if (
        model == "ridge"
        and not (has_classes or has_covariates)
        and options.get("loss", "squared") == "squared"
    ):
        options.pop("loss", None)
        return wp.Tikhonov(**options)
    penalties = [wp.penalties.L1L2(ratio) for ratio in options.pop("l1_ratio", _L1_RATIOS[model])]
    return (wp.Classifier if has_classes else wp.Regressor)(penalties, **options)


class FitStudy(Study):
    command = "fit"

    def _new_model(self) -> Any:
        given = {name: value for name, value in self.parameters.items() if value is not None}
        model, preprocess = given.pop("model"), given.pop("preprocess", None)
        shared = {name: given.pop(name) for name in ("standardize", "random_state")}
        estimator = new_estimator(
            model, self.train.has_classes, bool(self.train.covariates), shared, given
        )
        return wp.TableModel(estimator, preprocess)

    def _inspect(self) -> None:
        if not len(self.model.used_columns()):
            self.notes.append("The model uses no feature.")

    def _variants(self) -> list[dict[str, Any]]:
        return [{}]

    def _own_summary(self) -> dict[str, Any]:
        estimator, used = self.model.estimator_, self.model.used_columns()
        names = [
            "alpha_",
            "l1_ratio_",
            "relax_",
            "gamma_",
            "n_iter_" * isinstance(estimator, wp.EarlyStopping),
        ]
        names = [name for name in names if name != "relax_" or self.parameters["relax"]]
        entry = {
            "size": len(used),
            "gap": getattr(estimator, "gap_", None),
            "features": self.model.feature_names_in_[used],
        }
        return {
            "parameters": self.parameters,
            "estimator": type(estimator).__name__,
            "loss": getattr(estimator, "loss", "squared"),
            "rule": getattr(estimator, "rule_", None),
            "is_exact": getattr(estimator, "is_exact_", True),
            "chosen": {
                name[:-1]: getattr(estimator, name) for name in names if hasattr(estimator, name)
            },
            "lists": [entry],
        }

    def _own_details(self, annotations: Annotations) -> tuple[dict[str, Any], dict[str, Sheet]]:
        model = self.model
        frequency = self.assessment.frequency
        null = self.assessment.null_frequency
        curve, features = getattr(model.estimator_, "curve_", None), []
        if frequency is not None:
            coefs, used = np.atleast_2d(model.coef_), model.used_columns()
            coefs = np.diff(coefs, axis=0) if len(coefs) == 2 else coefs
            for column in used[
                np.argsort(
                    -np.abs(coefs[:, used]).max(axis=0) * model.deviations_[used], kind="stable"
                )
            ]:
                name = model.feature_names_in_[column]
                features.append({
                    "name": name, "annotation": annotations.get(name, {}), "first_list": 0,
                    "coefs": [coefs[:, column]], "deviation": model.deviations_[column],
                    "frequency": frequency[:, column],
                    "null_frequency": None if null is None else null[:, column],
                })  # fmt: skip
        content = {
            "features": features,
            "curve": curve
            and {name: values[np.isfinite(curve.errors)] for name, values in vars(curve).items()},
            "path": self._path(),
        }
        extra = annotation_names(features)
        rows = [
            [
                each["name"],
                *(each["annotation"].get(name, "") for name in extra),
                *each["coefs"][0],
                *each["frequency"],
            ]
            for each in features
        ]
        return content, {
            "features": (["feature", *extra, *self.per_output("coefficient"), "frequency"], rows)
        } if rows else {}

    def _path(self) -> dict[str, Any] | None:
        model, path = self.model, getattr(self.model.estimator_, "path_", None)
        if path is None or len(path) < 2:
            return None
        columns = np.arange(path.coefs.shape[1]) % model.estimator_.n_features_in_
        deviations = np.pad(model.deviations_, (0, len(model.covariate_means_)))[columns]
        sizes = abs(path.coefs).max(axis=0).toarray().ravel() * deviations
        shown = np.argsort(-sizes, kind="stable")[: min(_PATH_LINES, np.count_nonzero(sizes))]
        lines = path.coefs[:, shown].toarray().T * deviations[shown, None]
        return (
            {
                "grid": path.alphas,
                "features": model.feature_names_in_[columns[shown]],
                "coefs": lines,
            }
            if len(shown)
            else None
        )
